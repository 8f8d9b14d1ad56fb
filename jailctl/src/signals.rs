//! The signals that ask jailctl to stop. They cancel a job, so that there is still a result.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::{io, thread};

use jaild_protocol::Refusal;
use jaild_protocol::client::Cancel;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::{emulate_default_handler, pipe};

/// The number of the last stop signal that arrived.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Ctrl-C, SIGTERM, and a lost terminal unless `nohup` has made jailctl ignore that.
fn stop_signals() -> Vec<c_int> {
    // If the mask can't be read, SIGHUP keeps its inherited action.
    let hangup = (is_ignored(SIGHUP) == Some(false)).then_some(SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hangup).collect()
}

/// None if `/proc` does not tell.
pub fn is_ignored(signal: c_int) -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(mask.trim(), 16).ok()? & (1 << (signal - 1)) != 0)
}

/// Makes the stop signals trigger `cancel`. A second signal does no more, since `timeout` sends
/// two.
pub fn cancel_on_signals(cancel: &Cancel) -> Result<(), Refusal> {
    let register = |signal| {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
        pipe::register(signal, cancel.trigger()?).map(drop)
    };
    stop_signals().into_iter().try_for_each(register).map_err(failure)
}

/// Calls `action` on a thread of its own once `cancel` is triggered.
pub fn when_cancelled(
    cancel: &Cancel,
    action: impl FnOnce() + Send + 'static,
) -> Result<(), Refusal> {
    let cancel = cancel.clone();
    let wait = move || {
        let mut fds = [PollFd::new(&cancel, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, None)).map(|_| action())
    };
    thread::Builder::new().spawn(wait).map(drop).map_err(failure)
}

/// Ends the process by the signal that arrived, so that its parent sees why.
pub fn raise_received() -> io::Result<()> {
    emulate_default_handler(RECEIVED.load(SeqCst) as c_int)
}

fn failure(error: io::Error) -> Refusal {
    Refusal::host(format!("can't handle signals: {error}"))
}
