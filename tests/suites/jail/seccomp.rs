//! The fates of a syscall. Calls are made with null arguments, so none could do harm.

use std::process::Command;

use jaild_tests::*;
use libc::*;

/// Makes these calls, each a number and its first arguments.
fn calls<'a>(calls: &[&[i64]]) -> Job<'a> {
    let spell = |call: &&[i64]| call.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
    program(&format!("syscall {}", calls.iter().map(spell).collect::<Vec<_>>().join(" ")))
}

#[test]
fn an_allowed_call_reaches_the_kernel() {
    let run = calls(&[&[SYS_getpid], &[SYS_chdir], &[SYS_clone, SIGCHLD.into()]]).run();
    run.ok().prints("ok\nEFAULT\nok\n").has("denied", json!([]));
}

#[test]
fn a_call_has_one_name_on_every_architecture() {
    let code = "import ctypes, os\nfile = os.open('f', os.O_CREAT | os.O_RDWR)
print(ctypes.CDLL(None).sync_file_range(file, 0, 0, 0), os.stat('f').st_size)";
    python(code).run().ok().prints("0 0\n");
}

#[test]
fn what_runtimes_try_and_do_without_is_refused_quietly() {
    let run = calls(&[&[SYS_clone3], &[SYS_io_uring_setup], &[400], &[1000], &[100_000]]).run();
    run.ok().prints("ENOSYS\n".repeat(5)).has("denied", json!([]));
}

#[test]
fn a_missing_capability_is_an_errno_and_a_record() {
    let run = calls(&[&[SYS_memfd_create], &[SYS_memfd_create], &[SYS_ptrace, -1]]);
    let run = run.options("--deny memfd").run();
    run.ok().prints("EPERM\n".repeat(3)).denied("ptrace", Some("debug"));
    let entry = json!({"syscall": "memfd_create", "capability": "memfd", "count": 2});
    run.check(run.get("denied").as_array().unwrap().contains(&entry), entry);

    let run = calls(&[&[SYS_memfd_create]]).run();
    run.prints("EFAULT\n").has("denied", json!([]));
}

#[test]
fn a_job_that_fails_after_a_refusal_is_told_of_it() {
    let job = sh(&format!("./syscall {SYS_memfd_create}; exit 3")).with_program("syscall");
    job.options("--deny memfd").run().verdict("exit").exits(3).says("memfd_create");
}

#[test]
fn what_any_user_is_refused_fails_and_is_listed() {
    let refused: [(&str, &[i64]); 7] = [
        ("chroot", &[SYS_chroot]),
        ("mount", &[SYS_mount]),
        ("sethostname", &[SYS_sethostname]),
        ("clock_settime", &[SYS_clock_settime]),
        ("init_module", &[SYS_init_module]),
        ("unshare", &[SYS_unshare, CLONE_NEWNET.into()]),
        ("clone", &[SYS_clone, (CLONE_NEWPID | SIGCHLD).into()]),
    ];
    let run = calls(&refused.map(|(_, call)| call)).run();
    run.ok().prints("EPERM\n".repeat(refused.len()));
    for (name, _) in refused {
        run.denied(name, None);
    }
    let run = python("import os; os.chroot('/tmp')").run();
    run.verdict("exit").complains("PermissionError").says("only root").says("chroot");
}

#[test]
fn a_forbidden_call_stops_the_job_and_is_named() {
    let forbidden: [(&str, &[i64]); 9] = [
        ("pivot_root", &[SYS_pivot_root]),
        ("open_by_handle_at", &[SYS_open_by_handle_at]),
        ("bpf", &[SYS_bpf]),
        ("keyctl", &[SYS_keyctl, -1]),
        ("add_key", &[SYS_add_key]),
        ("kexec_load", &[SYS_kexec_load]),
        ("setns", &[SYS_setns]),
        ("unshare", &[SYS_unshare, CLONE_NEWUSER.into()]),
        ("clone", &[SYS_clone, (CLONE_NEWUSER | SIGCHLD).into()]),
    ];
    for (name, call) in forbidden {
        let run = calls(&[&[SYS_getpid], call]).run();
        run.verdict("denied").denied(name, None).says(name).complains(name);
        run.exits(137).prints("ok\n");
    }
}

#[test]
fn a_forbidden_call_in_a_child_stops_the_whole_job() {
    let job = sh(&format!("./syscall {SYS_bpf}; echo survived")).with_program("syscall");
    job.run().verdict("denied").denied("bpf", None).prints("");
}

#[test]
fn arguments_are_filtered() {
    let socket = |family: i32| [SYS_socket, family.into(), SOCK_STREAM.into()];
    calls(&[&socket(AF_UNIX), &socket(AF_INET)]).run().prints("ok\nok\n");
    calls(&[&socket(AF_VSOCK)]).run().prints("EAFNOSUPPORT\n");
    let netlink = |protocol: i32| [SYS_socket, AF_NETLINK.into(), SOCK_RAW.into(), protocol.into()];
    calls(&[&netlink(NETLINK_ROUTE), &netlink(NETLINK_NETFILTER)])
        .run()
        .prints("ok\nEAFNOSUPPORT\n");
    // The kernel knows both requests for a pipe, and would fault on the null pointer in both.
    const FIGETBSZ: i64 = 2;
    let run = calls(&[&[SYS_ioctl, 0, FIONREAD as i64], &[SYS_ioctl, 0, FIGETBSZ]]).run();
    run.prints("EFAULT\nENOTTY\n");
}

#[test]
fn foreign_abis_are_forbidden() {
    program("foreign_abi native").run().ok().prints("survived\n");
    let is_stopped = |abi: &str, name: &str| {
        let run = program(&format!("foreign_abi {abi}")).run();
        run.verdict("denied").denied(name, None).says(name).prints("").exits(137);
    };
    if cfg!(target_arch = "x86_64") {
        is_stopped("x32", "x32 syscall 39");
    } else {
        // There it is only an unknown number.
        program("foreign_abi x32").run().ok().prints("survived\n").has("denied", json!([]));
    }
    let outside = execute(Command::new(program_path("foreign_abi")).arg("32-bit"));
    // Many arm64 processors run no 32-bit code. The one in tests/hosts/arm64 does.
    if outside.out() == "ENOEXEC\n" {
        program("foreign_abi 32-bit").run().verdict("exit").prints("ENOEXEC\n");
    } else {
        outside.exits(0).prints("survived\n");
        is_stopped("32-bit", "32-bit syscall 20");
    }
}

#[test]
fn a_flood_of_refused_calls_costs_no_memory_and_holds_up_no_other_job() {
    let daemon = Daemon::start("slots = 2\nparked = 1");
    program("refused_flood 100").on(&daemon).run().ok().prints("ready\n100\n");
    let before = daemon.supervisor().number("VmHWM");

    let endless = program("refused_flood 1000000000").on(&daemon).start().ready();
    let count = 50_000 / time_scale().pow(2);
    let run = program(&format!("refused_flood {count}")).on(&daemon).run();
    run.ok().prints(format!("ready\n{count}\n"));
    run.has("denied", json!([{"syscall": "chroot", "capability": null, "count": count}]));
    assert!(endless.client().is_alive());

    let grown = daemon.supervisor().number("VmHWM").saturating_sub(before);
    assert!(grown < 4096, "the supervisor grew by {grown} KB");
}

#[test]
fn no_socket_option_loads_code_into_the_kernel() {
    let option = |level: i32, name: i32| [SYS_setsockopt, 1, level.into(), name.into()];
    let (filter, protocol) = (option(SOL_SOCKET, SO_ATTACH_FILTER), option(IPPROTO_TCP, TCP_ULP));
    let run = calls(&[&filter, &protocol, &option(SOL_SOCKET, SO_REUSEADDR)]).run();
    run.prints("ENOPROTOOPT\nENOPROTOOPT\nENOTSOCK\n");
}
