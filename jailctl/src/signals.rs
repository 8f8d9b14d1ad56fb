//! Ctrl-C and SIGTERM cancel the job, so that there is still a result.

use jaild_protocol::Refusal;
use jaild_protocol::client::Cancel;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level::pipe;

/// From now on these signals throw `cancel`. A second one does no more, since `timeout` sends two.
pub fn cancel_on_signals(cancel: &Cancel) -> Result<(), Refusal> {
    [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(|signal| pipe::register(signal, cancel.trigger()?).map(drop))
        .map_err(|error| Refusal::host(format!("can't handle signals: {error}")))
}
