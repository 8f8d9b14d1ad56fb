//! A key's share of the daemon's spool. The daemon can't divide it, since all keys have one uid.

use jaild_protocol::client::UploadLimit;
use jaild_protocol::units::format_size;
use jaild_protocol::{Load, Refusal, RefusalCode};

use crate::access::Caller;
use crate::quota::{Quota, Reservation};

/// What one job holds of the spool, until this is dropped.
#[derive(Debug)]
pub struct SpoolShare {
    reservation: Reservation,
    spool: u64,
}

impl SpoolShare {
    pub fn new(quota: &Quota, caller: &Caller, load: &Load) -> Self {
        Self { reservation: quota.reservation(caller), spool: load.spool }
    }
}

impl UploadLimit for SpoolShare {
    fn reserve(&self, bytes: u64) -> Result<(), Refusal> {
        // For a gateway's only key, the daemon's own limits suffice.
        if !self.reservation.caller.shares_gateway() || self.reservation.resize(bytes, self.spool) {
            return Ok(());
        }
        let most = self.spool.div_ceil(2);
        if bytes > most {
            let message = format!(
                "the job's files take more than one key's share of the daemon's spool, {}: send \
                 less, or have the administrator raise `spool`",
                format_size(most)
            );
            return Err(Refusal::new(RefusalCode::TooLarge, message));
        }
        let message = "this key's files and unread results fill its share of the daemon's spool: \
                       read its results, and send the job again shortly";
        Err(Refusal::new(RefusalCode::SpoolFull, message))
    }
}
