//! Who a job is, and what it does not inherit.

use jaild_tests::*;

const FIRST_UID: u64 = 1_879_048_192;

/// No capability in any set, and no way to gain one.
#[track_caller]
pub fn assert_powerless(process: &Process) {
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_eq!(process.status(set), ["0000000000000000"], "{set} of {process:?}");
    }
    assert_eq!(process.number("NoNewPrivs"), 1, "{process:?}");
    assert_eq!(process.status("Groups"), [""; 0], "{process:?}");
    for ids in ["Uid", "Gid"].map(|key| process.status(key)) {
        assert!(ids.iter().all(|id| *id == ids[0] && id != "0"), "{ids:?} of {process:?}");
    }
}

#[test]
fn a_job_holds_no_capability_and_is_filtered() {
    let job = held("").start().ready();
    assert_powerless(&job.process());
    assert_eq!(job.process().number("Seccomp"), 2);
}

#[test]
fn concurrent_jobs_and_their_inits_all_have_different_host_uids() {
    let jobs = [(); 3].map(|()| held("").start().ready());
    let processes = jobs.iter().flat_map(|job| [job.process(), job.init()]);
    let mut uids: Vec<u64> = processes.map(|process| process.number("Uid")).collect();
    uids.sort_unstable();
    assert!(uids[0] >= FIRST_UID && uids.is_sorted_by(|a, b| a < b), "{uids:?}");
}

#[test]
fn inside_it_is_an_ordinary_user_with_a_name() {
    sh("id -u; id -un").run().ok().prints("1000\njob\n");
}

#[test]
fn a_job_can_neither_signal_nor_limit_its_init() {
    let (kill, prlimit) = (libc::SYS_kill, libc::SYS_prlimit64);
    let run = program(&format!("syscall {kill},1 {prlimit},1 {kill},2 {prlimit},2")).run();
    run.ok().prints("EPERM\nEPERM\nok\nok\n");
}

#[test]
fn nothing_of_a_carelessly_started_daemon_reaches_the_job() {
    let careless = "exec 7</dev/null 200</; umask 077; ulimit -Sc unlimited
        exec env --ignore-signal=HUP,PIPE,CHLD,QUIT --block-signal=USR1 LEAK=1 \"$@\"";
    let daemon = Daemon::start_under(&["setpriv", "--groups=4", "bash", "-c", careless, "-"], "");

    program("descriptors").on(&daemon).run().ok().prints("0 pipe\n1 pipe\n2 pipe\n");

    let run = command(&["env"]).on(&daemon).run();
    let mut variables: Vec<String> = run.out().lines().map(String::from).collect();
    variables.sort();
    assert_eq!(variables, ["HOME=/work", "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/bin:/bin"]);

    let run = command(&["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).on(&daemon).run();
    run.prints("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");

    let job = held("pwd; umask; ulimit -c").on(&daemon).start().ready();
    assert_powerless(&job.process());
    job.finish().prints("/work\n0022\n0\nready\n");
}

#[test]
fn a_job_has_a_session_of_its_own_and_no_terminal() {
    // A session that began outside the pid namespace would show as 0.
    sh("read _ _ _ _ _ session tty _ </proc/self/stat; echo $((session > 0)) $tty")
        .run()
        .prints("1 0\n");
}
