//! Whether the host has a gVisor that jaild can use, and how old that is.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use jaild_protocol::client::{Connection, Request, quoted_path};
use jaild_protocol::{Boundary, DEFAULT_RUNSC, Job, Status, Verdict};

use super::check::{Check, Grade};

const INSTALL: &str = "Run `sudo apt install runsc`. On Debian 12, add `-t bookworm-backports` for \
    one from 2024. Set `runsc` in jaild.toml if it is not /usr/bin/runsc.";
/// Older ones lack what `ls` needs.
const FIRST_GOOD_YEAR: u64 = 2024;
const SECONDS_PER_MONTH: u64 = 2_629_746;

/// `daemon` is the one that answered, which is asked to run a job there.
pub fn check(daemon: Option<(Connection, Status)>) -> Check {
    let (check, status) = (Check::named("gvisor"), daemon.as_ref().map(|(_, status)| status));
    let path = Path::new(status.and_then(|it| it.runsc.as_deref()).unwrap_or(DEFAULT_RUNSC));
    let is_needed = status.is_some_and(|status| {
        let mut own = status.profiles.iter().filter(|it| it.name != Boundary::Gvisor.name());
        status.boundary == Boundary::Gvisor || own.any(|it| it.boundary == Boundary::Gvisor)
    });
    let (name, release) = (quoted_path(path), release(path));
    let unfit = |finding: String| {
        let status = if is_needed { Grade::Problem } else { Grade::Warning };
        Check { status, ..check.warning(finding, INSTALL) }
    };
    match path.exists() {
        false if is_needed => {
            return unfit(format!("Jobs here need gVisor, and there is no {name}."));
        }
        false => {
            return check
                .ok(format!("There is no {name}, which only jobs on gVisor need. {INSTALL}"));
        }
        true => {}
    }
    let age = match release {
        Some((year, month)) => {
            let months = months_since(year, month);
            format!("{name} is from {year}-{month:02}, and so {months} months old.")
        }
        None => format!("{name} does not tell its age."),
    };
    match daemon.and_then(|(connection, _)| trial(connection).err()) {
        Some(why) => unfit(format!("{age} A job on it failed: {why}")),
        None if release.is_none_or(|(year, _)| year < FIRST_GOOD_YEAR) => check.warning(
            format!("{age} It may lack fixes, and jobs that run `ls -l` or `stat` may be refused."),
            INSTALL,
        ),
        None => check.ok(age),
    }
}

fn trial(mut connection: Connection) -> Result<(), String> {
    connection.set_boundary(Boundary::Gvisor);
    let run = connection.capture(&Request::new(Job::new(["true"])));
    let outcome = run.map_err(|refusal| refusal.message)?.outcome;
    if outcome.verdict == Verdict::Ok { Ok(()) } else { Err(outcome.message) }
}

/// The year and month in its version. Only root's program is run, since a daemon has named it.
fn release(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|found| found.uid() == 0)?;
    let version = Command::new(path).arg("--version").stdin(Stdio::null()).output().ok()?;
    date_in(&String::from_utf8_lossy(&version.stdout))
}

fn date_in(version: &str) -> Option<(u64, u64)> {
    let date = version.split(|c: char| !c.is_ascii_digit()).find(|digits| digits.len() == 8)?;
    Some((date[..4].parse().ok()?, date[4..6].parse().ok()?))
}

fn months_since(year: u64, month: u64) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_PER_MONTH;
    (1970 * 12 + 1 + now).saturating_sub(year * 12 + month)
}

#[test]
fn debians_and_upstreams_versions_have_a_date() {
    assert_eq!(date_in("runsc version 0.0~20221219.0\nspec: 1.0.2-dev"), Some((2022, 12)));
    assert_eq!(date_in("runsc version release-20250113.0"), Some((2025, 1)));
    assert_eq!(date_in("runsc version VERSION_MISSING"), None);
}
