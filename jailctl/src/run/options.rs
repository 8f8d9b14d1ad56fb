//! The options of `jailctl run`, and the job that they describe.

use std::path::PathBuf;

use clap::Args;
use jaild_protocol::text::quoted;
use jaild_protocol::{Job, Limit, LimitSet, Refusal};
use jaild_toolchain::{ImportRules, Sources};

use super::{JobOptions, sources};

const USAGE: &str = "jailctl run [OPTIONS] SOURCE... [-- ARG...]
       jailctl run [OPTIONS] -- COMMAND [ARG...]";

const EXAMPLES: &str = "\
A time is 1.5s, 500ms, 2m or a number of seconds. A size is 512K, 256M, 2G or a number of bytes.
Under --tty, Ctrl-C goes to the job. Ctrl-] three times within 2 seconds cancels it.

Exit status:
  the job's own, with 71 turned into 1; 126 or 127 if the command could not start
  1        its source did not compile
  124      a clock ran out
  128 + N  signal N ended it; 137 if the jail stopped it
  71       not the job's fault: bad usage, a full queue, a fault of the host

Examples:
  jailctl run Main.java
  jailctl run --stdin 01.in --wall 2s --memory 128M main.py shapes.py
  jailctl run --compile-flag -Wall main.c list.c list.h -- first second
  jailctl run -- python3 -c 'print(6 * 7)'
  jailctl run -t --wall 10m -- bash
  jailctl run --file submission:. --collect prog -- make prog
  jailctl run --workspace . --mount /srv/data:/data --image cs101 -- make test
  jailctl run --profile strict --program prog -n --json -- /program/prog";

#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
pub struct Options {
    /// Print the result, with the output inside it, and nothing else
    #[arg(long)]
    pub json: bool,
    /// The language, where the first source's extension doesn't tell; see `jailctl languages`
    #[arg(long, value_name = "NAME", help_heading = "Sources")]
    language: Option<String>,
    /// One more flag for the compiler, such as -Wall; repeatable
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, help_heading = "Sources")]
    compile_flag: Vec<String>,
    /// A limit for the compiler, such as wall=60s; repeatable [default: the language's]
    #[arg(long, value_name = "LIMIT=AMOUNT", help_heading = "Sources")]
    compile_limit: Vec<String>,
    /// Refuse Python that imports these modules; `network` and `process` name ready lists
    #[arg(long, value_name = "LIST", help_heading = "Sources")]
    forbid_imports: Vec<String>,

    /// The program's files, its entry point first; they are compiled if need be
    #[arg(value_name = "SOURCE", value_hint = clap::ValueHint::FilePath)]
    pub sources: Vec<PathBuf>,
    /// The command and its arguments; after sources, the program's arguments
    #[arg(last = true)]
    command: Vec<String>,

    #[command(flatten)]
    pub job: JobOptions,
}

impl Options {
    /// The job, without its files, input and names to collect. With sources, its `argv` holds only
    /// the program's arguments.
    pub fn job(&self) -> Result<Job, Refusal> {
        let job = self.job.job(&self.command)?;
        if self.sources.is_empty() {
            self.check_command()?;
        }
        Ok(job)
    }

    /// None for a command.
    pub fn read_sources(&self) -> Result<Option<Sources>, Refusal> {
        if self.sources.is_empty() {
            return Ok(None);
        }
        Ok(Some(Sources {
            imports: self.import_rules()?,
            compile_limits: self.compile_limits()?,
            compile_flags: self.compile_flag.clone(),
            language: self.language.clone(),
            files: sources::read(&self.sources)?,
        }))
    }

    fn import_rules(&self) -> Result<ImportRules, Refusal> {
        let names = self.forbid_imports.iter().flat_map(|list| list.split([',', ' ']));
        let names: Vec<_> = names.filter(|name| !name.is_empty()).map(String::from).collect();
        ImportRules::new(&names, None)
            .map_err(|why| Refusal::request(format!("--forbid-imports: {why}")))
    }

    fn compile_limits(&self) -> Result<LimitSet, Refusal> {
        let read = |pair: &String| {
            let (name, amount) = pair.split_once('=').unwrap_or((pair, ""));
            let limit =
                Limit::ALL.into_iter().find(|limit| limit.name().eq_ignore_ascii_case(name));
            let limit = limit.ok_or_else(|| {
                let known = Limit::ALL.map(Limit::name).join(", ");
                format!(
                    "unknown limit {}: write it like wall=60s, with one of {known}",
                    quoted(name)
                )
            })?;
            Ok((limit, limit.parse(amount)?))
        };
        let limits: Result<_, String> = self.compile_limit.iter().map(read).collect();
        limits.map_err(|why| Refusal::request(format!("--compile-limit: {why}")))
    }

    fn check_command(&self) -> Result<(), Refusal> {
        if self.command.first().is_none_or(String::is_empty) {
            return Err(Refusal::request(
                "there is no command or source to run: write `jailctl run main.py`, or \
                 `jailctl run -- python3 --version`",
            ));
        }
        if !self.forbid_imports.is_empty() {
            return Err(Refusal::request(
                "--forbid-imports is for Python sources: put the files before `--`, as in \
                 `jailctl run --forbid-imports network main.py`",
            ));
        }
        if self.language.is_some() || self.compile_flag.len() + self.compile_limit.len() > 0 {
            return Err(Refusal::request(
                "--language and the compiler's options are for sources: put the files before \
                 `--`, as in `jailctl run --compile-flag -Wall main.c`",
            ));
        }
        Ok(())
    }
}
