//! Watches, which init adds for the job.

use jaild_tests::*;

fn watch<'a>(script: &str) -> Job<'a> {
    sh(script).with_program("watch")
}

#[test]
fn a_watch_in_its_own_folders_sees_every_event() {
    let script = "mkdir d; mkfifo /tmp/up; cd d; { cat /tmp/up >/dev/null; : >new; cat new; } |
                  ../watch . | { head -2; : >/tmp/up; cat; }";
    let run = watch(script).run();
    run.ok().prints("ok\nready\n1 0x100 new\n1 0x20 new\n1 0x8 new\n1 0x20 new\n1 0x10 new\n");
}

#[test]
fn a_watch_on_a_shared_path_sees_nothing_of_another_job() {
    let daemon = Daemon::start("slots = 2");
    let paths = "/usr/bin /usr/bin/cat /etc /etc/passwd /dev/null /dev link";
    let watcher =
        watch(&format!("ln -s /usr/bin/sh link; ./watch {paths}")).on(&daemon).start().ready();
    sh("cat /etc/passwd >/dev/null; ls /usr/bin /dev /etc").on(&daemon).run().ok();
    watcher.finish().ok().prints(format!("{}ready\n", "ok\n".repeat(7)));
}

#[test]
fn a_watch_on_a_callers_folder_sees_changes_and_no_reads() {
    let folder = Folder::made_by("echo text >old; chmod 755 .");
    let watcher =
        program("watch /data").option("--mount", &format!("{}:/data", folder.root().display()));
    let watcher = watcher.start().ready();
    folder.sh("cat old; mkdir new");
    watcher.finish().ok().prints("ok\nready\n1 0x40000100 new\n");
}

#[test]
fn a_bad_path_fails_as_it_does_anywhere_and_none_leads_to_init() {
    let long = "x/".repeat(3000);
    let run = program(&format!(
        "watch missing /etc/passwd/x /etc/shadow {long} /proc/1/fd/3 /proc/self/root"
    ))
    .run();
    run.ok().prints("ENOENT\nENOTDIR\nENOENT\nENAMETOOLONG\nEACCES\nELOOP\nready\n");
    let add = libc::SYS_inotify_add_watch;
    program(&format!("syscall {add},99,0,1 {add},0,0,1")).run().ok().prints("EBADF\nEFAULT\n");
}

#[test]
fn a_thread_of_an_undumpable_process_can_watch_a_link_itself() {
    let code = "import ctypes, os, threading
c = ctypes.CDLL(None); c.prctl(4, 0); os.symlink('nowhere', 'link'); fd = c.inotify_init()
add = lambda: print([c.inotify_add_watch(fd, b'link', mask) for mask in (4, 0x2000004, 0x2000400)])
threading.Thread(target=add).start()";
    python(code).run().ok().prints("[-1, 1, 1]\n");
}
