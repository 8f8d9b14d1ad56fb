//! The builder: the one process that keeps root. It has one thread, builds jails and clears up
//! after them. All that it hears from the supervisor is an [`Order`].

mod bridge;
mod cache_dir;
mod catalog;
mod errand;
mod folders;
mod host;
mod images;
mod jails;
mod layout;
mod socket;
mod sources;
mod systemd;
mod template;
mod uids;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

use jaild_policy::Policy;
use jaild_protocol::DEFAULT_SOCKET;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, wait};

use self::catalog::Catalog;
use self::folders::CallerFolders;
use self::jails::Jails;
use self::socket::{Door, SocketFile};
use self::sources::Origin;
use self::uids::Uids;
use crate::cgroup::Tree;
use crate::channel::{self, Channel, Descriptors, Received};
use crate::config::Config;
use crate::failure::{Failure, Result, Step};
use crate::host_watch::HostWatch;
use crate::message::{Answer, Built, Design, Generation, Nothing, Notice, Order, Sources};
use crate::settings::{Host, Settings};
use crate::{Options, supervisor, sys};

pub use self::jails::UID_CURE;

/// How soon a cgroup that has not yet emptied is tried again.
const TIDY_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// What the owner of a file looks like where a user namespace has no name for it.
const UNMAPPED_UID: u32 = 65534;

struct Builder<'a> {
    host: Host,
    origin: Origin,
    watch: HostWatch,
    jails: Jails<'a>,
    catalogs: BTreeMap<Generation, Catalog>,
    generation: Generation,
    supervisor: Pid,
    orders: Channel<Result<Answer>, Order>,
    notices: Channel<Notice, Nothing>,
    /// None once it has been opened, or the daemon is stopping.
    door: Option<Door>,
    /// Clients that come during a drain are told to try again, so it stays until the exit.
    socket_file: Option<SocketFile>,
    /// What callers connect to. A private engine has no address.
    address: Option<rustix::net::SocketAddrAny>,
}

/// Checks the config and the profiles, and returns the profiles' names.
pub fn check(options: &Options) -> Result<Vec<String>> {
    let (config, sources) = Origin { path: absolute(&options.config)?, root_uid: 0 }.read()?;
    cache_dir::check_named(&config, &sources)?;
    let policy =
        Policy::load(&sources.profiles, &sources::check_path).map_err(Failure::explained)?;
    Ok(policy.profiles.into_iter().map(|profile| profile.name).collect())
}

/// Runs the daemon until its supervisor exits, and returns the exit status.
pub fn run(options: &Options) -> Result<u8> {
    let activated = systemd::take_socket()?;
    let rootless = host::prepare_process()?;
    let origin = Origin { path: absolute(&options.config)?, root_uid: 0 };
    let (config, mut sources) = match options.private {
        true => {
            (Config::parse(&Default::default()).map_err(Failure::explained)?, Sources::default())
        }
        false => origin.read()?,
    };
    let door = match (activated, absolute(&options.socket)?.or(config.socket.clone())) {
        _ if options.private => Door::Private,
        (Some(listener), _) => Door::Activated(listener),
        (None, path) => Door::Path(path.unwrap_or(DEFAULT_SOCKET.into())),
    };
    door.check()?;
    let signals: SigSet =
        [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP].into_iter().collect();
    signals.thread_set_mask().step("block signals")?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        .step("watch signals")?;

    // A restart in a scope would lose the socket that systemd handed over.
    let cgroups = Tree::create(options.in_scope || matches!(door, Door::Activated(_)))?;
    host::warn_of_piped_core_dumps()?;
    let status = cache_dir::settle(&config, rootless, &mut sources)
        .and_then(|()| host::survey(&cgroups, rootless, options.private))
        .and_then(|host| Builder::start(&cgroups, host, origin, &config, &sources, door))
        .and_then(|mut builder| builder.serve(&signals));
    cgroups.remove();
    status
}

/// The builder changes its working folder each time that it enters a template.
fn absolute(path: &Option<PathBuf>) -> Result<Option<PathBuf>> {
    path.as_ref().map(std::path::absolute).transpose().step("resolve a path")
}

impl<'a> Builder<'a> {
    fn start(
        cgroups: &'a Tree,
        host: Host,
        mut origin: Origin,
        config: &Config,
        sources: &Sources,
        door: Door,
    ) -> Result<Self> {
        let settings = Settings::new(sources, &host, &sources::check_path)?;
        let uids = if host.rootless {
            host::enter_own_user_namespace()?;
            origin.root_uid = UNMAPPED_UID;
            None
        } else {
            Some(Uids::claim(config.first_uid)?)
        };
        let (orders, supervisor_orders) = channel::pair()?;
        let (notices, supervisor_notices) = channel::pair()?;
        let (uid, keep) = (
            uids.as_ref().map(|uids| uids.supervisor),
            [supervisor_orders.as_raw_fd(), supervisor_notices.as_raw_fd()],
        );
        // For a bridge, the daemon's unit gives up its private network. The supervisor needn't.
        let mut namespaces = CloneFlags::empty();
        namespaces.set(CloneFlags::CLONE_NEWNET, settings.bridge.enabled && !host.rootless);
        let supervisor = sys::spawn(namespaces, &keep, || {
            supervisor::main(uid, host, sources, supervisor_orders, supervisor_notices)
        })
        .step("start the supervisor")?;
        Ok(Self {
            host,
            origin,
            watch: HostWatch::new()?,
            jails: Jails::new(cgroups, uids)?,
            catalogs: BTreeMap::from([(0, Catalog::new(settings, host))]),
            generation: 0,
            supervisor,
            orders,
            notices,
            door: Some(door),
            socket_file: None,
            address: None,
        })
    }

    fn serve(&mut self, signals: &SignalFd) -> Result<u8> {
        let mut is_ordering = true;
        loop {
            let timeout = self.jails.tidy().then_some(&TIDY_INTERVAL);
            let mut watched =
                [PollFd::new(signals, PollFlags::IN), PollFd::new(&self.orders, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched[..1 + usize::from(is_ordering)], timeout))
                .step("wait for work")?;
            let [has_signal, has_order] = watched.map(|fd| !fd.revents().is_empty());
            if has_order {
                match self.orders.receive().step("hear the supervisor")? {
                    Some(order) => self.obey(order)?,
                    None => is_ordering = false,
                }
            }
            let signal =
                if has_signal { signals.read_signal().step("read a signal")? } else { None };
            match signal.map(|signal| signal.ssi_signo as i32) {
                Some(libc::SIGCHLD) => {
                    if let Some(status) = self.reap()? {
                        return Ok(status);
                    }
                }
                Some(libc::SIGHUP) => self.reload()?,
                Some(_) => {
                    self.door = None;
                    systemd::notify("STOPPING=1");
                    self.notify(&Notice::Drain, &[])?;
                }
                None => {}
            }
        }
    }

    fn obey(&mut self, Received { message, descriptors }: Received<Order>) -> Result<()> {
        match message {
            Order::Build(generation, design) => {
                unless_gone(match self.build(generation, design, descriptors) {
                    Ok((built, descriptors)) => self.orders.send(
                        &Ok(Answer::Built(built)),
                        &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
                    ),
                    Err(failure) => self.orders.send(&Err(failure), &[]),
                })
            }
            Order::ListImages(generation) => {
                let images = catalog(&mut self.catalogs, generation)
                    .and_then(|catalog| images::digests(&catalog.settings.image_dir));
                unless_gone(self.orders.send(&images.map(Answer::Images), &[]))
            }
            Order::Stamp(generation, grant) => {
                let stamp = catalog(&mut self.catalogs, generation).and_then(|catalog| {
                    catalog.admit(&Design::plain(grant))?;
                    self.watch.stamp(&catalog.settings, grant)
                });
                unless_gone(self.orders.send(&stamp.map(Answer::Stamp), &[]))
            }
            Order::Destroy(id) => self.jails.destroy(id),
            Order::Forget(generation) => {
                self.catalogs.remove(&generation);
                Ok(())
            }
            Order::Alive => {
                systemd::notify("WATCHDOG=1");
                Ok(())
            }
            Order::Ready => {
                let Some(door) = self.door.take() else { return Ok(()) };
                let (listener, file) = door.open(self.host.rootless)?;
                self.socket_file = file;
                let address = (!self.host.private).then(|| rustix::net::getsockname(&listener));
                self.address = address.transpose().step("name the socket")?;
                tracing::info!(
                    cgroup = self.host.cgroup as u8,
                    landlock_abi = self.host.landlock_abi as u8,
                    "ready"
                );
                systemd::notify("READY=1");
                self.notify(&Notice::Listen, &[listener.as_fd()])
            }
        }
    }

    fn build(
        &mut self,
        generation: Generation,
        design: Design,
        descriptors: Descriptors,
    ) -> Result<(Built, Vec<std::os::fd::OwnedFd>)> {
        let catalog = catalog(&mut self.catalogs, generation)?;
        let image = catalog.admit(&design)?;
        let passed = CallerFolders::take(&design.folders, descriptors, self.address.as_ref())?;
        // Before the template is made, so that a change meanwhile shows in the next stamp.
        let stamp = self.watch.stamp(&catalog.settings, design.grant)?;
        let model = catalog.model(&design, image.as_ref(), stamp)?;
        let (built, mut descriptors) = self.jails.build(model, design.folders, passed)?;
        descriptors.extend(image.map(|image| image.environment));
        Ok((built, descriptors))
    }

    /// Returns the daemon's exit status once the supervisor has exited.
    fn reap(&mut self) -> Result<Option<u8>> {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.supervisor => {
                    let died = || {
                        Failure::explained(format!(
                            "the supervisor was killed by signal {}, so every job was ended",
                            status.terminating_signal().unwrap_or(0)
                        ))
                    };
                    return status.exit_status().map(|code| Some(code as u8)).ok_or_else(died);
                }
                Ok(Some((pid, _))) => self.jails.forget(pid),
                Ok(None) | Err(Errno::CHILD) => return Ok(None),
                Err(errno) => return Err(errno).step("reap a child"),
            }
        }
    }

    /// Keeps the old config and profiles where the new ones are wrong.
    fn reload(&mut self) -> Result<()> {
        if self.host.private {
            return Ok(());
        }
        let loaded = self.origin.read().and_then(|(config, mut sources)| {
            cache_dir::settle(&config, self.host.rootless, &mut sources)?;
            Ok((Settings::new(&sources, &self.host, &sources::check_path)?, sources))
        });
        match loaded {
            Ok((settings, sources)) => {
                self.generation += 1;
                self.catalogs.insert(self.generation, Catalog::new(settings, self.host));
                self.notify(&Notice::Reloaded(self.generation, sources), &[])
            }
            Err(failure) => {
                tracing::error!("reload failed, so the old config and profiles stay: {failure}");
                Ok(())
            }
        }
    }

    fn notify(&self, notice: &Notice, descriptors: &[BorrowedFd]) -> Result<()> {
        unless_gone(self.notices.send(notice, descriptors))
    }
}

fn catalog(all: &mut BTreeMap<Generation, Catalog>, wanted: Generation) -> Result<&mut Catalog> {
    all.get_mut(&wanted)
        .ok_or_else(|| Failure::new("find the profiles", "they are no longer loaded"))
}

/// A supervisor that has exited needs no message, and its SIGCHLD is on the way.
fn unless_gone(sent: std::io::Result<()>) -> Result<()> {
    match sent.step("answer the supervisor") {
        Err(failure) if failure.is(Errno::PIPE) || failure.is(Errno::CONNRESET) => Ok(()),
        other => other,
    }
}
