//! Exit statuses, and which verdict wins when several apply.

use jaild_tests::*;

#[test]
fn a_jobs_own_status_is_passed_on_except_71() {
    let run = command(&["true"]).run();
    run.ok().has("exit_code", 0).has("signal", Value::Null).check(run.stderr.is_empty(), "silence");
    for (own, status) in [(1, 1), (42, 42), (124, 124), (255, 255), (71, 1)] {
        sh(&format!("exit {own}")).run().verdict("exit").has("exit_code", own).exits(status);
    }
}

#[test]
fn a_signal_is_named_and_explained() {
    for (number, name, words) in [
        (libc::SIGABRT, "SIGABRT", "abort"),
        (libc::SIGFPE, "SIGFPE", "zero"),
        (libc::SIGSEGV, "SIGSEGV", "memory"),
        (libc::SIGSYS, "SIGSYS", "SIGSYS"),
        (libc::SIGRTMIN() + 2, "SIGRTMIN+2", "SIGRTMIN+2"),
    ] {
        let run = program(&format!("raise {number}")).run();
        run.verdict("signal").has("signal", name).says(words).exits(128 + number);
        run.has("exit_code", Value::Null);
    }
}

#[test]
fn a_command_that_cannot_start_is_127_or_126() {
    let run = command(&["no-such-command"]).run();
    run.verdict("exit").exits(127).has("not_started", "not_found").complains("no-such-command");
    run.has("stderr.bytes", 0);
    command(&["/etc/passwd"]).run().exits(126).has("not_started", "not_executable");
    let run = sh("exit 127").run();
    run.exits(127).check(run.result.get("not_started").is_none(), "no imitation of not_started");
}

/// Runs into the disk limit, then the pids limit if `forks` is over 2, then ends as told.
fn troubled<'a>(forks: u32, ending: &str) -> Job<'a> {
    let script = format!("head -c 1M /dev/zero >full; ./forks {forks} >&2; {ending}");
    sh(&script).with_program("forks").options("--pids 4 --disk 64K")
}

#[test]
fn ok_wins_over_pids_and_disk_which_stay_on_record() {
    troubled(9, "exit 0").run().ok().hit("pids").hit("disk");
}

#[test]
fn pids_wins_over_disk_and_both_over_signal_and_exit() {
    troubled(9, "exit 3").run().verdict("pids").exits(3);
    troubled(9, "kill -ABRT $$").run().verdict("pids").exits(134);
    troubled(0, "exit 3").run().verdict("disk").exits(3);
    troubled(0, "kill -ABRT $$").run().verdict("disk").exits(134);
}

#[test]
fn a_stop_by_the_jail_wins_over_pids_and_disk() {
    let wall = format!("--wall {}ms", scaled_ms(1000));
    troubled(9, "read _").options(&wall).start().wait().verdict("wall_time").exits(124);
    let cpu = format!("--cpu {}ms", scaled_ms(300));
    troubled(9, "while :; do :; done").options(&cpu).run().verdict("cpu_time");
    let output = "--output 1K --on-output-limit kill";
    troubled(9, "printf %2000s x; exit 3").options(output).run().verdict("output");
    let hog = troubled(9, "exec ./hog 100").with_program("hog");
    hog.options("--memory 16M").run().verdict("memory");
    let escape = troubled(9, &format!("exec ./syscall {}", libc::SYS_bpf));
    escape.with_program("syscall").run().verdict("denied");
}

#[test]
fn a_truncated_program_is_the_jobs_own_fault() {
    // The headers are whole and the interpreter's name is missing, for which execve gives EIO.
    let folder = Folder::made_by("head -c 792 /usr/bin/true > cut; chmod +x cut");
    command(&["./cut"]).from(&folder).options("--file cut").run().verdict("exit").exits(126);
}

#[test]
fn a_full_disk_counts_although_the_job_clears_up_before_it_fails() {
    let job = sh("head -c 2M /dev/zero > big; sleep 1; rm big; exit 1").options("--disk 1M");
    job.run().verdict("disk").says("1 MB");
}

#[test]
fn a_job_that_hides_from_init_and_kills_itself_is_no_host_error() {
    let (hide, kill) = (format!("{},{},0", libc::SYS_prctl, libc::PR_SET_DUMPABLE), libc::SYS_kill);
    program(&format!("syscall {hide} {kill},2,9")).run().prints("ok\n").verdict("signal");
}
