//! A queue in which callers take turns, so that one with many requests does not hold up another.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jaild_protocol::{Load, Refusal, RefusalCode};
use parking_lot::Mutex;
use tokio::sync::oneshot;

const WAKES: &str = "a ticket stays queued until it is woken or its `Turn` is dropped";

#[derive(Clone, Default)]
pub struct FairQueue(Arc<Mutex<State>>);

/// How many requests may be with the daemon at once, and how many more may wait here.
#[derive(Debug, Clone, Copy, Default)]
pub struct Capacity {
    pub admitted: usize,
    waiting: usize,
}

#[derive(Default)]
struct State {
    capacity: Capacity,
    admitted: usize,
    waiting: usize,
    last_ticket: u64,
    /// The keys that have requests waiting, in the order of their next turns.
    by_key: VecDeque<KeyQueue>,
}

struct KeyQueue {
    caller: Arc<str>,
    tickets: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A place in the queue, and then the right to use the daemon. Dropping it gives up either.
pub struct Turn {
    queue: FairQueue,
    ticket: u64,
    is_over: AtomicBool,
}

impl Capacity {
    /// One request waits in the daemon behind each slot, so that no slot idles. In all, as many
    /// are taken as the daemon itself would take.
    pub fn of(load: &Load) -> Self {
        let behind = load.slots.min(load.queue);
        Self { admitted: load.slots + behind, waiting: load.queue - behind }
    }
}

impl FairQueue {
    pub async fn take(&self, caller: &Arc<str>, capacity: Capacity) -> Result<Turn, Refusal> {
        let (turn, woken) = self.join(caller, capacity)?;
        woken.await.expect(WAKES);
        Ok(turn)
    }

    /// How many requests are with the daemon, and how many wait here.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.admitted, state.waiting)
    }

    fn join(
        &self,
        caller: &Arc<str>,
        capacity: Capacity,
    ) -> Result<(Turn, oneshot::Receiver<()>), Refusal> {
        let mut state = self.0.lock();
        state.capacity = capacity;
        state.admit();
        let own = state.by_key.iter().find(|waiters| waiters.caller == *caller);
        let own = own.map_or(0, |waiters| waiters.tickets.len());
        let is_full = state.admitted >= capacity.admitted && state.waiting >= capacity.waiting;
        // A queue that others have filled still takes a caller's requests up to its equal share.
        let callers = state.by_key.len() + usize::from(own == 0);
        if is_full && own >= capacity.waiting.div_ceil(callers) {
            return Err(Refusal::new(
                RefusalCode::QueueFull,
                "the host's queue is full: send the job again shortly",
            ));
        }
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        let woken = state.enqueue(caller, ticket);
        Ok((Turn { queue: self.clone(), ticket, is_over: false.into() }, woken))
    }
}

impl Turn {
    /// Lets other waiting callers go first. The request stays ahead of its own caller's later ones,
    /// so that few are half done at once, and a full queue does not refuse it.
    pub async fn again(&self, caller: &Arc<str>) {
        self.rejoin(caller).await.expect(WAKES);
    }

    /// Lets the next request in, while this one's last job may still run.
    pub fn end(&self) {
        if self.is_over.swap(true, Relaxed) {
            return;
        }
        let mut state = self.queue.0.lock();
        if state.by_key.iter_mut().any(|waiters| waiters.tickets.remove(&self.ticket).is_some()) {
            state.waiting -= 1;
            state.by_key.retain(|waiters| !waiters.tickets.is_empty());
        } else {
            state.admitted -= 1;
            state.admit();
        }
    }

    fn rejoin(&self, caller: &Arc<str>) -> oneshot::Receiver<()> {
        let mut state = self.queue.0.lock();
        state.admitted -= 1;
        state.enqueue(caller, self.ticket)
    }
}

impl State {
    fn enqueue(&mut self, caller: &Arc<str>, ticket: u64) -> oneshot::Receiver<()> {
        let waiters =
            self.by_key.iter().position(|waiters| waiters.caller == *caller).unwrap_or_else(|| {
                self.by_key
                    .push_back(KeyQueue { caller: caller.clone(), tickets: BTreeMap::new() });
                self.by_key.len() - 1
            });
        let (wake, woken) = oneshot::channel();
        self.by_key[waiters].tickets.insert(ticket, wake);
        self.waiting += 1;
        self.admit();
        woken
    }

    fn admit(&mut self) {
        while self.admitted < self.capacity.admitted {
            let Some(mut waiters) = self.by_key.pop_front() else { return };
            if let Some((_, wake)) = waiters.tickets.pop_first() {
                (self.waiting, self.admitted) = (self.waiting - 1, self.admitted + 1);
                // If the receiver is gone, its `Turn` is about to be dropped, which admits the next.
                wake.send(()).unwrap_or_default();
            }
            if !waiters.tickets.is_empty() {
                self.by_key.push_back(waiters);
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use jaild_protocol::RefusalKind;

    use super::*;

    const ONE_AND_THREE: Capacity = Capacity { admitted: 1, waiting: 3 };

    #[test]
    fn a_newcomer_goes_before_the_rest_of_a_long_line() {
        let queue = FairQueue::default();
        let mut held: Vec<_> = ["a", "a", "a", "a", "b"]
            .into_iter()
            .map(|name| (name, queue.join(&name.into(), ONE_AND_THREE).unwrap()))
            .collect();
        let mut order = String::new();
        while let Some(next) = held.iter_mut().position(|(_, (_, wake))| wake.try_recv().is_ok()) {
            order += held.remove(next).0;
        }
        assert_eq!((order.as_str(), queue.counts()), ("aabaa", (0, 0)));
    }

    #[test]
    fn another_turn_comes_after_other_callers_and_before_the_callers_own_line() {
        let queue = FairQueue::default();
        let join = |name: &str| queue.join(&name.into(), ONE_AND_THREE).unwrap();
        let ((long, _), (other, mut others_wake), (_own, mut own_wake)) =
            (join("a"), join("b"), join("a"));
        let mut again = long.rejoin(&"a".into());
        assert!(others_wake.try_recv().is_ok() && again.try_recv().is_err());
        drop(other);
        assert!(again.try_recv().is_ok() && own_wake.try_recv().is_err());
        assert_eq!(queue.counts(), (1, 1));
    }

    #[test]
    fn a_full_line_refuses_until_a_request_leaves_it() {
        let queue = FairQueue::default();
        let join = || queue.join(&"a".into(), ONE_AND_THREE);
        let mut held: Vec<_> = (0..4).map(|_| join().unwrap()).collect();
        assert_eq!(join().err().map(|refusal| refusal.kind), Some(RefusalKind::Busy));
        held.remove(2);
        assert_eq!(queue.counts(), (1, 2));
        assert!(join().is_ok());
    }
}
