//! The config file's keys. `docs/administration.md` explains each.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use jaild_policy::{Source, SourceError, paths};
use jaild_protocol::units::GIB;
use jaild_protocol::{Boundary, DEFAULT_RUNSC, Limit, LimitSet, WrittenLimits, image};
use rustix::thread::CpuSet;
use serde::Deserialize;
use toml::Spanned;

use crate::network::config::BridgeConfig;

/// The most jobs at once. With the parked jails, their uids fit in one daemon's range.
pub const MAX_SLOTS: u64 = 1024;

/// In place of a folder for `cache_dir`.
pub const CACHES_OFF: &str = "off";

/// None stands for a default that depends on the host.
#[derive(Debug, Clone)]
pub struct Config {
    pub socket: Option<PathBuf>,
    pub slots: Option<usize>,
    pub queue: usize,
    pub parked: Option<usize>,
    pub warm: Option<usize>,
    pub connections: Option<usize>,
    pub idle_timeout: Duration,
    pub spool: Option<u64>,
    pub max_upload: u64,
    pub memory: Option<u64>,
    pub terminals: Option<usize>,
    pub idle_memory: Option<u64>,
    pub first_uid: Option<u32>,
    pub cpu_affinity: Option<Vec<usize>>,
    pub pin_cores: bool,
    pub workspaces: bool,
    pub max_workspace_growth: u64,
    pub mounts: bool,
    pub image_dir: PathBuf,
    pub profile_dirs: Option<Vec<Spanned<PathBuf>>>,
    pub cache_dir: Option<Spanned<PathBuf>>,
    pub boundary: Boundary,
    pub gvisor_uids: Vec<u32>,
    pub runsc: String,
    pub bridge: BridgeConfig,
    /// Only what the file itself sets.
    pub ceiling: LimitSet,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    socket: Option<Spanned<PathBuf>>,
    slots: Written,
    queue: Written,
    parked: Written,
    warm: Written,
    connections: Written,
    idle_timeout: Written,
    spool: Written,
    max_upload: Written,
    memory: Written,
    terminals: Written,
    idle_memory: Written,
    first_uid: Written,
    cpu_affinity: Option<Spanned<String>>,
    pin_cores: bool,
    workspaces: Option<bool>,
    max_workspace_growth: Written,
    mounts: Option<bool>,
    image_dir: Option<Spanned<PathBuf>>,
    profile_dirs: Option<Vec<Spanned<PathBuf>>>,
    cache_dir: Option<Spanned<PathBuf>>,
    boundary: Boundary,
    gvisor_uids: Vec<Spanned<serde_json::Value>>,
    runsc: Option<Spanned<PathBuf>>,
    bridge: BridgeConfig,
    ceiling: WrittenLimits,
}

/// A number, with or without quotes.
type Written = Option<Spanned<serde_json::Value>>;

fn default_image_dir() -> PathBuf {
    let named = std::env::var_os(image::FOLDER_VARIABLE).map(PathBuf::from);
    named.filter(|path| path.is_absolute()).unwrap_or(image::DEFAULT_FOLDER.into())
}

const CORES_HINT: &str = "give the numbers of cores, from 0 to 1023, such as \"2-7,10\"";

/// The kernel's list format, or systemd's with spaces. Sorted, and never empty.
fn parse_cores(list: &str) -> Option<Vec<usize>> {
    let mut cores = BTreeSet::new();
    for range in list.split([',', ' ']).filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        cores.extend((first <= last && last < CpuSet::MAX_CPU).then_some(first..=last)?);
    }
    (!cores.is_empty()).then(|| cores.into_iter().collect())
}

impl Config {
    pub fn parse(source: &Source) -> Result<Self, SourceError> {
        let file: ConfigFile = source.parse()?;
        let read = |written: &Written, parse: &dyn Fn(&str) -> Result<u64, String>| {
            let parse = |value: &Spanned<serde_json::Value>| {
                let text = value
                    .get_ref()
                    .as_str()
                    .map_or_else(|| value.get_ref().to_string(), str::to_owned);
                parse(&text).map_err(|why| source.error(value.span(), &why))
            };
            written.as_ref().map(parse).transpose()
        };
        let count = |written: &Written, range: RangeInclusive<u64>| {
            let wanted = format!("give a whole number from {} to {}", range.start(), range.end());
            let parse = |text: &str| {
                text.trim().parse().ok().filter(|n| range.contains(n)).ok_or(wanted.clone())
            };
            read(written, &parse).map(|count| count.map(|count| count as usize))
        };
        let size = |written: &Written| read(written, &|text| Limit::Output.parse(text));
        let cache_dir = file.cache_dir.map(|mut path| {
            if path.get_ref().as_os_str().eq_ignore_ascii_case(CACHES_OFF) {
                *path.get_mut() = CACHES_OFF.into();
            }
            path
        });
        let caches = cache_dir.iter().filter(|path| path.get_ref().as_os_str() != CACHES_OFF);
        let mut paths = file
            .socket
            .iter()
            .chain(file.profile_dirs.iter().flatten())
            .chain(caches)
            .chain(&file.image_dir)
            .chain(&file.runsc);
        if let Some(path) = paths.find(|path| !path.get_ref().is_absolute()) {
            return Err(source.error(path.span(), "give an absolute path, starting with /"));
        }
        if let Some(path) = &file.runsc {
            paths::check_shareable(path.get_ref())
                .map_err(|why| source.error(path.span(), &why))?;
        }
        let uid = |text: &str| {
            let hint = "give a user's number, as `id -u NAME` prints it";
            text.trim().parse::<u32>().map(u64::from).map_err(|_| hint.to_owned())
        };
        let uids = file.gvisor_uids.into_iter().filter_map(|it| read(&Some(it), &uid).transpose());
        let idle_ms = read(&file.idle_timeout, &|text| Limit::Wall.parse(text))?;
        Ok(Self {
            slots: count(&file.slots, 1..=MAX_SLOTS)?,
            queue: count(&file.queue, 0..=100_000)?.unwrap_or(1024),
            parked: count(&file.parked, 0..=256)?,
            warm: count(&file.warm, 0..=256)?,
            connections: count(&file.connections, 1..=100_000)?,
            idle_timeout: Duration::from_millis(idle_ms.unwrap_or(300_000)),
            spool: size(&file.spool)?,
            max_upload: size(&file.max_upload)?.unwrap_or(GIB),
            memory: size(&file.memory)?,
            terminals: count(&file.terminals, 0..=MAX_SLOTS)?,
            idle_memory: size(&file.idle_memory)?,
            first_uid: count(&file.first_uid, 1002..=0x7f00_0000)?.map(|uid| uid as u32),
            socket: file.socket.map(Spanned::into_inner),
            cpu_affinity: (file.cpu_affinity.as_ref())
                .map(|list| {
                    parse_cores(list.get_ref()).ok_or_else(|| source.error(list.span(), CORES_HINT))
                })
                .transpose()?,
            pin_cores: file.pin_cores,
            max_workspace_growth: size(&file.max_workspace_growth)?.unwrap_or(10 * GIB),
            workspaces: file.workspaces.unwrap_or(true),
            mounts: file.mounts.unwrap_or(true),
            image_dir: file.image_dir.map_or_else(default_image_dir, Spanned::into_inner),
            profile_dirs: file.profile_dirs,
            cache_dir,
            boundary: file.boundary,
            gvisor_uids: uids.map(|uid| uid.map(|uid| uid as u32)).collect::<Result<_, _>>()?,
            runsc: (file.runsc.as_ref())
                .map_or(DEFAULT_RUNSC.into(), |path| path.get_ref().to_string_lossy().into()),
            bridge: file.bridge,
            ceiling: file.ceiling.0,
        })
    }
}
