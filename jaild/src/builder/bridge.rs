//! The part of a bridge network that needs root: starting its keeper, and taking root away from it.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use jaild_policy::paths::{PROC, PathRights, Rights};
use jaild_protocol::EXIT_REFUSED;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::SigSet;
use rustix::fs::{CWD, FileType, Mode, chmod, mknodat, stat};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Pid, Resource, Rlimit, setrlimit};
use rustix::thread::CapabilitySet;

use super::layout::Layout;
use crate::bridge::{
    BridgeConfig, Connect, Fence, FromKeeper, MEMORY, NameServers, TUN_DEVICE, keeper,
};
use crate::cgroup::{JobCgroup, Quota, Tree, Version};
use crate::channel::Channel;
use crate::failure::{Cure, Result, Step};
use crate::message::JailId;
use crate::{fsutil, jail, sys};

/// What HTTPS needs of the host, on Debian and on Red Hat. Private keys are kept elsewhere.
pub const CERTIFICATES: [&str; 3] =
    ["/etc/ssl/certs", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted"];

/// All that the keeper and its tools see of the host.
const PROGRAMS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
const FILES: [&str; 3] = ["/etc/ld.so.cache", "/dev/null", TUN_DEVICE];

const TUN_CURE: &str = "Run `modprobe tun`, and give the device the mode 0666, as udev does";

const QUOTA: Quota = Quota { memory: MEMORY, pids: 8, millicores: 1000 };
/// One for each connection. The stack's own buffers for this many fit in half of its memory. The
/// kernel's grow as the host's sysctls allow, so init is told how to see that they took the rest.
const MAX_SOCKETS: u64 = 512;
/// How the names of a cgroup's files for that end. None of them sets a limit.
const OOM_FILES: [&str; 3] = ["OOM events", "memory.oom_control", "memory.events"];

/// What the bridges of one model are made from.
pub struct Bridge {
    config: BridgeConfig,
    servers: NameServers,
    /// The mount namespace of the keeper's root.
    template: OwnedFd,
    fence: Fence,
}

/// As they are now, since a host's name servers change with its network.
pub fn name_servers(config: &BridgeConfig) -> Result<NameServers> {
    let file = fsutil::optional(fsutil::read(CWD, "/etc/resolv.conf"))?;
    Ok(NameServers::choose(config, &file.unwrap_or_default()))
}

impl Bridge {
    pub fn new(config: &BridgeConfig, servers: &NameServers) -> Result<Self> {
        // A root without the device would be kept, and outlast the cure.
        stat(TUN_DEVICE).step(format_args!("find {TUN_DEVICE}")).cure(TUN_CURE)?;
        let programs = PROGRAMS.map(|path| (path.into(), Rights { write: false, execute: true }));
        let files = FILES.map(|path| (path.into(), Rights::default()));
        let paths: PathRights = programs.into_iter().chain(files).collect();
        let template = Layout::of(&paths, None)?.build_template(Some(&servers.file_for_stack()))?;
        Ok(Self {
            config: config.clone(),
            servers: servers.clone(),
            template,
            fence: Fence::new()?,
        })
    }

    /// Starts a keeper in the new cgroup `group`, and does not wait for it. Init does.
    pub fn start(
        &self,
        cgroups: &Tree,
        group: JailId,
        uid: u32,
        init: Channel<FromKeeper, Connect>,
    ) -> Result<Pid> {
        let (joins, files) = cgroups.create_job(group, true)?;
        let (names, watched): (Vec<_>, Vec<_>) = (files.open.iter())
            .filter(|(name, _)| OOM_FILES.iter().any(|end| name.ends_with(end)))
            .map(|(name, file)| (name.clone(), file.as_fd()))
            .unzip();
        init.send(&FromKeeper::Cgroup { is_v2: cgroups.version == Version::V2, names }, &watched)
            .step("show init the bridge's cgroup")?;
        JobCgroup::new(cgroups.version, files.open).limit(QUOTA)?;
        let held = joins.iter().chain([&self.template]).map(AsRawFd::as_raw_fd);
        let keep: Vec<_> = held.chain([init.as_raw_fd()]).collect();
        sys::spawn(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC, &keep, || {
            let served = self
                .give_up_root(joins, uid)
                .and_then(|()| keeper::serve(&self.config, &self.servers, &init));
            // Where this can't be sent, init sees the channel close.
            let report = |failure| init.send(&FromKeeper::Failed(failure), &[]);
            served.or_else(report).map_or(EXIT_REFUSED, |()| 0)
        })
        .step("start the keeper of a bridge")
    }

    fn give_up_root(&self, cgroup_joins: Vec<OwnedFd>, uid: u32) -> Result<()> {
        rustix::thread::set_name(c"jaild-bridge").step("name the bridge's keeper")?;
        for join in cgroup_joins {
            fsutil::write_once(join, "the bridge's cgroup", "0")?;
        }
        setns(&self.template, CloneFlags::CLONE_NEWNS)
            .and_then(|()| unshare(CloneFlags::CLONE_NEWNS))
            .step("enter the bridge's root")?;
        jail::attach(jail::new_filesystem("proc", &[("subset", "pid")])?, CWD, PROC)?;
        fsutil::write(CWD, "/proc/self/oom_score_adj", "1000")?;
        offer_tun_device().cure(TUN_CURE)?;
        for (resource, most) in [(Resource::Nofile, MAX_SOCKETS), (Resource::Core, 1)] {
            setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
                .step("limit the network stack")?;
        }
        SigSet::empty().thread_set_mask().step("unblock signals")?;
        jail::empty_bounding_set()?;
        jail::switch_user(uid)?;
        jail::keep_only(CapabilitySet::empty())?;
        rustix::thread::set_no_new_privs(true).step("set no_new_privs")?;
        jail::detach_from_daemon()?;
        self.fence.apply()
    }
}

/// Without udev, as in a container, only root can open the device. The stack then gets its own node.
fn offer_tun_device() -> Result<()> {
    let device = stat(TUN_DEVICE).step(format_args!("find {TUN_DEVICE}"))?;
    let for_all = Mode::from_raw_mode(0o666);
    if Mode::from_raw_mode(device.st_mode).contains(for_all) {
        return Ok(());
    }
    mount("tmpfs", "/dev/net", "tmpfs", MountFlags::NOSUID | MountFlags::NOEXEC, c"mode=0755")
        .and_then(|()| mknodat(CWD, TUN_DEVICE, FileType::CharacterDevice, for_all, device.st_rdev))
        .and_then(|()| chmod(TUN_DEVICE, for_all))
        .step(format_args!("let the network stack open {TUN_DEVICE}"))
}
