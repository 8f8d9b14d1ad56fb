//! `jailctl grade`: marks and feedback for a whole class.

mod options;
mod outputs;
mod progress;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::slice::from_ref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jaild_grader::intake::Listing;
use jaild_grader::{
    Checked, Jails, Mark, Params, Recorder, ResumeFile, Roster, SampleRun, Task, TaskOptions,
    Ungradable,
};
use jaild_protocol::client::{Cancel, Engine, quoted_path};
use jaild_protocol::{EXIT_REFUSED, Refusal};

pub use self::options::Options;
use self::progress::Progress;
pub use self::progress::print_note;
use crate::signals;
use crate::target::Target;

pub fn main(target: &Target, options: &Options) -> u8 {
    let run = || {
        let interruption = Interruption::watch().map_err(|refusal| refusal.message)?;
        options.check_out()?;
        if options.check { check(target, options) } else { grade(target, options, &interruption) }
    };
    status(run())
}

struct Interruption {
    cancel: Cancel,
    /// Set once there is a report to finish. Until then, a stop signal ends the process at once.
    is_deferred: AtomicBool,
}

impl Interruption {
    fn watch() -> Result<Arc<Self>, Refusal> {
        let this = Arc::new(Self { cancel: Cancel::new()?, is_deferred: false.into() });
        let shared = this.clone();
        signals::cancel_on_signals(&this.cancel)?;
        signals::when_cancelled(&this.cancel, move || {
            if !shared.is_deferred.load(SeqCst) {
                exit_after_cleanup(|| {
                    signals::raise_received().map_or(EXIT_REFUSED, |()| EXIT_REFUSED)
                });
            }
        })?;
        Ok(this)
    }
}

/// Removes the temporary folders, and ends the process while other threads are still at work.
fn exit_after_cleanup(exit_status: impl FnOnce() -> u8) -> ! {
    jaild_grader::remove_temporary_folders(|removed| {
        if let Err(error) = removed {
            status(Err(format!("can't remove a temporary folder: {error}")));
        }
        std::process::exit(exit_status().into())
    })
}

pub fn status(is_complete: Result<bool, String>) -> u8 {
    match is_complete {
        Ok(true) => 0,
        Ok(false) => EXIT_REFUSED,
        // If stderr fails too, only the exit status reports the error.
        Err(cause) => print_note(&cause).map_or(EXIT_REFUSED, |()| EXIT_REFUSED),
    }
}

fn load<'a>(
    engine: &'a Result<Engine, Refusal>,
    options: &Options,
) -> Result<(&'a Engine, Jails<'a>, Task), Ungradable> {
    let engine = engine.as_ref().map_err(Refusal::clone)?;
    let jails = Jails::new(engine, options.jobs.map(Into::into))?;
    jails.require(options.boundary.unwrap_or_default());
    let params = options.params.as_deref().map(Params::read).transpose()?;
    let asked =
        TaskOptions { time_limit: options.time_limit, is_timed_afresh: options.check, params };
    let task = Task::load(&options.assignment, &jails, &asked)?;
    task.notes().iter().try_for_each(|note| print_note(note)).map_err(Refusal::host)?;
    Ok((engine, jails, task))
}

/// Runs `--check`, and returns whether the assignment is valid.
fn check(target: &Target, options: &Options) -> Result<bool, String> {
    let engine = target.engine();
    let (_, jails, task) = load(&engine, options).map_err(|fault| fault.to_string())?;
    let mut report = options.report(task.title(), false)?;
    let Checked { runs, notes, has_reference } =
        task.check(&jails).map_err(|fault| fault.to_string())?;
    report.address_feedback(&[], None)?;
    let names = runs.iter().map(|run| &*run.mark.submission);
    outputs::check(&mut report, names, None, task.inputs(), &[])?;
    for (position, run) in runs.iter().enumerate() {
        report.add(position, &run.mark)?;
    }
    if !runs.is_empty() {
        report.finish()?;
    }
    for SampleRun { mark, mismatch } in &runs {
        if let Some(mismatch) = mismatch {
            print_note(&format!("the solution {} is off: {mismatch}", mark.submission))?;
        }
    }
    notes.iter().try_for_each(|note| print_note(note))?;
    let is_valid = runs.iter().all(|run| run.mismatch.is_none());
    let proof = match runs.iter().filter(|run| run.mark.score.is_some()).count() {
        count if has_reference => format!("Reference solutions that do as they should: {count}"),
        _ => "No reference solution proves its answers: put one in solutions/".into(),
    };
    if is_valid {
        print_note(&format!("{} is valid, and worth {}. {proof}", task.title(), task.max_score()))?;
    }
    Ok(is_valid)
}

/// Grades the class, and returns whether every submission was graded.
fn grade(target: &Target, options: &Options, interruption: &Interruption) -> Result<bool, String> {
    let roster = options.read_roster()?;
    let is_resume_the_report = options.resumes_into_report()?;
    let is_resumed = options.resume.as_deref().is_some_and(Path::exists);
    let resume = options.resume.as_deref().map(ResumeFile::open).transpose()?;
    if let Some(file) = resume.as_ref().filter(|file| !file.is_writable()) {
        let path = quoted_path(file.path());
        print_note(&format!("{path} is read-only, so new marks are not added to it"))?;
    }
    let earlier = resume.as_ref().map_or_else(Vec::new, ResumeFile::earlier);
    let (classes, submissions, bulk) = (&options.class, &options.submissions, options.bulk());
    let ids = &roster.as_ref().map_or_else(Vec::new, Roster::canvas_ids);
    let mut class = Listing { classes, submissions, bulk, earlier: &earlier, ids }.list()?;
    let engine = target.engine();
    let loaded = load(&engine, options);
    interruption.is_deferred.store(true, SeqCst);
    let title = loaded.as_ref().map_or("", |(.., task)| task.title());
    let roster = match (roster, &loaded) {
        (Some(_), Err(fault)) => return Err(fault.to_string()),
        (Some(roster), _) => Some(roster.matched(options.column.as_deref(), title, &mut class)?),
        (None, _) => None,
    };
    let mut report = options.report(title, is_resume_the_report)?;
    report.expect(class.len())?;
    report.address_feedback(&class, roster.as_ref())?;
    roster.into_iter().for_each(|roster| report.roster(roster));
    // If the assignment did not load, treat all its files as inputs.
    let inputs = loaded.as_ref().map_or(from_ref(&options.assignment), |(.., task)| task.inputs());
    let inputs = &[inputs, options.roster.as_slice()].concat();
    let output = resume.as_ref().map(|resume| outputs::Resume {
        path: resume.path(),
        may_be_input: is_resumed && resume.is_empty(),
    });
    outputs::check(&mut report, class.iter().map(|it| &*it.name), output, inputs, &class)?;
    // A report that streams to the terminal would run into the bar, and shows the progress itself.
    let mut progress = Progress::new(class.len(), !report.streams_to_terminal());
    let recorder =
        Recorder::new(&class, report, resume.as_ref(), is_resume_the_report, &mut progress);
    let (engine, jails, task) = match &loaded {
        Ok(loaded) => loaded,
        Err(fault) => return recorder.close(None, &Mark::ungradable(0.0, fault.clone())),
    };
    let mut building = BTreeSet::new();
    let poll = || {
        if interruption.cancel.is_cancelled() {
            return ControlFlow::Break(());
        }
        // Build a toolchain's cache as soon as it is missed, so that the rest of the class gains.
        for name in jails.languages.names() {
            let missed = jails.languages.named(name).ok().filter(|it| it.has_missed_cache());
            if let Some(language) = missed.filter(|_| building.insert(name)) {
                crate::caches::build_later(engine, &language);
            }
        }
        ControlFlow::Continue(())
    };
    let is_complete = jaild_grader::grade_class(task, jails, bulk, recorder, poll, |result| {
        exit_after_cleanup(|| status(result))
    })?;
    for note in task.later_notes() {
        print_note(&format!("After a time-out, the solutions were timed again. {note}"))?;
    }
    Ok(is_complete)
}
