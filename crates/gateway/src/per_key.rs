//! Limits the threads that each key may use.

use std::collections::HashMap;
use std::sync::Arc;

use jaild_protocol::Refusal;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::access::Caller;
use crate::blocking::blocking;

const THREADS_PER_KEY: usize = 4;

#[derive(Default)]
pub struct PerKeyLimiter(Mutex<HashMap<Arc<str>, Arc<Semaphore>>>);

impl PerKeyLimiter {
    /// Runs `work` on one of the caller's few threads. `work` outlives a hang-up, so it must own
    /// the reservation for any memory that it uses.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let new = || Arc::new(Semaphore::new(THREADS_PER_KEY));
        let threads = self.0.lock().entry(caller.name.clone()).or_insert_with(new).clone();
        let permit = threads.acquire_owned().await;
        blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }
}
