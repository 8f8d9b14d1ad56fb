//! The job's processes and threads, as init finds them in the jail's `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use jaild::common::fsutil;

/// The job's first process, and its folder.
pub const FIRST_PID: u32 = 2;
pub const FIRST_PROCESS: &str = "/proc/2";

/// The folder of each process but init.
pub fn processes() -> Option<impl Iterator<Item = PathBuf>> {
    Some(numbered(Path::new("/proc"))?.filter(|process| !process.ends_with("1")))
}

/// The folder of each of its threads. None once the process is gone.
pub fn threads(process: &Path) -> Option<impl Iterator<Item = PathBuf> + use<>> {
    numbered(&process.join("task"))
}

pub fn all_threads() -> impl Iterator<Item = PathBuf> {
    processes().into_iter().flatten().filter_map(|it| threads(&it)).flatten()
}

/// A field of a process's or thread's `stat`, counted from 1 as proc(5) does. A zombie still has them.
pub fn stat_field<T: std::str::FromStr>(folder: impl AsRef<Path>, field: usize) -> Option<T> {
    let mut stat = [0; 2048];
    let length = rustix::io::read(fs::File::open(folder.as_ref().join("stat")).ok()?, &mut stat);
    // The second field is a name of the job's own choice, so the rest are counted from its end.
    let stat = String::from_utf8_lossy(&stat[..length.ok()?]);
    stat.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()
}

/// Whether a process still runs the code that it was forked with.
pub fn is_before_exec(process: &str) -> bool {
    stat_field(process, 9).is_some_and(|flags: u64| flags & libc::PF_FORKNOEXEC as u64 != 0)
}

/// Whether a process has been sent SIGKILL. That shows until it is reaped.
pub fn is_killed(process: &Path) -> bool {
    let status = fs::read_to_string(process.join("status")).unwrap_or_default();
    let pending = fsutil::field(&status, "ShdPnd:").map(|mask| u64::from_str_radix(mask, 16));
    matches!(pending, Some(Ok(mask)) if mask & 1 << (libc::SIGKILL - 1) != 0)
}

fn numbered(folder: &Path) -> Option<impl Iterator<Item = PathBuf> + use<>> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    Some(
        entries
            .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
            .map(|entry| entry.path()),
    )
}
