//! The options that `jailctl run` and `jailctl sh` share.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jaild_protocol::client::{Area, Files, file_refusal, quoted_path};
use jaild_protocol::text::quoted;
use jaild_protocol::{Boundary, InputEnd, Job, Limit, LimitSet, Network, OutputPolicy, Refusal};
use serde::de::DeserializeOwned;

use super::collect::{Collector, Target};
use super::paths;
use crate::console::Console;
use crate::overwrite::{FileId, Inputs, Links, check_distinct};
use crate::report::Report;
use crate::result_file::{ResultFile, is_earlier_result};

#[derive(Args)]
pub struct JobOptions {
    /// Print the output as usual, and write the result to FILE when the job has ended
    #[arg(long, value_name = "FILE")]
    result: Option<PathBuf>,
    /// Your waiting jobs take turns by this key, such as a course or a student
    #[arg(long, value_name = "KEY")]
    queue_key: Option<String>,
    /// Higher goes first, among your own waiting jobs [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,

    /// What the job may see and do [default: default, or the language's]
    #[arg(long, value_name = "NAME", help_heading = "Rights")]
    profile: Option<String>,
    /// With gvisor, the job runs on gVisor whatever its profile says
    #[arg(long, value_name = "NAME", help_heading = "Rights")]
    boundary: Option<Boundary>,
    /// Drop one of the profile's capabilities; repeatable
    #[arg(long, value_name = "CAPABILITY", help_heading = "Rights")]
    deny: Vec<String>,
    /// Add a capability that the profile lists as optional; repeatable
    #[arg(long, value_name = "CAPABILITY", help_heading = "Rights")]
    allow: Vec<String>,

    /// Read the input from FILE [default: jailctl's own stdin]
    #[arg(long, value_name = "FILE", help_heading = "Input and files")]
    stdin: Option<PathBuf>,
    /// Give the job no input, as a `while read` loop needs
    #[arg(short = 'n', conflicts_with = "stdin", help_heading = "Input and files")]
    pub no_stdin: bool,
    /// Give the job a terminal for its input and all its output
    #[arg(short, long, help_heading = "Input and files")]
    tty: bool,
    /// What a read past the input's end does [default: eof]
    #[arg(long, value_name = "ACTION", ignore_case = true, help_heading = "Input and files")]
    #[arg(value_parser = one_of::<InputEnd>(&["eof", "stop"]))]
    stdin_end: Option<InputEnd>,
    /// Copy a file or folder into /work; SRC:. copies a folder's contents; repeatable
    #[arg(long, value_name = "SRC[:NAME]", help_heading = "Input and files")]
    file: Vec<OsString>,
    /// Like --file, but read-only and executable in /program
    #[arg(long, value_name = "SRC[:NAME]", help_heading = "Input and files")]
    program: Vec<OsString>,
    /// Bring a file or folder of /work back; . is all of it; repeatable
    #[arg(long, value_name = "NAME[:DEST]", help_heading = "Input and files")]
    collect: Vec<OsString>,
    /// Add to the job's minimal environment; repeatable
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Input and files")]
    env: Vec<String>,

    /// Show DIR, writable, at /workspace, and start there
    #[arg(long, value_name = "DIR", help_heading = "Surroundings")]
    workspace: Option<PathBuf>,
    /// Show DIR, read-only, at PATH; repeatable
    #[arg(long, value_name = "DIR:PATH", help_heading = "Surroundings")]
    mount: Vec<OsString>,
    /// Use an imported root file system in place of the host's /usr
    #[arg(long, value_name = "NAME", help_heading = "Surroundings")]
    image: Option<String>,
    /// What the job can connect to [default: loopback, or none if the profile has no network]
    #[arg(long, value_name = "KIND", ignore_case = true, help_heading = "Surroundings")]
    #[arg(value_parser = one_of::<Network>(&["none", "loopback", "bridge"]))]
    network: Option<Network>,

    #[command(flatten)]
    limits: LimitOptions,
}

// Amounts stay text here, so that `--memory -1` gets the limit's own message.
#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitOptions {
    /// Wall clock, from exec; time in the queue is free [default: 10s]
    #[arg(long, visible_alias = "timeout", value_name = "TIME", allow_hyphen_values = true)]
    wall: Option<String>,
    /// CPU time of all processes and threads [default: --wall x --cpus, at least --wall]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    cpu: Option<String>,
    /// Memory in use, with no swap [default: 256M]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    memory: Option<String>,
    /// Processes and threads [default: 64]
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    pids: Option<String>,
    /// Cores' worth of CPU bandwidth [default: 1]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    cpus: Option<String>,
    /// What it may write to /work, /tmp and /dev/shm together [default: 64M]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    disk: Option<String>,
    /// Address space of each process; breaks Java, Node and sanitizers [default: none]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    address_space: Option<String>,
    /// The main thread's stack [default: 64M]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    stack: Option<String>,
    /// Cap for stdout and for stderr, each [default: 1M]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    output: Option<String>,
    /// What happens past the output cap [default: discard]
    #[arg(long, value_name = "ACTION", ignore_case = true)]
    #[arg(value_parser = one_of::<OutputPolicy>(&["discard", "kill"]))]
    on_output_limit: Option<OutputPolicy>,
}

/// Parses one of `names`, which are those of `T`'s variants in the protocol's JSON.
fn one_of<T>(names: &'static [&str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names)
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

impl JobOptions {
    /// The job, without its files, folders, input and names to collect.
    pub fn job(&self, argv: &[String]) -> Result<Job, Refusal> {
        let mut job = Job::new(argv);
        job.limits = self.limits.parse()?;
        job.env = self.env.iter().map(|pair| variable(pair)).collect::<Result<_, _>>()?;
        job.profile = self.profile.clone();
        job.boundary = self.boundary.unwrap_or_default();
        job.image = self.image.clone();
        job.network = self.network.unwrap_or_default();
        job.deny = self.deny.clone();
        job.allow = self.allow.clone();
        job.queue_key = self.queue_key.clone();
        job.priority = self.priority.unwrap_or_default();
        job.stdin_end = self.stdin_end.unwrap_or_default();
        job.tty = self.tty;
        job.on_output_limit = self.limits.on_output_limit.unwrap_or_default();
        Ok(job)
    }

    /// Gives `report` its result file, once that is known to replace no input, and checks where
    /// collected files will go. `workspace` is the one to use where none was named.
    pub fn open_outputs(
        &self,
        sources: &[PathBuf],
        workspace: Option<&Path>,
        report: &mut Report,
    ) -> Result<Collector, Refusal> {
        let workspace = self.workspace.as_deref().or(workspace);
        let mut inputs = Inputs::default();
        if self.result.is_some() || !self.collect.is_empty() {
            inputs = self.inputs(sources);
        }
        if let Some(path) = &self.result {
            // A folder that is sent whole may hold the last run's result.
            inputs.check("--result", path).or_else(|refusal| {
                let is_named =
                    self.named_inputs(sources).iter().any(|it| FileId::of(it) == FileId::of(path));
                if !is_named && is_earlier_result(path) { Ok(()) } else { Err(refusal) }
            })?;
            report.result = Some(ResultFile::open(path, workspace)?);
        }
        let targets =
            self.collect.iter().map(|arg| paths::target(arg)?.anchored_against(workspace));
        let mut targets: Vec<_> = targets.collect::<Result<_, _>>()?;
        let mut seen = HashSet::new();
        targets.retain(|target| seen.insert(target.clone()));
        let collected = targets.iter().filter_map(Target::file).map(|path| ("--collect", path));
        let mut outputs = Vec::from_iter(collected);
        outputs.iter().try_for_each(|(option, path)| inputs.check(option, path))?;
        outputs.extend(self.result.clone().map(|path| ("--result", path)));
        check_distinct(&outputs)?;
        let streams = [rustix::stdio::stdout(), rustix::stdio::stderr()].map(FileId::of_descriptor);
        let reports = streams.into_iter().chain(self.result.as_deref().map(FileId::of)).flatten();
        Ok(Collector::new(targets, reports.collect(), inputs))
    }

    /// A path that can't be read is left out here, and refused later, when it is read.
    fn named_inputs(&self, sources: &[PathBuf]) -> Vec<PathBuf> {
        let sent = self.file.iter().chain(&self.program).map(|arg| paths::source_path(arg).into());
        sources.iter().chain(&self.stdin).cloned().chain(sent).collect()
    }

    fn inputs(&self, sources: &[PathBuf]) -> Inputs {
        let mut inputs = Inputs::default();
        self.named_inputs(sources).iter().for_each(|path| inputs.add(path, Links::Skipped));
        if self.stdin.is_none() && !self.no_stdin {
            inputs.add_stdin();
        }
        inputs
    }

    /// For `--server`, which can show a job no folder of this machine.
    pub fn refuse_folders(&self) -> Result<(), Refusal> {
        let (option, hint) = match (&self.workspace, &self.mount[..]) {
            (None, []) => return Ok(()),
            (Some(_), _) => ("--workspace", "--file DIR:., and bring files back with --collect"),
            (None, _) => ("--mount", "--file DIR"),
        };
        Err(Refusal::request(format!(
            "{option} does not work with --server, whose jails are on another host: copy the \
             folder in with {hint}"
        )))
    }

    /// Its files and folders. `workspace` is the one to use where none was named.
    pub fn files(&self, workspace: Option<&Path>, console: &mut Console) -> Result<Files, Refusal> {
        let mut files = Files::default();
        for (args, area) in [(&self.file, Area::Work), (&self.program, Area::Program)] {
            for arg in args {
                let (path, name) = paths::source(arg, area)?;
                for skipped in files.add_path(&path, &name, area)? {
                    console.note(&skipped.to_string())?;
                }
            }
        }
        if let Some(folder) = self.workspace.as_deref().or(workspace) {
            files.set_workspace(folder)?;
        }
        for arg in &self.mount {
            let (folder, place) = paths::mount(arg)?;
            files.add_mount(folder, &place)?;
        }
        Ok(files)
    }

    pub fn input_file(&self) -> Result<Option<File>, Refusal> {
        let Some(path) = &self.stdin else { return Ok(None) };
        let open = || match File::open(path)? {
            file if file.metadata()?.is_dir() => Err(rustix::io::Errno::ISDIR.into()),
            file => std::io::Result::Ok(Some(file)),
        };
        open()
            .map_err(|error| file_refusal(&format!("read the input {}", quoted_path(path)), error))
    }
}

impl LimitOptions {
    fn parse(&self) -> Result<LimitSet, Refusal> {
        let read = |limit: Limit| {
            let amount = limit.parse(self.written(limit)?).map(|amount| (limit, amount));
            Some(amount.map_err(|why| Refusal::request(format!("--{}: {why}", limit.name()))))
        };
        Limit::ALL.into_iter().filter_map(read).collect()
    }

    fn written(&self, limit: Limit) -> Option<&str> {
        let text = match limit {
            Limit::Wall => &self.wall,
            Limit::Cpu => &self.cpu,
            Limit::Memory => &self.memory,
            Limit::Pids => &self.pids,
            Limit::Cpus => &self.cpus,
            Limit::Disk => &self.disk,
            Limit::AddressSpace => &self.address_space,
            Limit::Stack => &self.stack,
            Limit::Output => &self.output,
        };
        text.as_deref()
    }
}

fn variable(pair: &str) -> Result<(String, String), Refusal> {
    let (key, value) = pair.split_once('=').ok_or_else(|| {
        Refusal::request(format!("--env: {} has no value: write it as KEY=VALUE", quoted(pair)))
    })?;
    Ok((key.into(), value.into()))
}
