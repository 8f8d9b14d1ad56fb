//! Options that make a short run of javac faster.

use crate::daemon::DaemonInfo;

/// A short run ends before a better garbage collector or the second JIT would pay.
const TUNING: &str = "-J-XX:+UseSerialGC -J-XX:-UsePerfData -J-XX:TieredStopAtLevel=1";

/// The path, in a jail, of the archive of javac's parsed classes.
pub fn archive(info: &DaemonInfo) -> Option<String> {
    Some(format!("{}/javac.jsa", info.languages.named("java").ok()?.cache_folder()?))
}

/// Words for a shell.
pub fn options(archive: Option<&str>) -> String {
    match archive {
        Some(path) => format!("{TUNING} -J-XX:SharedArchiveFile={path} '-J-Xlog:cds*=off'"),
        None => TUNING.into(),
    }
}
