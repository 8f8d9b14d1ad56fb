//! Makes a snapshot, in an ordinary jail that gets no file, no input and no program.

use std::cell::Cell;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use jaild::common::error::{Context, Error, Result};
use jaild::common::request::JailSpec;
use jaild::unprivileged::message::{Launch, now};
use jaild_policy::Grant;
use jaild_protocol::Limits;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::builder::Loaded;
use super::jail::Jail;
use super::plan::{Modules, Plan};
use super::snapshot::{Files, Snapshot};
use super::warm::{Loader, STEP, confirm_silent};
use crate::settings::Host;

const TIMEOUT: Duration = Duration::from_secs(30);

/// All that a runtime's state depends on.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub grant: Grant,
    pub launch: Launch,
    pub cores: u64,
    pub modules: Modules,
}

impl Key {
    pub fn of(plan: &Plan) -> Option<Self> {
        let warm = plan.warm.as_ref()?;
        Some(Self {
            grant: plan.spec.grant,
            launch: warm.launch.clone(),
            cores: plan.limits.cpus.ceil() as u64,
            modules: warm.imports.clone()?,
        })
    }

    pub fn serves(&self, job: &Self) -> bool {
        self.modules.is_subset(&job.modules)
            && (self.grant, self.cores, &self.launch) == (job.grant, job.cores, &job.launch)
    }
}

pub struct Maker {
    pub loaded: Rc<Loaded>,
    pub host: Host,
    pub library: Rc<OwnedFd>,
    pub limits: Limits,
}

impl Maker {
    fn listed(&self, key: &Key) -> &[String] {
        let profile = &self.loaded.settings.policy.profiles[key.grant.profile];
        profile.warm.as_ref().map_or(&[], |warm| &warm.preload)
    }

    pub fn names(&self, key: &Key) -> Vec<&str> {
        key.modules.iter().map(|place| self.listed(key)[*place].as_str()).collect()
    }

    /// Also returns which of the profile's modules it holds. None where it was given up.
    pub async fn make(
        &self,
        key: &Key,
        given_up: oneshot::Receiver<()>,
    ) -> Result<Option<(Snapshot, Modules)>> {
        let spec = JailSpec::plain(key.grant);
        let (mut jail, fds) =
            Jail::build(self.loaded.clone(), self.host, spec, None, self.limits).await?;
        let files = Files::new(self.library.clone())?;
        let (cpu_before, started) = (jail.cgroup.cpu_time()?, now());
        jail.init.is_idle = false;
        let save = async {
            let loader = Loader::exec(&jail.job, &key.launch, Some(&files)).await?;
            // With the last word, so that the message is never empty.
            let asked = [self.names(key), vec!["."]].concat().join("\0");
            loader.send(asked.as_bytes(), None).context(STEP)?;
            let names = loader.recv().await?;
            let cpu = jail.cgroup.cpu_time()?.saturating_sub(cpu_before);
            // On a busy host, only the CPU time tells what the start would have taken.
            let wall = cpu.min(now() - started);
            // It has waited for this, so that no job is charged for the saving.
            loader.send(b"s", None).context(STEP)?;
            loader.recv().await.map(|_| (names, cpu, wall))
        };
        let saved = tokio::select! {
            biased;
            _ = given_up => return Ok(None),
            saved = timeout(TIMEOUT, save) => saved,
            // A job must get its own record of a refused call.
            _ = jail.init.recv() => Ok(Err(Error::new(STEP, "it ended, or made a call that is refused"))),
        };
        confirm_silent([fds.stdout.as_fd(), fds.stderr.as_fd()])?;
        let (names, cpu, wall) =
            saved.map_err(|_| Error::new(STEP, format_args!("it took over {TIMEOUT:?}")))??;
        let is_loaded =
            |name: &String| names.split(|byte| *byte == 0).any(|it| it == name.as_bytes());
        let loaded = self.listed(key).iter().enumerate().filter(|(_, name)| is_loaded(name));
        let loaded = loaded.map(|(place, _)| place).chain(key.modules.clone()).collect();
        let snapshot = Snapshot {
            size: files.seal()?,
            files,
            cpu,
            wall,
            pids: jail.cgroup.pids_peak()?,
            stamp: jail.stamp,
            forks: Cell::new(0),
            is_outdated: Cell::new(false),
        };
        Ok(Some((snapshot, loaded)))
    }
}
