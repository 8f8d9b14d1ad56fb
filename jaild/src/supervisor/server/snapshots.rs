//! Which snapshots are kept, which one a job is forked from, and when another is worth making.
//!
//! A job gets only a snapshot whose modules it would have imported anyway. The first snapshots add
//! one module at a time, the costliest first, so that programs with different imports share them.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use jaild::common::error::Result;
use jaild_protocol::Limits;
use jaild_protocol::units::MIB;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

use super::builder::Loaded;
use super::plan::{Modules, Plan};
use super::snapshot::{Files, Snapshot};
use super::snapshot_maker::{Key, Maker};
use crate::settings::Host;

/// Forks share a hash seed, so a successor is made after this many, or at half the lifetime.
const MAX_FORKS: u32 = 200;
pub const LIFETIME: Duration = Duration::from_secs(600);
/// Soon, since the cause may be an upgrade that was still going on.
const OUTDATED_PAUSE: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 32;
/// All snapshots together, and at most this share of the host's memory.
const MAX_BYTES: u64 = 512 * MIB;
const MEMORY_SHARE: u64 = 8;
/// What a restored runtime needs beside its snapshot, in page tables and the like.
const OVERHEAD: u64 = 8 * MIB;
/// A snapshot is extended once the jobs that lacked a module have taken this many times its own CPU time.
const PAYBACK: u32 = 4;
/// After this many single modules, the next snapshot takes all that a job imports.
const SHARED_STEPS: usize = 2;
/// A private engine often serves only one program, which takes up to this many jobs.
const FEW_JOBS: u32 = 3;
const MAX_REMEMBERED: usize = 64;

pub struct Snapshots {
    host: Host,
    /// One for all, since a restore compares its inode too.
    library: Rc<OwnedFd>,
    state: Rc<RefCell<State>>,
    /// Dropping the sender ends the runtime.
    making: RefCell<Option<(JoinHandle<()>, oneshot::Sender<()>)>>,
}

#[derive(Default)]
struct State {
    /// The longest unused first.
    kept: Vec<Kept>,
    /// The latest first.
    wishes: VecDeque<Wish>,
}

struct Kept {
    key: Key,
    /// Its modules, and those that they imported.
    loaded: Modules,
    snapshot: Rc<Snapshot>,
    made: Instant,
}

/// A snapshot that jobs would have used.
struct Wish {
    key: Key,
    jobs: u32,
    cpu: Duration,
    /// Set where making it has failed.
    not_before: Option<Instant>,
}

impl Snapshots {
    pub fn new(host: Host) -> Result<Self> {
        Ok(Self {
            host,
            library: Files::library()?,
            state: Rc::default(),
            making: RefCell::default(),
        })
    }

    /// The one that saves this job the most, and its modules. None where the job's limits are near
    /// the imports' needs, since it must then see what they do.
    pub fn best_for(&self, plan: &Plan) -> Option<(Modules, Rc<Snapshot>)> {
        let state = self.state.borrow();
        let Kept { key, snapshot, .. } = state.best_for(&Key::of(plan)?)?;
        let Limits { memory, cpu_ms, wall_ms, cpus, pids, .. } = plan.limits;
        let time = Duration::from_millis(cpu_ms)
            .min(Duration::from_millis(wall_ms).mul_f64(cpus.min(1.0)));
        let has_room = (snapshot.size + OVERHEAD) * 2 <= memory
            && snapshot.cpu * 2 <= time
            && snapshot.pids <= pids;
        has_room.then(|| (key.modules.clone(), snapshot.clone()))
    }

    /// For a job that has ended after `cpu` of its own work. May start to make a snapshot.
    pub fn note(&self, loaded: &Rc<Loaded>, plan: &Plan, cpu: Duration) {
        let Some(job) = Key::of(plan) else { return };
        self.expire();
        let mut state = self.state.borrow_mut();
        let used = state.best_for(&job).map(|kept| kept.key.clone());
        state.kept.sort_by_key(|kept| Some(&kept.key) == used.as_ref());
        let few = if self.host.private { FEW_JOBS } else { 0 };
        let due = state.wish_for(&job, cpu, few).or_else(|| state.worn_for(&job));
        let mut making = self.making.borrow_mut();
        let Some(key) = due.filter(|_| making.as_ref().is_none_or(|(task, _)| task.is_finished()))
        else {
            return;
        };
        let budget = MAX_BYTES.min(self.host.memory / MEMORY_SHARE);
        // The runtime's memory and its snapshot are both charged to the jail that makes it.
        // No limit is the job's own, since other callers' jobs will use the result.
        let limits = Limits {
            memory: budget,
            pids: 64 + key.cores,
            disk: 64 * MIB,
            cpus: key.cores as f64,
            ..plan.limits
        };
        let maker = Maker {
            loaded: loaded.clone(),
            host: self.host,
            library: self.library.clone(),
            limits,
        };
        let (state, (is_wanted, given_up)) = (self.state.clone(), oneshot::channel());
        let task = spawn_local(async move {
            let Some(made) = maker.make(&key, given_up).await.transpose() else { return };
            if let Err(error) = &made {
                tracing::info!("no snapshot of a runtime with {:?}: {error}", maker.names(&key));
            }
            state.borrow_mut().add(key, made.ok(), budget);
        });
        *making = Some((task, is_wanted));
    }

    pub fn clear(&self) {
        self.making.take();
        self.state.take();
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.state.borrow().kept.iter().map(|kept| kept.made).min()
    }

    pub fn expire(&self) {
        let mut state = self.state.borrow_mut();
        let is_over =
            |kept: &Kept| kept.snapshot.is_outdated.get() || kept.made.elapsed() >= LIFETIME;
        while let Some(index) = state.kept.iter().position(is_over) {
            let Kept { key, snapshot, .. } = state.kept.remove(index);
            if snapshot.is_outdated.get() && snapshot.forks.get() == 0 {
                tracing::info!("a runtime's snapshot was out of date before its first job");
                state.wish(key).not_before = Some(Instant::now() + OUTDATED_PAUSE);
            }
        }
    }
}

impl State {
    fn best_for(&self, job: &Key) -> Option<&Kept> {
        let usable =
            self.kept.iter().filter(|it| it.key.serves(job) && !it.snapshot.is_outdated.get());
        // By the costliest module in which they differ.
        usable.max_by(|one, other| {
            one.loaded.iter().map(Reverse).cmp(other.loaded.iter().map(Reverse))
        })
    }

    fn has_failed(&self, key: &Key) -> bool {
        let wish = self.wishes.iter().find(|wish| wish.key == *key);
        wish.and_then(|wish| wish.not_before).is_some_and(|at| Instant::now() < at)
    }

    fn wish(&mut self, key: Key) -> &mut Wish {
        let known = self.wishes.iter().position(|wish| wish.key == key);
        let wish = known.and_then(|index| self.wishes.remove(index));
        self.wishes.truncate(MAX_REMEMBERED - 1);
        self.wishes.push_front(wish.unwrap_or(Wish {
            key,
            jobs: 0,
            cpu: Duration::ZERO,
            not_before: None,
        }));
        &mut self.wishes[0]
    }

    /// Counts this job towards the next snapshot that it could use. Returns that, once it is due.
    fn wish_for(&mut self, job: &Key, cpu: Duration, few: u32) -> Option<Key> {
        let base = self.best_for(job);
        let has = base.map(|base| base.key.modules.clone()).unwrap_or_default();
        let lacked =
            job.modules.iter().filter(|it| base.is_none_or(|base| !base.loaded.contains(it)));
        let all = (has.len() >= SHARED_STEPS && lacked.clone().next().is_some())
            .then(|| job.modules.clone());
        let next = (all.into_iter())
            .chain(lacked.map(|module| has.iter().chain([module]).copied().collect()))
            .chain(base.is_none().then(Modules::new))
            .map(|modules| Key { modules, ..job.clone() })
            .find(|key| !self.has_failed(key))?;
        let price = base.map_or(Duration::ZERO, |base| base.snapshot.cpu * PAYBACK);
        let wish = self.wish(next);
        (wish.jobs, wish.cpu) = (wish.jobs + 1, wish.cpu + cpu);
        (wish.jobs > few && wish.cpu >= price).then(|| wish.key.clone())
    }

    fn worn_for(&self, job: &Key) -> Option<Key> {
        let Kept { key, snapshot, made, .. } = self.best_for(job)?;
        (snapshot.forks.get() >= MAX_FORKS || made.elapsed() > LIFETIME / 2).then(|| key.clone())
    }

    fn add(&mut self, key: Key, made: Option<(Snapshot, Modules)>, budget: u64) {
        self.kept.retain(|kept| kept.key != key);
        self.wishes.retain(|wish| wish.key != key);
        let Some((snapshot, loaded)) = made else {
            self.wish(key).not_before = Some(Instant::now() + LIFETIME);
            return;
        };
        self.kept.push(Kept { key, loaded, snapshot: snapshot.into(), made: Instant::now() });
        while self.kept.len() > MAX_KEPT
            || self.kept.iter().map(|it| it.snapshot.size).sum::<u64>() > budget
        {
            self.kept.remove(0);
        }
    }
}
