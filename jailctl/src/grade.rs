//! `jailctl grade`: marks and feedback for a whole class.

mod interruption;
mod journal;
mod ledger;
mod options;
mod outputs;
mod progress;

use std::collections::BTreeSet;
use std::path::Path;
use std::slice::from_ref;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use jaild_grader::intake::{Listing, Reviewer};
use jaild_grader::{Checked, Class, Jails, Mark, SampleRun, Task, Ungradable};
use jaild_protocol::client::{Channel, Engine};
use jaild_protocol::text::printable;
use jaild_protocol::{EXIT_REFUSED, Refusal};

use self::interruption::Interruption;
use self::journal::Journal;
use self::ledger::Ledger;
pub use self::options::Options;
use crate::console::Console;
use crate::target::Target;

/// How soon an interruption is noticed.
const TICK: Duration = Duration::from_millis(50);

pub fn main(target: &Target, options: &Options) -> u8 {
    let watched = Interruption::watch().map_err(|error| format!("can't handle signals: {error}"));
    status(watched.and_then(|interruption| {
        options.check_out()?;
        if options.check { check(target, options) } else { grade(target, options, &interruption) }
    }))
}

fn status(is_complete: Result<bool, String>) -> u8 {
    match is_complete {
        Ok(true) => 0,
        Ok(false) => EXIT_REFUSED,
        // Where stderr fails too, only the status is left to tell.
        Err(cause) => tell(&cause).map_or(EXIT_REFUSED, |()| EXIT_REFUSED),
    }
}

/// A word from jailctl itself, which may have several lines.
fn tell(text: &str) -> Result<(), String> {
    let lines: Vec<_> = text.lines().map(printable).collect();
    let told = Console::new(None).line(Channel::Stderr, &format!("jailctl: {}", lines.join("\n")));
    told.map_err(|refusal| refusal.message)
}

fn load<'a>(
    engine: &'a Result<Engine, Refusal>,
    options: &Options,
) -> Result<(&'a Engine, Jails<'a>, Task), Ungradable> {
    let engine = engine.as_ref().map_err(Refusal::clone)?;
    let jails = Jails::new(engine, options.jobs.map(Into::into))?;
    let task = Task::load(&options.assignment, &jails, options.time_limit)?;
    task.notes().iter().try_for_each(|note| tell(note)).map_err(Refusal::host)?;
    Ok((engine, jails, task))
}

/// Whether the assignment is sound.
fn check(target: &Target, options: &Options) -> Result<bool, String> {
    let engine = target.engine();
    let (_, jails, task) = load(&engine, options).map_err(|fault| fault.to_string())?;
    let mut report = options.report(Class { title: task.title().into() }, false)?;
    let Checked { runs, notes, has_reference } =
        task.check(&jails).map_err(|fault| fault.to_string())?;
    let names = runs.iter().map(|run| &*run.mark.submission);
    outputs::check(&mut report, names, None, task.inputs(), &[])?;
    for (position, run) in runs.iter().enumerate() {
        report.add(position, &run.mark)?;
    }
    if !runs.is_empty() {
        report.finish()?;
    }
    for SampleRun { mark, surprise } in &runs {
        if let Some(surprise) = surprise {
            tell(&format!("the solution {} is off: {surprise}", mark.submission))?;
        }
    }
    notes.iter().try_for_each(|note| tell(note))?;
    let is_sound = runs.iter().all(|run| run.surprise.is_none());
    let proof = match runs.iter().filter(|run| run.mark.score.is_some()).count() {
        count if has_reference => format!("Reference solutions that do as they should: {count}"),
        _ => "No reference solution proves its answers: put one in solutions/".into(),
    };
    if is_sound {
        tell(&format!("{} is valid, and worth {}. {proof}", task.title(), task.max_score()))?;
    }
    Ok(is_sound)
}

/// Whether every submission was graded.
fn grade(target: &Target, options: &Options, interruption: &Interruption) -> Result<bool, String> {
    let is_journal_the_report = options.resumes_into_report()?;
    let is_resumed = options.resume.as_deref().is_some_and(Path::exists);
    let journal = options.resume.as_deref().map(Journal::open).transpose()?;
    let earlier = journal.as_ref().map_or_else(Vec::new, Journal::earlier);
    let (classes, submissions, bulk) = (&options.class, &options.submissions, options.bulk());
    let class = Listing { classes, submissions, bulk, earlier: &earlier }.list()?;
    let engine = target.engine();
    let loaded = load(&engine, options);
    interruption.defer();
    let title = loaded.as_ref().map_or("", |(.., task)| task.title()).into();
    let mut report = options.report(Class { title }, is_journal_the_report)?;
    report.expect(class.len())?;
    // Of an assignment that does not load, any file may be an input.
    let inputs = loaded.as_ref().map_or(from_ref(&options.assignment), |(.., task)| task.inputs());
    let resume = journal.as_ref().map(|journal| outputs::Resume {
        path: journal.path(),
        may_be_input: is_resumed && journal.is_empty(),
    });
    outputs::check(&mut report, class.iter().map(|it| &*it.name), resume, inputs, &class)?;
    let mut ledger = Ledger::new(&class, report, journal.as_ref(), is_journal_the_report);
    let (engine, jails, task) = match &loaded {
        Ok(loaded) => loaded,
        Err(fault) => return ledger.close(None, &Mark::ungradable(0.0, fault.clone())),
    };
    let reviewer = Reviewer::new(&class, bulk, inputs, &jails.languages);
    // With no room in it, a worker waits until its mark is taken.
    let (sender, marks) = mpsc::sync_channel(0);
    let earlier = |key: &str| journal.as_ref()?.find(key);
    thread::scope(|scope| {
        scope.spawn(|| {
            let sender = sender;
            task.grade(&class, jails, earlier, |position, mark| {
                drop(sender.send((position, reviewer.review(&class[position], mark))))
            });
        });
        let mut caches = Caches { engine, jails, started: BTreeSet::new() };
        let mut collect = || loop {
            match marks.recv_timeout(TICK) {
                Ok((position, mark)) => ledger.add(position, &mark)?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
            if interruption.has_come() {
                return Ok(());
            }
            caches.build_missed();
        };
        let collected: Result<(), String> = collect();
        let is_cut_short = ledger.is_cut_short();
        let rest = Mark::ungradable(task.max_score(), Ungradable::Interrupted);
        let closed = ledger.close(collected.err(), &rest);
        if is_cut_short {
            // The workers are in the middle of jobs, which end with their connections.
            let status = status(closed);
            interruption::leave(|| std::process::exit(status.into()));
        }
        closed
    })
}

/// Starts the build of a toolchain's cache as soon as it is missed, so the rest of the class gains.
struct Caches<'a> {
    engine: &'a Engine,
    jails: &'a Jails<'a>,
    started: BTreeSet<&'a str>,
}

impl Caches<'_> {
    fn build_missed(&mut self) {
        let languages = &self.jails.languages;
        for name in languages.names() {
            let missed = languages.named(name).ok().filter(|language| language.has_missed_cache());
            if let Some(language) = missed.filter(|_| self.started.insert(name)) {
                crate::caches::build_later(self.engine, &language);
            }
        }
    }
}
