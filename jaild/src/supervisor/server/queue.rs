//! The queue in front of the slots. Callers take turns by uid, then by key; priority orders only
//! the jobs of one key. A job starts when a slot is free and its memory limit fits.
//!
//! A job with a terminal gives its slot back for good when it first waits for keys. From then on it
//! runs in short turns, in the slots that are free and in a few spare ones. So terminals and the
//! queue never wait for each other's slots. Where memory is short, they go alternately, and
//! a quarter of it is the queue's alone.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use jaild_protocol::units::format_size;
use jaild_protocol::{Load, Refusal, RefusalCode};
use tokio::sync::oneshot;

use super::seats::{Place, Seats, Stage};

/// Woken terminals have one spare slot for each this many.
const SLOTS_PER_SPARE: usize = 4;
/// Idle jobs keep their whole limits while those fit in one part in this many of `idle_memory`.
const UNHELD_SHARE: u64 = 4;

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub slots: usize,
    pub waiting: usize,
    pub memory: u64,
    pub terminals: usize,
    pub idle_memory: u64,
}

impl Capacity {
    /// The most that terminals have once they have given up their slots. The rest is the queue's.
    fn terminal_memory(&self) -> u64 {
        self.memory - self.memory / 4
    }

    /// Past this, no terminal starts and only one is awake, so that those in slots can still go idle.
    fn waking_memory(&self) -> u64 {
        self.terminal_memory() - self.memory / 8
    }
}

/// Who asks, and for how much.
#[derive(Debug, Clone)]
pub struct Claim {
    pub uid: u32,
    pub key: String,
    pub priority: i32,
    pub memory: u64,
    pub has_terminal: bool,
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
    /// By the number of their arrival.
    seats: Seats,
    /// The last to be given memory was a terminal that woke.
    has_woken_last: bool,
}

#[derive(Default)]
struct Caller {
    turns: Rotation<String>,
    lanes: HashMap<String, BTreeMap<Rank, Waiter>>,
}

type Rank = (Reverse<i32>, u64);

struct Waiter {
    memory: u64,
    has_terminal: bool,
    admit: oneshot::Sender<Result<(), Refusal>>,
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

    fn serve(&mut self, member: &K, has_more: bool) {
        let position = self.ring.iter().position(|other| other == member);
        self.last_served = position.and_then(|position| self.ring.remove(position));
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
    admitted: oneshot::Receiver<Result<(), Refusal>>,
    has_slot: bool,
}

/// A terminal's means to give up its slot, and to get turns. Its [`Ticket`] must outlive it.
pub struct Seat {
    queue: Queue,
    place: Rc<Place>,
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
            seats: Seats::default(),
            has_woken_last: false,
        })))
    }

    pub fn load(&self) -> Load {
        let state = self.0.borrow();
        Load {
            slots: state.capacity.slots,
            running: state.running + state.on_turn(),
            terminals: state.capacity.terminals,
            idle: state.seats.count(|stage| matches!(stage, Stage::Idle | Stage::InLine(_))),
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
        lane.insert(rank, Waiter { memory: claim.memory, has_terminal: claim.has_terminal, admit });
        state.waiting += 1;
        state.admit();
        Ok(Ticket { queue: self.clone(), claim, rank, admitted, has_slot: false })
    }
}

impl State {
    fn has_room_for(&self, memory: u64) -> bool {
        self.running < self.capacity.slots && self.fits(memory)
    }

    fn fits(&self, memory: u64) -> bool {
        // With nothing running, even a job that a reload has left too large goes, or all would wait on it.
        self.memory_reserved + memory <= self.capacity.memory
            || memory == 0
            || self.memory_reserved == self.seats.dormant_memory()
    }

    /// The most that a terminal may be given to wake.
    fn room_to_wake(&self) -> u64 {
        match self.seats.woken_memory() {
            // No job went idle without leaving room for this.
            0 => u64::MAX,
            _ => self.capacity.waking_memory().saturating_sub(self.seats.memory()),
        }
    }

    fn on_turn(&self) -> usize {
        self.seats.count(|stage| stage == Stage::OnTurn)
    }

    /// How many terminals may have a turn at once.
    fn turns_allowed(&self) -> usize {
        let slots = self.capacity.slots;
        slots.div_ceil(SLOTS_PER_SPARE) + slots.saturating_sub(self.running)
    }

    /// Idle terminals may stay for minutes, so no job waits for them to end.
    fn check_beside_terminals(&self, memory: u64, has_terminal: bool) -> Result<(), Refusal> {
        let Capacity { terminals, idle_memory, .. } = self.capacity;
        let (held, needs_seat) = (self.seats.dormant_memory(), has_terminal && terminals > 0);
        let (cause, key) = if needs_seat && self.seats.0.len() >= terminals {
            (format!("the host has its limit of {terminals} jobs with a terminal"), "terminals")
        } else if needs_seat && held >= idle_memory {
            let (held, all) = (format_size(held), format_size(idle_memory));
            (
                format!("idle terminals hold {held} of memory, and their budget is {all}"),
                "idle_memory",
            )
        } else if needs_seat && self.seats.memory() > self.capacity.waking_memory() {
            let held = format_size(self.seats.memory());
            (format!("terminals hold {held} of memory, and the rest is for other jobs"), "memory")
        } else if held > 0 && held + memory > self.capacity.memory {
            let (held, limit) = (format_size(held), format_size(memory));
            (
                format!(
                    "a memory limit of {limit} does not fit beside the {held} that idle terminals hold"
                ),
                "memory",
            )
        } else {
            return Ok(());
        };
        Err(Refusal::busy(format!(
            "{cause}: try again later, or have the administrator raise `{key}`"
        )))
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
        self.check_beside_terminals(claim.memory, claim.has_terminal)?;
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

    fn admit(&mut self) {
        while self.start_next().or_else(|| self.give_turn()).is_some() {}
    }

    /// Caller by caller and key by key, the next to be served first.
    fn waiters(&self) -> impl Iterator<Item = (u32, &String, Rank, &Waiter)> {
        let callers = self.turns.ring.iter().filter_map(|uid| self.callers.get_key_value(uid));
        callers.flat_map(|(uid, caller)| {
            let lanes = caller.turns.ring.iter().filter_map(|key| caller.lanes.get_key_value(key));
            lanes.flat_map(move |(key, lane)| {
                lane.iter().map(move |(rank, waiter)| (*uid, key, *rank, waiter))
            })
        })
    }

    /// Starts or refuses the next job. One that does not fit yet holds back the rest, or it might never
    /// start. But one that waits for woken terminals is passed, since those may run for minutes.
    fn start_next(&mut self) -> Option<()> {
        let beside_idle = self.capacity.memory.saturating_sub(self.seats.dormant_memory());
        let beside_all = beside_idle.saturating_sub(self.seats.woken_memory());
        let (passed, (uid, key, rank, waiter)) = (self.waiters().enumerate())
            .find(|(_, (.., it))| it.memory <= beside_all || it.memory > beside_idle)?;
        let answer = self.check_beside_terminals(waiter.memory, waiter.has_terminal);
        let gives_way = || {
            let room = self.room_to_wake();
            let needs_room = |it: &Place| {
                (1..=room).contains(&it.growth()) && !self.fits(it.growth() + waiter.memory)
            };
            !self.has_woken_last && self.seats.next(needs_room).is_some()
        };
        if answer.is_ok() && (!self.has_room_for(waiter.memory) || gives_way()) {
            return None;
        }
        let (key, starts, is_first) = (key.clone(), answer.is_ok(), passed == 0);
        let caller = self.callers.get_mut(&uid)?;
        let lane = caller.lanes.get_mut(&key)?;
        let ((_, arrival), waiter) = lane.remove_entry(&rank)?;
        caller.turns.serve(&key, !lane.is_empty());
        if lane.is_empty() {
            caller.lanes.remove(&key);
        }
        self.turns.serve(&uid, !caller.lanes.is_empty());
        self.waiting -= 1;
        if waiter.admit.send(answer).is_ok() && starts {
            self.running += 1;
            self.memory_reserved += waiter.memory;
            self.has_woken_last &= !is_first;
            if waiter.has_terminal && self.capacity.terminals > 0 {
                self.seats.0.insert(arrival, Place::new(waiter.memory).into());
            }
        }
        Some(())
    }

    /// The terminal that would get the next turn.
    fn next_in_line(&self) -> Option<Rc<Place>> {
        // The queue's next job lacks nothing but the memory that woken terminals have.
        let gives_way = self.has_woken_last
            && self.running < self.capacity.slots
            && self.waiters().next().is_some_and(|(.., waiter)| {
                self.memory_reserved - self.seats.woken_memory() + waiter.memory
                    <= self.capacity.memory
            });
        let room = if gives_way { 0 } else { self.room_to_wake() };
        self.seats.next(|place| place.growth() <= room && self.fits(place.growth()))
    }

    fn give_turn(&mut self) -> Option<()> {
        let place = (self.on_turn() < self.turns_allowed()).then(|| self.next_in_line())??;
        self.has_woken_last |= place.growth() > 0;
        self.memory_reserved += place.growth();
        place.charge.set(place.limit);
        place.stage.set(Stage::OnTurn);
        place.called.notify_one();
        Some(())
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
        (&mut self.admitted).await.unwrap_or_else(|_| Err(stopping()))?;
        self.has_slot = true;
        Ok(())
    }

    /// None unless the job has a terminal, and may go idle.
    pub fn seat(&self) -> Option<Seat> {
        let place = self.queue.0.borrow().seats.0.get(&self.rank.1)?.clone();
        Some(Seat { queue: self.queue.clone(), place })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.0.borrow_mut();
        if let Some(place) = state.seats.0.remove(&self.rank.1) {
            state.running -= usize::from(place.stage.get() == Stage::First);
            state.memory_reserved -= place.charge.get();
        } else if self.has_slot || matches!(self.admitted.try_recv(), Ok(Ok(()))) {
            state.running -= 1;
            state.memory_reserved -= self.claim.memory;
        } else {
            state.withdraw(&self.claim, self.rank);
        }
        state.admit();
    }
}

impl Seat {
    pub fn stage(&self) -> Stage {
        self.place.stage.get()
    }

    pub fn limit(&self) -> u64 {
        self.place.limit
    }

    /// What a job that `needs` this much would be charged while idle. None where that would leave
    /// an idle job no room to wake, or take from the queue's own memory.
    pub fn idle_charge(&self, needs: u64) -> Option<u64> {
        let (state, limit) = (self.queue.0.borrow(), self.place.limit);
        let held = state.seats.dormant_memory();
        let is_roomy = held + limit <= state.capacity.idle_memory / UNHELD_SHARE;
        let charge = if is_roomy { limit } else { needs.min(limit) };
        let growth = state.seats.largest_growth().max(limit - charge);
        let woken = if self.stage() == Stage::First { state.seats.woken_memory() } else { 0 };
        (held + charge + growth.max(woken) <= state.capacity.terminal_memory()).then_some(charge)
    }

    /// For a job that is throttled, and held to `charge`.
    pub fn idle(&self, charge: u64) {
        let mut state = self.queue.0.borrow_mut();
        state.running -= usize::from(self.place.stage.replace(Stage::Idle) == Stage::First);
        state.memory_reserved -= self.place.charge.replace(charge) - charge;
        state.admit();
    }

    /// Asks for a turn, and ends the one that it has. Keys move it up.
    pub fn line_up(&self, has_keys: bool) {
        self.place.line_up(has_keys);
        self.queue.0.borrow_mut().admit();
    }

    /// Whether another terminal, or a job from the queue, needs the slot that it has a turn in.
    pub fn is_wanted(&self) -> bool {
        let state = self.queue.0.borrow();
        state.on_turn() > state.turns_allowed() || state.next_in_line().is_some()
    }

    /// Returns when it may have been given a turn.
    pub async fn called(&self) {
        self.place.called.notified().await;
    }
}
