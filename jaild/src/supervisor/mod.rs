//! The supervisor: the only process that parses a client's bytes. It has a uid of its own, no
//! capability and no access to any path, and works only through descriptors from the builder.

mod attend;
mod client;
mod clocks;
mod cores;
mod denials;
mod input;
mod job;
mod link;
mod output;
mod pair;
mod parked;
mod passed;
mod plan;
mod pool;
mod queue;
mod run;
mod self_test;
mod session;
mod spool;
mod stats;
#[cfg(test)]
mod tests;
mod verdict;
mod warm;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use jaild_protocol::{LanguageFile, Load, Status};
use rustix::net::{RecvFlags, SendFlags, SocketFlags};
use rustix::process::{DumpableBehavior, Signal};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, Interval, sleep, sleep_until};

use self::cores::Cores;
use self::link::{BuilderLink, Link, Loaded};
use self::pool::Pool;
use self::queue::Queue;
use self::spool::Spool;
use self::stats::Stats;
use crate::channel::{self, Channel};
use crate::failure::{self, Cure, Failure, Result, Step, confirm};
use crate::host_watch::HostWatch;
use crate::jail::{self, landlock_rules};
use crate::log;
use crate::message::{Answer, Generation, Nothing, Notice, Order, Sources};
use crate::settings::{Host, Settings};
use crate::{layer, sys};

/// How long clients have to read their results, once a drain has seen the last job end.
const DRAIN_GRACE: Duration = Duration::from_secs(30);

/// What all connections share.
pub struct Daemon {
    host: Host,
    builder: Rc<BuilderLink>,
    loaded: RefCell<Rc<Loaded>>,
    pool: Pool,
    cores: Cores,
    queue: Queue,
    pairs: pair::Pairs,

    spool: Spool,
    passable: passed::Allowance,
    stats: RefCell<Stats>,
    /// By the caller's uid.
    connections: RefCell<HashMap<u32, usize>>,
    /// Each job holds a clone of this from the queue to its last frame.
    unanswered: Rc<()>,
}

/// Runs in a fresh clone of the builder. `uid` is None without root.
pub fn main(
    uid: Option<u32>,
    host: Host,
    sources: &Sources,
    orders: Channel<Order, Result<Answer>>,
    notices: Channel<Nothing, Notice>,
) -> u8 {
    let _log = tracing::dispatcher::set_default(&log::open(host.private));
    let run = || {
        let null = std::fs::File::options().write(true).open("/dev/null").step("open /dev/null")?;
        let watch = HostWatch::new()?;
        drop_privileges(uid, &host)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .step("start the runtime")?;
        LocalSet::new().block_on(&runtime, async {
            let builder = Rc::new(BuilderLink::new(orders)?);
            serve(
                Rc::new(Daemon::new(host, watch, builder, sources)?),
                Link::new(notices)?,
                Rc::new(null.into()),
            )
            .await
        })
    };
    run().map_or_else(failure::report, |()| 0)
}

fn drop_privileges(uid: Option<u32>, host: &Host) -> Result<()> {
    rustix::thread::set_name(c"jaild-super").step("name the supervisor")?;
    rustix::process::chdir("/").step("leave the working folder")?;
    jail::empty_bounding_set()?;
    uid.map_or(Ok(()), jail::switch_user).cure(crate::builder::UID_CURE)?;
    jail::keep_only(rustix::thread::CapabilitySet::empty())?;
    for set in [
        caps::CapSet::Effective,
        caps::CapSet::Permitted,
        caps::CapSet::Inheritable,
        caps::CapSet::Bounding,
    ] {
        let held = caps::read(None, set)
            .map_err(|error| Failure::new("read the supervisor's capabilities", error))?;
        confirm(format_args!("the supervisor's empty {set:?} set"), 0, held.len())?;
    }
    rustix::thread::set_no_new_privs(true).step("set no_new_privs")?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .step("shield the supervisor from tracing")?;
    // Had the builder died before this, the next message would show it.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
        .step("tie the supervisor to the builder")?;
    landlock_rules::restrict_supervisor(
        host.landlock_abi,
        log::goes_to_journal().then_some(log::JOURNAL_FOLDER),
    )
}

async fn serve(
    daemon: Rc<Daemon>,
    notices: Link<Nothing, Notice>,
    null: Rc<OwnedFd>,
) -> Result<()> {
    // A private engine would pay for it on every run, and each of its jails reads its layers back.
    if !daemon.host.private {
        if layer::tests_itself() {
            self_test::pass(&daemon, null.as_fd()).await?;
        }
        daemon.pool.renew(&daemon.loaded())?;
    }
    daemon.builder.tell(&Order::Ready)?;
    let mut door = None;
    let mut drain = None;
    let mut watchdog = daemon.host.watchdog.map(tokio::time::interval);
    loop {
        tokio::select! {
            notice = notices.receive() => {
                let mut notice = notice?.ok_or_else(|| Failure::explained("the builder has gone"))?;
                match notice.message {
                    Notice::Listen => door = Some(open_door(notice.descriptors.take()?, daemon.host.private)?),
                    Notice::Reloaded(generation, sources) => daemon.reload(generation, &sources)?,
                    Notice::Drain => drop(drain.get_or_insert_with(|| spawn_local(daemon.clone().drain()))),
                }
            }
            () = sleep_until(daemon.pool.next_expiry()) => daemon.pool.expire(),
            _ = when_some(drain.as_mut()) => return Ok(()),
            _ = when_some(watchdog.as_mut().map(Interval::tick)) => daemon.builder.tell(&Order::Alive)?,
            arrival = when_some(door.as_ref().map(|door| next_client(door, daemon.host.private))) => match arrival {
                Ok(Some(socket)) => drop(spawn_local(session::serve(daemon.clone(), socket, null.clone()))),
                Ok(None) => return Ok(()),
                Err(error) => {
                    tracing::warn!("could not accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

/// Waits for ever where there is nothing to wait for.
async fn when_some<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

fn open_door(door: OwnedFd, is_private: bool) -> Result<AsyncFd<OwnedFd>> {
    if is_private {
        rustix::net::send(&door, b"!", SendFlags::NOSIGNAL)
            .step("tell jailctl that the engine is ready")?;
    }
    rustix::io::ioctl_fionbio(&door, true).step("prepare the socket")?;
    sys::watch(door, Interest::READABLE).step("watch the socket")
}

/// None when the owner of a private engine has gone.
async fn next_client(door: &AsyncFd<OwnedFd>, is_private: bool) -> io::Result<Option<OwnedFd>> {
    let accept = |door: &OwnedFd| {
        if !is_private {
            return Ok(Some(rustix::net::accept_with(door, SocketFlags::CLOEXEC)?));
        }
        Ok(channel::receive_packet(door.as_fd(), &mut [0], RecvFlags::DONTWAIT)?.1.pop())
    };
    door.async_io(Interest::READABLE, accept).await
}

impl Daemon {
    fn new(
        host: Host,
        watch: HostWatch,
        builder: Rc<BuilderLink>,
        sources: &Sources,
    ) -> Result<Self> {
        let loaded = load(&builder, 0, sources, &host)?;
        Ok(Self {
            host,
            pool: Pool::new(host, watch),
            cores: Cores::new()?,
            queue: Queue::new(loaded.settings.capacity()),
            pairs: Default::default(),
            spool: Spool::default(),
            passable: Rc::new(loaded.settings.passable_descriptors(&host).into()),
            loaded: RefCell::new(loaded),
            builder,
            stats: RefCell::new(Stats::new()),
            connections: RefCell::default(),
            unanswered: Rc::new(()),
        })
    }

    fn loaded(&self) -> Rc<Loaded> {
        self.loaded.borrow().clone()
    }

    fn reload(&self, generation: Generation, sources: &Sources) -> Result<()> {
        let loaded = load(&self.builder, generation, sources, &self.host)?;
        self.queue.resize(loaded.settings.capacity());
        self.pool.renew(&loaded)?;
        self.loaded.replace(loaded);
        tracing::info!("reloaded the config and profiles");
        Ok(())
    }

    /// Running jobs end by their own clocks. Waiting and new ones are told to try again.
    async fn drain(self: Rc<Self>) {
        tracing::info!(running = self.queue.load().running, "draining");
        self.queue.close();
        self.pool.close();
        let mut deadline = Instant::now() + DRAIN_GRACE;
        while Rc::strong_count(&self.unanswered) > 1 && Instant::now() < deadline {
            if self.queue.load().running > 0 {
                deadline = Instant::now() + DRAIN_GRACE;
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn status(&self) -> Status {
        let loaded = self.loaded();
        let (builder, generation) = (self.builder.clone(), loaded.generation);
        let images =
            link::ask_in_time(
                "list the images",
                async move { builder.list_images(generation).await },
            );
        // Jobs without an image still run where the store can't be listed.
        let images = images.await.unwrap_or_else(|failure| {
            tracing::warn!("{failure}");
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
            cache_dir: loaded.settings.cache_dir.clone(),
            cache_error: loaded.settings.cache_error.clone(),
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
                landlock_abi: self.host.landlock_abi as u8,
                cores: self.host.cores,
                rootless: self.host.rootless,
            },
            totals: self.stats.borrow().totals(),
        }
    }
}

/// The builder has checked the profiles' paths, which the supervisor can't see.
fn load(
    builder: &Rc<BuilderLink>,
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
        queue::Capacity { slots: self.slots, waiting: self.queue, memory: self.memory }
    }
}
