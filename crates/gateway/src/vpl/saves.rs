//! The files that a student saves while a program runs, or is about to.

use std::sync::Arc;
use std::time::Duration;

use jaild_protocol::Refusal;
use jaild_protocol::client::{Files, Updates};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::blocking::blocking;
use crate::quota::Reservation;

/// How long `update` waits for the files to be written.
const PATIENCE: Duration = Duration::from_secs(10);

/// It stays locked while files are on their way, so they arrive in order and take one thread.
#[derive(Default)]
pub struct Saves(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// What the program starts with, and the memory that this takes.
    early: (Files, Option<Reservation>),
    running: Option<Updates>,
}

impl Saves {
    /// Whether the program has the files, or will start with them. `held` covers their memory, of
    /// which all keys have `capacity`.
    pub async fn add(&self, files: Files, held: Reservation, capacity: u64) -> bool {
        let add = async {
            let mut state = self.0.clone().lock_owned().await;
            blocking(move || {
                if let Some(updates) = &state.running {
                    return updates.send(&files).map(|()| drop(held)).map(|()| true);
                }
                let mut all = state.early.0.clone();
                all.extend(&files)?;
                let fits = held.resize(all.specs().map(|file| file.size).sum(), capacity);
                if fits {
                    state.early = (all, Some(held));
                }
                Ok(fits)
            })
            .await
        };
        matches!(timeout(PATIENCE, add).await, Ok(Ok(true)))
    }

    /// Calls `run` with the files so far, and with the way that later ones take meanwhile. It blocks.
    pub fn during<T>(
        &self,
        run: impl FnOnce(Files, Updates) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let updates = Updates::new()?;
        let mut state = self.0.blocking_lock();
        state.running = Some(updates.clone());
        let files = state.early.0.clone();
        drop(state);
        let result = run(files, updates);
        self.0.blocking_lock().running = None;
        result
    }
}
