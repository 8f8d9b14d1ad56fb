//! SIGKILL of each of the daemon's processes, at seeded random moments, under load.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use jaild_tests::*;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};

const CONFIG: &str = "slots = 2\nparked = 2";
const CLIENTS: usize = 4;
/// Options, script, verdict and stdout.
const JOBS: [(&str, &str, &str, &str); 5] = [
    ("--wall 60", "echo a; sleep 0.02; echo b", "ok", "a\nb\n"),
    ("--wall 60", "echo a; exit 3", "exit", "a\n"),
    ("--wall 60", "kill -ABRT $$", "signal", ""),
    ("--wall 40ms", "sleep 60", "wall_time", ""),
    ("--wall 60 --memory 16M", "head -c 64M /dev/zero | tail", "memory", ""),
];

/// Runs jobs until `harm` returns. Each must get its own verdict, or a refusal. `harm` is given a
/// way to wait until more jobs have had their verdicts.
fn under_load(socket: &str, harm: impl FnOnce(&dyn Fn())) {
    let (is_over, verdicts) = (AtomicBool::new(false), AtomicUsize::new(0));
    let client = |first: usize| {
        let jobs = JOBS.iter().cycle().skip(first).take_while(|_| !is_over.load(Relaxed));
        for (options, script, verdict, stdout) in jobs {
            let mut jailctl = Command::new(binary("jailctl"));
            jailctl.args(["--socket", socket, "run", "--json"]).args(options.split(' '));
            let run = execute(jailctl.args(["--", "sh", "-c", script]));
            let run = Run { result: serde_json::from_slice(&run.stdout).unwrap(), ..run };
            if run.status == Some(71) {
                run.refused("host");
                thread::sleep(Duration::from_millis(20));
            } else {
                run.verdict(verdict).has("stdout.text", *stdout);
                run.check(*verdict != "signal" || run.get("signal") == "SIGABRT", "SIGABRT");
                verdicts.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        let _over = SetOnDrop(&is_over);
        (0..CLIENTS).for_each(|first| drop(scope.spawn(move || client(first))));
        harm(&|| {
            let before = verdicts.load(Relaxed);
            eventually("jobs get verdicts", || verdicts.load(Relaxed) > before + 1);
        });
    });
}

/// Stops the clients after a panic too.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn dawdle(rng: &mut Rng) {
    thread::sleep(Duration::from_micros(rng.u64(..30_000)));
}

/// The cgroups that hold all of a daemon's jobs. No job may be running.
fn cgroups_of(daemon: &Daemon) -> [std::path::PathBuf; 3] {
    daemon.wait_for_load("parked", 2);
    let parked = daemon.builder().tree_named("jaild-parked").remove(0);
    ["memory", "pids", "cpu"].map(|name| parked.cgroup_folder(name).parent().unwrap().into())
}

fn crash_and_restart(victim: fn(&Daemon) -> Process, seed: u64) {
    let (mut daemon, mut rng) = (Daemon::start(CONFIG), Rng::with_seed(seed));
    for _ in 0..3 {
        let (cgroups, victim) = (cgroups_of(&daemon), victim(&daemon));
        under_load(&daemon.socket(), |await_verdicts| {
            await_verdicts();
            let processes = daemon.builder().tree();
            dawdle(&mut rng);
            victim.signal(Signal::KILL);
            processes.iter().for_each(Process::wait_until_gone);
            daemon.restart();
            await_verdicts();
        });
        eventually("its cgroups are gone", || !cgroups.iter().any(|cgroup| cgroup.exists()));
    }
}

/// Kills it unless it has ended, or has become a job's own program, which a signal may end.
fn kill_if_unchanged(process: &Process) -> bool {
    let pid = Pid::from_raw(process.pid as i32).unwrap();
    let Ok(handle) = pidfd_open(pid, PidfdFlags::empty()) else { return false };
    let send = |signal| match pidfd_send_signal(&handle, signal) {
        Err(Errno::SRCH) => false,
        sent => sent.map(|()| true).unwrap(),
    };
    if !process.is_alive() || !send(Signal::STOP) {
        return false;
    }
    let is_stopped = || process.read("status").to_lowercase().contains("state:\tt");
    eventually("it stops", || is_stopped() || !process.is_alive());
    let is_unchanged = process.read("comm").trim() == process.name;
    send(if is_unchanged { Signal::KILL } else { Signal::CONT }) && is_unchanged
}

fn kill_in_jails(name: &str, seed: u64) {
    let (daemon, mut rng) = (Daemon::start(CONFIG), Rng::with_seed(seed));
    let cgroups = cgroups_of(&daemon);
    under_load(&daemon.socket(), |await_verdicts| {
        for _ in 0..25 {
            eventually("one is killed", || {
                dawdle(&mut rng);
                rng.choice(daemon.builder().tree_named(name)).is_some_and(|p| kill_if_unchanged(&p))
            });
        }
        await_verdicts();
    });
    let processes = daemon.builder().tree();
    daemon.signal(Signal::TERM);
    daemon.wait().exits(0);
    processes.iter().for_each(Process::wait_until_gone);
    assert!(!cgroups.iter().any(|cgroup| cgroup.exists()), "{cgroups:?}");
}

#[test]
fn killing_the_builder_gives_no_wrong_verdict() {
    crash_and_restart(Daemon::builder, 1);
}

#[test]
fn killing_the_supervisor_gives_no_wrong_verdict() {
    crash_and_restart(Daemon::supervisor, 2);
}

#[test]
fn killing_an_init_gives_no_wrong_verdict() {
    kill_in_jails("jaild-init", 3);
}

#[test]
fn killing_a_parked_process_gives_no_wrong_verdict() {
    kill_in_jails("jaild-parked", 4);
}

#[test]
fn a_fault_in_a_filtered_process_ends_the_daemon() {
    for name in ["jaild-policy", "jaild-super"] {
        let daemon = Daemon::start("");
        let process = daemon.builder().tree_named(name).pop().unwrap();
        let pid = rustix::process::Pid::from_raw(process.pid as i32).unwrap();
        // A real fault also repeats, once Rust's handler has returned.
        let has_died =
            || !process.is_alive() || rustix::process::kill_process(pid, Signal::SEGV).is_err();
        wait_for("it has died", || has_died().then_some(()));
        daemon.wait().exits(71).complains("every job was ended");
    }
}
