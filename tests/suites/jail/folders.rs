//! A live workspace: whose rights the job has there, and what it can't leave behind or reach.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixListener};

use jaild_tests::*;
use rustix::fs::{Mode, OFlags};

/// Defines `attempt`, which prints `ok` or the name of the error, for each function.
const ATTEMPT: &str = "import errno, os, socket, stat, ctypes
def attempt(*calls):
    found = []
    for call in calls:
        try: call(); found.append('ok')
        except OSError as error: found.append(errno.errorcode[error.errno])
    print(*found)
";

/// Not in /tmp, which may be a tmpfs that an older kernel can't id-map.
pub fn folder(script: &str) -> Folder {
    let folder = Folder::inside("/var/tmp");
    folder.sh(script).exits(0);
    folder
}

/// A command that runs its arguments as user 12345, of the groups 12346, 12347 and the socket's.
pub fn as_caller() -> Vec<String> {
    let group = std::fs::metadata(Daemon::shared().socket()).unwrap().gid();
    let line = format!("setpriv --reuid=12345 --regid=12346 --groups=12347,{group}");
    line.split(' ').map(String::from).collect()
}

fn run_as_caller(job: Job, folder: &Folder) -> Run {
    job.options("--json --workspace .").from(folder).through(&as_caller()).run()
}

fn in_workspace(job: Job, folder: &Folder) -> Run {
    let run = job.options("--workspace .").from(folder).run();
    run.check(run.result.get("copied").is_none(), "a live workspace");
    run
}

#[test]
fn the_workspace_is_live_both_ways_and_no_mount_reaches_the_host() {
    let folder = folder("echo old >a");
    let job = sh("pwd; echo $HOME; cat a; echo new >b; echo ready; read _; cat c");
    let job = job.options("--workspace . --mount .:/seen-by-no-host").from(&folder).start().ready();
    assert_eq!(folder.read("b"), b"new\n");
    folder.write("c", "later\n");
    for process in [Process::find(std::process::id()).unwrap(), Daemon::shared().builder()] {
        let mounts = process.read("mountinfo");
        let is_ours = |text: &str| mounts.contains(text);
        assert!(!is_ours("seen-by-no-host") && !is_ours(&folder.root().to_string_lossy()[8..]));
    }
    let shown = job.process().read("mountinfo");
    let line = shown.lines().find(|line| line.contains(" /workspace ")).unwrap();
    assert!(line.contains("nosuid,nodev") && !line.contains("shared:"), "{line}");
    job.finish().ok().prints("/workspace\n/work\nold\nready\nlater\n");
}

#[test]
fn what_it_makes_is_the_callers_and_it_has_only_the_callers_rights() {
    let folder = folder(
        "chown 12345 .; for name in own group other-group root public; do echo x >$name; done
        chown 12345 own; chown 7:12347 group; chown 7:12348 other-group; chown 0:7 root; chown 7:7 public
        chmod 600 own root; chmod 660 group other-group; chmod 644 public",
    );
    let names = "own group other-group root public";
    let job = sh(&format!("mkdir d; : >d/f; /work/try read {names}; /work/try write {names}"));
    let outcomes = "ok ok EACCES EACCES ok ok ok EACCES EACCES EACCES ".replace(' ', "\n");
    run_as_caller(job.with_program("try"), &folder).ok().has("stdout.text", outcomes);
    folder.sh("stat -c %u:%g d d/f").prints("12345:12346\n12345:12346\n");
}

#[test]
fn a_folder_that_the_caller_cant_open_or_write_is_closed_to_the_job() {
    let folder = folder("chown 7:7 .");
    let run = run_as_caller(program("try write new"), &folder);
    run.has("stdout.text", "EACCES\n");
    folder.sh("chmod 711 .").exits(0);
    run_as_caller(sh("true"), &folder).refused("request").says("permission denied");
}

#[test]
fn roots_job_does_not_override_modes() {
    let folder = folder("touch own other; chown 7:7 other; chmod 600 own other");
    in_workspace(program("try read own other"), &folder).prints("ok\nEACCES\n");
}

#[test]
fn no_call_makes_a_setuid_file_or_a_device() {
    #[cfg(target_arch = "x86_64")]
    let old_calls = [
        format!("{}, b'f', mode", libc::SYS_chmod),
        format!("{}, b'b', mode", libc::SYS_creat),
        format!("{}, b'c', make, mode", libc::SYS_open),
        format!("{}, b'd', stat.S_IFIFO | mode, 0", libc::SYS_mknod),
    ];
    #[cfg(target_arch = "aarch64")]
    let old_calls: [String; 0] = [];
    let count = old_calls.len() + 5;
    let old_calls = old_calls.map(|call| format!("lambda: call({call}), ")).concat();
    let code = format!(
        "{ATTEMPT}
libc = ctypes.CDLL(None, use_errno=True)
def call(*words):
    if libc.syscall(*[ctypes.c_long(w) if isinstance(w, int) else w for w in words]) < 0:
        raise OSError(ctypes.get_errno(), '')
fd, here, make = os.open('f', os.O_RDWR), -100, os.O_CREAT | os.O_WRONLY
for mode in 0o4755, 0o2755, 0o755:
    attempt(
        {old_calls}lambda: call({}, fd, mode), lambda: call({}, here, b'f', mode),
        lambda: call({}, here, b'a', make, mode),
        lambda: os.open('.', os.O_TMPFILE | os.O_WRONLY, mode), lambda: os.mkfifo('e', mode))
attempt(
    lambda: call({}, here, b'f', 0o4755, 0),
    lambda: os.mknod('g', stat.S_IFREG | 0o4755),
    lambda: os.mknod('g', stat.S_IFCHR, os.makedev(1, 3)),
    lambda: os.mknod('g', stat.S_IFBLK, os.makedev(7, 0)),
    lambda: os.mknod('g', stat.S_IFCHR, 0),
    lambda: call({rename}, here, b'a', here, b'g', 4), lambda: call({rename}, here, b'a', here, b'g', 0))
attempt(
    lambda: call({}, here, b'h', bytes(24), 24),
    lambda: os.setxattr('f', 'security.capability', bytes(20)),
    lambda: os.open('null', os.O_RDONLY))
os.mkdir('i', 0o6755)",
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        libc::SYS_openat,
        libc::SYS_fchmodat2,
        libc::SYS_openat2,
        rename = libc::SYS_renameat2,
    );
    let folder = folder("touch f; mknod null c 1 3");
    let all = |word| vec![word; count].join(" ");
    in_workspace(python(&code), &folder).ok().prints(format!(
        "{0}\n{0}\n{1}\nEPERM EPERM EPERM EPERM EPERM EPERM ok\nENOSYS ENOTSUP EACCES\n",
        all("EPERM"),
        all("ok")
    ));
    folder.sh("find . -perm /6000 -o -type b -o -type c").prints("./null\n");
}

#[test]
fn a_socket_in_a_folder_leads_nowhere() {
    let folder = folder("");
    let stream = UnixListener::bind(folder.path("stream")).unwrap();
    let datagram = UnixDatagram::bind(folder.path("datagram")).unwrap();
    stream.set_nonblocking(true).and(datagram.set_nonblocking(true)).unwrap();
    folder.sh("chmod 777 stream datagram").exits(0);
    let code = format!(
        "{ATTEMPT}
from socket import AF_UNIX, SOCK_DGRAM, socket, socketpair
def pair():
    a, b = socketpair(); a.send(b'x'); b.recv(1)
attempt(
    lambda: socket(AF_UNIX).connect('/workspace/stream'),
    lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '/workspace/datagram'),
    lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '/workspace/datagram'),
    lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].connect('/workspace/datagram'), pair)"
    );
    let refused = "EACCES EACCES EACCES EACCES ok\n";
    in_workspace(python(&code), &folder).ok().prints(refused);
    let mounted = python(&code.replace("/workspace", "/data")).options("--mount .:/data");
    mounted.from(&folder).run().ok().prints(refused);
    assert!(stream.accept().is_err() && datagram.recv(&mut [0]).is_err());

    // Both do listen.
    std::os::unix::net::UnixStream::connect(folder.path("stream")).unwrap();
    UnixDatagram::unbound().unwrap().send_to(b"x", folder.path("datagram")).unwrap();
    assert!(stream.accept().is_ok() && datagram.recv(&mut [0]).is_ok());
}

#[test]
fn links_and_dots_lead_into_the_jail_and_not_to_the_host() {
    let folder = folder(
        "mkdir in; touch secret in/file; ln -s ../secret in/up; ln -s $PWD/secret in/absolute
        ln -s file in/near",
    );
    let job = program("try read up absolute ../secret near").options("--workspace in");
    job.from(&folder).run().prints("ENOENT\nENOENT\nENOENT\nok\n");
}

#[test]
fn strict_runs_nothing_from_the_workspace() {
    let folder = folder("cp /bin/true .");
    let run =
        |profile| in_workspace(command(&["/workspace/true"]).option("--profile", profile), &folder);
    run("default").ok();
    run("strict").has("not_started", "not_executable");
}

#[test]
fn sources_stay_in_work_while_the_program_starts_in_the_workspace() {
    let sources = folder("echo 'import b; print(open(\"data\").read(), __file__)' >a.py; : >b.py");
    sources.write(
        "a.c",
        "#include <n.h>\nint main() { return !__builtin_printf(N) + !fopen(\"made\", \"w\"); }",
    );
    let folder = folder("printf hi >data; printf '#include <stdio.h>\n#define N \"c\"' >n.h");
    let options = |more: &str| command(&[]).options(&more.replace('@', &sources.path("")));
    in_workspace(options("@a.py @b.py"), &folder).ok().prints("hi /work/a.py\n");
    in_workspace(options("--mount .:/inc --compile-flag -I/inc @a.c"), &folder).ok().prints("c");
    folder.sh("ls -A").prints("data\nmade\nn.h\n");
}

#[test]
fn a_source_is_compiled_with_the_images_toolchain() {
    let store = folder(
        "umask 022; mkdir -p bare/rootfs/etc profiles; : >bare/env; echo 'int main() {}' >a.c
        echo 'image = \"bare\"' >profiles/course.toml; echo 'extends = \"default\"' >>profiles/course.toml
        cd bare/rootfs/etc; touch passwd group hostname hosts nsswitch.conf resolv.conf",
    );
    let (images, profiles) = (store.path(""), store.path("profiles"));
    let daemon = Daemon::start(&format!(
        "parked = 0\nimage_dir = '{images}'\nprofile_dirs = ['{profiles}']"
    ));
    for options in ["--image bare a.c", "--profile course a.c"] {
        let run = command(&[]).options(options).from(&store).on(&daemon).run();
        run.refused("host").says("toolchain for c is missing").says("image 'bare'");
    }
}

#[test]
fn an_administrator_can_turn_each_kind_off() {
    let folder = folder("");
    let (workspace, mount) = ("--workspace .", "--mount .:/data");
    let copied_mount = json!({"argv": ["true"], "mounts": [{"path": "/data", "source": "copied"}]});
    for (key, off, on, copied) in [
        ("workspaces", workspace, mount, json!({"argv": ["true"], "workspace": "copied"})),
        ("mounts", mount, workspace, copied_mount),
    ] {
        let daemon = Daemon::start(&format!("parked = 0\n{key} = false"));
        let run = |options| command(&["true"]).options(options).from(&folder).on(&daemon).run();
        run(off).refused("request").says(&format!("{key} = true"));
        daemon.connect().run(copied).refused("request").says("turned off");
        run(on).ok();
    }
}

#[test]
fn wrong_descriptors_are_refused_and_the_connection_goes_on() {
    let folder = folder("echo here >file");
    let open = |path: &str| File::open(path).unwrap();
    let file = open(&folder.path("file"));
    let [good, path_only] = [OFlags::RDONLY, OFlags::PATH].map(|how| {
        rustix::fs::open(folder.root(), how | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .unwrap()
    });
    let (mounts, network) = (open("/proc/self/ns/mnt"), open("/proc/self/ns/net"));
    let (pipe, _) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).unwrap();
    let job = json!({"argv": ["cat", "file"], "workspace": "passed"});
    let mut client = Daemon::shared().connect();
    client.run(job.clone()).refused("request").says("0 came");
    let mut run = |passed: &[BorrowedFd]| client.submit_with(job.clone(), passed).reply();
    let (good, mounts) = (good.as_fd(), mounts.as_fd());
    run(&[good]).refused("request").says("1 came");
    run(&[good, good, mounts]).refused("request").says("3 came");
    run(&[path_only.as_fd(), mounts]).refused("request").says("path descriptor");
    run(&[file.as_fd(), mounts]).refused("request").says("no folder");
    run(&[good, network.as_fd()]).refused("request").says("no mount namespace");
    run(&[pipe.as_fd(), mounts]).refused("request");
    run(&[good, mounts]).ok().prints("here\n");
}

#[test]
fn descriptors_may_wait_behind_more_bytes_than_one_read_takes() {
    let (daemon, folder) = (Daemon::start(""), folder("echo hi >a"));
    let passed = [File::open("/proc/thread-self/ns/mnt").unwrap(), {
        File::from(rustix::fs::open(folder.root(), OFlags::DIRECTORY, Mode::empty()).unwrap())
    }];
    daemon.supervisor().signal(Signal::STOP);
    let mut client = daemon.connect();
    let job = json!({"argv": ["cat", "a"], "workspace": "passed"});
    client.send('I', vec![0; 100_000]).submit_with(job, &[passed[1].as_fd(), passed[0].as_fd()]);
    daemon.supervisor().signal(Signal::CONT);
    client.reply().ok().prints("hi\n");
}

#[test]
fn the_private_engine_takes_a_workspace() {
    let folder = folder("echo old >a");
    in_workspace(sh("cp a b").privately(&[]), &folder).ok();
    assert_eq!(folder.read("b"), b"old\n");
}
