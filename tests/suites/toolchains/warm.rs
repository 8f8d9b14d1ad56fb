//! A Python that started before its job came behaves like one that did not.

use jaild_protocol::JOB_PATH;
use jaild_tests::*;

use crate::both_ways::{BothWays, hello, is_warm, programs};
use crate::submission::{Submission, source};

const PROGRAMS: &str = include_str!("samples/warm_or_cold.txt");
const INPUT: &str = "one\r\ntwo\n";

/// The shipped command, with files that jailctl has neither converted nor checked.
fn raw<'a>(submission: &Submission, words: &[&str]) -> Job<'a> {
    let argv = [&["python3", "-E", "-s", "-B", "-u"], words].concat();
    command(&argv).from(&submission.folder).options("--file .:.")
}

#[test]
fn programs_cannot_tell() {
    let both = BothWays::new();
    for (name, words, code) in programs(PROGRAMS) {
        println!("{name}");
        let main = source("main.py", code);
        let run = both.run(|| main.with_arguments(&["-c", "", "é x"]).input(INPUT));
        run.check((run.out() + &run.err()).contains(words), words);
    }
}

#[test]
fn an_input_file_is_seekable_and_leaves_no_other_descriptor() {
    let both = BothWays::new();
    for (name, words) in [("input", "0 ['one\\r\\n', 'two\\n']"), ("process", "'2', '3']")] {
        let (_, _, code) = programs(PROGRAMS).find(|program| program.0 == name).unwrap();
        let main = source("main.py", code).beside("in", INPUT);
        let run = both.run(|| main.job().options("--stdin in"));
        run.check(run.out().contains(words), words);
    }
}

#[test]
fn any_bytes_are_read_as_python_reads_them() {
    let both = BothWays::new();
    let long = format!("{}print('end')", "# padding\n".repeat(9000));
    for (code, status) in [
        (&b""[..], 0),
        (b"\xef\xbb\xbfprint('\xc3\xa9')\r\n1 / 0\r\n", 1),
        (b"# coding: koi8-r\nprint('\xc4\xc1'); 1 / 0", 1),
        (b"# coding: nonsense\n", 1),
        (b"print('\xe9')", 1),
        (b"print(1)\nprint(\0)", 1),
        (long.as_bytes(), 0),
    ] {
        let main = source("main.py", code);
        both.run(|| raw(&main, &["main.py"])).exits(status);
    }
}

#[test]
fn a_script_may_be_anything_that_python_takes() {
    let both = BothWays::new();
    let code = "import sys; print(__file__, sys.argv, sys.path[0], sys.flags, input())";
    let files = source("app/__main__.py", code).and("app/é b.py", code);
    let pack = "python3 -m zipapp app; cd app; python3 -m compileall -bq __main__.py; mv *.pyc ..";
    files.folder.sh(&format!("PATH={JOB_PATH}; {pack}")).exits(0);
    for name in ["app", "app.pyz", "__main__.pyc", "./app/../app/é b.py", "/work/app/é b.py"] {
        both.run(|| raw(&files, &[name, "x"]).input(INPUT)).ok();
    }
    both.run(|| raw(&files, &["missing.py"])).exits(2).complains("can't open file");
}

#[test]
fn limits_give_the_same_verdicts() {
    let both = BothWays::new();
    let threads = "import threading, time\n\
                   for _ in range(20): threading.Thread(target=time.sleep, args=[9], daemon=True).start()";
    for (code, options, limit) in [
        ("held = b'x' * (80 << 20)", "--memory 48M", "memory"),
        ("for _ in range(1 << 33): pass", "--cpu 200ms", "cpu_time"),
        ("import time; time.sleep(99)", "--wall 300ms", "wall_time"),
        (threads, "--pids 4", "pids"),
        ("open('big', 'wb').write(bytes(4 << 20))", "--disk 1M", "disk"),
        ("print('x' * 5000)", "--output 1K", "output"),
    ] {
        let main = source("main.py", code);
        both.run(|| main.job().options(options)).hit(limit);
    }
    let main = source("main.py", "held = b'x' * (300 << 20)");
    both.run(|| main.job().options("--memory 400M")).ok();
}

#[test]
fn the_sample_does_the_same() {
    let both = BothWays::new();
    let sample = source("sample.py", include_str!("samples/sample.py"));
    for (arguments, options, verdict) in [
        ("ask", "--stdin-end stop", "input"),
        ("rest", "--stdin-end stop", "ok"),
        ("hold 150", "", "ok"),
        ("grab", "", "memory"),
        ("recurse", "", "exit"),
        ("fail", "", "exit"),
        ("ask", "--profile strict", "exit"),
        ("hold 1", "--stack 8M --address-space 1G", "ok"),
    ] {
        let arguments: Vec<_> = arguments.split(' ').collect();
        both.run(|| sample.with_arguments(&arguments).options(options).input("ü\n"))
            .verdict(verdict);
    }
}

#[test]
fn start_up_is_charged_but_the_wait_is_not() {
    let both = BothWays::new();
    both.0.wait_for_load("warm", 1);
    std::thread::sleep(std::time::Duration::from_millis(scaled_ms(1100)));
    let main = source("main.py", "import time; print(time.process_time() * 1000)");
    let run = both.warm(|| main.job().options(&format!("--wall {}ms", scaled_ms(1000))));
    let own: f64 = run.ok().out().trim().parse().unwrap();
    // The process's own CPU clock includes the building of its jail.
    run.check(run.number("cpu_ms") > own / 2.0, "the CPU time of its start-up");
    run.check(run.number("memory_peak") > 2.0 * MIB as f64, "the memory of its start-up");
}

#[test]
fn an_unusual_job_starts_cold_every_time() {
    let both = BothWays::new();
    let main = source("main.py", "");
    for options in ["--deny spawn", "--network none", "--env TZ=UTC", "--memory 31M"] {
        assert!((0..2).all(|_| !is_warm(&hello(&both.0, options))), "{options}");
    }
    assert!(is_warm(&hello(&both.0, "--memory 32M")));
    assert!((0..2).all(|_| !is_warm(raw(&main, &["-O", "main.py"]).on(&both.0).run().ok())));
    assert!(!is_warm(main.job().privately(&[]).run().ok()));
}

#[test]
fn a_runtime_serves_only_jobs_that_would_have_started_it_alike() {
    let both = BothWays::new();
    for options in ["--stack 8M", "--address-space 1G", "--env MPLBACKEND=svg", "--profile debug"] {
        let starts = [(); 2].map(|()| is_warm(&hello(&both.0, options)));
        assert_eq!(starts, [false, true], "{options}");
    }
}

#[test]
fn an_administrator_can_turn_it_off() {
    for config in ["warm = 0", "pin_cores = true\nslots = 1"] {
        let daemon = Daemon::start(config);
        assert!((0..2).all(|_| !is_warm(&hello(&daemon, ""))), "{config}");
        assert_eq!(daemon.status()["load"]["warm"], 0);
    }
}

#[test]
fn nothing_carries_over_between_two_warm_jobs() {
    let both = BothWays::new();
    let code = "import builtins, os, random\n\
                marks = ['/work/mark', '/tmp/mark', '/dev/shm/mark']\n\
                assert not any(map(os.path.exists, marks)) and not hasattr(builtins, 'mark')\n\
                builtins.mark = [open(mark, 'w') for mark in marks]\n\
                print(random.random())";
    let main = source("main.py", code);
    let [first, second] = [(); 2].map(|()| both.warm(|| main.job()).ok().out());
    assert_ne!(first, second);
}

#[test]
fn the_fences_hold() {
    let both = BothWays::new();
    let code = "import errno, os, socket\n\
        def attempt(action):\n\
        \x20   try: action(); print('ok')\n\
        \x20   except OSError as error: print(errno.errorcode[error.errno])\n\
        for path in 'mine', '/usr/mine', '/dev/urandom': attempt(lambda: open(path, 'w'))\n\
        attempt(lambda: os.fork() or os._exit(0))\n\
        attempt(socket.socket)\n\
        status = dict(line.split(':', 1) for line in open('/proc/self/status'))\n\
        print(os.getuid(), *(int(status[key], 16) for key in ('CapBnd', 'NoNewPrivs', 'Seccomp')))";
    let main = source("main.py", code);
    both.run(|| main.job()).prints("ok\nEROFS\nEACCES\nok\nok\n1000 0 1 2\n");
    let strict = both.run(|| main.job().options("--profile strict"));
    strict.prints("ok\nEROFS\nEACCES\nEPERM\nEPERM\n1000 0 1 2\n").denied("clone", Some("spawn"));
    let main =
        source("main.py", "import ctypes; ctypes.CDLL(None).unshare(0x10000000)  # CLONE_NEWUSER");
    both.run(|| main.job()).verdict("denied").denied("unshare", None);
}

fn waiting_runtime(daemon: &Daemon) -> Process {
    daemon.wait_for_load("warm", 1);
    let runtimes = || daemon.builder().tree_named("python3");
    eventually("the snapshot has been made", || runtimes().len() == 1);
    runtimes().remove(0)
}

#[test]
fn a_killed_runtime_costs_no_mark() {
    let both = BothWays::new();
    let runtime = waiting_runtime(&both.0);
    runtime.signal(Signal::KILL);
    runtime.wait_until_gone();
    hello(&both.0, "");
    assert!(both.0.log().contains("a warm jail was killed"));
    assert!(is_warm(&hello(&both.0, "")));
}

/// A daemon whose profile `own` has this Python code as its loader, and one job behind it.
fn with_loader(code: &str) -> (Daemon, Folder) {
    let profiles = Folder::default();
    profiles.write("own.toml", format!("extends = 'default'\nwarm.loader = ['-c', {code:?}]"));
    let daemon = Daemon::start(&format!("warm = 1\nprofile_dirs = [{:?}]", profiles.root()));
    hello(&daemon, "--profile own");
    (daemon, profiles)
}

#[test]
fn a_loader_that_fails_or_hangs_gives_a_cold_start() {
    for (code, logged) in [
        ("exit(1)", "ended before it was ready"),
        ("import os; print(1); os.write(3, b'r'); os.read(3, 1)", "wrote output"),
        ("import time; time.sleep(99)", "took over"),
    ] {
        let (daemon, _profiles) = with_loader(code);
        assert!(!is_warm(&hello(&daemon, "--profile own")), "{code}");
        eventually(&format!("it logs {logged:?}"), || daemon.log().contains(logged));
    }
}

#[test]
fn a_loader_that_dies_with_the_program_in_hand_is_the_hosts_fault() {
    let (daemon, _profiles) = with_loader("import os; os.write(3, b'r'); os.read(3, 1); exit(1)");
    source("main.py", "").job().options("--profile own").on(&daemon).run().refused("host");
    assert!(!is_warm(&hello(&daemon, "--profile own")), "the next job starts cold");
}

#[test]
fn a_runtime_that_one_callers_limits_break_stays_warm_for_others() {
    let daemon = Daemon::start("");
    for _ in 0..2 {
        source("main.py", "").job().options("--address-space 1M").on(&daemon).run();
    }
    eventually("it fails", || daemon.log().contains("start cold"));
    hello(&daemon, "");
    assert!(is_warm(&hello(&daemon, "")));
}

#[test]
fn a_reload_drops_the_waiting_runtimes() {
    let both = BothWays::new();
    let runtime = waiting_runtime(&both.0);
    both.0.signal(Signal::HUP);
    runtime.wait_until_gone();
    assert!(!is_warm(&hello(&both.0, "")));
}

#[test]
fn no_change_to_its_installation_is_missed() {
    let site = Folder::inside("/var/tmp");
    let setup = "set -e; umask 022; chmod 755 .; mkdir profiles
        /usr/bin/python3 -m venv --without-pip env
        ln -s env/lib/*/site-packages packages; echo 'import sys; sys.note = 1' >packages/a.pth";
    site.sh(setup).exits(0);
    site.write("main.py", "import sys; print(sys.note)");
    let (env, python) = (site.path("env"), site.path("env/bin/python"));
    let profile = format!("extends = 'default'\nexecute = [{env:?}]\nwarm.command = [{python:?}]");
    site.write("profiles/default.toml", profile);
    let daemon = Daemon::start(&format!("warm = 1\nprofile_dirs = [{:?}]", site.path("profiles")));
    let run =
        || command(&[&python, "main.py"]).from(&site).options("--file main.py").on(&daemon).run();
    // A runtime starts cold if files changed in the 5 s before it, which would hide the first case.
    std::thread::sleep(std::time::Duration::from_secs(5));
    run().ok().prints("1\n");
    for (file, note) in [("packages/a.pth", 2), ("packages/b.pth", 3)] {
        daemon.wait_for_load("warm", 1);
        site.sh(&format!("echo 'import sys; sys.note = {note}' >new; mv new {file}")).exits(0);
        run().ok().has("warm", true).prints(format!("{note}\n"));
    }
}
