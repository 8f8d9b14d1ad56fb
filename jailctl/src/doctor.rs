//! `jailctl doctor`: whether jails can work here, and how to fix whatever is wrong.
//!
//! It needs no daemon and no root, and changes nothing. Features are tried or looked for, and
//! never guessed from the kernel's version.

mod apparmor;
mod cgroups;
mod check;
mod fences;
mod gvisor;
mod kernel_files;
mod namespaces;
mod noise;
mod process;

use std::path::Path;
use std::time::Duration;

use jaild_protocol::client::{Connection, Engine, quoted_path};
use jaild_protocol::{Refusal, Status};
use serde::Serialize;

use self::check::{Check, Grade};
use crate::report::{Report, reporting};

const EXAMPLES: &str = "\
Exit status: 0 where jails can work, even with warnings; 1 where they can't.

Examples:
  jailctl doctor         # for this user
  sudo jailctl doctor    # for a jaild that root starts
  jailctl doctor --json | jq '.checks[] | select(.status != \"ok\")'";

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// Print the AppArmor profile that jaild needs on Ubuntu to run without root, and check nothing
    #[arg(long, conflicts_with = "json")]
    apparmor_profile: bool,
    /// Be the throw-away process that tries to enter new namespaces
    #[arg(long, hide = true)]
    try_namespaces: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    /// No check found a problem.
    fit: bool,
    checks: Vec<Check>,
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    if options.try_namespaces {
        return namespaces::try_here();
    }
    reporting(options.json, |report| {
        if options.apparmor_profile {
            return report.print(&apparmor::profile()?).map(|()| 0);
        }
        let diagnosis = examine(socket);
        let printed =
            if options.json { report.print_json(&diagnosis) } else { print(&diagnosis, report) };
        printed.map(|()| u8::from(!diagnosis.fit))
    })
}

fn examine(socket: Option<&Path>) -> Diagnosis {
    let (daemon, served) = daemon(socket);
    let is_served = served.is_some();
    let mut checks = vec![daemon, process::privileges(), namespaces::kinds()];
    checks.extend(namespaces::trial());
    checks.extend([namespaces::for_ordinary_users(), fences::landlock(), fences::seccomp()]);
    checks.extend(cgroups::checks());
    checks.extend([process::rlimits(), process::core_dumps()]);
    checks.extend(noise::checks());
    // A daemon has its own rights, cgroup and limits, and answers only once its jails work.
    for check in checks.iter_mut().filter(|check| is_served && check.status == Grade::Problem) {
        check.status = Grade::Warning;
        check.finding += " This stops only a jaild started from here, and not the running one.";
    }
    checks.push(gvisor::check(served));
    Diagnosis { fit: checks.iter().all(|check| check.status != Grade::Problem), checks }
}

/// Also returns the daemon, if it has answered.
fn daemon(named: Option<&Path>) -> (Check, Option<(Connection, Status)>) {
    let check = Check::named("daemon");
    let Some(socket) = Engine::selected_socket(named) else {
        let check = match Engine::find_jaild() {
            Ok(jaild) => check.ok(format!(
                "None is set up, so each command starts {} for itself.",
                quoted_path(&jaild)
            )),
            Err(_) => check.problem(
                "None is set up, and the program jaild is not beside jailctl or in PATH.",
                "Install jaild, or name a daemon's socket with --socket or JAILD_SOCKET.",
            ),
        };
        return (check, None);
    };
    let answer = Connection::connect(&socket).and_then(|mut connection| {
        connection.set_timeout(PATIENCE);
        connection.status().map(|status| (connection, status))
    });
    let socket = quoted_path(&socket);
    match answer {
        Ok((_, status)) if status.load.draining => {
            let finding = format!("The daemon at {socket} is stopping, and takes no new job.");
            (check.problem(finding, "Start it again once it has stopped."), None)
        }
        Ok((connection, status)) => {
            let Status { version, host, .. } = &status;
            let (cgroup, landlock) = (host.cgroup_version, host.landlock_abi);
            let finding = format!(
                "jaild {version} answers at {socket}, on cgroup v{cgroup} and Landlock ABI {landlock}."
            );
            (check.ok(finding), Some((connection, status)))
        }
        // A refusal ends with a hint.
        Err(refusal) => (check.problem(format!("No answer from {socket}."), refusal.message), None),
    }
}

fn print(diagnosis: &Diagnosis, report: &mut Report) -> Result<(), Refusal> {
    for Check { name, status, finding, hint } in &diagnosis.checks {
        let label = format!("{:<9}{name:<19}", status.word());
        report.print_beside(&label, finding)?;
        if let Some(hint) = hint {
            report.print_beside(&format!("{:>1$}", "hint: ", label.len()), hint)?;
        }
    }
    let count = |grade: Grade| {
        let count = diagnosis.checks.iter().filter(|check| check.status == grade).count();
        format!("{count} {}{}", grade.word(), if count == 1 { "" } else { "s" })
    };
    let conclusion = match (diagnosis.fit, process::is_root()) {
        (true, _) => "Jails can work here, and `jailctl probe` proves each fence.",
        (false, true) => "Jails can't work here until each problem is cured.",
        (false, false) => "Jails can't work for this user. `sudo jailctl doctor` answers for root.",
    };
    report.print_beside("", "")?;
    let (problems, warnings) = (count(Grade::Problem), count(Grade::Warning));
    report.print_beside("", &format!("{problems}, {warnings}. {conclusion}"))
}
