//! Jobs with `tty` that wait for keys, and so hold no slot.

use jaild_tests::*;

/// One job with a terminal, and what it has sent so far.
struct Terminal {
    client: Client,
    unread: String,
    is_idle: bool,
}

fn job(argv: &[&str], limits: Value) -> Value {
    json!({"argv": argv, "tty": true, "stdin": true, "announce_idle": true, "limits": limits})
}

fn script(code: &str) -> Value {
    job(&["python3", "-c", code], json!({"memory": 128 * MIB, "cpu_ms": scaled_ms(60_000)}))
}

impl Terminal {
    fn open(daemon: &Daemon, job: Value) -> Self {
        let mut client = daemon.connect();
        client.submit(job);
        Self { client, unread: String::new(), is_idle: false }
    }

    #[track_caller]
    fn until(&mut self, is_done: impl Fn(&Self) -> bool) -> &mut Self {
        while !is_done(self) {
            let (letter, payload) = self.client.receive().unwrap();
            let text = String::from_utf8(payload).unwrap();
            match letter {
                'O' => self.unread += &text,
                'Z' => {
                    self.is_idle ^= true;
                    assert_eq!(text, json!({"idle": self.is_idle}).to_string());
                }
                _ => assert_eq!(letter, 'W', "{text} after {:?}", self.unread),
            }
        }
        self
    }

    #[track_caller]
    fn idle(&mut self) -> &mut Self {
        self.until(|it| it.is_idle)
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        self.until(|it| it.unread.contains(text));
        self.unread = self.unread.split_once(text).unwrap().1.into();
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.client.send('I', keys);
        self
    }
}

const DOUBLER: &str = "while True: print('=', 2 * int(input()))";

#[test]
fn waiting_terminals_leave_the_slot_to_others_and_answer_while_it_is_taken() {
    let daemon = Daemon::start("slots = 1\nmemory = '400M'");
    let mut lab: Vec<_> = (0..6).map(|_| Terminal::open(&daemon, script(DOUBLER))).collect();
    lab.iter_mut().for_each(|terminal| _ = terminal.idle());
    let load = daemon.status()["load"].take();
    assert_eq!((&load["idle"], &load["running"]), (&json!(6), &json!(0)));
    assert!(execute(daemon.jailctl().arg("status")).out().contains("6 idle"));

    let holder = held("").options("--memory 64M").on(&daemon).start().ready();
    let queued = sh("echo last").options("--memory 64M").on(&daemon).start();
    daemon.wait_for_load("waiting", 1);
    for terminal in &mut lab {
        terminal.types("21\r").until(|it| !it.is_idle).shows("= 42").idle();
    }
    holder.finish().ok();
    queued.finish().ok().prints("last\n");
    lab[0].client.send('K', "").reply().verdict("cancelled");
    lab[1].types("").client.reply().has("exit_code", 1);
    drop(lab);
    daemon.wait_for_load("memory_reserved", 0);
}

#[test]
fn a_job_keeps_its_slot_unless_it_waits_at_a_terminal_and_the_host_allows_it() {
    let sleeper = job(&["sh", "-c", "echo ready; sleep 0.3"], json!({}));
    let reader = job(&["sh", "-c", "echo ready; timeout --foreground 0.3 cat; true"], json!({}));
    for (config, job, idles) in
        [("", &reader, true), ("", &sleeper, false), ("terminals = 0", &reader, false)]
    {
        let daemon = Daemon::start(config);
        let mut client = daemon.connect();
        client.submit(job.clone());
        let letters = std::iter::repeat_with(|| client.receive().unwrap().0);
        let letters: String = letters.take_while(|letter| *letter != 'R').collect();
        assert_eq!(letters.contains('Z'), idles, "{config} {job}: {letters}");
    }
}

#[test]
fn a_client_that_did_not_ask_hears_nothing_of_it() {
    let daemon = Daemon::start("slots = 1");
    let mut client = daemon.connect();
    client.submit(json!({"argv": ["sh", "-c", "read line"], "tty": true, "stdin": true}));
    daemon.wait_for_load("idle", 1);
    assert_eq!(client.send('I', "\r").expect('O'), b"\r\n");
    client.expect('R');
}

#[test]
fn shells_and_prompts_count_as_waiting() {
    let daemon = Daemon::start("slots = 1");
    for (argv, keys, answer) in [
        (&["bash", "--norc"][..], "echo $((6 * 7))\r", "42"),
        (&["python3", "-q"], "6 * 7\r", "42"),
    ] {
        Terminal::open(&daemon, job(argv, json!({}))).idle().types(keys).shows(answer).idle();
    }
}

/// It waits for a line, while a thread does `work` once the job has been idle for a while.
fn with_timer(work: &str) -> Value {
    script(&format!(
        "import os, threading, time
def work():
    time.sleep({})
    {work}
threading.Thread(target=work).start()
input()",
        time_scale()
    ))
}

#[test]
fn a_job_that_wakes_by_itself_gets_its_whole_memory_limit_and_no_more() {
    let daemon = Daemon::start("slots = 1\nidle_memory = '100M'");
    let mut fits = Terminal::open(&daemon, with_timer("print(len(b'x' * (90 << 20)) >> 20, 'MB')"));
    let mut greedy = Terminal::open(&daemon, with_timer("b'x' * (200 << 20)"));
    greedy.idle();
    fits.idle().shows("90 MB").types("\r").client.reply().ok();
    greedy.client.reply().verdict("memory");
}

#[test]
fn a_job_gets_no_verdict_only_where_its_hold_may_have_failed_it() {
    let allocates = with_timer(
        "threading.excepthook = lambda _: os._exit(1)
    os.posix_fallocate(os.open('large', os.O_RDWR | os.O_CREAT), 0, 40 << 20); os._exit(0)",
    );
    let fails = with_timer("kept = b'x' * (5 << 20); os._exit(1)");
    let (tight, roomy) =
        (Daemon::start("idle_memory = '100M'"), Daemon::start("idle_memory = '1G'"));
    let mut jobs = [(&tight, &allocates), (&tight, &fails), (&roomy, &allocates)]
        .map(|(daemon, job)| Terminal::open(daemon, job.clone()));
    let [outgrown, grown, unheld] = jobs.each_mut().map(|job| job.idle().client.reply());
    // On v1 the syscall fails, unless the job is woken before it gets that far.
    if tight.status()["host"]["cgroup_version"] == 1 && outgrown.result["verdict"] != "ok" {
        outgrown.refused("host").says("idle_memory");
    } else {
        outgrown.ok();
    }
    grown.verdict("exit");
    unheld.ok();
}

#[test]
fn a_woken_terminal_waits_for_its_reader_only_past_a_quarter_of_the_spool() {
    let flood = "read _; head -c 4000000 /dev/zero; read _";
    for (spool, buffered) in [(64, 3 * MIB), (4, MIB)] {
        let daemon = Daemon::start(&format!("spool = '{spool}M'"));
        let mut terminal =
            Terminal::open(&daemon, job(&["sh", "-c", flood], json!({"output": 8 * MIB})));
        terminal.idle().types("\r");
        let used = || daemon.status()["load"]["spool_used"].as_u64().unwrap();
        eventually("its output is buffered", || used() >= buffered);
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert!(used() <= spool * MIB / 4 + 64 * KIB);
        terminal.types("\r").client.reply().ok().has("stdout.bytes", 4_000_004);
        daemon.wait_for_load("spool_used", 0);
    }
}

#[test]
fn terminals_that_woke_by_themselves_go_idle_again_while_they_take_turns() {
    let daemon = Daemon::start("slots = 1");
    let bursts = "import select, time
for _ in range(2):
    select.select([0], [], [], 1.2)
    end = time.process_time() + 0.03
    while time.process_time() < end: pass
print('done'); input()";
    let mut lab = [(); 4].map(|()| Terminal::open(&daemon, script(bursts)));
    lab.iter_mut().for_each(|terminal| _ = terminal.idle());
    let holder = held("").on(&daemon).start().ready();
    lab.iter_mut().for_each(|terminal| _ = terminal.shows("done").idle());
    holder.finish().ok();
}

#[test]
fn jobs_that_fake_a_wait_share_one_spare_slot_and_keys_still_get_through() {
    let daemon = Daemon::start("slots = 1");
    let mut honest = Terminal::open(&daemon, script(DOUBLER));
    let spin = || Terminal::open(&daemon, with_timer("print('spinning'); any(iter(int, 1))"));
    let mut fakes = [spin(), spin(), spin()];
    honest.idle();
    fakes.iter_mut().for_each(|fake| _ = fake.idle());
    let holder = held("").on(&daemon).start().ready();
    fakes.iter_mut().for_each(|fake| _ = fake.shows("spinning").until(|it| !it.is_idle));
    honest.types("4\r").shows("= 8");
    let spinners = daemon.builder().tree_named("python3");
    let cpu_ns = || -> u64 {
        let threads = spinners
            .iter()
            .flat_map(|it| std::fs::read_dir(format!("/proc/{}/task", it.pid)).unwrap());
        let counts = threads
            .map(|it| std::fs::read_to_string(it.unwrap().path().join("schedstat")).unwrap());
        counts.map(|it| it.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let (began, before) = (std::time::Instant::now(), cpu_ns());
    std::thread::sleep(std::time::Duration::from_secs(1));
    let cores = (cpu_ns() - before) as f64 / began.elapsed().as_nanos() as f64;
    assert!(cores > 0.0 && cores < 1.3, "they had {cores} cores");
    holder.finish().ok();
    for fake in &mut fakes {
        fake.client.send('K', "").reply().verdict("cancelled");
    }
}

#[test]
fn a_key_waits_for_memory_with_the_wall_clock_stopped() {
    let daemon = Daemon::start("slots = 1\nmemory = '300M'");
    let wall = scaled_ms(1500);
    let limits = json!({"memory": 200 * MIB, "wall_ms": wall});
    let reader = job(&["sh", "-c", "read line; echo got $line"], limits);
    let mut woken = Terminal::open(&daemon, reader.clone());
    let mut control = Terminal::open(&daemon, reader);
    woken.idle();
    control.idle();
    let holder = held("").options("--memory 200M").on(&daemon).start().ready();
    woken.types("it\r");
    control.client.reply().verdict("wall_time").says("input");
    assert_eq!(daemon.status()["load"]["idle"], 1);
    holder.finish().ok();
    let run = woken.client.reply();
    run.ok().prints("it\r\ngot it\r\n");
    assert!(run.result["wall_ms"].as_f64().unwrap() > wall as f64, "{run}");
}

#[test]
fn each_bound_has_its_refusal() {
    let cat = |memory| job(&["cat"], json!({"memory": memory * MIB}));
    let batch = |memory| json!({"argv": ["true"], "limits": {"memory": memory * MIB}});
    for (config, next, cause) in [
        ("terminals = 1", cat(64), "raise `terminals`"),
        ("idle_memory = '8M'", cat(64), "raise `idle_memory`"),
        ("memory = '200M'", batch(200), "does not fit beside"),
    ] {
        let daemon = Daemon::start(config);
        let mut first = Terminal::open(&daemon, cat(64));
        first.idle();
        daemon.connect().run(next.clone()).refused("busy").says(cause);
        daemon.connect().run(batch(64)).ok();
        first.types("").client.reply().ok();
        daemon.connect().submit(next).send('I', "").reply().ok();
    }
}

#[test]
fn an_idle_job_outlasts_a_reload_and_a_drain_waits_for_it() {
    let daemon = Daemon::start("slots = 1");
    let mut terminal = Terminal::open(&daemon, script(DOUBLER));
    terminal.idle();
    daemon.signal(Signal::HUP);
    eventually("it has reloaded", || daemon.log().contains("reloaded"));
    terminal.types("1\r").shows("= 2").idle();
    daemon.signal(Signal::TERM);
    eventually("it drains", || daemon.log().contains("draining"));
    terminal.types("2\r").shows("= 4").idle().types("\x03").client.reply().has("signal", "SIGINT");
    assert_eq!(daemon.wait().status, Some(0));
}
