//! A command or a program, checked, with the inputs to run it on.

use jaild_protocol::client::{Files, Input, Request, Sink, Window};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{Job, Limit, Limits, Outcome, Refusal, RefusalCode, WindowSize};
use jaild_toolchain::{ImportRules, Language, Prepared, Sources, Submission};

use super::request::{Case, File, RunBody, Source, read_each, tree};
use crate::daemon::{DaemonInfo, Work};
use crate::error::ApiError;
use crate::json::{self, Object};

const MAX_INPUTS: usize = 256;
/// A compiler's files and messages are held in the gateway's memory.
const COMPILE_CEILINGS: [(Limit, u64); 2] = [(Limit::Disk, 512 * MIB), (Limit::Output, MIB)];

pub struct Run {
    /// With sources, its `argv` holds only the program's arguments.
    pub(super) job: Job,
    files: Files,
    stdin: Vec<u8>,
    /// None without `inputs`.
    cases: Option<Vec<Case>>,
    sources: Option<Sources>,
    window_size: Option<WindowSize>,
    /// Made late, since it takes a descriptor.
    window: Option<Window>,
}

impl Run {
    /// Refuses whatever any host would refuse, before anything waits or is compiled.
    pub fn parse(body: &[u8]) -> Result<Self, ApiError> {
        let malformed = |why| {
            let message = format!("the body is not a valid run: {why}");
            ApiError::new(RefusalCode::Malformed, message)
        };
        let mut parsed: RunBody = json::parse(body).map_err(malformed)?;
        let mut sources = take_sources(&mut parsed).map_err(malformed)?;
        let files = read_each("files", parsed.files, File::read).map_err(malformed)?;
        if parsed.inputs.as_ref().is_some_and(|all| !(1..=MAX_INPUTS).contains(&all.len())) {
            return Err(malformed(format!("inputs: give 1 to {MAX_INPUTS} in one request")));
        }
        if let Some((sources, forbidden)) = sources.as_mut().zip(parsed.forbid_imports) {
            sources.imports = ImportRules::new(&forbidden, None)
                .map_err(|why| Refusal::request(format!("forbid_imports: {why}")))?;
        }
        let mut job = Job::new(parsed.argv.or(parsed.args).unwrap_or_default());
        (job.profile, job.image) = (parsed.profile, parsed.image);
        (job.limits, job.on_output_limit) = (parsed.limits, parsed.on_output_limit);
        (job.env, job.collect, job.stdin_end) = (parsed.env.0, parsed.collect, parsed.stdin_end);
        (job.allow, job.deny) = (parsed.allow, parsed.deny);
        (job.network, job.priority) = (parsed.network, parsed.priority);
        job.tty = parsed.tty;
        let cases = parsed.inputs.map(|all| all.into_iter().map(|Object(case)| case).collect());
        let (files, stdin, window_size) = (tree(files)?, parsed.stdin.0, parsed.window_size);
        let run = Self { job, files, stdin, cases, sources, window_size, window: None };
        run.check()?;
        Ok(run)
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// How many times it runs.
    pub fn count(&self) -> usize {
        self.cases.as_ref().map_or(1, Vec::len)
    }

    /// The size of its terminal, which starts as the body's or else as `usual`. None without `tty`.
    pub fn open_window(&mut self, usual: Option<WindowSize>) -> Result<Option<Window>, Refusal> {
        if self.job.tty && self.window.is_none() {
            self.window = Some(Window::new(self.window_size.or(usual).unwrap_or_default())?);
        }
        Ok(self.window.clone())
    }

    /// Runs it once, with its output going to `sink` as it comes. `typed` is the input unless the
    /// body has one, and makes a program's prompts show at once.
    pub fn stream(
        mut self,
        work: &mut Work,
        typed: Option<Input>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Refusal> {
        if self.has_inputs() {
            return Err(Refusal::request("a live run has one input: leave out `inputs`"));
        }
        let typed = typed.filter(|_| self.stdin.is_empty());
        let info = work.info;
        let public = |refusal| super::host::public_refusal(info, refusal);
        let mut prepared = self.prepare(work).map_err(public)?;
        if typed.is_some() && !self.job.tty {
            prepared = prepared.at_terminal();
        }
        let mut request = self.request(work, 0);
        (request.input, request.job.announce_start) = (typed.unwrap_or(request.input), true);
        prepared.run_once(work.connection, &request, sink).map_err(public)
    }

    pub(super) fn has_inputs(&self) -> bool {
        self.cases.is_some()
    }

    /// The limits that each run gets. None for an unknown profile, which the daemon will explain.
    pub(super) fn limits(&self, info: &DaemonInfo) -> Result<Option<Limits>, Refusal> {
        if let Some(sources) = &self.sources {
            return language(sources, info)?.run_limits(&self.job).map(Some);
        }
        let (status, name) = (&info.status, self.job.profile.as_deref().unwrap_or("default"));
        let profile = status.profiles.iter().find(|known| known.name.eq_ignore_ascii_case(name));
        let limits =
            profile.map(|found| Limits::resolve(&self.job.limits, &found.limits, &status.ceilings));
        limits.transpose().map_err(Refusal::request)
    }

    /// Compiles, if there are sources. Call it once.
    pub(super) fn prepare(&mut self, work: &mut Work) -> Result<Prepared<'static>, Refusal> {
        self.open_window(None)?;
        let submission = match self.sources.take() {
            Some(sources) => Submission::Sources(language(&sources, work.info)?, sources),
            None => Submission::Command,
        };
        let request = self.request(work, 0);
        submission.prepare(work.connection, &request)
    }

    /// The request for the input at `index`, which is to run on the connection of `work`.
    pub(super) fn request<'a, 'w: 'a>(&'a self, work: &mut Work<'w>, index: usize) -> Request<'a> {
        work.connection.set_window(self.window.clone());
        let case = self.cases.as_ref().and_then(|cases| cases.get(index));
        let mut request = work.request(self.job.clone());
        request.job.argv.extend(case.into_iter().flat_map(|case| case.args.clone()));
        let stdin = case.and_then(|case| case.stdin.as_ref()).map_or(&self.stdin, |own| &own.0);
        let input = if stdin.is_empty() { Input::None } else { Input::SeekableBytes(stdin) };
        Request { files: self.files.clone(), input, ..request }
    }

    /// Checks one job that holds the arguments of every input, and every file.
    fn check(&self) -> Result<(), Refusal> {
        let mut whole = self.job.clone();
        whole.argv.extend(self.cases.iter().flatten().flat_map(|case| case.args.clone()));
        whole.files = self.files.specs().cloned().collect();
        match &self.sources {
            Some(sources) => sources.check(whole),
            None => whole.check(),
        }
    }
}

/// None for a command.
fn take_sources(parsed: &mut RunBody) -> Result<Option<Sources>, String> {
    let files = match (&parsed.argv, parsed.sources.take()) {
        (Some(_), Some(_)) => {
            return Err("it has both argv and sources: keep one. A program's arguments go in \
                        args, and a command's files in files"
                .into());
        }
        (Some(argv), None) if !argv.is_empty() => return only_command(parsed).map(|()| None),
        (None, Some(files)) if !files.is_empty() => read_each("sources", files, Source::read)?,
        _ => {
            return Err("it has nothing to run: give argv, such as [\"echo\", \"hi\"], or \
                        sources, such as [{\"name\": \"main.py\", \"text\": \"print(1)\"}]"
                .into());
        }
    };
    let compile_limits = parsed.compile_limits.take().unwrap_or_default();
    let is_above = |&(limit, most): &(Limit, u64)| compile_limits.get(limit) > Some(most);
    if let Some((limit, most)) = COMPILE_CEILINGS.into_iter().find(is_above) {
        let (name, most) = (limit.wire_name(), format_size(most));
        return Err(format!("compile_limits.{name}: the gateway allows {most}: ask for less"));
    }
    Ok(Some(Sources {
        files,
        language: parsed.language.take(),
        compile_flags: parsed.compile_flags.take().unwrap_or_default(),
        compile_limits,
        imports: ImportRules::default(),
    }))
}

fn language(sources: &Sources, info: &DaemonInfo) -> Result<Language, Refusal> {
    sources.language(&info.languages, "`language`")
}

fn only_command(parsed: &RunBody) -> Result<(), String> {
    let given = [
        ("language", parsed.language.is_some()),
        ("args", parsed.args.is_some()),
        ("compile_flags", parsed.compile_flags.is_some()),
        ("compile_limits", parsed.compile_limits.is_some()),
        ("forbid_imports", parsed.forbid_imports.is_some()),
    ];
    match given.into_iter().find(|&(_, is_given)| is_given) {
        Some((key, _)) => Err(format!("{key}: this goes with sources, not argv: leave it out")),
        None => Ok(()),
    }
}
