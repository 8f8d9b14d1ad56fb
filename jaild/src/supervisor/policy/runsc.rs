//! Finds the host's gVisor.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jaild::common::error::{Context, Error, Result};
use jaild::common::fsutil;

use super::trust::{Trust, shown};

const STEP: &str = "run the job on gVisor";
const MAX_SIZE: u64 = 512 << 20;
/// Only a `runsc` that has this option holds its name.
const RECENT_OPTION: &[u8] = b"gofer-mount-confs";

/// Refuses a `runsc` that is missing, or that no jail can run.
pub fn check(trust: Trust, path: &Path) -> Result<()> {
    let refuse = |why: String| {
        let hint = "Install Debian's package runsc, or name the program with `runsc` in jaild.toml";
        Err(Error::new(STEP, why).hint(hint))
    };
    let name = shown(path);
    let Some(found) = fsutil::optional(fs::metadata(path).context(STEP))? else {
        return refuse(format!("there is no {name}"));
    };
    if !found.is_file() || found.mode() & 0o005 != 0o005 || found.len() > MAX_SIZE {
        return refuse(format!("{name} is not a program that every user may read and run"));
    }
    trust.check_path(path).or_else(|why| refuse(format!("{name} can't be trusted: {why}")))
}

/// The policy process can run nothing, so it can't ask.
pub fn is_recent(path: &Path) -> Result<bool> {
    let program = fs::read(path).context(format_args!("read {}", shown(path)))?;
    Ok(memchr::memmem::find(&program, RECENT_OPTION).is_some())
}
