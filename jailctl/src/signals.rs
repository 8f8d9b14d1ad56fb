//! Ctrl-C and SIGTERM cancel the job, so that there is still a result.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jaild_protocol::Refusal;
use jaild_protocol::client::Cancel;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// From now on these signals throw `cancel`. A second Ctrl-C ends jailctl at once.
pub fn cancel_on_signals(cancel: &Cancel) -> Result<(), Refusal> {
    let register = || -> io::Result<()> {
        let interrupted = Arc::new(AtomicBool::new(false));
        flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
        flag::register(SIGINT, interrupted)?;
        for signal in [SIGINT, SIGTERM] {
            low_level::pipe::register(signal, cancel.trigger()?)?;
        }
        Ok(())
    };
    register().map_err(|error| Refusal::host(format!("can't handle signals: {error}")))
}
