//! Derived time limits, kept between calls in the user's cache folder.
//!
//! They only save time. Whatever goes wrong here, the limit is derived again.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jaild_protocol::client::Request;
use jaild_protocol::text::hex;
use jaild_protocol::units::KIB;
use jaild_protocol::{Job, Verdict};
use sha2::{Digest, Sha256};

use super::references::Reference;
use crate::engine::Loaded;
use crate::files::read_start;
use crate::key::Keys;
use crate::{Jails, Result};

const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_SIZE: u64 = 4 * KIB;
/// The lines of `/proc/version` and `/proc/cpuinfo` that tell one kind of host from another.
const HOST_LINES: [&str; 7] =
    ["Linux version", "model", "stepping", "microcode", "flags", "CPU ", "Features"];

/// The place for one package's limit, on one kind of host with one set of tools.
pub struct Entry {
    folder: PathBuf,
    key: String,
}

impl Entry {
    /// None if this user has no cache folder, or the host can't be told from others.
    pub fn new(loaded: &Loaded, references: &[Reference], jails: &Jails) -> Result<Option<Self>> {
        let Some(folder) = own_folder() else { return Ok(None) };
        let Some(host) = describe_host(jails) else { return Ok(None) };
        let (keys, mut digest) = (Keys::new(loaded, jails)?, Sha256::new_with_prefix(host));
        for Reference { solution, .. } in references.iter().filter(|it| it.is_runnable) {
            digest.update(format!("\0{}\0{}", solution.name, keys.of(solution, jails)?));
        }
        Ok(Some(Self { folder, key: hex(&digest.finalize()[..16]) }))
    }

    /// The limit in seconds, and its origin.
    pub fn read(&self) -> Option<(f64, String)> {
        let path = self.folder.join(&self.key);
        path.symlink_metadata().ok().filter(|it| it.is_file() && is_own(it) && !is_old(it))?;
        let text = String::from_utf8(read_start(&path, MAX_SIZE).ok()?).ok()?;
        let (checksum, json) = text.split_once('\n')?;
        serde_json::from_str(json).ok().filter(|_| checksum == self.checksum(json))
    }

    /// Replaces the file in one step, so that other calls read a whole one. Removes old ones.
    pub fn write(&self, limit: &(f64, String)) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let json = serde_json::to_string(limit)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        write!(draft, "{}\n{json}", self.checksum(&json))?;
        draft.persist(self.folder.join(&self.key))?;
        let mut others = fs::read_dir(&self.folder)?.flatten();
        others.try_for_each(|other| match other.metadata() {
            Ok(found) if is_old(&found) => fs::remove_file(other.path()),
            _ => Ok(()),
        })
    }

    fn checksum(&self, json: &str) -> String {
        hex(&Sha256::digest(format!("{}{json}", self.key)))
    }
}

/// Under `sudo -E`, the variables name another user's folder, where root must leave no files.
fn own_folder() -> Option<PathBuf> {
    let named = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")))?;
    let folder = cache.join("jailctl/time-limits");
    let nearest = folder.ancestors().map(Path::metadata).find_map(Result::ok)?;
    is_own(&nearest).then_some(folder)
}

fn is_own(found: &fs::Metadata) -> bool {
    found.uid() == rustix::process::geteuid().as_raw()
}

fn is_old(found: &fs::Metadata) -> bool {
    found.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
}

/// The kernel and the processor, as a jail sees them, since the jails may be on another machine.
fn describe_host(jails: &Jails) -> Option<String> {
    let request = Request::new(Job::new(["head", "-qn", "40", "/proc/version", "/proc/cpuinfo"]));
    let run = jails.with(|connection| connection.capture(&request)).ok()?;
    let text = String::from_utf8_lossy(&run.stdout);
    let lines = text.lines().filter(|line| HOST_LINES.iter().any(|it| line.starts_with(it)));
    let host = &jails.status.host;
    let description = format!("{:?}", (Vec::from_iter(lines), host.cores, host.cgroup_version));
    (run.outcome.verdict == Verdict::Ok).then_some(description)
}
