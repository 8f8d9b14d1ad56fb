//! Jails that are built ahead of their jobs. Each is handed out once, and never comes back.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use jaild_protocol::{Job, Limits};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

use super::link::{Loaded, ask_in_time, in_time};
use super::parked::{Jail, Wiring};
use super::plan::Plan;
use super::warm::Runtime;
use crate::failure::{Failure, Result};
use crate::host_watch::HostWatch;
use crate::message::{Design, Generation, Launch};
use crate::settings::Host;

/// A warm jail holds memory.
const WARM_LIFETIME: Duration = Duration::from_secs(600);
/// How long jobs start cold after a runtime of their kind has failed.
const WARM_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSED_KINDS: usize = 16;

pub struct Pool {
    host: Host,
    watch: HostWatch,
    cold: Shelf,
    warm: Shelf,
    /// The latest first. By kind, since a caller's own limits can be what makes a runtime fail.
    warm_failures: RefCell<VecDeque<(Kind, Instant)>>,
    /// Only jails of this generation are kept. None while the daemon drains.
    wanted: Cell<Option<Generation>>,
}

/// Jails of one kind can stand in for each other.
#[derive(Clone, PartialEq)]
struct Kind {
    design: Design,
    runtime: Option<Launch>,
}

/// The oldest first.
type Shelf = RefCell<VecDeque<Parked>>;

/// A jail that is built, or on its way.
struct Parked {
    kind: Kind,
    ordered: Instant,
    jail: JoinHandle<Result<(Jail, Wiring)>>,
    /// Dropping it ends a runtime that is still starting, which no limit would otherwise count.
    _is_wanted: oneshot::Sender<()>,
}

impl Kind {
    fn cold(plan: &Plan) -> Self {
        Self { design: plan.design.clone(), runtime: None }
    }

    fn warm(plan: &Plan) -> Option<Self> {
        let runtime = Some(plan.warm.as_ref()?.launch.clone());
        Some(Self { design: plan.design.clone(), runtime })
    }
}

impl Pool {
    pub fn new(host: Host, watch: HostWatch) -> Self {
        Self {
            host,
            watch,
            cold: Shelf::default(),
            warm: Shelf::default(),
            warm_failures: RefCell::default(),
            wanted: Cell::new(Some(0)),
        }
    }

    /// How many cold jails are ready, and how many warm ones.
    pub fn ready(&self) -> [usize; 2] {
        [&self.cold, &self.warm]
            .map(|shelf| shelf.borrow().iter().filter(|parked| parked.jail.is_finished()).count())
    }

    /// Whether another job like this one would find its jail built.
    pub fn has_ready(&self, plan: &Plan) -> bool {
        let (shelf, kind) = self.place_for(plan);
        shelf.borrow().iter().any(|parked| parked.kind == kind && parked.jail.is_finished())
    }

    /// Replaces all jails with ones of the default profile, as `loaded` defines it.
    pub fn renew(&self, loaded: &Rc<Loaded>) -> Result<()> {
        let plan = default_plan(loaded)?;
        self.empty();
        self.warm_failures.take();
        self.wanted.set(Some(loaded.generation));
        let order = |_| self.order(loaded, Kind::cold(&plan), &plan);
        // The default profile may name an image, and a parked jail would miss its next import.
        let count = if plan.design.is_plain() { loaded.settings.parked } else { 0 };
        self.cold.replace((0..count).map(order).collect());
        Ok(())
    }

    pub fn close(&self) {
        self.wanted.set(None);
        self.empty();
    }

    fn empty(&self) {
        self.cold.take();
        self.warm.take();
    }

    /// When [`Self::expire`] next has work to do, at the earliest.
    pub fn next_expiry(&self) -> Instant {
        self.warm.borrow().front().map_or_else(Instant::now, |oldest| oldest.ordered)
            + WARM_LIFETIME
    }

    pub fn expire(&self) {
        self.warm.borrow_mut().retain(|parked| parked.ordered.elapsed() < WARM_LIFETIME);
    }

    /// A warm jail that fits, or else a parked one, or else one built now by the same code.
    pub async fn take(&self, loaded: &Rc<Loaded>, plan: &Plan) -> Result<(Jail, Wiring)> {
        if let Some(warm) = self.take_warm(loaded, plan).await? {
            return Ok(warm);
        }
        let kind = Kind::cold(plan);
        while let Some(parked) = self.remove(&self.cold, loaded, &kind) {
            // Should its failure be more than a passing one, the fresh build below meets it too.
            match parked.unless_killed().await {
                Ok(Some(built)) if self.is_current(&built.0, loaded, plan).await? => {
                    return Ok(built);
                }
                Ok(Some(_)) => {}
                Ok(None) => tracing::warn!("a parked jail was killed"),
                Err(failure) => tracing::warn!("a parked jail is unusable: {failure}"),
            }
        }
        self.order(loaded, kind, plan).finish().await
    }

    /// One that is still starting is waited for, since a cold start would repeat its work.
    async fn take_warm(&self, loaded: &Loaded, plan: &Plan) -> Result<Option<(Jail, Wiring)>> {
        let Some(kind) = Kind::warm(plan) else { return Ok(None) };
        while let Some(parked) = self.remove(&self.warm, loaded, &kind) {
            match parked.unless_killed().await {
                Ok(Some(built)) if self.is_current(&built.0, loaded, plan).await? => {
                    let fits = built.0.cgroup.has_stayed_well_within(&plan.limits)?;
                    return Ok(fits.then_some(built));
                }
                Ok(Some(_)) => {}
                Ok(None) => tracing::warn!("a warm jail was killed"),
                Err(failure) => self.pause_warm(plan, &failure),
            }
        }
        Ok(None)
    }

    /// Whether it shows the host as it is now. The builder has the last word, since a path may lead
    /// through a folder that the supervisor can't enter.
    async fn is_current(&self, jail: &Jail, loaded: &Loaded, plan: &Plan) -> Result<bool> {
        let grant = plan.design.grant;
        if jail.stamp == self.watch.stamp(&loaded.settings, grant)? {
            return Ok(true);
        }
        let (builder, generation) = (loaded.builder.clone(), loaded.generation);
        let stamp =
            ask_in_time(
                "check a parked jail",
                async move { builder.stamp(generation, grant).await },
            );
        Ok(jail.stamp == stamp.await?)
    }

    /// Has jobs like this one start cold for a while.
    pub fn pause_warm(&self, plan: &Plan, why: &Failure) {
        let Some(kind) = Kind::warm(plan) else { return };
        tracing::warn!("jobs of one kind start cold for a while: {why}");
        self.warm.borrow_mut().retain(|parked| parked.kind != kind);
        let mut failures = self.warm_failures.borrow_mut();
        failures.truncate(MAX_PAUSED_KINDS - 1);
        failures.push_front((kind, Instant::now()));
    }

    /// Where the jail for another job like this one is kept.
    fn place_for(&self, plan: &Plan) -> (&Shelf, Kind) {
        match Kind::warm(plan) {
            Some(kind) if !self.is_paused(&kind) => (&self.warm, kind),
            _ => (&self.cold, Kind::cold(plan)),
        }
    }

    fn is_paused(&self, kind: &Kind) -> bool {
        let failures = self.warm_failures.borrow();
        failures.iter().any(|(failed, at)| failed == kind && at.elapsed() < WARM_PAUSE)
    }

    /// Parks a jail like the one that a job has just used, since the next job is likely to be
    /// alike. On a full shelf the oldest makes way, so the mix follows the demand.
    pub fn replace(&self, loaded: &Rc<Loaded>, plan: &Plan, running: usize) {
        let (shelf, kind) = self.place_for(plan);
        let room =
            if kind.runtime.is_some() { loaded.settings.warm } else { loaded.settings.parked };
        if self.wanted.get() != Some(loaded.generation) || room == 0 || !plan.design.is_plain() {
            return;
        }
        let mut shelf = shelf.borrow_mut();
        if shelf.len() >= room {
            let Some(other) = shelf.iter().position(|parked| parked.kind != kind) else { return };
            shelf.remove(other);
        }
        shelf.push_back(self.order(loaded, kind.clone(), plan));
        // Each running job will park one too. Any other gap was left by a jail that was dropped.
        if shelf.len() + running < room {
            shelf.push_back(self.order(loaded, kind, plan));
        }
    }

    fn remove(&self, shelf: &Shelf, loaded: &Loaded, kind: &Kind) -> Option<Parked> {
        let mut shelf = shelf.borrow_mut();
        let index = shelf.iter().position(|parked| parked.kind == *kind);
        shelf.remove(index.filter(|_| self.wanted.get() == Some(loaded.generation))?)
    }

    /// In a task of its own, which finishes even where nobody waits for it any more.
    fn order(&self, loaded: &Rc<Loaded>, kind: Kind, plan: &Plan) -> Parked {
        let (runtime, limits) = (kind.runtime.clone(), plan.limits);
        // The last job's share of a core must not slow the start that the next one waits for.
        let cpus = if runtime.is_some() { limits.cpus.max(1.0) } else { limits.cpus };
        let built = Jail::build(
            loaded.clone(),
            self.host,
            kind.design.clone(),
            plan.passed.clone(),
            Limits { cpus, ..limits },
        );
        let (_is_wanted, given_up) = oneshot::channel();
        let jail = spawn_local(async move {
            let (mut jail, wiring) = built.await?;
            if let Some(launch) = runtime {
                tokio::select! {
                    biased;
                    _ = given_up => return Err(Failure::explained("the jail was given up")),
                    started = Runtime::start(&mut jail, &wiring, &launch) => started?,
                }
            }
            Ok((jail, wiring))
        });
        Parked { kind, ordered: Instant::now(), jail, _is_wanted }
    }
}

impl Parked {
    async fn unless_killed(self) -> Result<Option<(Jail, Wiring)>> {
        let (mut jail, wiring) = self.finish().await?;
        Ok(jail.is_sound().then_some((jail, wiring)))
    }

    async fn finish(mut self) -> Result<(Jail, Wiring)> {
        in_time("build a jail", async {
            (&mut self.jail).await.map_err(|error| Failure::new("build a jail", error))?
        })
        .await
    }
}

/// Memory admission is left out: a host that is too small for the default may still serve others.
fn default_plan(loaded: &Loaded) -> Result<Plan> {
    Plan::new(Job::new(["true"]), &loaded.settings).map_err(Failure::explained)
}
