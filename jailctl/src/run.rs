//! `jailctl run`: one command, or one program from its sources, in one jail.

mod collect;
mod job_options;
mod options;
mod paths;
mod relay;
mod sources;

use jaild_protocol::client::{Cancel, Channel, Connection, Input, Request, cancelled};
use jaild_protocol::text::quoted;
use jaild_protocol::units::KIB;
use jaild_protocol::{Job, Outcome, Refusal, Verdict};
use jaild_toolchain::Compiled;

pub use self::job_options::JobOptions;
pub use self::options::Options;
pub use self::relay::Relay;
use crate::console::Console;
use crate::report::Report;
use crate::signals::cancel_on_signals;
use crate::target::Target;

pub fn main(target: &Target, options: &Options) -> u8 {
    reported(options.json, |cancel, report| run(target, options, cancel, report))
}

/// The exit status of `run`, whose refusal goes wherever its result would.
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
    let sources = sources::read(&options.sources)?;
    check(&job, options)?;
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
    connection.stop_asking_on(cancel)?;
    let mut relay = Relay::new(&mut report.console, report.json, collector);
    let request = Request { job, files, input, cancel: Some(cancel) };
    let (language, mut outcome) = if sources.is_empty() {
        (None, connection.run(&request, &mut relay)?)
    } else {
        match sources::compile(sources, options, &request, &mut connection) {
            Ok((language, compiled)) => {
                (Some(language), run_compiled(compiled, &request, &mut connection, &mut relay)?)
            }
            Err(_) if target.is_remote() && cancel.is_cancelled() => (None, cancelled()),
            Err(refusal) => return Err(refusal),
        }
    };

    relay.note_skipped(&mut outcome);
    let text = relay.into_text();
    report.save(&without_text(&outcome))?;
    match text {
        Some([stdout, stderr]) => {
            (outcome.stdout.text, outcome.stderr.text) = (Some(stdout), Some(stderr));
            report.print_json(&outcome)?;
        }
        None => {
            mark_cuts(&outcome, &mut report.console)?;
            explain(&outcome, &mut report.console)?;
        }
    }
    if let Some(language) = language.filter(|_| !cancel.is_cancelled()) {
        crate::caches::build_later(&engine, &language);
    }
    Ok(outcome.exit_status())
}

/// Finds what the daemon would refuse, before anything is started or compiled.
fn check(job: &Job, options: &Options) -> Result<(), Refusal> {
    let mut whole = job.clone();
    if !options.sources.is_empty() {
        whole.argv.insert(0, "program".into());
    }
    whole.check()
}

fn run_compiled(
    compiled: Compiled,
    request: &Request,
    connection: &mut Connection,
    relay: &mut Relay,
) -> Result<Outcome, Refusal> {
    let program = match compiled {
        Compiled::Failed(outcome) => {
            relay.compiler_said(outcome.compile.as_deref())?;
            return Ok(*outcome);
        }
        Compiled::Program(program) => match request.input {
            Input::Stream(input) if rustix::termios::isatty(input) => program.at_terminal(),
            _ => *program,
        },
    };
    relay.compiler_said(program.compile_outcome())?;
    let mut outcome = program.run(connection, request, relay)?;
    outcome.compile = program.compile_outcome().cloned().map(Box::new).or(outcome.compile);
    Ok(outcome)
}

fn without_text(outcome: &Outcome) -> Outcome {
    let mut bare = outcome.clone();
    (bare.stdout.text, bare.stderr.text) = (None, None);
    bare.compile = outcome.compile.as_deref().map(|compiler| without_text(compiler).into());
    bare
}

fn mark_cuts(outcome: &Outcome, console: &mut Console) -> Result<(), Refusal> {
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

/// Says what the job's own output and exit status can't.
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

fn truncation_marker(cap: u64) -> String {
    match cap {
        1 => "[output truncated at 1 byte]".into(),
        _ if cap % KIB == 0 => format!("[output truncated at {} KB]", cap / KIB),
        _ => format!("[output truncated at {cap} bytes]"),
    }
}
