//! The same job gives the same result behind either boundary.

use jaild_tests::*;

use crate::{WHICH_KERNEL, on_gvisor};

#[test]
fn the_probe_proves_each_fence_and_the_second_kernel() {
    let probe = Probe::with(Daemon::start("").jailctl(), &["--profile", "gvisor"]);
    probe.passes();
    for name in ["its calls meet another kernel", "runsc is in a jail", "bpf is fatal"] {
        assert!(probe.made(name), "{name}");
    }
}

#[test]
fn the_result_names_the_kernel_that_answered() {
    sh(WHICH_KERNEL).run().prints("jail\n").has("boundary", "jail");
    on_gvisor(sh(WHICH_KERNEL)).run().prints("gvisor\n").has("boundary", "gvisor");
    sh(WHICH_KERNEL).options("--profile jobe --boundary gvisor").run().prints("gvisor\n");
}

#[test]
fn verdicts_agree() {
    // On cgroup v1, a shell may live just long enough to report that its child was killed.
    let hog = "exec python3 -c 'bytes(b\"x\" * (100 << 20))'";
    // Long enough for the start to be over, or the message would not call the sleeper idle.
    let wall = format!("--wall {}ms", scaled_ms(2000));
    for (script, options, verdict) in [
        ("exit 3", "", "exit"),
        ("exec no-such-command", "", "exit"),
        ("kill -SEGV $$", "", "signal"),
        ("kill -KILL $$", "", "signal"),
        ("sleep 60", wall.as_str(), "wall_time"),
        ("while :; do :; done", "--cpu 300ms", "cpu_time"),
        (hog, "--memory 64M", "memory"),
        (hog, "--memory 128M", "ok"),
        ("for n in 1 2 3 4; do sleep 9 & done", "--pids 4", "pids"),
        ("for n in 1 2 3; do sleep 9 & done", "--pids 4", "ok"),
        ("head -c 2M /dev/zero >/tmp/big", "--disk 1M", "disk"),
        ("yes", "--output 1K --on-output-limit kill", "output"),
        ("read line", "--stdin-end stop", "input"),
        ("exec 3<&0; read line <&3 & sleep 0.5", "--stdin-end stop", "ok"),
        ("unshare --user true; sleep 9", "", "denied"),
        ("python3 -c 'import socket; socket.create_connection((\"192.0.2.1\", 1))'", "", "exit"),
    ] {
        let job = || sh(script).options(options).input("");
        let (plain, guest) = (job().run(), on_gvisor(job()).run());
        plain.verdict(verdict);
        for key in ["verdict", "message", "exit_code", "signal", "limits", "limits_hit", "denied"] {
            guest.has(key, plain.get(key).clone());
        }
    }
}

#[test]
fn files_go_in_and_out_and_a_workspace_is_live() {
    let folder = Folder::made_by("mkdir live; echo one >in; echo two >live/kept");
    let script = "cat /work/in kept - >made; cp made /work/out; chmod u+s made";
    let options = "--file in --workspace live --collect out";
    let run = on_gvisor(sh(script)).options(options).input("three\n").from(&folder).run();
    run.exits(1).complains("Operation not permitted");
    for name in ["out", "live/made"] {
        assert_eq!(folder.read(name), b"one\ntwo\nthree\n");
    }
}

#[test]
fn a_named_semaphore_wakes_a_process_that_opened_it_by_name() {
    const SCRIPT: &str = r#"
import ctypes, os, time
libc = ctypes.CDLL(None)
libc.sem_open.restype = ctypes.POINTER(ctypes.c_int)
opened, made = os.pipe()
if os.fork() == 0:
    os.read(opened, 1)
    time.sleep(0.2)
    os._exit(libc.sem_post(libc.sem_open(b"/turn", 0)))
semaphore = libc.sem_open(b"/turn", os.O_CREAT, 0o600, 0)
os.write(made, b".")
print(libc.sem_wait(semaphore))
"#;
    on_gvisor(python(SCRIPT)).run().ok().prints("0\n");
}

#[test]
fn one_large_write_arrives_whole() {
    let script = "import os; [os.write(stream, bytes(900_000)) for stream in (1, 2)]";
    let run = on_gvisor(python(script)).run();
    run.ok().has("stdout.bytes", 900_000).has("stderr.bytes", 900_000);
}

#[test]
fn the_modes_of_its_own_files_have_the_same_effect() {
    const SCRIPT: &str = r#"
import os
def attempt(action):
    try: print(action())
    except OSError as error: print(error.strerror)
for mode in 0, 0o200, 0o444:
    name = f"file{mode}"
    file = os.open(name, os.O_CREAT | os.O_RDWR, mode)
    print(os.write(file, b"text"), os.ftruncate(file, 2), os.pread(file, 9, 0))
    for how in "ra": attempt(lambda: open(name, how).close())
    os.chmod(name, 0o400)
    print(open(name).read())
    os.mkdir(name := f"folder{mode}", mode)
    attempt(lambda: os.listdir(name))
    attempt(lambda: os.mkdir(name + "/inner"))
    os.chmod(name, 0o300)
    open(name + "/inner", "x").close()
    os.remove(name + "/inner")
    os.rmdir(name)
"#;
    for options in ["", "--workspace ."] {
        let job = |folder| python(SCRIPT).options(options).from(folder);
        let folders = [Folder::default(), Folder::default()];
        let plain = job(&folders[0]).run();
        assert!(plain.ok().out().starts_with("4 None b'te'\nPermission denied\n"));
        on_gvisor(job(&folders[1])).run().ok().prints(&plain.stdout);
    }
}

#[test]
fn a_capability_that_the_profile_lacks_is_refused_there_too() {
    let fork = || python("import os; os.fork() or os._exit(0)").options("--boundary gvisor");
    fork().run().ok();
    fork().options("--profile strict").run().exits(1).complains("Operation not permitted");
}

#[test]
fn a_terminal_edits_lines_sends_signals_and_goes_idle() {
    let code = "print('=', input())
try: input()
except KeyboardInterrupt: print('interrupted')
input()";
    let daemon = Daemon::start("slots = 1");
    let mut client = daemon.connect();
    client.submit(json!({
        "argv": ["python3", "-c", code],
        "profile": "gvisor",
        "limits": {"wall_ms": scaled_ms(30_000)},
        "tty": true,
        "stdin": true,
    }));
    for (keys, shown) in [("ax\x7fb\r", "= ab"), ("\x03", "interrupted")] {
        daemon.wait_for_load("idle", 1);
        client.send('I', keys);
        let mut text = String::new();
        while !text.contains(shown) {
            text += &String::from_utf8(client.expect('O')).unwrap();
        }
    }
    let run = client.send('I', "").reply();
    run.has("exit_code", 1).check(run.out().contains("EOFError"), "the end of the input");
}

#[test]
fn the_next_job_finds_a_gvisor_that_has_started_and_no_process_is_left() {
    let daemon = Daemon::start("slots = 1\nparked = 1");
    let kernels = || {
        let all = daemon.builder().tree().into_iter();
        let is_kernel = |it: &Process| it.read("cmdline").contains("\0boot\0");
        all.filter(is_kernel).collect::<Vec<_>>()
    };
    on_gvisor(sh("true")).on(&daemon).run().ok();
    daemon.wait_for_load("parked", 1);
    let parked = wait_for("a gVisor is parked", || kernels().into_iter().next());
    let job = on_gvisor(held("")).on(&daemon).start().ready();
    assert!(parked.is_alive());
    job.finish().ok();
    parked.wait_until_gone();
}

#[test]
fn a_workspace_that_grows_too_far_and_a_small_address_space_end_as_in_a_jail() {
    let (daemon, folder) = (Daemon::start("max_workspace_growth = '1M'"), Folder::default());
    let fill = sh("head -c 8M /dev/zero >big; sleep 30").options("--workspace .");
    on_gvisor(fill).on(&daemon).from(&folder).run().verdict("disk");
    let hog = |size| on_gvisor(program(size)).options("--address-space 32M").run();
    hog("hog 64").prints("ENOMEM\n").has("limits.address_space", 32 * MIB);
    hog("hog 8").prints("ok\n");
}
