//! The probe needs no privilege, and no daemon that has any.

use std::path::{Path, PathBuf};
use std::{fs, process};

use jaild_tests::*;

/// The binaries, where another user can run them.
fn public_binaries() -> Folder {
    Folder::made_by(&format!("install '{}' .", PROGRAMS.map(binary).join("' '")))
}

#[test]
fn an_ordinary_user_gets_a_table() {
    let (daemon, binaries) = (Daemon::start(""), public_binaries());
    let run = binaries.sh(&format!(
        "setpriv --reuid 12345 --regid $(stat -c %g '{0}') --clear-groups \
         ./jailctl --socket '{0}' probe",
        daemon.socket()
    ));
    let table = run.exits(0).out();
    let row = table.lines().find(|row| row.contains("mount is fatal")).unwrap_or_default();
    run.check(row.starts_with("ok") && row.contains("seccomp"), "a row for mount");
    run.check(table.lines().last().unwrap().contains("checks passed"), "a summary");
}

#[test]
fn it_runs_through_the_private_engine() {
    Probe::privately().passes().leaves_out_only(&[]);
}

#[test]
fn without_root_it_says_what_jobs_share() {
    let (binaries, delegated) = (public_binaries(), Delegated::new());
    // The last argument is the socket.
    let as_user = r#"shift; for last; do :; done; chown 12345 "$(dirname "$last")"
        exec setpriv --reuid=12345 --regid=12345 --groups=12346 "$0" "$@""#;
    let wrapper = delegated.around(&["sh", "-ec", as_user, &binaries.path("jaild")]);
    let daemon = Daemon::start_under(&wrapper.iter().map(String::as_str).collect::<Vec<_>>(), "");
    assert_eq!(daemon.status()["host"]["rootless"], true);

    let (uid, groups) = ("a host uid of its own", "no supplementary group");
    let probe = Probe::by(daemon.jailctl());
    probe.passes().leaves_out_only(&[uid, groups]);
    probe.leaves_out(uid, "without root").leaves_out(groups, "without root");
}

/// Cgroups that belong to the user: on v1 below this process's own, and on v2 a systemd scope.
struct Delegated(Vec<PathBuf>);

impl Delegated {
    fn new() -> Self {
        if Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
            return Self(Vec::new());
        }
        let own = Process::find(process::id()).unwrap();
        let name = format!("jaild-test-{}", process::id());
        let folders = ["memory", "pids", "cpu", "cpuacct"]
            .map(|controller| own.cgroup_folder(controller).canonicalize().unwrap().join(&name));
        folders.iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        Self(folders.into())
    }

    /// A wrapper that enters them, and then runs `command`.
    fn around(&self, command: &[&str]) -> Vec<String> {
        let enter = |folder: &PathBuf| {
            format!("chown -R 12345:12345 {folder:?}; echo $$ >{folder:?}/cgroup.procs")
        };
        let mut steps: Vec<String> = self.0.iter().map(enter).collect();
        let mut scope: &[&str] = &[];
        if steps.is_empty() {
            scope = &["systemd-run", "--quiet", "--scope", "--property=Delegate=yes"];
            steps.push(
                "chown -R 12345:12345 /sys/fs/cgroup`sed -n s/^0:://p /proc/self/cgroup`".into(),
            );
        }
        let script = format!("{}; exec \"$@\"", steps.join("; "));
        [scope, &["sh", "-ec", &script, "sh"], command]
            .concat()
            .into_iter()
            .map(Into::into)
            .collect()
    }
}

impl Drop for Delegated {
    fn drop(&mut self) {
        // Two controllers may share a hierarchy.
        for folder in self.0.iter().filter(|folder| folder.exists()) {
            eventually("the user's cgroup is empty", || fs::remove_dir(folder).is_ok());
        }
    }
}
