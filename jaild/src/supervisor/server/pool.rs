//! Jails that are built ahead of their jobs. Each is handed out once, and never comes back.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use jaild_protocol::{Job, Limits};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

use super::builder::Loaded;
use super::ipc::{ask_in_time, in_time};
use super::jail::{Jail, JobFds};
use super::plan::{Modules, Plan};
use super::snapshots::{self, Snapshots};
use crate::settings::Host;
use crate::stamp::HostWatch;
use jaild::common::error::{Error, Result};
use jaild::common::request::{Generation, JailSpec};
use jaild::unprivileged::message::Launch;

/// A warm jail holds memory.
const WARM_LIFETIME: Duration = snapshots::LIFETIME;
/// How long jobs start cold after a runtime of their kind has failed.
const WARM_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSED_KINDS: usize = 16;

pub struct Pool {
    host: Host,
    watch: HostWatch,
    cold: IdleQueue,
    warm: IdleQueue,
    snapshots: Snapshots,
    /// The latest first. By kind, since a caller's own limits can be what makes a runtime fail.
    warm_failures: RefCell<VecDeque<(Kind, Instant)>>,
    /// Only jails of this generation are kept. None while the daemon drains.
    wanted: Cell<Option<Generation>>,
}

/// Jails of one kind can stand in for each other.
#[derive(Clone, PartialEq)]
struct Kind {
    spec: JailSpec,
    runtime: Option<Launch>,
    /// What the runtime has imported ahead.
    modules: Modules,
    gvisor: Option<GvisorKind>,
}

/// What is fixed in a gVisor that has started ahead.
#[derive(Clone, Copy, PartialEq)]
struct GvisorKind {
    cores: u64,
    memory: u64,
    has_typed_input: bool,
}

/// The oldest first.
type IdleQueue = RefCell<VecDeque<Parked>>;

/// A jail that is built, or on its way.
struct Parked {
    kind: Kind,
    started: Instant,
    jail: JoinHandle<Result<(Jail, JobFds)>>,
    /// Dropping it ends a runtime that is still starting, which no limit would otherwise count.
    _is_wanted: oneshot::Sender<()>,
}

impl Kind {
    fn cold(plan: &Plan) -> Self {
        let gvisor = plan.starts_gvisor_ahead.then_some(GvisorKind {
            cores: plan.limits.cpus.ceil() as u64,
            memory: plan.limits.memory,
            has_typed_input: plan.typed_input.is_some(),
        });
        Self { spec: plan.spec.clone(), runtime: None, modules: Modules::new(), gvisor }
    }
}

impl Pool {
    pub fn new(host: Host, watch: HostWatch) -> Result<Self> {
        Ok(Self {
            host,
            watch,
            cold: IdleQueue::default(),
            warm: IdleQueue::default(),
            snapshots: Snapshots::new(host)?,
            warm_failures: RefCell::default(),
            wanted: Cell::new(Some(0)),
        })
    }

    fn warm_kind(&self, plan: &Plan) -> Option<Kind> {
        let runtime = Some(plan.warm.as_ref()?.launch.clone());
        let modules = self.snapshots.best_for(plan).map(|(modules, _)| modules).unwrap_or_default();
        Some(Kind { spec: plan.spec.clone(), runtime, modules, gvisor: None })
    }

    /// How many cold jails are ready, and how many warm ones.
    pub fn ready(&self) -> [usize; 2] {
        [&self.cold, &self.warm]
            .map(|idle| idle.borrow().iter().filter(|parked| parked.jail.is_finished()).count())
    }

    /// Whether another job like this one would find its jail built.
    pub fn has_ready(&self, plan: &Plan) -> bool {
        let (idle, kind) = self.place_for(plan);
        idle.borrow().iter().any(|parked| parked.kind == kind && parked.jail.is_finished())
    }

    /// Replaces all jails with ones of the default profile, as `loaded` defines it.
    pub fn renew(&self, loaded: &Rc<Loaded>) -> Result<()> {
        let plan = default_plan(loaded)?;
        self.empty();
        self.warm_failures.take();
        self.wanted.set(Some(loaded.generation));
        let build = |_| self.build(loaded, Kind::cold(&plan), &plan);
        // The default profile may name an image, and a parked jail would miss its next import.
        let count = if plan.spec.is_plain() { loaded.settings.parked } else { 0 };
        self.cold.replace((0..count).map(build).collect());
        Ok(())
    }

    pub fn close(&self) {
        self.wanted.set(None);
        self.empty();
    }

    fn empty(&self) {
        self.cold.take();
        self.warm.take();
        self.snapshots.clear();
    }

    /// When [`Self::expire`] next has work to do, at the earliest.
    pub fn next_expiry(&self) -> Instant {
        let jail = self.warm.borrow().front().map(|oldest| oldest.started);
        jail.into_iter().chain(self.snapshots.oldest()).min().unwrap_or_else(Instant::now)
            + WARM_LIFETIME
    }

    pub fn expire(&self) {
        self.warm.borrow_mut().retain(|parked| parked.started.elapsed() < WARM_LIFETIME);
        self.snapshots.expire();
    }

    /// A warm jail that fits. Or else a cold one, in which a runtime is forked now if one can be.
    pub async fn take(&self, loaded: &Rc<Loaded>, plan: &Plan) -> Result<(Jail, JobFds)> {
        if let Some(warm) = self.take_warm(loaded, plan).await? {
            return Ok(warm);
        }
        let (mut jail, fds) = self.take_cold(loaded, plan).await?;
        let snapshot = self
            .snapshots
            .best_for(plan)
            .filter(|_| self.is_wanted(loaded) && self.place_for(plan).1.runtime.is_some());
        let Some((warm, (_, snapshot))) = plan.warm.as_ref().zip(snapshot) else {
            return Ok((jail, fds));
        };
        jail.limit_cgroup(&Limits { cpus: plan.limits.cpus.max(1.0), ..plan.limits })?;
        match jail.start_runtime(&fds, &warm.launch, Some(snapshot)).await {
            Ok(()) => Ok((jail, fds)),
            // The job's folders went with that jail.
            Err(error) if plan.passed.is_some() => Err(error.hint("Run the job again")),
            Err(error) => {
                tracing::warn!("a job starts cold: {error}");
                self.take_cold(loaded, plan).await
            }
        }
    }

    fn is_wanted(&self, loaded: &Loaded) -> bool {
        self.wanted.get() == Some(loaded.generation)
    }

    /// A parked jail, or else one built now by the same code.
    async fn take_cold(&self, loaded: &Rc<Loaded>, plan: &Plan) -> Result<(Jail, JobFds)> {
        let kind = Kind::cold(plan);
        while let Some(parked) = self.remove(&self.cold, loaded, &kind) {
            // Should its error be more than a passing one, the fresh build below meets it too.
            match parked.unless_killed().await {
                Ok(Some(built)) if self.is_current(&built.0, loaded, plan).await? => {
                    return Ok(built);
                }
                Ok(Some(_)) => {}
                Ok(None) => tracing::warn!("a parked jail was killed"),
                Err(error) => tracing::warn!("a parked jail is unusable: {error}"),
            }
        }
        self.build(loaded, kind, plan).finish().await
    }

    /// One that is still starting is waited for, since a cold start would repeat its work.
    async fn take_warm(&self, loaded: &Loaded, plan: &Plan) -> Result<Option<(Jail, JobFds)>> {
        let Some(kind) = self.warm_kind(plan) else { return Ok(None) };
        while let Some(parked) = self.remove(&self.warm, loaded, &kind) {
            match parked.unless_killed().await {
                Ok(Some(built)) if self.is_current(&built.0, loaded, plan).await? => {
                    let fits = built.0.cgroup.has_stayed_well_within(&plan.limits)?;
                    return Ok(fits.then_some(built));
                }
                Ok(Some(_)) => {}
                Ok(None) => tracing::warn!("a warm jail was killed"),
                Err(error) => self.pause_warm(plan, &error),
            }
        }
        Ok(None)
    }

    /// Whether it shows the host as it is now. The policy process has the last word, since a path may lead
    /// through a folder that the supervisor can't enter.
    async fn is_current(&self, jail: &Jail, loaded: &Loaded, plan: &Plan) -> Result<bool> {
        let grant = plan.spec.grant;
        if jail.stamp == self.watch.stamp(&loaded.settings, grant.profile)? {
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
    pub fn pause_warm(&self, plan: &Plan, why: &Error) {
        let Some(kind) = self.warm_kind(plan) else { return };
        tracing::warn!("jobs of one kind start cold for a while: {why}");
        self.warm.borrow_mut().retain(|parked| parked.kind != kind);
        let mut failures = self.warm_failures.borrow_mut();
        failures.truncate(MAX_PAUSED_KINDS - 1);
        failures.push_front((kind, Instant::now()));
    }

    /// Where the jail for another job like this one is kept.
    fn place_for(&self, plan: &Plan) -> (&IdleQueue, Kind) {
        match self.warm_kind(plan) {
            Some(kind) if !self.is_paused(&kind) => (&self.warm, kind),
            _ => (&self.cold, Kind::cold(plan)),
        }
    }

    fn is_paused(&self, kind: &Kind) -> bool {
        let failures = self.warm_failures.borrow();
        failures.iter().any(|(failed, at)| failed == kind && at.elapsed() < WARM_PAUSE)
    }

    /// Parks a jail like the one that a job has just used, since the next job is likely to be
    /// alike. In a full queue the oldest makes way, so the mix follows the demand.
    /// `cpu` is what the job took, but for a warm start.
    pub fn replace(&self, loaded: &Rc<Loaded>, plan: &Plan, cpu: Duration, running: usize) {
        if !self.is_wanted(loaded) {
            return;
        }
        self.snapshots.note(loaded, plan, cpu);
        let (idle, kind) = self.place_for(plan);
        let room =
            if kind.runtime.is_some() { loaded.settings.warm } else { loaded.settings.parked };
        if room == 0 || !plan.spec.is_plain() {
            return;
        }
        let mut idle = idle.borrow_mut();
        if idle.len() >= room {
            let Some(other) = idle.iter().position(|parked| parked.kind != kind) else { return };
            idle.remove(other);
        }
        idle.push_back(self.build(loaded, kind.clone(), plan));
        // Each running job will park one too. Any other gap was left by a jail that was dropped.
        if idle.len() + running < room {
            idle.push_back(self.build(loaded, kind, plan));
        }
    }

    fn remove(&self, idle: &IdleQueue, loaded: &Loaded, kind: &Kind) -> Option<Parked> {
        let mut idle = idle.borrow_mut();
        let index = idle.iter().position(|parked| parked.kind == *kind);
        idle.remove(index.filter(|_| self.is_wanted(loaded))?)
    }

    /// In a task of its own, which finishes even where nobody waits for it any more.
    fn build(&self, loaded: &Rc<Loaded>, kind: Kind, plan: &Plan) -> Parked {
        let (runtime, limits) = (kind.runtime.clone(), plan.limits);
        // The last job's share of a core must not slow the start that the next one waits for.
        let cpus = if runtime.is_some() { limits.cpus.max(1.0) } else { limits.cpus };
        let built = Jail::build(
            loaded.clone(),
            self.host,
            kind.spec.clone(),
            plan.passed.as_ref().map(|passed| passed.id),
            Limits { cpus, ..limits },
        );
        let snapshot = self.snapshots.best_for(plan).map(|(_, snapshot)| snapshot);
        let (_is_wanted, given_up) = oneshot::channel();
        let starts_gvisor = kind.gvisor.is_some();
        let is_typed = kind.gvisor.is_some_and(|gvisor| gvisor.has_typed_input);
        let jail = spawn_local(async move {
            let (mut jail, fds) = built.await?;
            if runtime.is_some() || starts_gvisor {
                let start = async {
                    match &runtime {
                        Some(launch) => jail.start_runtime(&fds, launch, snapshot).await,
                        None => jail.start_gvisor(&limits, &[], None, is_typed).await,
                    }
                };
                tokio::select! {
                    biased;
                    _ = given_up => return Err(Error::explained("the jail was given up")),
                    started = start => started?,
                }
            }
            Ok((jail, fds))
        });
        Parked { kind, started: Instant::now(), jail, _is_wanted }
    }
}

impl Parked {
    async fn unless_killed(self) -> Result<Option<(Jail, JobFds)>> {
        let (mut jail, fds) = self.finish().await?;
        Ok(jail.is_alive().then_some((jail, fds)))
    }

    async fn finish(mut self) -> Result<(Jail, JobFds)> {
        in_time("build a jail", async {
            (&mut self.jail).await.map_err(|error| Error::new("build a jail", error))?
        })
        .await
    }
}

/// Memory admission is left out: a host that is too small for the default may still serve others.
fn default_plan(loaded: &Loaded) -> Result<Plan> {
    Plan::new(Job::new(["true"]), None, &loaded.settings).map_err(Error::explained)
}
