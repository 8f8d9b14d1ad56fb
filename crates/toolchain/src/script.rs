//! Compile-then-run for a protocol that dictates its own commands, such as Jobe.

use jaild_protocol::client::{Captured, Channel, Connection, Files, Input, Request, Sink};
use jaild_protocol::{FileSpec, Outcome, Refusal, Verdict};

use crate::{Language, SourceFile, sibling_job};

/// A protocol's two steps. Each gets a request with the files and the caller's queue, gives it a
/// command and limits, runs it, and sets the verdict by the protocol's own rules.
pub trait Script: Sync {
    /// With the verdict `ok`, the program runs, and the collected files are added to its own.
    fn compile(&self, connection: &mut Connection, request: Request) -> Result<Captured, Refusal>;

    /// The output is the outcome's `text`, since the protocol may rewrite it.
    fn run(&self, connection: &mut Connection, request: Request) -> Result<Outcome, Refusal>;

    /// The steps and the files for the language's hello, with none of the caller's options.
    fn for_hello(&self, hello: SourceFile) -> Result<(Box<dyn Script + '_>, Files), Refusal>;
}

/// The sink to give a script's run, which streams nothing.
pub struct Discard;

impl Sink for Discard {
    fn output(&mut self, _: Channel, _: &[u8]) -> Result<(), Refusal> {
        Ok(())
    }
}

/// The files to run with, or the outcome of the compile that failed.
pub fn compile(
    script: &dyn Script,
    connection: &mut Connection,
    run: &Request,
) -> Result<Result<Files, Outcome>, Refusal> {
    let Captured { outcome, files: made, .. } =
        script.compile(connection, Request { input: Input::None, ..run.clone() })?;
    if outcome.verdict != Verdict::Ok {
        return Ok(Err(outcome));
    }
    if let Some(why) = outcome.not_collected_reasons.values().next() {
        return Err(Refusal::host(format!("can't carry the compiler's files to the run: {why}")));
    }
    let mut files = run.files.clone();
    for (name, file) in made {
        let mut spec = FileSpec::file(name, 0);
        (spec.executable, spec.mtime) = (file.executable, file.mtime);
        files.add(spec, file.bytes)?;
    }
    Ok(Ok(files))
}

/// A script need not pass on the exit status, so only output shows that its toolchain works.
pub fn has_worked(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Ok && outcome.stdout.bytes > 0
}

/// Takes the hello through both steps, in the queue of the run that `failed`.
pub fn verify(
    script: &dyn Script,
    language: &Language,
    connection: &mut Connection,
    failed: &Request,
) -> Result<(), Refusal> {
    let Some(hello) = language.hello() else { return Ok(()) };
    let (script, files) = script.for_hello(hello)?;
    let run = Request { files, cancel: failed.cancel, ..Request::new(sibling_job(&failed.job)) };
    let outcome = match compile(&*script, connection, &run)? {
        Ok(files) => script.run(connection, Request { files, ..run })?,
        Err(compiler) => compiler,
    };
    if has_worked(&outcome) {
        Ok(())
    } else {
        Err(language.broken("run a correct program", &outcome))
    }
}
