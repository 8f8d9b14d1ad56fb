//! The queue's account of the jobs with a terminal: which have a slot, and what each is charged.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// A job that has keys waiting goes ahead of those that have waited less than this without any.
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It has the slot that it started with.
    First,
    Idle,
    /// It waits for a turn. The earliest goes first.
    InLine(Instant),
    /// It runs in a slot that the queue does not need, or in a spare one.
    OnTurn,
}

/// What a job shares with the queue.
pub struct Place {
    pub stage: Cell<Stage>,
    pub limit: u64,
    /// The memory that is reserved for it, and that it is held to.
    pub charge: Cell<u64>,
    pub called: Notify,
}

#[derive(Default)]
pub struct Seats(pub BTreeMap<u64, Rc<Place>>);

impl Place {
    pub fn new(limit: u64) -> Self {
        Self { stage: Stage::First.into(), limit, charge: limit.into(), called: Notify::new() }
    }

    /// What it needs before it can run.
    pub fn growth(&self) -> u64 {
        self.limit - self.charge.get()
    }

    /// Its memory comes free only when it ends.
    fn is_dormant(&self) -> bool {
        self.stage.get() == Stage::Idle || self.growth() > 0
    }

    pub fn line_up(&self, has_keys: bool) {
        let rank = Instant::now() + if has_keys { Duration::ZERO } else { HEAD_START };
        self.stage.set(Stage::InLine(match self.stage.get() {
            Stage::InLine(earlier) => earlier.min(rank),
            _ => rank,
        }));
    }
}

impl Seats {
    pub fn count(&self, is_counted: fn(Stage) -> bool) -> usize {
        self.0.values().filter(|place| is_counted(place.stage.get())).count()
    }

    pub fn dormant_memory(&self) -> u64 {
        self.0.values().filter(|place| place.is_dormant()).map(|place| place.charge.get()).sum()
    }

    /// The most that any needs to wake.
    pub fn largest_growth(&self) -> u64 {
        self.0.values().map(|place| place.growth()).max().unwrap_or(0)
    }

    /// The memory of those that have woken, and run or wait for their next turn.
    pub fn woken_memory(&self) -> u64 {
        let woken = self.0.values().filter(|it| !it.is_dormant() && it.stage.get() != Stage::First);
        woken.map(|place| place.limit).sum()
    }

    /// The memory of all that have given up their first slot.
    pub fn memory(&self) -> u64 {
        self.dormant_memory() + self.woken_memory()
    }

    /// The first in line of those that `may_go`.
    pub fn next(&self, may_go: impl Fn(&Place) -> bool) -> Option<Rc<Place>> {
        let line = self.0.values().filter_map(|place| match place.stage.get() {
            Stage::InLine(rank) if may_go(place) => Some((rank, place)),
            _ => None,
        });
        line.min_by_key(|(rank, _)| *rank).map(|(_, place)| place.clone())
    }
}
