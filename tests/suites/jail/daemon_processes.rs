//! The daemon's own processes: what confines each, and what jobs don't inherit from them.

use std::fs;
use std::process::Command;

use jaild_tests::*;

use crate::folders::folder;

#[test]
fn every_process_but_the_builder_has_a_filter_and_none_but_its_helper_is_root() {
    let (daemon, folder) = (Daemon::start("slots = 1\nparked = 0"), folder(""));
    let running = held("true").on(&daemon).start().ready();
    let waiting = sh("true").options("--workspace .").from(&folder).on(&daemon).start();
    daemon.wait_for_load("waiting", 1);
    let builder = daemon.builder();
    let inherited = builder.number("Seccomp_filters");
    for (name, capabilities) in [("jaild-super", 0), ("jaild-policy", 2), ("jaild-init", 0x28_002a)]
    {
        let process = builder.tree_named(name).pop().unwrap();
        assert_eq!(process.number("Seccomp_filters"), inherited + 1, "{name}");
        assert!(!process.status("Uid").contains(&"0".into()), "{name}");
        let held = u64::from_str_radix(&process.status("CapPrm")[0], 16).unwrap();
        assert_eq!(held & !1, capabilities, "{name}");
    }
    let helper = builder.tree_named("jaild-folders").pop().unwrap();
    assert_eq!(helper.number("Seccomp_filters"), inherited + 1);

    let holds_folder = |process: &Process| {
        let mut open = fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap().flatten();
        open.any(|fd| fs::read_link(fd.path()).is_ok_and(|path| path == folder.root()))
    };
    assert_eq!([&helper, &builder, &daemon.supervisor()].map(holds_folder), [true, false, false]);
    running.finish().ok();
    waiting.finish().ok();
    helper.wait_until_gone();
}

#[test]
fn a_missing_program_is_named() {
    let folder = Folder::made_by(&format!("cp '{}' .", binary("jaild")));
    execute(Command::new(folder.path("jaild")).arg("--check"))
        .exits(71)
        .complains("find jaild-supervisor");
    for name in ["jaild-supervisor", "jaild-init"] {
        execute(&mut Command::new(binary(name))).exits(71).complains("run jaild");
    }
}

const SCHEDULING: &str = "import ctypes, os
print(os.nice(0), os.sched_getscheduler(0), ctypes.CDLL(None).personality(-1), sorted(os.sched_getaffinity(0)))";

#[test]
fn jobs_inherit_no_priority_personality_or_affinity() {
    let usual = python(SCHEDULING).run();
    usual.check(usual.ok().out().starts_with("0 0 0 ["), "the defaults");
    let wrapper: Vec<_> = "nice -n 7 chrt --batch 0 setarch -R taskset 1".split(' ').collect();
    python(SCHEDULING).on(&Daemon::start_under(&wrapper, "")).run().ok().prints(usual.out());
}

#[test]
fn the_config_chooses_the_cores() {
    let daemon = Daemon::start("cpu_affinity = '0'");
    python(SCHEDULING).on(&daemon).run().ok().prints("0 0 0 [0]\n");
    assert_eq!(daemon.status()["load"]["slots"], 1);
    for (cores, why) in
        [("0, 1023", "a core that jaild can't use"), ("3-1", "such as"), ("", "such as")]
    {
        let Err(run) = Daemon::try_start(&[], &format!("cpu_affinity = '{cores}'")) else {
            panic!("jaild started with {cores:?}");
        };
        run.exits(71).complains(why);
    }
}

#[test]
fn a_socket_folder_that_another_user_could_change_is_refused() {
    let folder =
        Folder::made_by("mkdir open theirs; chmod 777 open; chown 7 theirs; : >jaild.toml");
    for (path, why) in [
        ("open/socket", "writable by its group or by others"),
        ("theirs/new/socket", "belongs to uid 7"),
    ] {
        let mut jaild = Command::new("timeout");
        jaild.args(["20", &binary("jaild"), "--config", &folder.path("jaild.toml"), "--socket"]);
        execute(jaild.arg(folder.path(path))).exits(71).complains(why);
    }
    folder.sh("find open theirs").prints("open\ntheirs\n");
}

/// At any other value, the kernel would pipe a dump to the host's handler.
#[test]
fn the_core_limit_stays_at_one_byte() {
    let code = format!(
        "import ctypes, resource
libc, long, core = ctypes.CDLL(None), ctypes.c_long, resource.RLIMIT_CORE
libc.mmap.restype = long
# Zeroes, at an address whose low half is zero too.
zeroes = long(libc.mmap(long(1 << 37), 4096, 1, 0x32, -1, 0))
resource.setrlimit(core, (0, 0))
print(libc.syscall({}, core, zeroes), libc.syscall({}, 0, core, zeroes, None), resource.getrlimit(core))
resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))
print(resource.getrlimit(resource.RLIMIT_NOFILE))",
        // The libc crate lacks arm64's.
        if cfg!(target_arch = "x86_64") { 160 } else { 164 },
        libc::SYS_prlimit64
    );
    python(&code).run().ok().prints("0 0 (1, 1)\n(99, 99)\n");
}

#[test]
fn a_piped_core_handler_that_no_limit_can_stop_is_refused() {
    let pattern = Folder::default();
    let fake = pattern.write("core_pattern", "|/bin/handler\n");
    let start = |limit: &str| {
        let script = format!(
            r#"mount --bind {fake} /proc/sys/kernel/core_pattern
            exec prlimit --core={limit} setpriv --bounding-set=-sys_resource "$0" "$@""#
        );
        Daemon::try_start(&["unshare", "--mount", "sh", "-ec", &script], "")
    };
    let Err(run) = start("0") else { panic!("jaild started") };
    run.exits(71).complains("core dump handler").complains("ulimit -Hc");
    assert!(start("1").is_ok());
}

#[test]
fn a_debugger_cant_write_the_kernels_settings() {
    let script = "echo name >/proc/self/comm && echo wrote; echo 1 >/proc/sys/kernel/shmmax";
    sh(script)
        .options("--profile debug")
        .run()
        .prints("wrote\n")
        .complains("Read-only file system");
}
