//! What a job can't do to the host through a live workspace: fill its disk, or rewrite a privileged file.

use jaild_tests::*;

use crate::folders::folder;

fn limited_daemon() -> Daemon {
    Daemon::start("max_workspace_growth = '32M'")
}

fn run_in(job: Job, folder: &Folder, daemon: &Daemon) -> Run {
    let run = job.options("--workspace .").from(folder).on(daemon).run();
    run.check(run.result.get("copied").is_none(), "a live workspace");
    run
}

/// Writes up to 512 MB to `file`, at 200 MB a second at most.
fn writer<'a>(file: &str) -> Job<'a> {
    python(&format!(
        "import tempfile, time\nfile = {file}
for _ in range(512): file.write(bytes(1 << 20)); file.flush(); time.sleep(0.005)"
    ))
}

#[test]
fn a_job_that_keeps_writing_is_ended() {
    let (daemon, folder) = (limited_daemon(), folder("head -c 40M /dev/zero >old"));
    run_in(sh("head -c 24M /dev/zero >fits; sleep 0.1"), &folder, &daemon).ok();

    let run = run_in(writer("open('big', 'wb')"), &folder, &daemon);
    run.verdict("disk").hit("disk").says("more than 32 MB of files to its workspace");
    let written = std::fs::metadata(folder.path("big")).unwrap().len();
    assert!((31 * MIB..512 * MIB).contains(&written), "{written}");
}

#[test]
fn a_deleted_file_counts_while_it_is_open() {
    let run = run_in(writer("tempfile.TemporaryFile(dir='.')"), &folder(""), &limited_daemon());
    run.verdict("disk").says("workspace");
}

#[test]
fn what_others_write_to_the_same_disk_costs_no_verdict() {
    let (daemon, own, other) = (limited_daemon(), folder(""), folder(""));
    let job = sh("head -c 8M /dev/zero >small; echo ready; read _; sleep 0.2");
    let job = job.options("--workspace .").from(&own).on(&daemon).start().ready();
    other.sh("head -c 100M /dev/zero >big").exits(0);
    job.finish().ok();
}

#[test]
fn no_call_takes_a_disk_at_once() {
    let code = "import ctypes, errno, os
libc, fd = ctypes.CDLL(None, use_errno=True), os.open('f', os.O_RDWR | os.O_CREAT)
size = ctypes.c_long(1 << 20)
print(libc.fallocate(fd, 0, ctypes.c_long(0), size), errno.errorcode[ctypes.get_errno()])
os.posix_fallocate(fd, 0, 1 << 20)
print(os.fstat(fd).st_size, libc.fallocate(fd, 3, ctypes.c_long(0), size))";
    run_in(python(code), &folder(""), Daemon::shared()).ok().prints("-1 ENOTSUP\n1048576 0\n");
}

#[test]
fn a_writable_mount_below_a_read_only_one_is_read_only_too() {
    let folder =
        folder("mkdir -p outer/inner source; echo old >source/setuid; chmod 4755 source/setuid");
    let mounts =
        r#"mount --bind -o ro outer outer; mount --bind source outer/inner; exec "$0" "$@""#;
    let job =
        program("try write outer/inner/setuid source/new").options("--workspace .").from(&folder);
    job.through(&["unshare", "--mount", "sh", "-ec", mounts]).run().prints("EROFS\nok\n");
}

#[test]
fn a_privileged_file_cant_be_rewritten_through_mmap() {
    let folder = folder(
        r#"mkdir -p sub/deep drop; for name in plain setuid sub/deep/setgid capable drop/hidden; do echo old >$name; done
        chmod 4755 setuid; chmod 2755 sub/deep/setgid; chmod 755 capable; ln setuid sub/twin
        chmod 4777 drop/hidden; chown 7:7 drop; chmod 711 drop
        python3 -c 'import os, struct; os.setxattr("capable", "security.capability", struct.pack("<5I", 0x2000001, 1, 0, 0, 0))'"#,
    );
    let names = "plain setuid sub/twin sub/deep/setgid capable drop/hidden";
    let code = format!(
        "import errno, mmap
for name in '{names}'.split():
    try: file = open(name, 'r+b'); mmap.mmap(file.fileno(), 0)[:3] = b'new'; print('ok')
    except OSError as error: print(errno.errorcode[error.errno], open(name).read().strip())"
    );
    let run = run_in(python(&code), &folder, Daemon::shared());
    run.ok().prints(format!("ok\n{}", "EROFS old\n".repeat(5)));
    folder.sh(&format!("cat {names}")).prints(format!("new\n{}", "old\n".repeat(5)));
}
