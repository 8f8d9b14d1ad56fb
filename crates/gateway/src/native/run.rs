//! A command or a program, checked, with the inputs to run it on.

use std::mem::take;

use jaild_protocol::client::{Files, Input, Request, Sink};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{Job, Limit, LimitSet, Limits, Network, Outcome, Refusal, RefusalCode};
use jaild_toolchain::ImportRules;
use jaild_toolchain::{Build, Compiled, Language, Program, SourceFile};

use super::json::{self, Object};
use super::request::{Case, File, Source, Written, read_each, tree};
use crate::daemon::{Offer, Work};
use crate::error::ApiError;

const MAX_INPUTS: usize = 256;
/// What a compiler makes and says is held in the gateway's memory.
const COMPILE_CEILINGS: [(Limit, u64); 2] = [(Limit::Disk, 512 * MIB), (Limit::Output, MIB)];

pub struct Run {
    /// With sources, its `argv` holds only the program's arguments.
    pub(super) job: Job,
    files: Files,
    stdin: Vec<u8>,
    /// None without `inputs`.
    cases: Option<Vec<Case>>,
    sources: Option<Sources>,
}

struct Sources {
    files: Vec<SourceFile>,
    language: Option<String>,
    flags: Vec<String>,
    limits: LimitSet,
    forbidden: Vec<String>,
}

/// What each input is given to.
pub(super) enum Ready {
    Command,
    Program(Box<Program>),
    /// The result of every input.
    Failed(Box<Outcome>),
}

impl Run {
    /// Finds all that is wrong on any host, before anything waits or is compiled.
    pub fn parse(body: &[u8]) -> Result<Self, ApiError> {
        let malformed = |why| {
            let message = format!("the body is not a valid run: {why}");
            ApiError::new(RefusalCode::Malformed, message)
        };
        let mut written: Written = json::parse(body).map_err(malformed)?;
        let sources = Sources::take(&mut written).map_err(malformed)?;
        let files = read_each("files", written.files, File::read).map_err(malformed)?;
        if written.inputs.as_ref().is_some_and(|all| !(1..=MAX_INPUTS).contains(&all.len())) {
            return Err(malformed(format!("inputs: give 1 to {MAX_INPUTS} in one request")));
        }
        let mut job = Job::new(written.argv.or(written.args).unwrap_or_default());
        (job.profile, job.image) = (written.profile, written.image);
        (job.limits, job.on_output_limit) = (written.limits, written.on_output_limit);
        (job.env, job.collect, job.stdin_end) = (written.env.0, written.collect, written.stdin_end);
        (job.allow, job.deny) = (written.allow, written.deny);
        (job.network, job.priority) = (written.network, written.priority);
        let cases = written.inputs.map(|all| all.into_iter().map(|Object(case)| case).collect());
        let run = Self { job, files: tree(files)?, stdin: written.stdin.0, cases, sources };
        run.check()?;
        Ok(run)
    }

    pub fn network(&self) -> Network {
        self.job.network
    }

    /// How many times it runs.
    pub fn count(&self) -> usize {
        self.cases.as_ref().map_or(1, Vec::len)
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
        let offer = work.offer;
        let public = |refusal| super::host::public_refusal(offer, refusal);
        let ready = match self.prepare(work).map_err(public)? {
            Ready::Program(program) if typed.is_some() => {
                Ready::Program(program.at_terminal().into())
            }
            ready => ready,
        };
        let mut request = self.request(work, 0);
        (request.input, request.job.announce_start) = (typed.unwrap_or(request.input), true);
        let mut outcome = ready.run(work, &request, sink).map_err(public)?;
        outcome.compile = ready.compiler().cloned().map(Box::new).or(outcome.compile);
        Ok(outcome)
    }

    pub(super) fn has_inputs(&self) -> bool {
        self.cases.is_some()
    }

    /// The limits that each run gets. None for an unknown profile, which the daemon will explain.
    pub(super) fn limits(&self, offer: &Offer) -> Result<Option<Limits>, Refusal> {
        if let Some(sources) = &self.sources {
            return sources.language(offer, &self.job)?.run_limits(&self.job).map(Some);
        }
        let (status, name) = (&offer.status, self.job.profile.as_deref().unwrap_or("default"));
        let profile = status.profiles.iter().find(|known| known.name.eq_ignore_ascii_case(name));
        let limits =
            profile.map(|found| Limits::resolve(&self.job.limits, &found.limits, &status.ceilings));
        limits.transpose().map_err(Refusal::request)
    }

    /// Compiles, if there are sources. Call it once.
    pub(super) fn prepare(&mut self, work: &mut Work) -> Result<Ready, Refusal> {
        let Some(sources) = self.sources.take() else { return Ok(Ready::Command) };
        let language = sources.language(work.offer, &self.job)?;
        let rules = sources.rules()?;
        let Sources { files, flags, limits, .. } = sources;
        let (build, run) = (Build { flags, limits, ..Build::new(files) }, self.request(work, 0));
        Ok(match language.prepare(work.connection, build, &rules, &run)? {
            Compiled::Program(program) => Ready::Program(program),
            Compiled::Failed(outcome) => Ready::Failed(outcome),
        })
    }

    /// The request for the input at `index`.
    pub(super) fn request<'a, 'w: 'a>(&'a self, work: &Work<'w>, index: usize) -> Request<'a> {
        let case = self.cases.as_ref().and_then(|cases| cases.get(index));
        let mut request = work.request(self.job.clone());
        request.job.argv.extend(case.into_iter().flat_map(|case| case.args.clone()));
        let stdin = case.and_then(|case| case.stdin.as_ref()).map_or(&self.stdin, |own| &own.0);
        let input = if stdin.is_empty() { Input::None } else { Input::SeekableBytes(stdin) };
        Request { files: self.files.clone(), input, ..request }
    }

    /// As one job that has every word and file in it.
    fn check(&self) -> Result<(), Refusal> {
        let mut whole = self.job.clone();
        if let Some(sources) = &self.sources {
            sources.rules()?;
            whole.argv.splice(..0, ["program".into()].into_iter().chain(sources.flags.clone()));
        }
        whole.argv.extend(self.cases.iter().flatten().flat_map(|case| case.args.clone()));
        whole.files = self.files.specs().cloned().collect();
        whole.check()
    }
}

impl Sources {
    /// None for a command.
    fn take(written: &mut Written) -> Result<Option<Self>, String> {
        let files = match (&written.argv, written.sources.take()) {
            (Some(_), Some(_)) => {
                return Err("it has both argv and sources: keep one. A program's arguments go in \
                            args, and a command's files in files"
                    .into());
            }
            (Some(argv), None) if !argv.is_empty() => return only_command(written).map(|()| None),
            (None, Some(files)) if !files.is_empty() => read_each("sources", files, Source::read)?,
            _ => {
                return Err("it has nothing to run: give argv, such as [\"echo\", \"hi\"], or \
                            sources, such as [{\"name\": \"main.py\", \"text\": \"print(1)\"}]"
                    .into());
            }
        };
        let limits = take(&mut written.compile_limits).unwrap_or_default();
        let is_above = |&(limit, most): &(Limit, u64)| limits.get(limit) > Some(most);
        if let Some((limit, most)) = COMPILE_CEILINGS.into_iter().find(is_above) {
            let (name, most) = (limit.wire_name(), format_size(most));
            return Err(format!("compile_limits.{name}: the gateway allows {most}: ask for less"));
        }
        let forbidden = take(&mut written.forbid_imports).unwrap_or_default();
        let flags = take(&mut written.compile_flags).unwrap_or_default();
        Ok(Some(Self { files, language: written.language.take(), flags, limits, forbidden }))
    }

    fn rules(&self) -> Result<ImportRules, Refusal> {
        ImportRules::new(&self.forbidden, None)
            .map_err(|why| Refusal::request(format!("forbid_imports: {why}")))
    }

    fn language(&self, offer: &Offer, job: &Job) -> Result<Language, Refusal> {
        let language = match &self.language {
            Some(name) => offer.languages.named(name),
            None => offer.languages.for_file_or_suggest(&self.files[0].name, "`language`"),
        };
        language?.for_job(job)
    }
}

fn only_command(written: &Written) -> Result<(), String> {
    let given = [
        ("language", written.language.is_some()),
        ("args", written.args.is_some()),
        ("compile_flags", written.compile_flags.is_some()),
        ("compile_limits", written.compile_limits.is_some()),
        ("forbid_imports", written.forbid_imports.is_some()),
    ];
    match given.into_iter().find(|&(_, is_given)| is_given) {
        Some((key, _)) => Err(format!("{key}: this goes with sources, not argv: leave it out")),
        None => Ok(()),
    }
}

impl Ready {
    pub fn compiler(&self) -> Option<&Outcome> {
        match self {
            Self::Command => None,
            Self::Program(program) => program.compile_outcome(),
            Self::Failed(outcome) => outcome.compile.as_deref(),
        }
    }

    /// The result leaves out [`Self::compiler`].
    pub fn run(
        &self,
        work: &mut Work,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Refusal> {
        match self {
            Self::Command => work.connection.run(request, sink),
            Self::Program(program) => program.run(work.connection, request, sink),
            Self::Failed(outcome) => {
                let mut outcome = Outcome::clone(outcome);
                outcome.compile = None;
                Ok(outcome)
            }
        }
    }
}
