//! What must become of the dangerous calls. Nothing here is taken from the table: names and
//! numbers are libc's, so a slip in the table or in the order of its rules fails a test.

use jaild_policy::{Call, Guard, Policy, SeccompAction};
use libc::*;
use syscalls::Sysno;

use crate::{Jail, call, every_jail, with_junk};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Outcome {
    Runs,
    Fails(i32),
    /// The jail's init sees to it.
    Brokered,
    /// It fails, and the result names it.
    Recorded,
    StopsTheJob,
}
use Outcome::*;

/// The filter hands several kinds of call to the daemon, which asks the policy which is which.
fn outcome(jail: &Jail, call: &Call) -> Outcome {
    match (jail.answer(call), jail.syscalls.action(call)) {
        (SECCOMP_RET_ALLOW, _) => Runs,
        (SECCOMP_RET_USER_NOTIF, SeccompAction::Recorded(_) | SeccompAction::Privileged) => {
            Recorded
        }
        (SECCOMP_RET_USER_NOTIF, SeccompAction::Brokered) => Brokered,
        (SECCOMP_RET_USER_NOTIF, _) => StopsTheJob,
        (answer, _) => {
            assert_eq!(answer & SECCOMP_RET_ACTION_FULL, SECCOMP_RET_ERRNO);
            Fails((answer & SECCOMP_RET_DATA) as i32)
        }
    }
}

fn named(name: &str, args: &[i32]) -> Call {
    let syscall: Sysno = name.parse().unwrap_or_else(|()| panic!("no syscall is called {name}"));
    call(syscall, &args.iter().map(|&arg| u64::from(arg as u32)).collect::<Vec<_>>())
}

#[track_caller]
fn expect(names: &str, args: &[i32], expected: impl Fn(&Jail) -> Outcome) {
    for (name, jail) in
        names.split(' ').flat_map(|name| every_jail().iter().map(move |j| (name, j)))
    {
        for call in [named(name, args), with_junk(named(name, args))] {
            assert_eq!(
                outcome(jail, &call),
                expected(jail),
                "{name}{args:x?} under {:?}",
                jail.granted
            );
        }
    }
}

fn only_with(capability: &str) -> impl Fn(&Jail) -> Outcome {
    move |jail| if jail.has(capability) { Runs } else { Recorded }
}

fn with_or(capability: &str, granted: Outcome, errno: i32) -> impl Fn(&Jail) -> Outcome {
    move |jail| if jail.has(capability) { granted } else { Fails(errno) }
}

#[test]
fn no_capability_opens_the_kernels_dangerous_corners() {
    for names in [
        "pivot_root fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr setns",
        "open_by_handle_at pidfd_getfd bpf userfaultfd keyctl add_key request_key",
        "kexec_load kexec_file_load",
    ] {
        expect(names, &[], |_| StopsTheJob);
    }
    for names in [
        "mount umount2 chroot fanotify_init perf_event_open init_module finit_module delete_module",
        "reboot swapon swapoff acct quotactl syslog settimeofday clock_settime sethostname",
    ] {
        expect(names, &[], |_| Recorded);
    }
    if cfg!(target_arch = "x86_64") {
        expect("modify_ldt", &[], |_| StopsTheJob);
        expect("iopl ioperm", &[], |_| Recorded);
    }
}

#[test]
fn calls_that_would_get_around_the_filter_do_not_exist() {
    let names = "clone3 seccomp io_uring_setup io_uring_enter io_uring_register";
    expect(names, &[], |_| Fails(ENOSYS));
    expect("prctl", &[PR_SET_SECCOMP, 2], |_| Fails(EINVAL));
}

#[test]
fn clone_makes_a_thread_or_a_process_by_capability_and_never_a_namespace() {
    let thread = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS;
    expect("clone", &[thread], only_with("threads"));
    expect("clone", &[SIGCHLD], only_with("spawn"));
    expect("clone", &[CLONE_VM | CLONE_VFORK | SIGCHLD], only_with("spawn"));
    #[cfg(target_arch = "x86_64")]
    expect("fork vfork", &[], only_with("spawn"));
    let namespaces = [
        CLONE_NEWUSER,
        CLONE_NEWNS,
        CLONE_NEWPID,
        CLONE_NEWNET,
        CLONE_NEWIPC,
        CLONE_NEWUTS,
        CLONE_NEWCGROUP,
    ];
    for namespace in namespaces {
        let outcome = if namespace == CLONE_NEWUSER { StopsTheJob } else { Recorded };
        expect("clone unshare", &[namespace | SIGCHLD], |_| outcome);
        expect("clone unshare", &[namespace | thread], |_| outcome);
        expect("clone unshare", &[namespace | CLONE_NEWUSER], |_| StopsTheJob);
    }
    expect("unshare", &[CLONE_FS | CLONE_FILES], |_| Runs);
    expect("unshare", &[CLONE_NEWTIME], |_| Fails(EPERM));
}

#[test]
fn only_unix_tcp_udp_and_routing_sockets_can_be_made() {
    expect("socket socketpair", &[AF_UNIX, SOCK_STREAM], only_with("unix-sockets"));
    for family in [AF_INET, AF_INET6] {
        expect("socket", &[family, SOCK_STREAM | SOCK_CLOEXEC], only_with("ip-sockets"));
        expect("socket", &[family, SOCK_DGRAM, IPPROTO_UDP], only_with("ip-sockets"));
        expect("socket", &[family, SOCK_RAW, IPPROTO_TCP], |_| Fails(EPERM));
        for protocol in [IPPROTO_ICMP, IPPROTO_SCTP, IPPROTO_MPTCP, IPPROTO_UDPLITE] {
            expect("socket", &[family, SOCK_STREAM, protocol], |_| Fails(EPERM));
            expect("socket", &[family, SOCK_DGRAM, protocol], |_| Fails(EPERM));
        }
    }
    expect("socket", &[AF_PACKET, SOCK_RAW], |_| Fails(EPERM));
    expect("socket", &[AF_NETLINK, SOCK_RAW], with_or("network", Brokered, EAFNOSUPPORT));
    let lingering = named("setsockopt", &[0, SOL_SOCKET, SO_LINGER]);
    let mut connected = every_jail().iter().filter(|jail| jail.has("network"));
    assert!(connected.all(|jail| outcome(jail, &lingering) == Brokered));
    for protocol in 1..32 {
        expect("socket", &[AF_NETLINK, SOCK_RAW, protocol], |_| Fails(EAFNOSUPPORT));
    }
    let known = [AF_UNIX, AF_INET, AF_INET6, AF_PACKET, AF_NETLINK];
    for family in (0..64).filter(|family| !known.contains(family)) {
        expect("socket socketpair", &[family, SOCK_STREAM], |_| Fails(EAFNOSUPPORT));
    }
}

#[test]
fn tracing_and_anonymous_files_need_their_capabilities() {
    expect("ptrace process_vm_readv process_vm_writev", &[], only_with("debug"));
    expect("ptrace", &[PTRACE_POKEDATA as i32], only_with("debug"));
    let inspecting =
        |jail: &Jail| if jail.has("inspect") { Runs } else { only_with("debug")(jail) };
    expect("ptrace", &[PTRACE_ATTACH as i32], inspecting);
    expect("personality", &[ADDR_NO_RANDOMIZE], |_| Runs);
    expect("personality", &[READ_IMPLIES_EXEC], |_| Fails(EPERM));
    expect("memfd_create", &[], only_with("memfd"));
    expect("shmget semget msgget mq_open", &[], only_with("shared-memory"));
}

#[test]
fn no_device_can_be_made_and_no_terminal_typed_into() {
    expect("ioctl", &[0, FIONREAD as i32], |_| Runs);
    for request in
        [TIOCSTI, TIOCLINUX, TIOCCONS, TIOCSETD, SIOCSIFFLAGS, SIOCETHTOOL, FS_IOC_SETFLAGS]
    {
        expect("ioctl", &[0, request as i32], |_| Fails(ENOTTY));
    }
    expect("mknodat", &[0, 0, (S_IFIFO | 0o644) as i32], |_| Runs);
    for kind in [S_IFCHR, S_IFBLK] {
        expect("mknodat", &[0, 0, (kind | 0o644) as i32], |_| Fails(EPERM));
    }
    expect("ioctl", &[0, TIOCSCTTY as i32], with_or("terminals", Runs, ENOTTY));
}

#[test]
fn watches_and_splices_never_go_straight_to_the_kernel() {
    expect("inotify_add_watch", &[], with_or("inotify", Brokered, ENOSYS));
    expect("splice sendfile", &[], with_or("splice", Brokered, EINVAL));
    expect("fcntl", &[0, F_NOTIFY], |_| Fails(EINVAL));
    expect("fcntl", &[0, F_SETLEASE], |_| Fails(EINVAL));
    expect("fcntl", &[0, F_GETFL], |_| Runs);
}

#[test]
fn init_is_out_of_reach() {
    let names = "prlimit64 sched_setaffinity sched_setparam sched_setscheduler";
    expect(names, &[0], |_| Runs);
    expect(names, &[1], |_| Fails(EPERM));
    expect("sched_setattr ioprio_set", &[1, 1], |_| Fails(EPERM));
    expect("setpriority", &[PRIO_PROCESS as i32, 0], |_| Runs);
    for (kind, id) in [(PRIO_PROCESS, 1), (PRIO_PGRP, 1), (PRIO_USER, 0)] {
        expect("setpriority", &[kind as i32, id], |_| Fails(EPERM));
    }
}

#[test]
fn foreign_abis_stop_the_job_and_unknown_numbers_do_not_exist() {
    const I386: u32 = 0x4000_0003;
    const ARM: u32 = 0x4000_0028;
    let native = Call::NATIVE_ARCH;
    for jail in every_jail() {
        let outcome = |arch, number| outcome(jail, &Call { arch, number, args: [0; 6] });
        for number in 0..560 {
            for arch in [I386, ARM] {
                assert_eq!(outcome(arch, number), StopsTheJob, "{arch:#x} {number:#x}");
            }
            let x32 = if cfg!(target_arch = "x86_64") { StopsTheJob } else { Fails(ENOSYS) };
            assert_eq!(outcome(native, number | 1 << 30), x32, "{number:#x}");
        }
        for number in (512..560).chain([0x3fff_ffff, 0x8000_0000, u32::MAX]) {
            assert_eq!(outcome(native, number), Fails(ENOSYS), "{number:#x}");
        }
    }
}

#[test]
fn a_profiles_own_rules_do_not_outrank_deny() {
    let text = "extends = 'default'\nsyscalls = ['socket if arg0 in AF_INET 16']";
    let jail = Jail::of_profile(text, &["ip-sockets".into()]);
    assert_eq!(outcome(&jail, &named("socket", &[AF_NETLINK, SOCK_RAW])), Runs);
    assert_eq!(outcome(&jail, &named("socket", &[AF_INET, SOCK_STREAM])), Recorded);
}

#[test]
fn the_guards_refuse_what_only_a_callers_folder_makes_dangerous() {
    let policy = Policy::built_in().unwrap();
    let grant = policy.grant("default", &[], &[]).unwrap();
    let (setuid, setgid, fifo) = (S_ISUID as i32, S_ISGID as i32, S_IFIFO as i32);
    let workspace: &[(&str, &[i32], Outcome)] = &[
        ("chmod fchmod creat", &[0, setuid], Fails(EPERM)),
        ("chmod fchmod creat", &[0, 0o1777], Runs),
        ("fchmodat fchmodat2", &[0, 0, setgid], Fails(EPERM)),
        ("open", &[0, O_CREAT, setuid], Fails(EPERM)),
        ("open", &[0, O_DIRECTORY, setuid], Runs),
        ("openat", &[0, 0, O_TMPFILE, setgid], Fails(EPERM)),
        ("openat", &[0, 0, O_CREAT, 0o777], Runs),
        ("mknod", &[0, fifo | setuid], Fails(EPERM)),
        ("mknodat", &[0, 0, fifo | setgid], Fails(EPERM)),
        ("renameat2", &[0, 0, 0, 0, RENAME_WHITEOUT as i32], Fails(EPERM)),
        ("openat2", &[], Fails(ENOSYS)),
    ];
    let sockets: &[(&str, &[i32], Outcome)] = &[
        ("socket", &[AF_UNIX, SOCK_STREAM], Fails(EACCES)),
        ("socketpair", &[AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC], Fails(EACCES)),
        ("socketpair", &[AF_UNIX, SOCK_RAW], Fails(EACCES)),
        ("socketpair", &[AF_UNIX, SOCK_STREAM], Runs),
    ];
    let unguarded = Jail::new(&policy, grant);
    for (guard, rows) in [(Guard::Workspace, workspace), (Guard::Sockets, sockets)] {
        let guarded = Jail::guarded(&policy, grant, &[guard]);
        for (names, args, expected) in rows {
            for call in names.split(' ').map(|name| with_junk(named(name, args))) {
                assert_eq!(outcome(&guarded, &call), *expected, "{}{args:x?}", call.name());
                assert_eq!(outcome(&unguarded, &call), Runs, "{}{args:x?}", call.name());
            }
        }
    }
}
