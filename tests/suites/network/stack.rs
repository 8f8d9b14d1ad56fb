//! The network stack's rights and life.

use jaild_tests::*;

use crate::world::*;

const MEMORY_LIMIT: [&str; 2] = ["memory.max", "memory.limit_in_bytes"];

/// The one of `names` that this version of cgroups has.
fn cgroup_file(process: &Process, controller: &str, names: [&str; 2]) -> std::path::PathBuf {
    let files = names.map(|name| process.cgroup_folder(controller).join(name));
    files.into_iter().find(|file| file.exists()).expect("a cgroup has one of them")
}

#[test]
fn it_has_no_privilege_listens_nowhere_and_ends_with_its_jail() {
    let world = World::new();
    let daemon = world.daemon(ON);
    let listen = "python3 -c 'import socket, os, time
server = socket.create_server((\"\", 7002))
os.fork() or time.sleep(60)'";
    let job = bridged(held(listen), &daemon).start().ready();
    let (stack, helper) = (process(&daemon, "slirp4netns"), process(&daemon, "jaild-bridge"));
    for process in [&stack, &helper] {
        assert_eq!(process.status("Uid"), job.init().status("Uid"));
        assert_eq!(process.status("CapPrm"), ["0000000000000000"]);
        assert_eq!(process.status("NoNewPrivs"), ["1"]);
        assert_eq!(process.status("Seccomp"), ["2"]);
    }
    let filters = |process: &Process| process.number("Seccomp_filters");
    assert_eq!(filters(&helper), filters(&daemon.builder()) + 1);
    assert_eq!(filters(&stack), filters(&helper) + 1);
    assert_eq!(stack.read("environ"), "");
    assert!(!stack.read("net/tcp").contains(&format!(":{:04X} ", 7002)));
    assert!(job.process().read("net/tcp").contains(&format!(":{:04X} ", 7002)));
    assert_ne!(daemon.supervisor().namespace("net"), stack.namespace("net"));
    let cgroup = stack.cgroup_folder("memory");
    let limit = std::fs::read_to_string(cgroup_file(&stack, "memory", MEMORY_LIMIT));
    assert_eq!(limit.unwrap(), format!("{}\n", 256 * MIB));
    job.finish().ok();
    stack.wait_until_gone();
    helper.wait_until_gone();
    eventually("its cgroup is removed", || !cgroup.exists());
}

#[test]
fn it_dies_with_the_daemon() {
    let world = World::new();
    let daemon = world.daemon(ON);
    let _job = bridged(held(""), &daemon).start().ready();
    let stack = process(&daemon, "slirp4netns");
    daemon.signal(Signal::KILL);
    stack.wait_until_gone();
}

#[test]
fn its_death_is_no_verdict_even_if_the_job_ends_first() {
    let world = World::new();
    let daemon = world.daemon(ON);
    for name in ["slirp4netns", "jaild-bridge"] {
        let job = bridged(held(""), &daemon).start().ready();
        let helper = process(&daemon, "jaild-bridge");
        process(&daemon, name).signal(Signal::KILL);
        job.wait().refused("host").says("network stack was killed");
        helper.wait_until_gone();
    }
    let job =
        bridged(sh("echo ready; while grep -q tap0 /proc/net/dev; do :; done; exit 1"), &daemon);
    let (job, helper) = (job.start().ready(), process(&daemon, "jaild-bridge"));
    helper.signal(Signal::STOP);
    process(&daemon, "slirp4netns").signal(Signal::KILL);
    let run = job.wait();
    run.refused("host").says("network stack was killed");
}

#[test]
fn its_death_does_not_undo_a_verdict() {
    let world = World::new();
    let daemon = world.daemon(ON);
    let job = sh("echo ready; read _; exec yes").options("--output 1K --on-output-limit kill");
    let mut job = bridged(job, &daemon).start().ready();
    let (init, helper) = (job.init(), process(&daemon, "jaild-bridge"));
    let quota = cgroup_file(&job.process(), "cpu", ["cpu.max", "cpu.cfs_quota_us"]);
    init.signal(Signal::STOP);
    job.send("\n");
    eventually("the supervisor has stopped the job, and so lifted its quota", || {
        std::fs::read_to_string(&quota).unwrap().starts_with(['m', '-'])
    });
    process(&daemon, "slirp4netns").signal(Signal::KILL);
    helper.wait_until_gone();
    init.signal(Signal::CONT);
    job.wait().verdict("output");
}

#[test]
fn a_job_that_fills_its_memory_is_blamed() {
    // The server reads from the first connection, which is silent, and so from no other.
    let code = "import socket, time
print('ready', flush=True); input()
clients = [socket.create_connection(('198.51.100.7', 7000)) for _ in range(25)]
for _ in range(20):
    for client in clients[1:]:
        try: client.send(bytes(300_000), socket.MSG_DONTWAIT)
        except BlockingIOError: time.sleep(0.005)";
    let world = World::new();
    let daemon = world.daemon(ON);
    let mut job = bridged(python(code), &daemon).start().ready();
    let stack = process(&daemon, "slirp4netns");
    let limit = cgroup_file(&stack, "memory", MEMORY_LIMIT);
    // Down to what it needs when idle, where v1 refuses and v2 kills. A few connections then fill it.
    let is_taken = |step: &u64| std::fs::write(&limit, (step * MIB / 4).to_string()).is_ok();
    assert!((1..64).rev().take_while(is_taken).count() > 0);
    if stack.is_alive() {
        job.send("\n");
    }
    job.wait().refused("request").says("the job's connections held over 256 MB");
}

#[test]
fn a_program_in_its_place_is_refused_what_a_job_is() {
    // Without a filter, each raw call would only find its arguments invalid.
    let stand_in = format!(
        "#!/usr/bin/python3
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
def answer(result): return errno.errorcode[ctypes.get_errno()] if result < 0 else 'ok'
calls = [answer(libc.syscall(number, -1, 0, 0, 0, 0)) for number in {:?}]
sockets = [answer(libc.socket(family, 1, 0)) for family in {:?}]
sys.exit(' '.join(calls + sockets))",
        [
            libc::SYS_clone,
            libc::SYS_unshare,
            libc::SYS_io_uring_setup,
            libc::SYS_keyctl,
            libc::SYS_bpf
        ],
        [libc::AF_VSOCK, libc::AF_UNIX, libc::AF_INET],
    );
    let world = World::new();
    world.folder.write("stack", stand_in);
    let daemon = world.daemon_after("chmod 755 stack; mount --bind stack /usr/bin/slirp4netns", ON);
    let run = bridged(sh("true"), &daemon).run();
    run.refused("host").says("ENOSYS ENOSYS ENOSYS ENOSYS ENOSYS EAFNOSUPPORT EACCES ok");
}

#[test]
fn a_tool_that_is_missing_is_named_with_its_package() {
    let world = World::new();
    for (tool, package) in [
        ("/usr/bin/slirp4netns", "slirp4netns"),
        ("/usr/sbin/nft", "nftables"),
        ("/usr/sbin/ip", "iproute2"),
    ] {
        let daemon = world.daemon_after(&format!("mount --bind /dev/null {tool}"), ON);
        let run = bridged(sh("echo ran"), &daemon).run();
        run.refused("host").prints("").says(tool).says(&format!("install the package {package}"));
    }
}

#[test]
fn a_missing_tun_device_is_named_and_serves_once_it_is_there() {
    let world = World::new();
    let daemon = world.daemon_after("mount -t tmpfs -o mode=755 none /dev/net", ON);
    bridged(sh("true"), &daemon).run().refused("host").says("modprobe tun");
    let restore = format!("nsenter --mount --target {} umount /dev/net", daemon.builder().pid);
    world.folder.sh(&restore).exits(0);
    bridged(sh("true"), &daemon).run().ok();
}

#[test]
fn a_daemon_with_a_private_network_names_the_drop_in() {
    let daemon = Daemon::start_under(&["unshare", "--net"], &format!("[bridge]\n{ON}"));
    bridged(sh("true"), &daemon).run().refused("host").says("/usr/share/jaild/bridge.conf");
}
