//! What gVisor can't do is refused by name, and never becomes a verdict or a plain jail.

use std::thread::sleep;
use std::time::Duration;

use jaild_tests::*;

use crate::on_gvisor;

#[test]
fn a_missing_or_unfit_runsc_is_one_refusal_and_the_doctor_gives_the_fix() {
    for (path, words) in
        [("/usr/bin/no-runsc", "there is no"), ("/usr/bin/true", "could not start")]
    {
        let config = format!("boundary = 'gvisor'\nrunsc = '{path}'");
        let daemon = Daemon::start(&config);
        sh("echo ran").on(&daemon).run().refused("host").says("gVisor").says(words).prints("");
        let doctor = execute(daemon.jailctl().arg("doctor"));
        doctor.exits(1).check(doctor.out().contains("apt install"), "the fix");
    }
}

#[test]
fn the_doctor_tells_its_age() {
    let doctor = execute(Daemon::shared().jailctl().args(["doctor", "--json"]));
    let text = doctor.exits(0).out();
    doctor.check(text.contains("months old") && !text.contains("A job on it failed"), "an age");
}

#[test]
fn a_bridge_and_message_queues_are_refused_by_name() {
    on_gvisor(sh("true")).options("--network bridge").run().refused("request").says("on gVisor");
    let send = "import ctypes, os; c = ctypes.CDLL(None)
exit(c.mq_send(c.mq_open(b'/q', os.O_CREAT | os.O_RDWR, 0o600, None), b'x', 1, 0))";
    python(send).run().ok();
    on_gvisor(python(send)).run().refused("request").says("POSIX message queues");
}

#[test]
fn ls_works_or_is_refused_by_name() {
    let run = on_gvisor(sh("ln -s nowhere link; ls -l link")).run();
    if run.result["error"].is_null() {
        run.ok().check(run.out().contains("link -> nowhere") && run.stderr.is_empty(), "a listing");
    } else {
        run.refused("request").says("this runsc is too old");
    }
}

#[test]
fn a_stack_that_gvisor_has_cut_gives_no_verdict() {
    let recurse = |stack| {
        on_gvisor(program("recursion 1500000")).options("--memory 512M").option("--stack", stack)
    };
    recurse("8M").run().has("signal", "SIGSEGV");
    recurse("256M").run().refused("request").says("gVisor gives a stack at most 128");
}

#[test]
fn a_gvisor_that_dies_gives_no_verdict() {
    let daemon = Daemon::start("slots = 1\nparked = 0");
    let refused_after = |kill: fn(&Process, &mut Running)| {
        let (mut job, launcher) = job_and_launcher(&daemon);
        kill(&launcher, &mut job);
        job.wait().refused("host").says("could not finish the job on gVisor");
        launcher.wait_until_gone();
    };
    refused_after(|launcher, _| runsc(launcher, "boot").signal(Signal::KILL));
    refused_after(|launcher, _| runsc(launcher, "gofer").signal(Signal::KILL));
    // Without its gofer, the sentry kills the job. Here the launcher hears of that end first.
    refused_after(|launcher, _| {
        while_stopped(launcher, || runsc(launcher, "gofer").signal(Signal::KILL));
    });
    // A stub, which the sentry would wait for until the job's time is up.
    refused_after(|launcher, _| runsc(launcher, "boot").tree().pop().unwrap().signal(Signal::KILL));
    // Here the job ends before init has seen the lost stub, which is that of gVisor's pid 1.
    refused_after(|launcher, job| {
        while_stopped(&Process::find(launcher.parent).unwrap(), || {
            runsc(launcher, "boot").tree()[2].signal(Signal::KILL);
            job.send("\n");
        });
    });
    on_gvisor(sh("kill -KILL $$")).on(&daemon).run().has("signal", "SIGKILL");
}

#[test]
fn a_signal_that_gvisor_outlives_does_not_end_the_job() {
    let daemon = Daemon::start("slots = 1\nparked = 0");
    let (job, launcher) = job_and_launcher(&daemon);
    while_stopped(&launcher, || runsc(&launcher, "boot").signal(Signal::TERM));
    job.finish().ok().has("limits_hit", json!(["pids"]));
}

/// The job has met its `pids` limit and gone on, which must not pass for the reason of gVisor's end.
fn job_and_launcher(daemon: &Daemon) -> (Running, Process) {
    let job = on_gvisor(held("(sleep 99 & sleep 99 &)")).options("--pids 3");
    (job.on(daemon).start().ready(), daemon.builder().tree_named("jaild-parked").remove(0))
}

/// Keeps `process` from hearing of `event` until gVisor has had time to act on it.
fn while_stopped(process: &Process, event: impl FnOnce()) {
    process.signal(Signal::STOP);
    event();
    sleep(Duration::from_millis(scaled_ms(500)));
    process.signal(Signal::CONT);
}

/// The launcher's child that runs this subcommand.
fn runsc(launcher: &Process, subcommand: &str) -> Process {
    let runs_it = |it: &Process| it.read("cmdline").split('\0').any(|word| word == subcommand);
    launcher.tree().into_iter().find(|it| it.parent == launcher.pid && runs_it(it)).unwrap()
}

#[test]
fn a_forbidden_call_gains_nothing_and_is_not_lost_behind_others() {
    // The child calls just as its parent ends, which has left init a backlog of harmless calls.
    const SCRIPT: &str = r#"
import ctypes, os, time
unshare = ctypes.CDLL(None, use_errno=True).unshare
ended, alive = os.pipe()
if os.fork():
    for _ in range(250): unshare(0)
    os._exit(0)
os.close(alive)
os.read(ended, 1)
time.sleep(0.002)
print(unshare(0x10000000), ctypes.get_errno(), flush=True)
"#;
    for _ in 0..10 {
        let run = on_gvisor(python(SCRIPT)).run();
        let is_denied = run.get("verdict") == "denied";
        run.check(run.stdout.is_empty() || is_denied, "`denied`, since the call was made");
        run.check(!run.out().starts_with('0'), "no namespace");
    }
    let run = on_gvisor(sh("echo first; unshare --user echo second; sleep 9")).run();
    run.verdict("denied").prints("first\n");
}

#[test]
fn no_folder_takes_the_place_of_runsc() {
    let folder = Folder::default();
    let mount =
        |place| on_gvisor(sh("true")).option("--mount", &format!("{}:{place}", folder.path("")));
    mount("/run/other").run().ok();
    for place in ["/run/gvisor", "/run/gvisor/guest"] {
        mount(place).run().exits(71).complains("the jail needs that place itself");
    }
}
