//! splice and its kin, which the jail's broker does for the job.

use jaild_tests::*;

const CAT: &str = "import os
while os.splice(0, 1, 1 << 16): pass";

/// Whether a process of the job sleeps in splice.
fn is_splicing(process: &Process) -> bool {
    process.name == "hold_pipe"
        && process.read("syscall").starts_with(&format!("{} ", libc::SYS_splice))
}

#[test]
fn data_passes_through_whole_and_in_order() {
    let input: String = (0..100_000).map(|line| format!("{line}\n")).collect();
    let code = format!("print('before', flush=True)\n{CAT}\nos.write(2, b'after')");
    let run = python(&code).input(input.clone()).run();
    run.ok().prints(format!("before\n{input}")).complains("after").has("denied", json!([]));
    python(CAT).options("--deny splice").run().exits(1).complains("Invalid argument");
}

#[test]
fn sendfile_takes_a_files_own_position() {
    let code = "import os
os.write(source := os.open('a', os.O_RDWR | os.O_CREAT), b'abcdef'); os.lseek(source, 2, 0)
os.sendfile(1, source, None, 3); os.sendfile(1, source, None, 9)";
    python(code).run().ok().prints("cdef");
    let mut client = Daemon::shared().connect();
    client.run(json!({"argv": ["python3", "-c", code], "tty": true})).ok().prints("cdef");
}

#[test]
fn the_output_cap_and_the_end_of_input_hold() {
    let run = python(CAT).input(vec![b'x'; 300_000]).options("--output 1K").run();
    run.ok().has("stdout.bytes", 300_000).has("stdout.truncated", true);
    python(CAT).input("a\n").options("--stdin-end stop").run().verdict("input").prints("a\n");
}

#[test]
fn many_threads_that_wait_in_splice_are_seen_to_wait_for_input() {
    let code = "import os, threading
for _ in range(24): threading.Thread(target=os.splice, args=(0, 1, 1)).start()";
    python(code).input("").options("--stdin-end stop").run().verdict("input");
}

#[test]
fn a_job_that_waits_in_splice_on_its_streams_holds_up_nobody_and_loses_no_output() {
    let daemon = Daemon::start("slots = 2");
    let mut client = daemon.connect();
    let job = json!({"argv": ["/program/hold_pipe"], "stdin": true, "files": [
        {"name": "hold_pipe", "program": true, "size": program_bytes().len()},
    ]});
    client.submit(job).send('F', program_bytes()).send('I', "some input");
    assert_eq!(client.expect('O'), b"ready\n");
    eventually("all three sleep", || {
        daemon.builder().tree().into_iter().filter(is_splicing).count() == 3
    });
    client.send('I', "more input");
    sh("echo other").on(&daemon).run().ok().prints("other\n");
    assert_eq!(client.expect('O'), b"last\n");
    client.send('K', "").reply().verdict("cancelled");
}

#[test]
fn such_a_job_still_dies_with_its_client_and_with_the_daemon() {
    for kills_daemon in [false, true] {
        let daemon = Daemon::start("");
        let mut job = program("hold_pipe").on(&daemon).start().ready();
        job.send("some input");
        let sleepers = wait_for("all three sleep", || {
            let found: Vec<_> = daemon.builder().tree().into_iter().filter(is_splicing).collect();
            (found.len() == 3).then_some(found)
        });
        if kills_daemon {
            daemon.signal(Signal::KILL)
        } else {
            job.signal(Signal::KILL)
        }
        sleepers.iter().for_each(Process::wait_until_gone);
    }
}

/// The kernel's own answers are the expected ones.
#[test]
fn every_pair_of_ends_behaves_as_it_does_outside() {
    let code = include_str!("splice.py");
    let outside = Folder::default();
    let outside = outside.sh(&format!("python3 {}", outside.write("splice.py", code)));
    outside.check(outside.out().lines().count() > 100, "a line for each case");
    python(code).run().ok().prints(&outside.stdout);
}

/// A crash of the broker would be a host's fault, which a job could use to escape its verdict.
#[test]
fn no_arguments_crash_the_broker() {
    let code = format!(
        "import ctypes, os, random, signal, socket
call, choose = ctypes.CDLL(None).syscall, random.Random(1).choice
signal.signal(signal.SIGPIPE, signal.SIG_IGN)
ends = [*os.pipe(), *map(socket.socket.detach, socket.socketpair()), os.open('.', 0), os.eventfd(0),
        os.open('a', os.O_RDWR | os.O_CREAT), call({}, 0)]
for end in ends: os.set_blocking(end, False)
words = [ctypes.c_int64(n) for n in (0, 46, -1, 2**63 - 1)]
values = [0, 0, 1, 8, -1, 2**63, 2**32, *map(ctypes.addressof, words)]
for _ in range({}):
    end, other, any = choose(ends + [-1, 99]), choose(ends + [-100]), lambda: choose(values)
    os.write(ends[1], b'x')
    call(*map(ctypes.c_long, choose([
        ({}, end, any(), other, any(), any(), choose([0, 2, -1])), ({}, end, other, 0, any()),
        ({}, end, any(), any()), ({}, end, 1, 13, any(), any()), ({}, 16, any(), 0),
    ])))",
        libc::SYS_inotify_init1,
        3000 / time_scale().pow(2),
        libc::SYS_splice,
        libc::SYS_sendfile,
        libc::SYS_inotify_add_watch,
        libc::SYS_setsockopt,
        libc::SYS_socket,
    );
    python(&code).run().ok();
}

#[test]
fn what_the_broker_writes_counts_against_the_job() {
    let code = "import os
os.sendfile(os.open('a', os.O_WRONLY | os.O_CREAT), os.open('/dev/zero', 0), None, 50 << 20)";
    python(code).options("--memory 128M").run().ok();
    python(code).options("--memory 32M").run().verdict("memory");
}

fn program_bytes() -> Vec<u8> {
    std::fs::read(program_path("hold_pipe")).unwrap()
}
