//! What a job reads on stdin.

use jaild_tests::*;

fn eight_megabytes() -> Vec<u8> {
    (0..=250).collect::<Vec<u8>>().repeat((8 << 20) / 251)
}

#[test]
fn a_large_input_passes_through_cat_unchanged() {
    let input = eight_megabytes();
    command(&["cat"]).options("--output 8M").input(input.clone()).run().ok().prints(input);
}

#[test]
fn a_job_need_not_read_its_input() {
    command(&["true"]).input(eight_megabytes()).run().ok();
    command(&["true"]).start().wait().ok();
}

#[test]
fn a_file_as_input_is_seekable_and_stays_as_it_was() {
    let folder = Folder::made_by("printf abcdef >in");
    let job = python("import os; os.lseek(0, 4, 0); print(os.read(0, 9), os.listdir())");
    job.options("--stdin in").from(&folder).run().ok().prints("b'ef' []\n");
    sh("cat /dev/stdin; echo more >&0").options("--stdin in").from(&folder).run().prints("abcdef");
    assert_eq!(folder.read("in"), b"abcdef");
}

#[test]
fn a_missing_input_file_is_refused() {
    sh("echo ran").options("--stdin absent.txt").run().refused("request").says("absent.txt");
}

#[test]
fn with_n_the_job_gets_no_input_and_a_loop_keeps_its_own() {
    let (jailctl, socket) = (binary("jailctl"), Daemon::shared().socket());
    let each = format!("'{jailctl}' --socket '{socket}' run -n -- sh -c \"cat; echo got $line\"");
    let run = Folder::default().sh(&format!("seq 3 | while read line; do {each}; done"));
    run.exits(0).prints("got 1\ngot 2\ngot 3\n");
}

#[test]
fn stop_ends_a_wait_for_input_that_will_never_come() {
    let two_reads = || sh("read a; echo $a; read b; echo done");
    for input in ["1\n", "1"] {
        let run = two_reads().input(input).options("--stdin-end stop").run();
        run.verdict("input")
            .exits(137)
            .prints("1\n")
            .says("a 2nd input, but was given only 1 line");
    }
    two_reads().input("1\n2\n").options("--stdin-end stop").run().ok().prints("1\ndone\n");
    two_reads().input("1\n").run().ok().prints("1\ndone\n");
    sh("cat | cat").options("--stdin-end stop").run().verdict("input").says("given none");
}

#[test]
fn stop_spares_a_job_that_is_asleep_or_reads_something_else() {
    for script in ["sleep 0.3 | cat", "exec 3<&0; cat <&3 & sleep 0.3"] {
        sh(script).options("--stdin-end stop").run().ok();
    }
}

#[test]
fn a_job_that_reopens_its_input_still_meets_its_clock() {
    let daemon = Daemon::start("");
    let wall = format!("--wall {}ms", scaled_ms(1000));
    let mut job = program("reopen_input").options(&wall).on(&daemon).start().ready();
    job.send(&"x".repeat(120_000));
    job.wait().verdict("wall_time").has("signal", "SIGKILL");
}

#[test]
fn typed_input_comes_at_each_wait_and_is_signed_in_stdout() {
    let script = "while printf '>'; read line; do echo \"$line\"; done; printf \"$line\"";
    for (unit, expected) in [("line", ">|a b\n>|c\n>||d"), ("word", ">||a b\n>|c\n>||d")] {
        let typed = json!({"unit": unit, "sign": "|"});
        let job = json!({"argv": ["sh", "-c", script], "stdin_size": 7, "typed_input": typed});
        let mut client = Daemon::shared().connect();
        client.submit(job).send('F', "a b\nc\nd").reply().ok().prints(expected);
    }
}

/// It discards what was typed ahead, and then gives the user ten minutes to answer.
const TIMED_QUIZ: &str = "
import os, select
def poll(seconds):
    watched = select.poll()
    watched.register(0, select.POLLIN)
    return watched.poll(seconds * 1000)
for is_ready in (poll, lambda seconds: select.select([0], [], [], seconds)[0]) * 2:
    while is_ready(0.03) and os.read(0, 9): pass
    os.write(1, b'?')
    is_ready(600)
    os.write(1, os.read(0, 9))
";

#[test]
fn typed_input_waits_for_a_short_timeout_also_after_a_long_one() {
    let typed = json!({"unit": "line", "sign": "|"});
    let job = json!({"argv": ["python3", "-c", TIMED_QUIZ], "stdin_size": 8, "typed_input": typed});
    let mut client = Daemon::shared().connect();
    client.submit(job).send('F', "a\nb\nc\nd\n").reply().ok().prints("?|a\n?|b\n?|c\n?|d\n");
}

/// Each line is read by a new thread, which init finds only behind threads that are slow to look at.
const SLOW_TO_LOOK_AT: &str = "
import os, select, sys, threading
watchers, files = map(int, sys.argv[1:])
epoll = select.epoll()
for file in [os.eventfd(0) for _ in range(files)]:
    for number in range(400, 600):
        epoll.register(os.dup2(file, number), select.EPOLLIN)
threading.stack_size(1 << 18)
for _ in range(watchers):
    threading.Thread(target=epoll.poll, args=(None, 1), daemon=True).start()
for _ in range(int(os.environ['LINES'])):
    reader = threading.Thread(target=os.read, args=(0, 1))
    reader.start()
    reader.join()
";

#[test]
fn a_job_that_makes_typing_costly_still_meets_its_clock() {
    let run = |watchers: &str, files: &str, lines: usize| {
        let job = json!({
            "argv": ["python3", "-c", SLOW_TO_LOOK_AT, watchers, files],
            "env": {"LINES": lines.to_string()},
            "limits": {"wall_ms": scaled_ms(700)},
            "stdin_size": lines,
            "typed_input": {"unit": "line", "sign": "|"},
        });
        Daemon::shared().connect().submit(job).send('F', "\n".repeat(lines)).reply()
    };
    run("2", "0", 3).ok().prints("|||");
    // The looks would be credited until the host is blamed.
    run("4", "50", 5000).verdict("wall_time");
    // One look would keep init from the supervisor.
    run("50", "300", 5000).verdict("wall_time");
}

#[test]
fn a_typed_line_that_outgrows_the_pipe_gets_one_sign() {
    let input = "x".repeat(200_000) + "\nend";
    let typed = json!({"unit": "line", "sign": "|"});
    let job = json!({"argv": ["wc", "-c"], "stdin_size": input.len(), "typed_input": typed});
    Daemon::shared().connect().submit(job).send('F', input).reply().ok().prints("|||200004\n");
}
