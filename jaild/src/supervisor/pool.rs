//! Jails that are built ahead of their jobs. Each is handed out once, and never comes back.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use jaild_policy::Grant;
use jaild_protocol::{Job, Limits};
use tokio::task::{JoinHandle, spawn_local};

use super::link::{Loaded, in_time};
use super::parked::{Jail, Wiring};
use super::plan::Plan;
use crate::etc_watch::{EtcWatch, Stamp};
use crate::failure::{Failure, Result};
use crate::message::Generation;
use crate::settings::Host;

pub struct Pool {
    host: Host,
    etc: EtcWatch,
    /// What `/etc` was like when the parked jails were ordered.
    etc_stamp: Cell<Stamp>,
    /// The oldest first.
    parked: RefCell<VecDeque<Parked>>,
    /// Only jails of this generation are kept. None while the daemon drains.
    wanted: Cell<Option<Generation>>,
}

/// A jail that is built, or on its way.
struct Parked {
    grant: Grant,
    jail: JoinHandle<Result<(Jail, Wiring)>>,
}

impl Pool {
    pub fn new(host: Host) -> Result<Self> {
        let etc = EtcWatch::new()?;
        Ok(Self {
            host,
            etc_stamp: Cell::new(etc.stamp()?),
            etc,
            parked: RefCell::default(),
            wanted: Cell::new(Some(0)),
        })
    }

    pub fn parked(&self) -> usize {
        self.parked.borrow().iter().filter(|parked| parked.jail.is_finished()).count()
    }

    /// Replaces all jails with ones of the default profile, as `loaded` defines it.
    pub fn renew(&self, loaded: &Rc<Loaded>) -> Result<()> {
        let plan = default_plan(loaded)?;
        self.wanted.set(Some(loaded.generation));
        self.parked.replace(
            (0..loaded.settings.parked)
                .map(|_| self.order(loaded, plan.grant, plan.limits))
                .collect(),
        );
        Ok(())
    }

    pub fn close(&self) {
        self.wanted.set(None);
        self.parked.take();
    }

    /// A parked jail of this grant, or else one built now by the same code.
    pub async fn take(
        &self,
        loaded: &Rc<Loaded>,
        grant: Grant,
        limits: Limits,
    ) -> Result<(Jail, Wiring)> {
        let stamp = self.etc.stamp()?;
        if self.etc_stamp.replace(stamp) != stamp {
            self.parked.take();
        }
        while let Some(parked) = self.remove(loaded, grant) {
            // Should its failure be more than a passing one, the fresh build below meets it too.
            match parked.finish().await {
                Ok(built) if built.0.is_sound() => return Ok(built),
                Ok(_) => tracing::warn!("a parked jail was killed"),
                Err(failure) => tracing::warn!("a parked jail is unusable: {failure}"),
            }
        }
        self.order(loaded, grant, limits).finish().await
    }

    /// Parks a jail like the one that a job has just used, since the next job is likely to be
    /// alike. In a full pool the oldest makes way, so the mix follows the demand.
    pub fn replace(&self, loaded: &Rc<Loaded>, grant: Grant, limits: Limits, running: usize) {
        if self.wanted.get() != Some(loaded.generation) || loaded.settings.parked == 0 {
            return;
        }
        let mut parked = self.parked.borrow_mut();
        if parked.len() >= loaded.settings.parked {
            let Some(other) = parked.iter().position(|parked| parked.grant != grant) else {
                return;
            };
            parked.remove(other);
        }
        parked.push_back(self.order(loaded, grant, limits));
        // Each running job will park one too. Any other gap was left by a jail that was dropped.
        if parked.len() + running < loaded.settings.parked {
            parked.push_back(self.order(loaded, grant, limits));
        }
    }

    fn remove(&self, loaded: &Loaded, grant: Grant) -> Option<Parked> {
        let mut parked = self.parked.borrow_mut();
        let index = parked.iter().position(|parked| parked.grant == grant);
        parked.remove(index.filter(|_| self.wanted.get() == Some(loaded.generation))?)
    }

    /// In a task of its own, which finishes even where nobody waits for it any more.
    fn order(&self, loaded: &Rc<Loaded>, grant: Grant, limits: Limits) -> Parked {
        Parked { grant, jail: spawn_local(Jail::build(loaded.clone(), self.host, grant, limits)) }
    }
}

impl Parked {
    async fn finish(self) -> Result<(Jail, Wiring)> {
        in_time("build a jail", async {
            self.jail.await.map_err(|error| Failure::new("build a jail", error))?
        })
        .await
    }
}

/// Memory admission is left out: a host that is too small for the default may still serve others.
fn default_plan(loaded: &Loaded) -> Result<Plan> {
    Plan::new(Job::new(["true"]), &loaded.settings).map_err(Failure::explained)
}
