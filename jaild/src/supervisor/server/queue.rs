//! The queue in front of the slots. Callers take turns by uid, then by key; priority orders only
//! the jobs of one key. A job starts when a slot is free and its memory limit fits.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use jaild_protocol::units::format_size;
use jaild_protocol::{Load, Refusal, RefusalCode};
use tokio::sync::oneshot;

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub slots: usize,
    pub waiting: usize,
    pub memory: u64,
}

/// Who asks, and for how much.
#[derive(Debug, Clone)]
pub struct Claim {
    pub uid: u32,
    pub key: String,
    pub priority: i32,
    pub memory: u64,
}

#[derive(Clone)]
pub struct Queue(Rc<RefCell<State>>);

struct State {
    capacity: Capacity,
    running: usize,
    memory_reserved: u64,
    waiting: usize,
    arrivals: u64,
    is_closed: bool,
    turns: Rotation<u32>,
    callers: HashMap<u32, Caller>,
}

#[derive(Default)]
struct Caller {
    turns: Rotation<String>,
    lanes: HashMap<String, BTreeMap<Rank, Waiter>>,
}

type Rank = (Reverse<i32>, u64);

struct Waiter {
    memory: u64,
    admit: oneshot::Sender<()>,
}

/// Those with work waiting, the next to be served first.
#[derive(Default)]
struct Rotation<K> {
    ring: VecDeque<K>,
    last_served: Option<K>,
}

impl<K: Clone + PartialEq> Rotation<K> {
    /// A newcomer goes ahead of whoever has just had a turn, and behind all others.
    fn join(&mut self, member: K) {
        let overtakes = self.ring.back().is_some() && self.ring.back() == self.last_served.as_ref();
        self.ring.insert(self.ring.len() - usize::from(overtakes), member);
    }

    fn serve(&mut self, has_more: bool) {
        self.last_served = self.ring.pop_front();
        self.ring.extend(self.last_served.clone().filter(|_| has_more));
    }

    fn leave(&mut self, member: &K) {
        self.ring.retain(|other| other != member);
    }
}

/// A place in the queue, and then a slot. Dropping it gives up either.
pub struct Ticket {
    queue: Queue,
    claim: Claim,
    rank: Rank,
    admitted: oneshot::Receiver<()>,
    has_slot: bool,
}

fn stopping() -> Refusal {
    let message = "the daemon is stopping, and the job was not run: submit it again";
    Refusal::new(RefusalCode::Restarting, message)
}

impl Queue {
    pub fn new(capacity: Capacity) -> Self {
        let (turns, callers) = Default::default();
        Self(Rc::new(RefCell::new(State {
            capacity,
            running: 0,
            memory_reserved: 0,
            waiting: 0,
            arrivals: 0,
            is_closed: false,
            turns,
            callers,
        })))
    }

    pub fn load(&self) -> Load {
        let state = self.0.borrow();
        Load {
            slots: state.capacity.slots,
            running: state.running,
            queue: state.capacity.waiting,
            waiting: state.waiting,
            memory: state.capacity.memory,
            memory_reserved: state.memory_reserved,
            draining: state.is_closed,
            ..Load::default()
        }
    }

    pub fn resize(&self, capacity: Capacity) {
        let mut state = self.0.borrow_mut();
        state.capacity = capacity;
        state.admit();
    }

    /// Refuses all that wait, and all that come later.
    pub fn close(&self) {
        let mut state = self.0.borrow_mut();
        (state.is_closed, state.waiting, state.turns, state.callers) =
            (true, 0, Rotation::default(), HashMap::new());
    }

    /// Says now what [`Self::enter`] would, so that a client need not upload its files first.
    pub fn check(&self, claim: &Claim) -> Result<(), Refusal> {
        self.0.borrow().check(claim)
    }

    pub fn enter(&self, claim: Claim) -> Result<Ticket, Refusal> {
        let state = &mut *self.0.borrow_mut();
        state.check(&claim)?;
        state.arrivals += 1;
        let rank = (Reverse(claim.priority), state.arrivals);
        let (admit, admitted) = oneshot::channel();
        let caller = state.callers.entry(claim.uid).or_default();
        if caller.lanes.is_empty() {
            state.turns.join(claim.uid);
        }
        let lane = caller.lanes.entry(claim.key.clone()).or_default();
        if lane.is_empty() {
            caller.turns.join(claim.key.clone());
        }
        lane.insert(rank, Waiter { memory: claim.memory, admit });
        state.waiting += 1;
        state.admit();
        Ok(Ticket { queue: self.clone(), claim, rank, admitted, has_slot: false })
    }
}

impl State {
    fn has_room_for(&self, memory: u64) -> bool {
        // With nothing running, even a job that a reload has left too large goes, or all would wait on it.
        self.running < self.capacity.slots
            && (self.memory_reserved + memory <= self.capacity.memory || self.running == 0)
    }

    fn check(&self, claim: &Claim) -> Result<(), Refusal> {
        if self.is_closed {
            return Err(stopping());
        }
        if claim.memory > self.capacity.memory {
            return Err(Refusal::new(
                RefusalCode::MemoryLimit,
                format!(
                    "a memory limit of {} can never fit in the {} that this host has for jobs: ask for \
                 less, or have the administrator give jaild more (`memory` in jaild.toml)",
                    format_size(claim.memory),
                    format_size(self.capacity.memory)
                ),
            ));
        }
        // A full queue still takes one job from a caller that has none in it, so that nobody can
        // shut the others out. Keys are free to make up, so they share an eighth more. A key's own
        // jobs count twice against that, which leaves half of it to the next key.
        let spare = match self.callers.get(&claim.uid).filter(|caller| !caller.lanes.is_empty()) {
            _ if self.capacity.waiting == 0 => 0,
            None => usize::MAX,
            Some(caller) => {
                let own = caller.lanes.get(&claim.key).map_or(0, BTreeMap::len);
                self.capacity.waiting.div_ceil(8).saturating_sub(own)
            }
        };
        let starts_at_once = self.waiting == 0 && self.has_room_for(claim.memory);
        if starts_at_once || self.waiting < self.capacity.waiting.saturating_add(spare) {
            return Ok(());
        }
        Err(Refusal::new(
            RefusalCode::QueueFull,
            format!(
                "the queue is full, with {} jobs waiting: try again shortly, or have the administrator raise `queue`",
                self.waiting
            ),
        ))
    }

    /// Starts jobs in turn. One that does not fit yet holds back the rest, or it might never start.
    fn admit(&mut self) -> Option<()> {
        loop {
            let uid = *self.turns.ring.front()?;
            let key = self.callers.get(&uid)?.turns.ring.front()?.clone();
            if !self
                .has_room_for(self.callers.get(&uid)?.lanes.get(&key)?.first_key_value()?.1.memory)
            {
                return None;
            }
            let caller = self.callers.get_mut(&uid)?;
            let lane = caller.lanes.get_mut(&key)?;
            let (_, waiter) = lane.pop_first()?;
            caller.turns.serve(!lane.is_empty());
            if lane.is_empty() {
                caller.lanes.remove(&key);
            }
            self.turns.serve(!caller.lanes.is_empty());
            self.waiting -= 1;
            if waiter.admit.send(()).is_ok() {
                self.running += 1;
                self.memory_reserved += waiter.memory;
            }
        }
    }

    fn withdraw(&mut self, claim: &Claim, rank: Rank) -> Option<()> {
        let caller = self.callers.get_mut(&claim.uid)?;
        let lane = caller.lanes.get_mut(&claim.key)?;
        lane.remove(&rank)?;
        self.waiting -= 1;
        if lane.is_empty() {
            caller.lanes.remove(&claim.key);
            caller.turns.leave(&claim.key);
        }
        caller.lanes.is_empty().then(|| self.turns.leave(&claim.uid))
    }
}

impl Ticket {
    /// Waits for the slot. May be cancelled, but not called again once it has returned.
    pub async fn admitted(&mut self) -> Result<(), Refusal> {
        self.has_slot = (&mut self.admitted).await.is_ok();
        self.has_slot.then_some(()).ok_or_else(stopping)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.0.borrow_mut();
        if self.has_slot || self.admitted.try_recv().is_ok() {
            state.running -= 1;
            state.memory_reserved -= self.claim.memory;
        } else {
            state.withdraw(&self.claim, self.rank);
        }
        state.admit();
    }
}
