//! The config and profiles, with the host's own numbers filled in.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use jaild_policy::{Policy, Source};
use jaild_protocol::units::{GIB, spell_size};
use jaild_protocol::{Boundary, GVISOR_PATH, Limit, LimitSet};

use jaild::common::cgroup;
use jaild::common::error::{Error, Result};
use jaild::common::request::{Folder, JailSpec};
use jaild::common::sys::Filter;
use serde::{Deserialize, Serialize};

use crate::config::{Config, MAX_SLOTS};
use crate::network::config::BridgeConfig;

/// Connections beyond the limit, kept for callers that have hardly any.
pub const SPARE_CONNECTIONS: usize = 64;
const DESCRIPTORS_PER_CONNECTION: usize = 4;
const DESCRIPTORS_PER_JAIL: usize = 30;
/// A daemon's 4096 uids serve 2015 jails, and some are always being cleared away.
const MAX_JAILS: usize = 1950;
const DEFAULT_TERMINALS: usize = 256;
/// The jail in which a snapshot is made, and the descriptors of those that are kept.
const SNAPSHOT_JAILS: usize = 3;

/// What the policy process sends the supervisor, by way of the builder, at each load.
#[derive(Serialize, Deserialize)]
pub struct SupervisorConfig {
    pub host: Host,
    pub sources: Sources,
    pub filter: Filter,
    /// The canary calls that the policy process's own filter refuses.
    pub policy_refused_calls: Vec<String>,
}

/// The text of the config and of the administrator's profiles.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sources {
    pub config: Source,
    pub profiles: Vec<Source>,
    /// The folder of toolchain caches, once it has been checked; or what is wrong with it.
    pub cache_dir: Option<String>,
    pub cache_error: Option<String>,
}

/// What the policy process learns of the host at start-up.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Host {
    pub cgroup: cgroup::Version,
    pub landlock_abi: u8,
    /// The cores' worth that the daemon may use, and the cores that a job can be on at once.
    pub cores: usize,
    pub machine_cores: usize,
    /// The machine's memory, or the limit of the daemon's cgroup where that is less.
    pub memory: u64,
    /// The hard rlimits that the daemon could not raise.
    pub max_stack: u64,
    pub max_descriptors: usize,
    pub rootless: bool,
    /// It serves one jailctl, and builds no jail ahead.
    pub private: bool,
    /// How often systemd wants a sign of life.
    pub watchdog: Option<Duration>,
}

#[derive(Debug)]
pub struct Settings {
    pub policy: Policy,
    pub slots: usize,
    pub queue: usize,
    pub parked: usize,
    /// How many jails may wait with a runtime already started.
    pub warm: usize,
    /// Whether runtimes start warm at all. A private engine keeps none waiting, but forks them.
    pub forks: bool,
    pub connections: usize,
    pub idle_timeout: Duration,
    pub spool: u64,
    pub max_upload: u64,
    pub memory: u64,
    /// How many jobs with `tty` may exist at once. With 0, each keeps its slot.
    pub terminals: usize,
    pub idle_memory: u64,
    pub ceilings: LimitSet,
    pub pin_cores: bool,
    pub workspaces: bool,
    pub max_workspace_growth: u64,
    pub mounts: bool,
    pub image_dir: PathBuf,
    pub bridge: BridgeConfig,
    boundary: Boundary,
    gvisor_uids: Vec<u32>,
    pub runsc: String,
    rootless: bool,
    pub cache_dir: Option<String>,
    pub cache_error: Option<String>,
}

impl Settings {
    /// `check_path` says what is wrong with a path that a profile lists.
    pub fn new(
        sources: &Sources,
        host: &Host,
        check_path: &dyn Fn(&Path) -> std::result::Result<(), String>,
    ) -> Result<Self> {
        let config = Config::parse(&sources.config).map_err(Error::explained)?;
        let slots = config.slots.unwrap_or(host.cores.min(MAX_SLOTS as usize));
        let parked = config.parked.unwrap_or(if host.private { 0 } else { (slots + 1).min(16) });
        let warm = config.warm.unwrap_or(if host.private { 0 } else { (slots + 1).min(8) });
        let spool = config.spool.unwrap_or((host.memory / 4).min(4 * GIB));
        let memory = config.memory.unwrap_or(host.memory / 10 * 9);
        let jails = slots + parked + warm + SNAPSHOT_JAILS;
        let terminals = terminals(&config, slots, jails, host)?;
        Ok(Self {
            policy: Policy::load(&sources.profiles, check_path).map_err(Error::explained)?,
            slots,
            queue: config.queue,
            parked,
            warm,
            forks: config.warm != Some(0) && !config.pin_cores,
            connections: connections(&config, jails + terminals, host)?,
            idle_timeout: config.idle_timeout,
            spool,
            max_upload: config.max_upload.min(spool),
            memory,
            terminals,
            idle_memory: config.idle_memory.unwrap_or(memory / 2),
            ceilings: ceilings(&config, host)?,
            pin_cores: config.pin_cores,
            workspaces: config.workspaces,
            max_workspace_growth: config.max_workspace_growth,
            mounts: config.mounts,
            image_dir: config.image_dir,
            bridge: config.bridge,
            boundary: config.boundary,
            gvisor_uids: config.gvisor_uids,
            runsc: config.runsc,
            rootless: host.rootless,
            cache_dir: sources.cache_dir.clone(),
            cache_error: sources.cache_error.clone(),
        })
    }

    /// The least that the jobs of this caller get, or of any caller.
    pub fn boundary(&self, uid: Option<u32>) -> Boundary {
        let is_listed = uid.is_some_and(|uid| self.gvisor_uids.contains(&uid));
        if is_listed { Boundary::Gvisor } else { self.boundary }
    }

    pub fn allow_folders(&self, folders: &[Folder]) -> std::result::Result<(), &'static str> {
        if !self.workspaces && folders.iter().any(Folder::is_workspace) {
            return Err(
                "workspaces are turned off on this host: send and collect files, or have the administrator set `workspaces = true`",
            );
        }
        // A job's own check has refused this too, but the policy process can't rely on that.
        let covers_gvisor = |folder: &Folder| {
            let (own, kept) = (Path::new(&folder.path), Path::new(GVISOR_PATH));
            own.starts_with(kept)
                || kept.starts_with(own)
                || own.components().any(|part| part == Component::ParentDir)
        };
        if folders.iter().any(covers_gvisor) {
            return Err("the jail needs /run/gvisor itself: give another path, such as /data");
        }
        if !self.mounts && !folders.iter().all(Folder::is_workspace) {
            return Err(
                "mounts are turned off on this host: send files, or have the administrator set `mounts = true`",
            );
        }
        Ok(())
    }

    pub fn allow_bridge(&self, spec: &JailSpec) -> std::result::Result<(), &'static str> {
        if !spec.has_bridge {
            Ok(())
        } else if spec.has_gvisor {
            Err(
                "a job on gVisor can't have the bridge network: use the network \"loopback\", or a profile and a caller without gVisor",
            )
        } else if self.rootless {
            Err(
                "the bridge network needs a jaild that runs as root: use the system's daemon, or the network \"loopback\"",
            )
        } else if !self.bridge.enabled {
            Err(
                "the bridge network is turned off on this host: use the network \"loopback\", or have the administrator set `enabled = true` under [bridge] in the daemon's jaild.toml",
            )
        } else if !self.policy.granted(spec.grant).any(|capability| capability.loopback) {
            Err("the bridge network needs the capability `network`: don't deny it")
        } else {
            Ok(())
        }
    }
}

/// The default takes at most half of the descriptors that the other `jails` and the config leave.
fn terminals(config: &Config, slots: usize, jails: usize, host: &Host) -> Result<usize> {
    let most = MAX_JAILS.saturating_sub(jails);
    let taken = set_aside(jails) + config.connections.unwrap_or(0) * DESCRIPTORS_PER_CONNECTION;
    let room = host.max_descriptors.saturating_sub(taken) / 2 / DESCRIPTORS_PER_JAIL;
    let default = DEFAULT_TERMINALS.max(slots).min(most).min(room);
    match config.terminals {
        Some(wanted) if wanted > most => Err(Error::new(
            format_args!("hold {wanted} terminals"),
            format_args!("the daemon's uids leave room for {most}"),
        )
        .hint("Lower `terminals`, `slots`, `parked` or `warm`")),
        Some(wanted) => Ok(wanted),
        None => Ok(if host.private || default < slots { 0 } else { default }),
    }
}

fn set_aside(jails: usize) -> usize {
    64 + jails * DESCRIPTORS_PER_JAIL + SPARE_CONNECTIONS * DESCRIPTORS_PER_CONNECTION
}

/// Clients must not be able to use up the descriptors that jails need.
fn connections(config: &Config, jails: usize, host: &Host) -> Result<usize> {
    let set_aside = set_aside(jails);
    let room = host.max_descriptors.saturating_sub(set_aside) / DESCRIPTORS_PER_CONNECTION;
    let wanted = config.connections.unwrap_or(room.clamp(1, 2048));
    if wanted > room {
        let needed = set_aside + wanted * DESCRIPTORS_PER_CONNECTION;
        let cause = format!(
            "that takes {needed} open files, and the hard limit is {}",
            host.max_descriptors
        );
        return Err(Error::new(format_args!("hold {jails} jails and {wanted} connections"), cause)
            .hint("Raise it (ulimit -Hn, or LimitNOFILE=), or lower `slots`, `terminals` or `connections`"));
    }
    Ok(wanted)
}

/// A default stack that the host has quietly cut would fail correct programs, so that is an error.
fn ceilings(config: &Config, host: &Host) -> Result<LimitSet> {
    let needed = config.ceiling.or(&LimitSet::defaults()).get(Limit::Stack);
    if let Some(needed) = needed.filter(|needed| *needed > host.max_stack) {
        let most = spell_size(host.max_stack);
        let cause = format!("jaild inherited a hard stack limit of {most}");
        return Err(Error::new(format_args!("give jobs a stack of {}", spell_size(needed)), cause).hint(format_args!(
            "Raise it (ulimit -Hs unlimited, or LimitSTACK=), or set stack = \"{most}\" under [ceiling]"
        )));
    }
    let mut ceilings = config.ceiling.or(&LimitSet::built_in_ceilings());
    if ceilings.get(Limit::Stack).is_none_or(|stack| stack > host.max_stack) {
        ceilings.set(Limit::Stack, host.max_stack);
    }
    Ok(ceilings)
}
