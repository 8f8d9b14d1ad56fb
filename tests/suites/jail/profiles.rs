//! `default` and `strict`, and changing them with `--deny` and `--allow`.

use jaild_tests::*;

fn under_profile(profile: &str, line: &str) -> Run {
    program(line).option("--profile", profile).run()
}

#[test]
fn strict_allows_threads_but_no_child_process() {
    under_profile("default", "forks 2").ok();
    under_profile("strict", "threads 2").ok();
    let run = under_profile("strict", "forks 2");
    run.verdict("exit").prints("0 EPERM\n").denied("clone", Some("spawn")).says("clone");
}

#[test]
fn strict_allows_no_socket() {
    let socket = |family| format!("{},{family},{}", libc::SYS_socket, libc::SOCK_STREAM);
    let line = format!("syscall {} {}", socket(libc::AF_UNIX), socket(libc::AF_INET));
    under_profile("default", &line).prints("ok\nok\n");
    under_profile("strict", &line).prints("EPERM\nEPERM\n");
}

#[test]
fn strict_runs_nothing_from_a_writable_place() {
    for place in ["/work", "/tmp"] {
        let code = format!(
            "import os; p = '{place}/t'; open(p, 'wb').write(open('/bin/true', 'rb').read())\n\
             os.chmod(p, 0o755); os.execv(p, [p])"
        );
        python(&code).run().ok();
        python(&code).options("--profile strict").run().complains("PermissionError").exits(1);
    }
}

#[test]
fn strict_has_a_work_folder_but_no_shared_memory_and_a_read_only_program() {
    let run = under_profile("strict", "try write /work/f /program/f /dev/shm/f");
    let refused = ["ok\nEROFS\nEROFS\n", "ok\nEROFS\nENOENT\n"].contains(&run.out().as_str());
    run.check(refused, "only /work to be writable");
}

#[test]
fn deny_drops_one_capability_and_no_other() {
    program("forks 1").options("--deny spawn").run().denied("clone", Some("spawn")).exits(1);
    program("threads 1").options("--deny spawn").run().ok();
    program("threads 1").options("--deny threads").run().denied("clone", Some("threads"));

    let copy_and_run = "cp /bin/true . && ./true";
    sh(copy_and_run).run().ok();
    sh(copy_and_run).options("--deny exec-work").run().exits(126).complains("Permission denied");
}

#[test]
fn allow_adds_only_what_the_profile_offers() {
    let trace_me = format!("syscall {}", libc::SYS_ptrace);
    program("connect 9").options("--allow network").run().prints("ECONNREFUSED\n");
    program(&trace_me).options("--profile debug").run().ok().prints("ok\n");
    let run = sh("echo ran").options("--profile strict --allow debug").run();
    run.refused("request").says("debug").says("strict").prints("");
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones() {
    for (options, known) in
        [("--profile strikt", "strict"), ("--deny spwan", "spawn"), ("--allow memfb", "memfd")]
    {
        let run = sh("echo ran").options(options).run();
        run.refused("request").says(options.split_once(' ').unwrap().1).says(known).prints("");
    }
}

#[test]
fn asking_init_to_trace_it_gets_a_job_no_host_error() {
    let (trace_me, kill) = (libc::SYS_ptrace, libc::SYS_kill);
    let job = program(&format!("syscall {trace_me},0 {kill},2,{}", libc::SIGUSR1));
    job.options("--profile debug").run().prints("ok\n").verdict("signal").has("signal", "SIGUSR1");
}
