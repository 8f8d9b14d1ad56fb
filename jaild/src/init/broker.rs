//! The broker: a fork of init that makes some calls for the job, on descriptors that it has taken
//! and examined itself. It joins the job's cgroup, so the job pays for its work, and dies with the job.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use jaild::common::channel::{self, Channel};
use jaild::common::error::{Context, Error, Result};
use jaild::common::{self, fsutil};
use jaild::unprivileged::confine::keep_only;
use jaild::unprivileged::sys::{self, Notification};
use jaild_policy::Call;
use jaild_protocol::EXIT_REFUSED;
use nix::sched::CloneFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt::set_socket_linger;
use rustix::process::Pid;
use rustix::thread::CapabilitySet;
use syscalls::Sysno;

use crate::caller::Caller;
use crate::splice::Transfer;
use crate::{inotify, input_watch, network};

/// To take the job's descriptors and memory, find its files, and send it SIGPIPE.
const CAPABILITIES: CapabilitySet =
    CapabilitySet::SYS_PTRACE.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::KILL);
/// How often a transfer that waits is checked for a signal, a time-out or its caller's death.
const TICK: Duration = Duration::from_millis(20);
/// The job pays for those checks, so costly ones are spaced out: a job that only waits must look idle.
const PAUSE_PER_CHECK: u32 = 100;
const LONGEST_TICK: Duration = Duration::from_millis(500);

pub struct Config {
    /// The files through which a process joins the job's cgroup.
    pub cgroup_joins: Vec<OwnedFd>,
    /// The device of the jail's tmpfs.
    pub own_device: u64,
}

pub struct Broker {
    pub pid: Pid,
    /// Sending never blocks.
    pub channel: Channel<Notification, ()>,
}

/// These are never refused by notification, so one that arrives is granted.
pub fn serves(call: &Call, has_loopback: bool) -> bool {
    match call.syscall() {
        Some(Sysno::splice | Sysno::sendfile | Sysno::inotify_add_watch) => true,
        Some(Sysno::setsockopt) => has_loopback && call.args[2] as i32 == libc::SO_LINGER,
        Some(Sysno::socket) => has_loopback && call.args[0] as i32 == libc::AF_NETLINK,
        _ => false,
    }
}

impl Broker {
    pub fn start(listener: BorrowedFd, config: &Config) -> Result<Self> {
        const STEP: &str = "start the jail's broker";
        let (channel, requests) = channel::pair()?;
        rustix::io::ioctl_fionbio(&channel, true).context(STEP)?;
        let joins = config.cgroup_joins.iter().map(AsRawFd::as_raw_fd);
        let keep: Vec<_> = joins.chain([listener.as_raw_fd(), requests.as_raw_fd()]).collect();
        let run = || match enter(config) {
            Ok(()) => serve(listener, &requests, config.own_device).is_err().into(),
            Err(_) => EXIT_REFUSED,
        };
        Ok(Self { pid: common::sys::fork(CloneFlags::empty(), &keep, run).context(STEP)?, channel })
    }

    /// The host's fault, if that is why a broker has exited. Otherwise the job has ended it, or an
    /// OOM kill that its cgroup shows.
    pub fn check_exit(status: Option<i32>) -> Result<()> {
        match status == Some(EXIT_REFUSED.into()) {
            true => Err(Error::new(
                "run the jail's broker",
                "it can't join the job's cgroup, or crashed",
            )),
            false => Ok(()),
        }
    }
}

fn enter(config: &Config) -> Result<()> {
    config.cgroup_joins.iter().try_for_each(|join| fsutil::write_once(join, "the cgroup", "0"))?;
    keep_only(CAPABILITIES)
}

fn serve(
    listener: BorrowedFd,
    requests: &Channel<(), Notification>,
    own_device: u64,
) -> Result<()> {
    // An answer fails only if its caller is gone.
    let respond = |id, result| drop(sys::respond(listener, id, result));
    let mut waiting: Vec<(u64, Transfer)> = Vec::new();
    let mut tick = TICK;
    loop {
        let cpu_before = input_watch::cpu_time();
        let timeout = Timespec::try_from(tick).ok().filter(|_| !waiting.is_empty());
        let mut watched = vec![PollFd::new(requests, PollFlags::IN)];
        watched.extend(waiting.iter().map(|(_, transfer)| transfer.awaited()));
        let is_check = poll(&mut watched, timeout.as_ref()).context("wait in the broker")? == 0;
        if !watched[0].revents().is_empty() {
            let Some(request) = requests.recv().context("receive from init")? else {
                return Ok(());
            };
            let Notification { id, thread, call } = request.message;
            let started = Caller::find(thread).and_then(|caller| match call.syscall() {
                Some(Sysno::inotify_add_watch) => {
                    inotify::add_watch(&caller, &call, own_device).map(Some)
                }
                Some(Sysno::socket) => give_netlink(listener, id, &call).map(|()| None),
                Some(Sysno::setsockopt) => set_linger(&caller, &call).map(|()| Some(0)),
                _ => Transfer::new(caller, &call).map(|it| waiting.push((id, it))).map(|()| None),
            });
            started.transpose().into_iter().for_each(|result| respond(id, result));
        }
        let mut finished = Vec::new();
        waiting.retain_mut(|(id, transfer)| {
            sys::is_waiting(listener, *id)
                && transfer.advance().map(|result| finished.push((*id, result))).is_none()
        });
        // Only now that their files are closed here, or the job could not yet run one that it wrote.
        finished.into_iter().for_each(|(id, result)| respond(id, result));
        let cost = if is_check { input_watch::cpu_time() - cpu_before } else { Duration::ZERO };
        tick = (cost * PAUSE_PER_CHECK).clamp(TICK, LONGEST_TICK);
    }
}

/// Answers the call, unless it fails.
fn give_netlink(listener: BorrowedFd, id: u64, call: &Call) -> rustix::io::Result<()> {
    let kind = call.args[1] as i32;
    let socket = network::routing_socket(kind)?;
    sys::respond_with(listener, id, socket.as_fd(), kind & libc::SOCK_CLOEXEC != 0)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

/// Takes any time but zero for "off". Whoever closes a lingering socket last has to wait, and a job can
/// make that any process of the host, by way of the kernel's collector of Unix sockets.
fn set_linger(caller: &Caller, call: &Call) -> rustix::io::Result<()> {
    let [socket, _, _, value, length, _] = call.args;
    let socket = caller.descriptor(socket)?;
    if (length as i32) < 8 {
        return Err(Errno::INVAL);
    }
    let value: [u8; 8] = caller.read(value)?;
    let resets = value[..4] != [0; 4] && value[4..] == [0; 4];
    set_socket_linger(socket.as_fd(), resets.then_some(Duration::ZERO))
}
