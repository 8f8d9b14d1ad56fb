//! From a client's job to a checked plan. A request never gets more than its profile offers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jaild_policy::paths::WORK;
use jaild_policy::{Grant, Policy};
use jaild_protocol::units::format_size;
use jaild_protocol::{
    Boundary, FolderSource, InputEnd, JOB_PATH, Job, Limits, Network, OutputPolicy, Refusal,
    RefusalCode, TypedInput, WORKSPACE_PATH,
};

use super::passed::Passed;
use crate::settings::Settings;
use jaild::common::request::{Folder, JailSpec};
use jaild::unprivileged::message::{InputFile, Launch, LaunchFd};

const TERMINALS: &str = "terminals";
/// Below this, a warm start-up itself may meet the limit, and the job must see that happen.
const MIN_WARM_MEMORY: u64 = 32 << 20;
const MAX_WARM_ARGUMENT_BYTES: usize = 64 << 10;

pub struct Plan {
    pub spec: JailSpec,
    /// The descriptors of its folders.
    pub passed: Option<Passed>,
    /// The variables that the job sets itself, which its image does not override.
    pub own_variables: BTreeSet<String>,
    pub limits: Limits,
    pub launch: Launch,
    pub warm: Option<WarmPlan>,
    /// A terminal and pinned cores can be given to gVisor only as it starts.
    pub starts_gvisor_ahead: bool,
    pub files: Vec<InputFile>,
    pub file_bytes: u64,
    pub input: InputPlan,
    pub typed_input: Option<TypedInput>,
    pub collect: Vec<String>,
    pub on_output_limit: OutputPolicy,
    pub queue_key: String,
    pub priority: i32,
    pub pair: Option<String>,
    pub announce_start: bool,
    pub announce_idle: bool,
    pub keep_slot: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InputPlan {
    /// `I` frames follow.
    pub streamed: bool,
    /// The size of an input that is a file.
    pub seekable: Option<u64>,
    pub end: InputEnd,
}

impl Plan {
    /// `job` has passed [`Job::check`]. `uid` is its caller's, if it has one.
    pub fn new(mut job: Job, uid: Option<u32>, settings: &Settings) -> Result<Self, Refusal> {
        let is_network = |name: &String| name.eq_ignore_ascii_case("network");
        match job.network {
            Network::Loopback | Network::Bridge => job.allow.push("network".into()),
            Network::None if !job.allow.iter().any(is_network) => job.deny.push("network".into()),
            Network::None | Network::Unstated => {}
        }
        job.allow.extend(job.tty.then(|| TERMINALS.into()));
        let upload = job.upload_size();
        if upload > settings.max_upload {
            return Err(Refusal::new(
                RefusalCode::TooLarge,
                format!(
                    "the job brings {} of files, and this host takes at most {}: send less, pipe a large \
                 input to stdin, or have the administrator raise `max_upload` and `spool`",
                    format_size(upload),
                    format_size(settings.max_upload)
                ),
            ));
        }
        let profile = job.profile.as_deref().unwrap_or(Policy::DEFAULT_PROFILE);
        let grant =
            settings.policy.grant(profile, &job.allow, &job.deny).map_err(Refusal::request)?;
        if job.tty && !settings.policy.table.names(grant.capabilities).contains(&TERMINALS.into()) {
            return Err(Refusal::request("tty needs the capability 'terminals': don't deny it"));
        }
        let boundaries = [
            job.boundary,
            settings.policy.profiles[grant.profile].boundary,
            settings.boundary(uid),
        ];
        let has_gvisor = boundaries.contains(&Boundary::Gvisor);
        let defaults = &settings.policy.profiles[grant.profile].limits;
        let limits =
            Limits::resolve(&job.limits, defaults, &settings.ceilings).map_err(Refusal::request)?;
        let minimal = [("PATH", JOB_PATH), ("HOME", WORK), ("LANG", "C.UTF-8")];
        let minimal = minimal.into_iter().chain(job.tty.then_some(("TERM", "xterm-256color")));
        let own = job.env.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let launch = Launch {
            argv: std::mem::take(&mut job.argv),
            env: environment(minimal.chain(own)),
            stack: limits.stack,
            address_space: limits.address_space,
            cores: Vec::new(),
            pids: has_gvisor.then_some(limits.pids),
            fd: if job.tty {
                LaunchFd::Terminal
            } else if job.stdin_size.is_some() && job.typed_input.is_none() || job.pair.is_some() {
                LaunchFd::Input
            } else {
                LaunchFd::Nothing
            },
        };
        let folder = |(path, source): (&str, _)| Folder {
            path: path.into(),
            is_passed: source == FolderSource::Passed,
        };
        let spec = JailSpec {
            grant,
            image: job
                .image
                .take()
                .or_else(|| settings.policy.profiles[grant.profile].image.clone()),
            folders: job.folders().map(folder).collect(),
            has_bridge: job.network == Network::Bridge,
            has_gvisor,
        };
        settings.allow_folders(&spec.folders).map_err(Refusal::request)?;
        settings.allow_bridge(&spec).map_err(Refusal::request)?;
        let is_like_plain = !has_gvisor && shows_the_hosts_runtime(&spec, settings);
        let starts_gvisor_ahead = has_gvisor && spec.is_plain() && !job.tty && !settings.pin_cores;
        let warm =
            is_like_plain.then(|| WarmPlan::of(&job, &launch, &limits, grant, settings)).flatten();
        Ok(Self {
            spec,
            passed: None,
            own_variables: job.env.into_keys().collect(),
            limits,
            launch,
            warm,
            starts_gvisor_ahead,
            files: job.files.into_iter().map(Into::into).collect(),
            file_bytes: upload - job.stdin_size.unwrap_or(0),
            input: InputPlan { streamed: job.stdin, seekable: job.stdin_size, end: job.stdin_end },
            typed_input: job.typed_input,
            collect: job.collect,
            on_output_limit: job.on_output_limit,
            queue_key: job.queue_key.unwrap_or_default(),
            priority: job.priority,
            pair: job.pair,
            announce_start: job.announce_start,
            announce_idle: job.announce_idle,
            keep_slot: job.keep_slot,
        })
    }

    pub fn boundary(&self) -> Boundary {
        if self.spec.has_gvisor { Boundary::Gvisor } else { Boundary::Jail }
    }

    /// An image's variables come between the minimal ones and the job's own. Its home is read-only.
    pub fn adopt_environment(&mut self, of_image: &str) {
        let is_adopted = |(name, _): &(&str, &str)| {
            !name.is_empty() && *name != "HOME" && !self.own_variables.contains(*name)
        };
        let known = self.launch.env.iter().filter_map(|variable| variable.split_once('='));
        let adopted = of_image.split('\0').filter_map(|variable| variable.split_once('='));
        self.launch.env = environment(known.chain(adopted.filter(is_adopted)));
    }
}

/// Places in a profile's `preload`.
pub type Modules = BTreeSet<usize>;

/// How a job can start warm.
pub struct WarmPlan {
    /// Starts the runtime. Only a jail that was started by an equal one will do.
    pub launch: Launch,
    /// The rest of the job's command, each word ended by a NUL.
    pub arguments: Vec<u8>,
    /// Which of the profile's `preload` it starts by importing. None where the runtime can't fork.
    pub imports: Option<Modules>,
}

impl WarmPlan {
    /// None where the job differs in any way from what its profile's `[warm]` describes. `cold`
    /// is the job's own launch, and `job` still has its `env`.
    pub fn of(
        job: &Job,
        cold: &Launch,
        limits: &Limits,
        grant: Grant,
        settings: &Settings,
    ) -> Option<Self> {
        let profile = &settings.policy.profiles[grant.profile];
        let warm = profile.warm.as_ref().filter(|_| settings.forks)?;
        let (command, rest) = warm.split(&cold.argv)?;
        let is_usual = grant.capabilities == profile.capabilities
            && !job.tty
            && job.env.keys().all(|name| warm.env.contains(name))
            && rest.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_WARM_ARGUMENT_BYTES
            && limits.memory >= MIN_WARM_MEMORY;
        is_usual.then(|| Self {
            launch: Launch {
                argv: [command, &warm.loader].concat(),
                fd: LaunchFd::LoaderSocket,
                ..cold.clone()
            },
            arguments: rest.iter().flat_map(|word| word.bytes().chain([0])).collect(),
            imports: warm.can_fork().then(|| warm.preloadable(&job.imports)),
        })
    }
}

/// A warm runtime is trusted until it has its program, so no file of the caller's may be part of it.
/// It also starts in `/work`.
fn shows_the_hosts_runtime(spec: &JailSpec, settings: &Settings) -> bool {
    let is_apart = |folder: &Folder| {
        let (own, shown) = (Path::new(&folder.path), settings.policy.paths(spec.grant));
        let mut shown = shown.keys().map(String::as_str).chain(["/etc", WORKSPACE_PATH]);
        !shown.any(|path| own.starts_with(path) || Path::new(path).starts_with(own))
    };
    spec.image.is_none() && !spec.has_bridge && spec.folders.iter().all(is_apart)
}

/// Of two variables with one name, the later counts.
fn environment<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    BTreeMap::from_iter(variables).iter().map(|(name, value)| format!("{name}={value}")).collect()
}
