//! The limit on connections, and each key's share of it.
//!
//! At the limit, a connection that is doing no work for a key is closed to make room for a new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jaild_protocol::client::allow_most_open_files;
use jaild_protocol::{Refusal, RefusalCode};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::access::Caller;
use crate::log;
use crate::quota::{Quota, Reservation};

/// For the daemon's connections and the files of running jobs.
const SPARE_DESCRIPTORS: u64 = 64;
/// A new connection is not evicted for this long, so that it has time to send its headers.
const GRACE_PERIOD: Duration = Duration::from_millis(500);
const RETRY_PERIOD: Duration = Duration::from_millis(20);

pub struct ConnectionLimiter {
    max: usize,
    free: Arc<Semaphore>,
    by_key: Quota,
    /// In the order of eviction.
    evictable: Mutex<BTreeMap<Rank, Arc<Notify>>>,
    next_id: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_key: bool,
    idle_since: Instant,
    id: u64,
}

/// Counts one connection until it is dropped.
pub struct ConnectionPermit {
    pub evicted: Arc<Notify>,
    rank: Mutex<Rank>,
    /// A connection counts against the key of its latest request, even while it is idle.
    share: Mutex<Option<Reservation>>,
    limiter: Arc<ConnectionLimiter>,
    _permit: OwnedSemaphorePermit,
}

impl ConnectionLimiter {
    /// Raises the limit on descriptors, and allows as many of the `wanted` connections as fit in it.
    pub fn new(wanted: u32) -> Result<Arc<Self>, Refusal> {
        let most = allow_most_open_files().map_err(|error| {
            Refusal::host(format!("can't raise the limit on open files: {error}"))
        })?;
        // A WebSocket needs a second descriptor, for its connection to the daemon.
        let room = (most.unwrap_or(u64::MAX).saturating_sub(SPARE_DESCRIPTORS) / 2).max(1);
        if room < wanted.into() {
            log::note(&format!(
                "warning: the limit on open files leaves room for {room} connections, not {wanted}: \
             raise it with `ulimit -Hn` or LimitNOFILE="
            ));
        }
        let max = room.min(wanted.into()) as usize;
        let (by_key, evictable, next_id) = Default::default();
        Ok(Arc::new(Self { max, free: Semaphore::new(max).into(), by_key, evictable, next_id }))
    }

    pub fn open(&self) -> usize {
        self.max - self.free.available_permits()
    }

    pub async fn acquire(self: &Arc<Self>) -> ConnectionPermit {
        let Self { max, free, evictable, next_id, .. } = &**self;
        let _permit = loop {
            if free.available_permits() == 0 {
                log::fault(&format!("all {max} connections are in use: see --max-connections"));
                self.evict_one();
            }
            if let Ok(Ok(permit)) = timeout(RETRY_PERIOD, free.clone().acquire_owned()).await {
                break permit;
            }
        };
        let id = next_id.fetch_add(1, Relaxed);
        let rank = Rank { has_key: false, idle_since: Instant::now(), id };
        let evicted = Arc::new(Notify::new());
        evictable.lock().insert(rank, evicted.clone());
        let (rank, share, limiter) = (rank.into(), Mutex::default(), self.clone());
        ConnectionPermit { evicted, rank, share, limiter, _permit }
    }

    /// Evicts the oldest connection without a key, or else the one that has been idle for longest.
    pub fn evict_one(&self) {
        let mut evictable = self.evictable.lock();
        let first = evictable.first_entry();
        if let Some(first) = first.filter(|it| it.key().idle_since.elapsed() >= GRACE_PERIOD) {
            first.remove().notify_one();
        }
    }
}

impl ConnectionPermit {
    pub fn has_key(&self) -> bool {
        self.rank.lock().has_key
    }

    /// With a `caller` who is within its share, the connection can't be evicted until
    /// [`Self::end_request`].
    pub fn begin_request(&self, caller: Option<&Caller>) -> Result<(), Refusal> {
        let (mut rank, mut share) = (self.rank.lock(), self.share.lock());
        share.take_if(|share| caller.is_none_or(|caller| caller.name != share.caller.name));
        if share.is_none() {
            let new = caller.map(|caller| self.limiter.by_key.reservation(caller));
            *share = new.filter(|new| new.resize(1, self.limiter.max as u64));
        }
        let mut evictable = self.limiter.evictable.lock();
        evictable.remove(&rank);
        rank.has_key = share.is_some();
        if rank.has_key {
            return Ok(());
        }
        evictable.insert(*rank, self.evicted.clone());
        let message = "this key has its share of the gateway's connections open: close some, or \
                       have --max-connections raised";
        caller.map_or(Ok(()), |_| Err(Refusal::new(RefusalCode::TooManyConnections, message)))
    }

    pub fn end_request(&self) {
        let mut rank = self.rank.lock();
        if rank.has_key {
            rank.idle_since = Instant::now();
            self.limiter.evictable.lock().insert(*rank, self.evicted.clone());
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.limiter.evictable.lock().remove(self.rank.get_mut());
    }
}
