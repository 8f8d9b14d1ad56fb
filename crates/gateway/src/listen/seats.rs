//! The limit on connections. At the limit, those that do no work for a key give way to new ones.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::{lock, log};

/// Time enough to send headers, so that new connections do not push each other out.
const SAFE_TIME: Duration = Duration::from_millis(500);
const RETRY_TIME: Duration = Duration::from_millis(20);

pub struct Seats {
    count: usize,
    free: Arc<Semaphore>,
    spare: Spare,
    tickets: AtomicU64,
}

/// The connections that can be dismissed, the first to go first.
#[derive(Clone, Default)]
struct Spare(Arc<Mutex<BTreeMap<Rank, Arc<Notify>>>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_shown_key: bool,
    since: Instant,
    ticket: u64,
}

/// One connection's place, until it is dropped.
pub struct Seat {
    pub dismissed: Arc<Notify>,
    rank: Mutex<Rank>,
    spare: Spare,
    _permit: OwnedSemaphorePermit,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        let free = Arc::new(Semaphore::new(count));
        Self { count, free, spare: Spare::default(), tickets: AtomicU64::new(0) }
    }

    pub fn taken(&self) -> usize {
        self.count - self.free.available_permits()
    }

    pub(super) async fn take(&self) -> Seat {
        let permit = loop {
            if self.taken() == self.count {
                let count = self.count;
                log::fault(&format!("all {count} connections are in use: see --max-connections"));
                self.dismiss_one();
            }
            if let Ok(Ok(permit)) = timeout(RETRY_TIME, self.free.clone().acquire_owned()).await {
                break permit;
            }
        };
        let ticket = self.tickets.fetch_add(1, Relaxed);
        let rank = Rank { has_shown_key: false, since: Instant::now(), ticket };
        let dismissed = Arc::new(Notify::new());
        lock(&self.spare.0).insert(rank, dismissed.clone());
        Seat { dismissed, rank: Mutex::new(rank), spare: self.spare.clone(), _permit: permit }
    }

    /// The oldest that never showed a key goes, or else the one that has been idle for longest.
    pub(super) fn dismiss_one(&self) {
        let mut spare = lock(&self.spare.0);
        let first = spare.first_entry().filter(|first| first.key().since.elapsed() >= SAFE_TIME);
        if let Some(first) = first {
            first.remove().notify_one();
        }
    }
}

impl Seat {
    pub fn has_shown_key(&self) -> bool {
        lock(&self.rank).has_shown_key
    }

    /// It can't be dismissed until it rests.
    pub fn work_for_key(&self) {
        let mut rank = lock(&self.rank);
        lock(&self.spare.0).remove(&rank);
        rank.has_shown_key = true;
    }

    pub fn rest(&self) {
        let mut rank = lock(&self.rank);
        rank.since = Instant::now();
        lock(&self.spare.0).insert(*rank, self.dismissed.clone());
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.spare.0).remove(&lock(&self.rank));
    }
}
