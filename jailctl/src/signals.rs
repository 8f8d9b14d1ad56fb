//! The signals that ask jailctl to stop. They cancel a job, so that there is still a result.

use std::ffi::c_int;

use jaild_protocol::Refusal;
use jaild_protocol::client::Cancel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::pipe;

/// Ctrl-C, SIGTERM, and a lost terminal unless `nohup` has made jailctl ignore that.
pub fn stop_signals() -> Vec<c_int> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    // Where that can't be told, SIGHUP keeps the action that it came with.
    let hangup = ignored.filter(|mask| mask & (1 << (SIGHUP - 1)) == 0).map(|_| SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hangup).collect()
}

/// From now on these signals throw `cancel`. A second one does no more, since `timeout` sends two.
pub fn cancel_on_signals(cancel: &Cancel) -> Result<(), Refusal> {
    stop_signals()
        .into_iter()
        .try_for_each(|signal| pipe::register(signal, cancel.trigger()?).map(drop))
        .map_err(|error| Refusal::host(format!("can't handle signals: {error}")))
}
