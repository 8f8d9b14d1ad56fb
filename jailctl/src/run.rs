//! `jailctl run`: one command, or one program from its sources, in one jail.

mod collect;
mod job_options;
mod options;
mod paths;
mod relay;
mod sources;

use jaild_protocol::client::{Cancel, Channel, Connection, Input, Request, cancelled};
use jaild_protocol::text::quoted;
use jaild_protocol::{Outcome, Refusal, Verdict};
use jaild_toolchain::{Language, Languages, Prepared, Reader, Sources, Submission};

pub use self::job_options::JobOptions;
pub use self::options::Options;
pub use self::relay::Relay;
use self::relay::truncation_marker;
use crate::console::Console;
use crate::report::Report;
use crate::signals::cancel_on_signals;
use crate::target::Target;
use crate::tty::Tty;

pub fn main(target: &Target, options: &Options) -> u8 {
    reported(options.json, |cancel, report| run(target, options, cancel, report))
}

/// Calls `run` and gives its exit status. A refusal is reported wherever a result would be.
pub fn reported(json: bool, run: impl FnOnce(&Cancel, &mut Report) -> Result<u8, Refusal>) -> u8 {
    let cancel = Cancel::new();
    let mut report = Report::new(Console::new(cancel.as_ref().ok()), json);
    let result = cancel.as_ref().map_err(Clone::clone).and_then(|cancel| run(cancel, &mut report));
    report.finish(result)
}

fn run(
    target: &Target,
    options: &Options,
    cancel: &Cancel,
    report: &mut Report,
) -> Result<u8, Refusal> {
    let collector = options.job.open_outputs(&options.sources, None, report)?;
    if target.is_remote() {
        options.job.refuse_folders()?;
    }
    let mut job = options.job()?;
    job.collect = collector.names();
    let sources = options.read_sources()?;
    match &sources {
        Some(sources) => sources.check(job.clone())?,
        None => job.check()?,
    }
    let files = options.job.files(None, &mut report.console)?;
    let input_file = options.job.input_file()?;
    let input = match &input_file {
        Some(file) => Input::File(file),
        None if options.job.no_stdin => Input::None,
        None => Input::Stream(rustix::stdio::stdin()),
    };

    let engine = target.engine()?;
    let mut connection = engine.connect()?;
    cancel_on_signals(cancel)?;
    connection.cancel_status_on(cancel);
    let tty = if job.tty { Tty::open(input, !report.json, &mut connection, cancel)? } else { None };
    job.announce_start = tty.is_some();
    let input = tty.as_ref().and_then(Tty::input).unwrap_or(input);
    let mut relay = Relay::new(&mut report.console, report.json, collector);
    relay.tty = tty.as_ref();
    let request = Request { job, files, input, cancel: Some(cancel) };
    let (language, mut outcome) = match prepare(sources, &request, &mut connection) {
        Ok((language, prepared)) => {
            relay.show_compiler_output(prepared.compiler())?;
            (language, prepared.run_once(&mut connection, &request, &mut relay)?)
        }
        Err(_) if target.is_remote() && cancel.is_cancelled() => (None, cancelled()),
        Err(refusal) => return Err(refusal),
    };

    relay.note_skipped(&mut outcome);
    let text = relay.into_text();
    drop(tty);
    report.save(&without_text(&outcome))?;
    match text {
        Some([stdout, stderr]) => {
            (outcome.stdout.text, outcome.stderr.text) = (Some(stdout), Some(stderr));
            report.print_json(&outcome)?;
        }
        None => {
            mark_truncations(&outcome, &mut report.console)?;
            explain(&outcome, &mut report.console)?;
        }
    }
    if let Some(language) = language.filter(|_| !cancel.is_cancelled()) {
        crate::caches::build_later(&engine, &language);
    }
    Ok(outcome.exit_status())
}

/// Compiles the sources, if there are any. Also gives their language.
fn prepare(
    sources: Option<Sources>,
    request: &Request,
    connection: &mut Connection,
) -> Result<(Option<Language>, Prepared<'static>), Refusal> {
    let Some(sources) = sources else { return Ok((None, Prepared::CallersCommand)) };
    let language = Languages::fetch_one(connection, |all| sources.language(all, "--language"))?;
    let language = language.read_by(Reader::Caller);
    let prepared = Submission::Sources(language.clone(), sources).prepare(connection, request)?;
    let is_typed = matches!(request.input, Input::Stream(input) if rustix::termios::isatty(input));
    Ok((Some(language), if is_typed { prepared.at_terminal() } else { prepared }))
}

fn without_text(outcome: &Outcome) -> Outcome {
    let mut bare = outcome.clone();
    (bare.stdout.text, bare.stderr.text) = (None, None);
    bare.compile = outcome.compile.as_deref().map(|compiler| without_text(compiler).into());
    bare
}

fn mark_truncations(outcome: &Outcome, console: &mut Console) -> Result<(), Refusal> {
    console.flush()?;
    if console.is_closed() {
        return Ok(());
    }
    let streams = [(Channel::Stdout, &outcome.stdout), (Channel::Stderr, &outcome.stderr)];
    for (channel, _) in streams.into_iter().filter(|(_, stream)| stream.truncated) {
        console.line(channel, &truncation_marker(outcome.limits.output))?;
    }
    Ok(())
}

/// Prints notes on whatever the job's own output and exit status don't show.
pub fn explain(outcome: &Outcome, console: &mut Console) -> Result<(), Refusal> {
    console.flush()?;
    if console.is_closed() {
        return Ok(());
    }
    if let Some(copied) = &outcome.copied {
        console.note(&copied.message)?;
    }
    for name in &outcome.not_collected {
        let reason = outcome.not_collected_reasons.get(name);
        let reason = reason.map_or("it is missing, a link or a special file", String::as_str);
        console.note(&format!("{} was not collected: {reason}", quoted(name)))?;
    }
    // Otherwise the limit in the message would not match the time that the user has waited.
    if outcome.verdict == Verdict::WallTime && outcome.starved_ms >= 1000.0 {
        console.note(&format!(
            "The host was busy. The {:.0}s that the program waited for a core did not count.",
            outcome.starved_ms / 1000.0
        ))?;
    }
    let speaks_for_itself = match outcome.verdict {
        Verdict::Ok => true,
        Verdict::Exit => !outcome.diagnosed && outcome.not_started.is_none(),
        _ => false,
    };
    if speaks_for_itself { Ok(()) } else { console.note(&outcome.message) }
}
