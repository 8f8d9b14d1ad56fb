//! The jail's bridge, its job's netlink sockets, and the counters of its network namespace.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use jaild::common::cgroup::Version;
use jaild::common::channel::{Channel, Descriptors};
use jaild::common::error::{Context, Error, Result};
use jaild::common::fsutil;
use jaild::unprivileged::bridge::{Connect, INTERFACE, stack_died};
use jaild::unprivileged::cgroup::{JobCgroup, LimitOwner, Quota};
use jaild_protocol::units::MIB;

/// For the network helper, its stack, and the kernel's buffers of the stack's sockets.
const HELPER_QUOTA: Quota = Quota { memory: 256 * MIB, pids: 8, millicores: 1000 };

/// The kernel charges no cgroup for what waits in a netlink socket.
const MAX_NETLINK_SOCKETS: u64 = 16;

/// A routing socket for the job. `kind` is the second argument of `socket`. The broker lacks
/// CAP_NET_ADMIN, so the socket can change nothing.
pub fn routing_socket(kind: i32) -> rustix::io::Result<OwnedFd> {
    let protocols = fsutil::read(CWD, "/proc/net/protocols").unwrap_or_default();
    // The columns are a socket's size, and how many this namespace has.
    let open = fsutil::field(&protocols, "NETLINK").and_then(|row| row.split_whitespace().nth(1));
    if !fsutil::number(open, "the netlink sockets").is_ok_and(|open| open < MAX_NETLINK_SOCKETS) {
        return Err(Errno::NOBUFS);
    }
    let kind = SocketType::from_raw(kind as u32);
    socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, None)
}

/// What init has of its bridge.
pub struct Bridge {
    /// Readable only if the bridge has failed.
    pub helper: Channel<Connect, Result<()>>,
    cgroup: JobCgroup,
}

impl Bridge {
    /// Returns once the rules are in force and the stack runs.
    pub fn connect(version: Version, names: Vec<String>, fds: &mut Descriptors) -> Result<Self> {
        let helper: Channel<Connect, Result<()>> = fds.take()?.into();
        let mut cgroup = JobCgroup::new(version, fds.take_named(names)?);
        cgroup.limit(HELPER_QUOTA)?;
        cgroup.keep_only_oom_events();
        let open = |path| fsutil::open(CWD, path, OFlags::RDONLY);
        let (user, network) = (open("/proc/self/ns/user")?, open("/proc/self/ns/net")?);
        let sent = helper.send(&Connect, &[user.as_fd(), network.as_fd()]);
        // A helper that has failed early has left its reason, which says more than `sent`.
        helper.recv().context("receive from the network helper")?.ok_or_else(stack_died)?.message?;
        sent.context("reach the network helper").map(|()| Self { helper, cgroup })
    }

    /// Why the stack is gone. Only the job's traffic can bring it to its own memory limit.
    pub fn why_lost(&mut self) -> Error {
        match self.cgroup.out_of_memory() {
            Ok(Some(LimitOwner::Job)) => Error::request(format_args!(
                "the job's connections held over {} MB of waiting data, which ended its network: open fewer at once, and read what they receive",
                HELPER_QUOTA.memory / MIB
            )),
            Ok(_) => stack_died(),
            Err(error) => error,
        }
    }

    /// A job can notice the stack's death, and end, before the helper does. The routes go with it.
    pub fn close(mut self) -> Result<()> {
        let is_up = fsutil::read(CWD, "/proc/net/route")?.contains(INTERFACE);
        if is_up { Ok(()) } else { Err(self.why_lost()) }
    }
}

/// The namespace's own statistics.
pub struct Counters {
    ipv4: OwnedFd,
    /// None on a kernel without IPv6.
    ipv6: Option<OwnedFd>,
}

impl Counters {
    pub fn open() -> Result<Self> {
        let open = |path| fsutil::open(CWD, path, OFlags::RDONLY);
        Ok(Self { ipv4: open("/proc/net/snmp")?, ipv6: fsutil::optional(open("/proc/net/snmp6"))? })
    }

    /// How often the job tried to reach an address and found no route. Opening a socket, which
    /// runtimes do just to look, does not count.
    pub fn attempts(&self) -> Result<u64> {
        let ipv4 = fsutil::read_whole(&self.ipv4, "snmp")?;
        let mut rows = ipv4.lines().map(str::split_whitespace);
        let mut counters = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
        let unrouted = counters.find(|(name, _)| *name == "OutNoRoutes").map(|(_, count)| count);
        let ipv6 = self.ipv6.as_ref().map(|file| fsutil::read_whole(file, "snmp6")).transpose()?;
        let unrouted6 =
            ipv6.as_deref().map_or(Some("0"), |ipv6| fsutil::field(ipv6, "Ip6OutNoRoutes"));
        Ok(fsutil::number(unrouted, "OutNoRoutes")? + fsutil::number(unrouted6, "Ip6OutNoRoutes")?)
    }
}
