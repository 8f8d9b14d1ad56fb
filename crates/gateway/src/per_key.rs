//! A semaphore for each key.

use std::collections::HashMap;
use std::sync::Arc;

use jaild_protocol::Refusal;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::access::Caller;
use crate::blocking::blocking;

const THREADS_PER_KEY: usize = 4;

/// Each key's semaphore, with the number of permits that it was made with.
#[derive(Default)]
pub struct PerKeyLimiter(Mutex<HashMap<Arc<str>, (usize, Arc<Semaphore>)>>);

impl PerKeyLimiter {
    /// A change of `permits` starts a new semaphore, which does not count the old one's holders.
    pub fn semaphore(&self, caller: &Caller, permits: usize) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        let new = || (permits, Arc::new(Semaphore::new(permits)));
        let own = all.entry(caller.name.clone()).or_insert_with(new);
        if own.0 != permits {
            *own = new();
        }
        own.1.clone()
    }

    /// Runs `work` on one of the caller's few threads. It goes on after a hang-up, so it must own
    /// the reservation for its memory.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let permit = self.semaphore(caller, THREADS_PER_KEY).acquire_owned().await;
        blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }
}
