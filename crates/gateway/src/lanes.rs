//! Threads for work that takes no turn at the daemon. Each key has a few, so none can take them all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jaild_protocol::Refusal;
use tokio::sync::Semaphore;

use crate::access::Caller;
use crate::daemon::blocking;
use crate::lock;

const THREADS_PER_KEY: usize = 4;

#[derive(Default)]
pub struct Lanes(Mutex<HashMap<Arc<str>, Arc<Semaphore>>>);

impl Lanes {
    /// Work that has begun goes on after a hang-up, so it must own whatever counts its memory.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let lane = self.of(caller).acquire_owned().await;
        blocking(move || {
            let _lane = lane;
            work()
        })
        .await
    }

    fn of(&self, caller: &Caller) -> Arc<Semaphore> {
        let mut all = lock(&self.0);
        let new = || Semaphore::new(THREADS_PER_KEY).into();
        all.entry(caller.name.clone()).or_insert_with(new).clone()
    }
}
