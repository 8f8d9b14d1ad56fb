//! Grades a class on worker threads, while the caller's thread records the marks.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::intake::{Bulk, Reviewer};
use crate::{Jails, Mark, Recorder, Task, Ungradable};

/// The longest time between two calls of `poll`.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Returns whether every submission was graded.
///
/// If `poll` breaks or a mark can't be recorded, the recorder is closed and `exit` gets the result.
/// It should end the process: the workers are in the middle of jobs, which end with their
/// connections.
pub fn grade_class(
    task: &Task,
    jails: &Jails,
    bulk: Bulk,
    mut recorder: Recorder,
    mut poll: impl FnMut() -> ControlFlow<()>,
    exit: fn(Result<bool, String>) -> !,
) -> Result<bool, String> {
    let (class, resume) = (recorder.class, recorder.resume);
    let reviewer = Reviewer::new(class, bulk, task.inputs(), &jails.languages);
    // The channel has no buffer, so a worker waits until its mark is recorded.
    let (sender, marks) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        scope.spawn(move || {
            let deliver = |position, mark| {
                drop(sender.send((position, reviewer.review(&class[position], mark))))
            };
            task.grade(class, jails, resume, deliver);
        });
        let failure = loop {
            let recorded = match marks.recv_timeout(POLL_INTERVAL) {
                Ok((position, mark)) => recorder.add(position, &mark),
                Err(RecvTimeoutError::Timeout) => Ok(()),
                Err(RecvTimeoutError::Disconnected) => break None,
            };
            if recorded.is_err() || poll().is_break() {
                break recorded.err();
            }
        };
        let is_cut_short = recorder.is_cut_short();
        let rest = Mark::ungradable(task.max_score(), Ungradable::Interrupted);
        let result = recorder.close(failure, &rest);
        if is_cut_short { exit(result) } else { result }
    })
}
