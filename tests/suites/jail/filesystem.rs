//! A read-only root, one capped tmpfs, and Landlock over both.

use std::collections::BTreeMap;
use std::path::Path;

use jaild_tests::*;

#[test]
fn only_work_tmp_and_shm_are_writable() {
    program("try write /new /usr/new /usr/bin/new /etc/new /dev/new")
        .run()
        .prints("EROFS\n".repeat(5));
    let writable = "try write /work/new /tmp/new /var/tmp/other /dev/shm/new /dev/null";
    program(writable).run().prints("ok\n".repeat(5));
}

#[test]
fn the_hosts_files_and_the_daemons_socket_are_not_there() {
    let paths = ["/etc/shadow", "/var/lib/dpkg", "/sys/kernel", &Daemon::shared().socket()];
    assert!(paths.iter().all(|path| Path::new(path).exists()));
    let run = program(&format!("try read /etc/passwd {}", paths.join(" "))).run();
    run.prints(format!("ok\n{}", "ENOENT\n".repeat(paths.len())));
}

#[test]
fn sys_shows_the_jobs_own_limits_and_no_other_cgroup() {
    let script = "cd /sys/fs/cgroup; stat -fc %T .; find . -type d; cat memory.max cpu.max
                  ! echo max >memory.max && ! mkdir child";
    let run = sh(script).options("--memory 32M").run();
    let is_v2 = Daemon::shared().status()["host"]["cgroup_version"] == 2;
    let kind = if is_v2 { "cgroup2fs" } else { "tmpfs" };
    run.ok().prints(format!("{kind}\n.\n33554432\n100000 100000\n")).complains("Read-only");
    if !is_v2 {
        let script = "cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us";
        sh(script).options("--memory 32M").run().ok().prints("33554432\n100000\n");
    }
}

#[test]
fn every_mount_is_nosuid_and_none_is_shared_with_the_host() {
    let job = held("").start().ready();
    let mounts = job.process().read("mountinfo");
    assert!(mounts.contains(" /work "), "{mounts}");
    // A later mount covers an earlier one at the same place.
    let topmost: BTreeMap<_, _> =
        mounts.lines().map(|line| (line.split(' ').nth(4), line)).collect();
    for line in topmost.into_values() {
        let fields: Vec<&str> = line.split(' ').collect();
        let (place, has) = (fields[4], |option| fields[5].split(',').any(|found| found == option));
        assert!(has("nosuid"), "{line}");
        assert_eq!(fields[6], "-", "propagation: {line}");
        if ["/work", "/tmp", "/dev/shm", "/dev/mqueue"].contains(&place) {
            assert!(has("rw") && has("nodev"), "{line}");
        } else if place == "/dev/pts" {
            assert!(has("noexec") && line.contains("max=32"), "{line}");
        } else {
            assert!(has("ro"), "{line}");
        }
    }
}

#[test]
fn the_disk_limit_covers_the_three_places_together() {
    let fill = "for d in /work /tmp /dev/shm; do head -c 1M /dev/zero >$d/f || exit; echo $d; done";
    sh(fill).options("--disk 3M").run().ok().prints("/work\n/tmp\n/dev/shm\n");
    let run = sh(fill).options("--disk 2560K").run();
    run.verdict("disk").hit("disk").prints("/work\n/tmp\n").complains("No space left").exits(1);
}

#[test]
fn input_files_do_not_count_against_the_disk_limit() {
    let folder = Folder::made_by("head -c 4M /dev/zero >big");
    let job = sh("head -c 2M /dev/zero >new; wc -c <new").options("--disk 1M --file big");
    job.from(&folder).run().prints("1048576\n").has("limits.disk", MIB);
}

#[test]
fn empty_files_are_capped_too() {
    program("many_files 100").options("--disk 1M").run().ok().prints("100 ok\n");
    let run = program("many_files 50000").options("--disk 1M").run();
    run.verdict("disk").check(run.out().ends_with(" ENOSPC\n"), "ENOSPC");
}

#[test]
fn landlock_refuses_what_modes_and_mounts_allow() {
    // `test -w` asks access(2), which heeds modes and mounts but not Landlock.
    let job = sh("test -w /dev/urandom && ./try write /dev/urandom /dev/null");
    job.with_program("try").run().ok().prints("EACCES\nok\n");
}

#[test]
fn files_can_be_moved_and_linked_between_folders() {
    let code = "import os; os.mkdir('a'); os.mkdir('b'); open('a/f', 'w').close()\n\
                os.rename('a/f', 'b/f'); os.link('b/f', 'a/g'); os.truncate('a/g', 3)\n\
                print(os.stat('b/f').st_size)";
    python(code).run().ok().prints("3\n");
}

#[test]
fn a_toolchain_installed_after_the_start_finds_its_settings() {
    let own_etc = ["unshare", "-m", "sh", "-c", "mount -t tmpfs none /etc && exec \"$@\"", "sh"];
    let daemon = Daemon::start_under(&own_etc, "");
    let look = || program("try read /etc/java-99 /etc/secret").on(&daemon).run();
    look().prints("ENOENT\nENOENT\n");
    for name in ["java-99", "secret"] {
        std::fs::write(format!("/proc/{}/root/etc/{name}", daemon.supervisor().pid), "").unwrap();
    }
    look().prints("ok\nENOENT\n");
}
