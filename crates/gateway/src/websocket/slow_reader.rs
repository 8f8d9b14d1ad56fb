//! Keeps a client that reads slowly from holding what other keys need.
//!
//! Until it is read, a job's result stays in the daemon's spool. A `P` frame's run also keeps its
//! turn in the queue.

use std::time::Duration;

use jaild_protocol::{Refusal, RefusalCode};
use tokio::time::sleep;

use super::client::Client;
use super::frame_io::Outbox;
use crate::fair_queue::Capacity;

const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Ends only if the job must be dropped. Its output and files take `max_reply` bytes at most.
pub async fn watch(client: &Client, outbox: &Outbox, max_reply: u64, has_turn: bool) -> Refusal {
    let Client { gateway, caller, quotas, .. } = client;
    let unread = gateway.daemon.spool.reservation(caller);
    let turn = quotas.stalled_turns.reservation(caller);
    loop {
        sleep(CHECK_PERIOD).await;
        turn.release();
        if !(outbox.is_full() && caller.shares_gateway()) {
            continue;
        }
        let Ok((_, load)) = gateway.daemon.info().await else { continue };
        // The daemon does not say whose its spooled bytes are. Those that no reservation explains
        // are charged to the jobs that have something to send.
        unread.release();
        let unexplained = load.spool_used.saturating_sub(gateway.daemon.spool.used());
        if !unread.resize(unexplained.min(max_reply), load.spool) {
            let message = "this key's unread results take more than its share of the daemon's \
                           spool: collect less, or read results faster";
            return Refusal::new(RefusalCode::SpoolFull, message);
        }
        if !turn.resize(has_turn.into(), Capacity::of(&load).admitted as u64) {
            return Refusal::busy("too many of this key's live runs are unread: read them faster");
        }
    }
}
