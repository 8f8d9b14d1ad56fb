//! Typed input comes at the same waits behind either boundary.

use jaild_tests::*;

/// Checks that a program which prints `?` and copies a line gets each line right after its prompt.
fn prompts_before_each_line(daemon: &Daemon, argv: &[&str], lines: usize) {
    for profile in ["default", "gvisor"] {
        let input = "a\n".repeat(lines);
        let job = json!({
            "argv": argv,
            "profile": profile,
            "env": {"LINES": lines.to_string()},
            "limits": {"wall_ms": scaled_ms(30_000), "cpu_ms": scaled_ms(30_000)},
            "stdin_size": input.len(),
            "typed_input": {"unit": "line", "sign": "|"},
        });
        let run = daemon.connect().submit(job).send('F', input).reply();
        run.ok().has("boundary", profile.replace("default", "jail")).prints("?|a\n".repeat(lines));
    }
}

/// Its event loop watches the input all the while, also during `pause`.
fn node(pause: &str) -> String {
    format!(
        "const io = require('readline/promises').createInterface(process.stdin, process.stdout);
        (async () => {{
            for (let left = process.env.LINES; left--;) {{ console.log(await io.question('?')); {pause} }}
            process.exit();
        }})()"
    )
}

#[test]
fn an_event_loop_gets_no_line_while_it_is_busy() {
    let works = "for (const from = process.cpuUsage(); process.cpuUsage(from).user < 6e5;) for (let i = 1e7; i--;);";
    let blocks = "require('child_process').execSync('sleep 0.4')";
    for pause in [works, blocks] {
        prompts_before_each_line(Daemon::shared(), &["node", "-e", &node(pause)], 2);
    }
}

#[test]
fn a_wait_with_a_short_timeout_runs_out_first() {
    let timer = node("await new Promise(done => setTimeout(done, 30))");
    prompts_before_each_line(Daemon::shared(), &["node", "-e", &timer], 2);
    let discards = "import os, select\nfor _ in range(2):
        while select.select([0], [], [], 0.03)[0] and os.read(0, 9): pass
        print(input('?'))";
    prompts_before_each_line(Daemon::shared(), &["python3", "-c", discards], 2);
}

/// Debian 13's Node.js always has such a timer, for its garbage collector.
#[test]
fn a_distant_timer_does_not_end_the_waits_for_near_ones() {
    let near = node("await new Promise(done => setTimeout(done, 30))");
    let both = format!("setTimeout(() => 0, 600_000); {near}");
    prompts_before_each_line(Daemon::shared(), &["node", "-e", &both], 3);
}

#[test]
fn a_timer_that_never_stops_holds_no_line_back() {
    let ticking = format!("setInterval(() => 0, 5); {}", node(""));
    prompts_before_each_line(Daemon::shared(), &["node", "-e", &ticking], 200);
}

#[test]
fn a_program_that_has_left_its_event_loop_gets_its_lines() {
    let script = "import select\nwith select.epoll() as loop: loop.register(0); loop.poll(0)
for _ in range(2): print(input('?'))";
    prompts_before_each_line(Daemon::shared(), &["python3", "-c", script], 2);
}

#[test]
fn a_second_epoll_set_does_not_hide_the_event_loop() {
    let script = "import os, select, time
loop, other = select.epoll(), select.epoll()
loop.register(0)
for _ in range(2):
    os.write(1, b'?'); loop.poll(); os.write(1, os.read(0, 2))
    other.register(0); other.unregister(0); time.sleep(0.4)";
    prompts_before_each_line(Daemon::shared(), &["python3", "-c", script], 2);
}

#[test]
fn a_reader_that_always_has_a_timeout_still_waits_for_its_pipeline() {
    let reader = "import os, select
for _ in range(4): os.write(1, b'?'); select.select([0], [], [], 99); os.write(1, os.read(0, 2))";
    let slow_cat = "import os
while data := os.read(0, 99): sum(range(300_000)); os.write(1, data)";
    let argv = ["sh", "-c", r#"python3 -Sc "$0" | python3 -Sc "$1""#, reader, slow_cat];
    prompts_before_each_line(Daemon::shared(), &argv, 4);
}

#[test]
fn a_long_input_moves_no_prompt_on_a_busy_host() {
    let host = BusyHost::start("", 1);
    let pipeline = "for _ in $(seq $LINES); do printf ?; read line; echo $line; done | cat";
    prompts_before_each_line(&host.daemon, &["sh", "-c", pipeline], 1500);
    prompts_before_each_line(&host.daemon, &["node", "-e", &node("")], 1500);
}

#[test]
fn each_of_many_typed_lines_waits_for_the_answer_to_the_last_and_costs_the_job_no_time() {
    // As on gVisor, each line is awaited by another thread of the host than the last.
    const TWO_READERS: &str = "
import os, threading
turns = threading.Semaphore(1), threading.Semaphore(0)
def copy(own):
    while turns[own].acquire() and os.write(1, os.read(0, 2)): turns[1 - own].release()
    os._exit(0)
threading.Thread(target=copy, args=[1]).start()
copy(0)";
    for (profile, argv, lines) in
        [("gvisor", &["cat"][..], 4000), ("default", &["python3", "-c", TWO_READERS], 999)]
    {
        let input = "a\n".repeat(lines);
        let job = json!({
            "argv": argv,
            "profile": profile,
            "limits": {"wall_ms": scaled_ms(30_000), "cpu_ms": scaled_ms(30_000)},
            "stdin_size": input.len(),
            "typed_input": {"unit": "line", "sign": "|"},
        });
        let run = Daemon::shared().connect().submit(job).send('F', input).reply();
        run.ok().prints("|a\n".repeat(lines) + "|");
        let charged = run.number("wall_ms") - run.number("starved_ms");
        let own = 3.0 * run.number("cpu_ms") + scaled_ms(300) as f64;
        run.check(charged < own, "a wall clock that leaves out the waits for init");
    }
}

#[test]
fn on_a_part_of_a_core_typed_input_is_held_back_no_longer() {
    let job = json!({
        "argv": ["sh", "-c", "while :; do :; done & read line; echo $line"],
        "profile": "gvisor",
        "limits": {"wall_ms": scaled_ms(2000), "cpus": 0.1},
        "stdin_size": 2,
        "typed_input": {"unit": "line", "sign": "|"},
    });
    Daemon::shared().connect().submit(job).send('F', "a\n").reply().ok().prints("|a\n");
}
