//! The builder's start-up and main loop. All that it receives from the supervisor is a [`Request`].

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild::common::channel::{self, Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::common::log;
use jaild::common::query::{Answer, Environment, Invocation, Query};
use jaild::common::request::{Generation, JailSpec, Notice, Reply, Request};
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, wait};
use rustix::thread::CapabilitySet;

use crate::cgroup::tree::Tree;
use crate::jails::Jails;
use crate::passed::FolderHelpers;
use crate::policy::{PolicyProcess, unexpected_answer};
use crate::program::{self, Program, drop_root};
use crate::socket::{Listener, SocketFile};
use crate::templates::{self, Templates};
use crate::uids::Uids;
use crate::{host, systemd};

/// How soon a cgroup that has not yet emptied is tried again.
const RETRY_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

struct Builder<'a> {
    is_private: bool,
    jails: Jails<'a>,
    templates: Templates,
    generation: Generation,
    supervisor: Pid,
    requests: Channel<Result<Reply>, Request>,
    notices: Channel<Notice, ()>,
    /// None once it has been opened, or the daemon is stopping.
    listener: Option<Listener>,
    /// Clients that come during a drain are told to try again, so it stays until the exit.
    socket_file: Option<SocketFile>,
}

/// Returns the supervisor's exit status. `activated` is the socket from systemd.
pub fn run(cgroups: &Tree, invocation: Invocation, activated: Option<OwnedFd>) -> Result<u8> {
    // Children inherit the mask, so that a signal to the whole process group reaches only the builder.
    let signals: SigSet =
        [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP].into_iter().collect();
    signals.thread_set_mask().context("block signals")?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        .context("watch signals")?;
    Builder::start(cgroups, invocation, activated)?.serve(&signals)
}

impl<'a> Builder<'a> {
    fn start(
        cgroups: &'a Tree,
        invocation: Invocation,
        activated: Option<OwnedFd>,
    ) -> Result<Self> {
        let (is_root, is_private) = (invocation.uid == 0, invocation.is_private);
        let (init, program) = (Program::open(program::INIT)?, Program::open(program::SUPERVISOR)?);
        // Before any user namespace, where root's files would seem to be nobody's.
        let mut policy = PolicyProcess::start(&program)?;
        let environment = Environment {
            cgroup: cgroups.version,
            memory_limit: cgroups.memory_limit()?,
            watchdog: systemd::watchdog_interval(),
        };
        let (config, offers, settings) = policy.load(invocation, environment)?;
        let listener = match (activated, config.socket) {
            (Some(listener), _) => Listener::Activated(listener),
            (None, Some(path)) => Listener::Path(path, config.socket_gid),
            (None, None) => Listener::Private,
        };
        listener.check()?;
        host::set_affinity(&config.cores)?;
        cgroups.weigh_by_cores(config.cores.len())?;
        let uids = is_root.then(|| Uids::claim(config.first_uid)).transpose()?;
        if !is_root {
            host::enter_own_user_namespace()?;
        }

        let (requests, their_requests) = channel::pair()?;
        let (notices, their_notices) = channel::pair()?;
        // For a bridge, the daemon's unit gives up its private network. The supervisor needn't.
        let mut namespaces = CloneFlags::empty();
        namespaces.set(CloneFlags::CLONE_NEWNET, offers.bridge);
        let prepare =
            || drop_root(uids.as_ref().map(|uids| uids.supervisor), CapabilitySet::empty());
        let supervisor = program.spawn(c"jaild-super", namespaces, their_notices.as_fd(), prepare);
        let folder_helpers = FolderHelpers::new(config.folder_helper_filter);
        let mut builder = Self {
            is_private,
            supervisor: supervisor.context("start the supervisor")??,
            jails: Jails::new(cgroups, [init, program], folder_helpers, uids)?,
            templates: Templates::new(policy),
            generation: 0,
            requests,
            notices,
            listener: Some(listener),
            socket_file: None,
        };
        builder.templates.add_generation(0, offers);
        builder.notify(&Notice::Loaded(0), &[settings.as_fd(), their_requests.as_fd()])?;
        Ok(builder)
    }

    fn serve(&mut self, signals: &SignalFd) -> Result<u8> {
        let mut is_connected = true;
        loop {
            let timeout = self.jails.remove_leftovers().then_some(&RETRY_INTERVAL);
            let mut watched =
                [PollFd::new(signals, PollFlags::IN), PollFd::new(&self.requests, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched[..1 + usize::from(is_connected)], timeout))
                .context("wait for work")?;
            let [has_signal, has_request] = watched.map(|fd| !fd.revents().is_empty());
            if has_request {
                match self.requests.recv_short().context("receive from the supervisor")? {
                    Some(request) => self.handle(request)?,
                    None => is_connected = false,
                }
            }
            let signal =
                if has_signal { signals.read_signal().context("read a signal")? } else { None };
            match signal.map(|signal| signal.ssi_signo as i32) {
                Some(libc::SIGCHLD) => {
                    if let Some(status) = self.reap()? {
                        return Ok(status);
                    }
                }
                Some(libc::SIGHUP) => self.reload()?,
                Some(_) => {
                    self.listener = None;
                    systemd::notify("STOPPING=1");
                    self.notify(&Notice::Drain, &[])?;
                }
                None => {}
            }
        }
    }

    fn handle(&mut self, Received { message, mut descriptors }: Received<Request>) -> Result<()> {
        let reply = match message {
            Request::Build(generation, spec, passed) => {
                self.templates.get(generation, &spec).and_then(|(template, image)| {
                    let (built, mut fds) = self.jails.build(template, spec.folders, passed)?;
                    fds.extend(image);
                    Ok((Reply::Built(built), fds))
                })
            }
            Request::ListImages(generation) => {
                match self.templates.policy.ask(&Query::ListImages(generation)) {
                    Ok((Answer::Images(images), _)) => Ok((Reply::Images(images), Vec::new())),
                    other => other.and(Err(unexpected_answer())),
                }
            }
            Request::Stamp(generation, grant) => {
                templates::resolve(&mut self.templates.policy, generation, &JailSpec::plain(grant))
                    .map(|(_, stamp, _)| (Reply::Stamp(stamp), Vec::new()))
            }
            // The socket is closed here before the reply, while the supervisor still holds it. So the
            // builder never has the last reference, whose release could block.
            Request::TakePassed(length) => (descriptors.take())
                .and_then(|socket| self.jails.folder_helpers.start(socket, length))
                .map(|(id, report)| (Reply::Taking(id), vec![report])),
            Request::ReleasePassed(id) => {
                self.jails.folder_helpers.release(id);
                return Ok(());
            }
            Request::Destroy(id) => return self.jails.destroy(id),
            Request::Forget(generation) => return self.templates.forget(generation),
            Request::Ready => return self.listen(),
            Request::Alive => {
                systemd::notify("WATCHDOG=1");
                return Ok(());
            }
        };
        unless_gone(match reply {
            Ok((reply, fds)) => {
                self.requests.send(&Ok(reply), &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>())
            }
            Err(error) => self.requests.send(&Err(error), &[]),
        })
    }

    fn listen(&mut self) -> Result<()> {
        let Some(listener) = self.listener.take() else { return Ok(()) };
        let (listener, file) = listener.open()?;
        self.socket_file = file;
        let address = (!self.is_private).then(|| rustix::net::getsockname(&listener));
        self.jails.folder_helpers.address = address.transpose().context("name the socket")?;
        systemd::notify("READY=1");
        self.notify(&Notice::Listen, &[listener.as_fd()])
    }

    /// Returns the daemon's exit status once the supervisor has exited.
    fn reap(&mut self) -> Result<Option<u8>> {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.supervisor => {
                    let died = || {
                        Error::explained(format!(
                            "the supervisor was killed by signal {}, so every job was ended",
                            status.terminating_signal().unwrap_or(0)
                        ))
                    };
                    return status.exit_status().map(|code| Some(code as u8)).ok_or_else(died);
                }
                Ok(Some((pid, _))) if pid == self.templates.policy.pid => {
                    return Err(Error::explained(
                        "the policy process died, so every job was ended",
                    ));
                }
                Ok(Some((pid, _))) => self.jails.forget(pid),
                Ok(None) | Err(Errno::CHILD) => return Ok(None),
                Err(errno) => return Err(errno).context("reap a child"),
            }
        }
    }

    /// Keeps the old config and profiles where the new ones are wrong.
    fn reload(&mut self) -> Result<()> {
        if self.is_private {
            return Ok(());
        }
        match self.templates.policy.reload(self.generation + 1) {
            Ok((offers, settings)) => {
                self.generation += 1;
                self.templates.add_generation(self.generation, offers);
                self.notify(&Notice::Loaded(self.generation), &[settings.as_fd()])
            }
            Err(error) => {
                log::error(format_args!(
                    "reload failed, so the old config and profiles stay: {error}"
                ));
                Ok(())
            }
        }
    }

    fn notify(&self, notice: &Notice, descriptors: &[BorrowedFd]) -> Result<()> {
        unless_gone(self.notices.send(notice, descriptors))
    }
}

/// A supervisor that has exited needs no message, and its SIGCHLD is on the way.
fn unless_gone(sent: std::io::Result<()>) -> Result<()> {
    match sent.context("answer the supervisor") {
        Err(error) if error.is(Errno::PIPE) || error.is(Errno::CONNRESET) => Ok(()),
        other => other,
    }
}
