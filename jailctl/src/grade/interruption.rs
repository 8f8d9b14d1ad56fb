//! Ctrl-C, SIGTERM and SIGHUP, which must leave no temporary folder behind.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use jaild_grader::remove_temporary_folders;
use signal_hook::low_level::{emulate_default_handler, pipe};

use crate::signals::stop_signals;

#[derive(Clone, Default)]
pub struct Interruption {
    /// 0 until one comes.
    signal: Arc<AtomicUsize>,
    is_deferred: Arc<AtomicBool>,
}

impl Interruption {
    /// From now on a signal tidies up before it ends the process.
    pub fn watch() -> io::Result<Self> {
        let (this, (mut alarm, trigger)) = (Self::default(), UnixStream::pair()?);
        for signal in stop_signals() {
            signal_hook::flag::register_usize(signal, this.signal.clone(), signal as usize)?;
            pipe::register(signal, trigger.try_clone()?)?;
        }
        let Self { signal, is_deferred } = this.clone();
        thread::Builder::new().spawn(move || {
            if alarm.read_exact(&mut [0]).is_ok() && !is_deferred.load(SeqCst) {
                leave(|| emulate_default_handler(signal.load(SeqCst) as i32));
            }
        })?;
        Ok(this)
    }

    /// From now on a signal is only noted, since there is a report to finish.
    pub fn defer(&self) {
        self.is_deferred.store(true, SeqCst);
    }

    pub fn has_come(&self) -> bool {
        self.signal.load(SeqCst) != 0
    }
}

/// Tidies up and calls `end`, which ends the process while other threads are still at work.
pub fn leave(end: impl FnOnce() -> io::Result<()>) -> ! {
    remove_temporary_folders(|removed| {
        let told = |what: &str, error| super::status(Err(format!("can't {what}: {error}")));
        removed.unwrap_or_else(|error| _ = told("remove a temporary folder", error));
        let status = end().map_or_else(|error| told("stop", error), |()| super::EXIT_REFUSED);
        std::process::exit(status.into())
    })
}
