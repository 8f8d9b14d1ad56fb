//! What all connections share.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use jaild::common::error::Result;
use jaild::common::request::Generation;
use jaild_protocol::{LanguageFile, Load, Status};
use tokio::time::{Instant, sleep};

use super::builder::{BuilderClient, Loaded};
use super::caller_socket::Closer;
use super::cores::Cores;
use super::ipc;
use super::jail::{Jail, JobFds};
use super::pair::Pairs;
use super::plan::Plan;
use super::pool::Pool;
use super::queue::{self, Queue};
use super::spool::Spool;
use super::stats::Stats;
use crate::settings::{Host, Settings, Sources, SupervisorConfig};
use crate::stamp::HostWatch;

/// How long clients have to read their results, once a drain has seen the last job end.
const DRAIN_GRACE: Duration = Duration::from_secs(30);

pub struct Daemon {
    pub host: Host,
    pub builder: Rc<BuilderClient>,
    pub closer: Rc<Closer>,
    loaded: RefCell<Rc<Loaded>>,
    pub pool: Pool,
    pub cores: Cores,
    pub queue: Queue,
    pub pairs: Pairs,
    pub spool: Spool,
    pub stats: RefCell<Stats>,
    /// By the caller's uid.
    pub connections: RefCell<HashMap<u32, usize>>,
    /// Each job holds a clone of this from the queue to its last frame.
    pub unanswered: Rc<()>,
    /// `/dev/null`, for output past its cap.
    pub null: OwnedFd,
    /// By process: the canary calls that its filter refuses. Init's are those of the latest jail.
    pub refused_calls: RefCell<BTreeMap<String, Vec<String>>>,
}

impl Daemon {
    pub fn new(
        SupervisorConfig { host, sources, policy_refused_calls, .. }: SupervisorConfig,
        watch: HostWatch,
        builder: Rc<BuilderClient>,
        null: OwnedFd,
        refused_calls: Vec<String>,
    ) -> Result<Self> {
        let loaded = load(&builder, 0, &sources, &host)?;
        let refused_calls =
            [("supervisor".into(), refused_calls), ("policy".into(), policy_refused_calls)];
        Ok(Self {
            host,
            pool: Pool::new(host, watch)?,
            cores: Cores::new()?,
            queue: Queue::new(loaded.settings.capacity()),
            pairs: Default::default(),
            spool: Spool::default(),
            closer: Rc::new(Closer::new(builder.clone())),
            null,
            refused_calls: RefCell::new(refused_calls.into()),
            loaded: RefCell::new(loaded),
            builder,
            stats: RefCell::new(Stats::new()),
            connections: RefCell::default(),
            unanswered: Rc::new(()),
        })
    }

    pub fn loaded(&self) -> Rc<Loaded> {
        self.loaded.borrow().clone()
    }

    pub async fn take_jail(&self, loaded: &Rc<Loaded>, plan: &Plan) -> Result<(Jail, JobFds)> {
        let (mut jail, fds) = self.pool.take(loaded, plan).await?;
        self.refused_calls
            .borrow_mut()
            .insert("init".into(), std::mem::take(&mut jail.refused_calls));
        Ok((jail, fds))
    }

    pub fn reload(&self, generation: Generation, sources: &Sources) -> Result<()> {
        let loaded = load(&self.builder, generation, sources, &self.host)?;
        self.queue.resize(loaded.settings.capacity());
        self.pool.renew(&loaded)?;
        self.loaded.replace(loaded);
        tracing::info!("reloaded the config and profiles");
        Ok(())
    }

    /// Running jobs end by their own clocks. Waiting and new ones are told to try again.
    pub async fn drain(self: Rc<Self>) {
        tracing::info!(running = self.queue.load().running, "draining");
        self.queue.close();
        self.pool.close();
        let mut deadline = Instant::now() + DRAIN_GRACE;
        while Rc::strong_count(&self.unanswered) > 1 && Instant::now() < deadline {
            let Load { running, idle, .. } = self.queue.load();
            if running + idle > 0 {
                deadline = Instant::now() + DRAIN_GRACE;
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn status(&self) -> Status {
        let loaded = self.loaded();
        let (builder, generation) = (self.builder.clone(), loaded.generation);
        let images =
            ipc::ask_in_time(
                "list the images",
                async move { builder.list_images(generation).await },
            );
        // Jobs without an image still run where the store can't be listed.
        let images = images.await.unwrap_or_else(|error| {
            tracing::warn!("{error}");
            Default::default()
        });
        let Settings { policy, ceilings, max_upload, spool, .. } = &loaded.settings;
        let languages = policy.profiles.iter().filter_map(|profile| profile.language.clone());
        let [parked, warm] = self.pool.ready();
        Status {
            v: jaild_protocol::VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            profiles: policy.describe_profiles(),
            capabilities: policy.describe_capabilities(),
            language_files: languages
                .map(|file| LanguageFile { path: file.path, text: file.text })
                .collect(),
            ceilings: ceilings.clone(),
            max_upload: *max_upload,
            image_dir: loaded.settings.image_dir.to_str().map(Into::into),
            images,
            workspaces: loaded.settings.workspaces,
            mounts: loaded.settings.mounts,
            forks: loaded.settings.forks,
            cache_dir: loaded.settings.cache_dir.clone(),
            cache_error: loaded.settings.cache_error.clone(),
            boundary: loaded.settings.boundary(None),
            runsc: Some(loaded.settings.runsc.clone()),
            load: Load {
                parked,
                warm,
                connections: self.connections.borrow().values().sum(),
                spool: *spool,
                spool_used: self.spool.used(),
                ..self.queue.load()
            },
            host: jaild_protocol::Host {
                cgroup_version: self.host.cgroup as u8,
                landlock_abi: self.host.landlock_abi,
                cores: self.host.cores,
                rootless: self.host.rootless,
                refused_calls: self.refused_calls.borrow().clone(),
            },
            totals: self.stats.borrow().totals(),
        }
    }
}

/// The policy process has checked the profiles' paths, which the supervisor can't see.
fn load(
    builder: &Rc<BuilderClient>,
    generation: Generation,
    sources: &Sources,
    host: &Host,
) -> Result<Rc<Loaded>> {
    Ok(Rc::new(Loaded {
        settings: Settings::new(sources, host, &|_| Ok(()))?,
        generation,
        builder: builder.clone(),
    }))
}

impl Settings {
    fn capacity(&self) -> queue::Capacity {
        let Self { slots, queue, memory, terminals, idle_memory, .. } = *self;
        queue::Capacity { slots, waiting: queue, memory, terminals, idle_memory }
    }
}
