//! A Python that is forked from a snapshot behaves like one that started afresh.

use jaild_tests::*;

use crate::both_ways::{forked, is_forked, programs, same_as_cold};
use crate::submission::{Submission, source};

const PROGRAMS: &str = include_str!("samples/forked_or_cold.txt");
const SLOW_MS: f64 = 300.0;
const BALLAST_MB: u64 = 40;

#[test]
fn programs_that_import_cannot_tell() {
    for (name, words, code) in programs(PROGRAMS) {
        println!("{name}");
        let (main, daemon) = (source("main.py", code), Daemon::start(""));
        let job = || main.job().input("3 1 2\n");
        let run = same_as_cold(job(), forked(&daemon, job));
        run.check((run.out() + &run.err()).contains(words), words);
    }
}

#[test]
fn random_numbers_are_each_forks_own() {
    let daemon = Daemon::start("");
    let code = "import numpy as np, random, tempfile, uuid, secrets, os, multiprocessing\n\
                print(np.random.rand(), np.random.default_rng().random(), random.random(), uuid.uuid4(),\n\
                tempfile.mktemp(), secrets.token_hex(), os.urandom(8).hex(), hash(multiprocessing.current_process().authkey))";
    let main = source("main.py", code);
    let [first, second] = [(); 2].map(|()| forked(&daemon, || main.job()).ok().out());
    let pairs: Vec<_> = first.split_whitespace().zip(second.split_whitespace()).collect();
    assert!(pairs.len() == 8 && pairs.iter().all(|(one, other)| one != other), "{pairs:?}");
}

#[test]
fn a_students_own_file_wins_over_what_was_imported_ahead() {
    let daemon = Daemon::start("");
    let plain = source("main.py", "import statistics\nprint(statistics.Decimal)");
    forked(&daemon, || plain.job()).prints("<class 'decimal.Decimal'>\n");
    let own = plain.and("decimal.py", "Decimal = 'mine'");
    let run = own.job().on(&daemon).run();
    run.ok().prints("mine\n").has("warm", true).check(!is_forked(&run), "a cold start");
}

/// A virtual environment whose module `course` is slow and large, and may be imported ahead.
struct Site {
    daemon: Daemon,
    folder: Folder,
}

impl Site {
    fn new(more: &str) -> Self {
        let folder = Folder::inside("/var/tmp");
        let setup = "set -e; umask 022; chmod 755 .; mkdir profiles
            /usr/bin/python3 -m venv --without-pip env; ln -s env/lib/*/site-packages packages";
        folder.sh(setup).exits(0);
        let course = format!(
            "import os, time\nloaded_by = os.urandom(8).hex()\nversion = 1\nballast = b'x' * ({BALLAST_MB} << 20)\n\
             end = time.process_time() + {SLOW_MS} / 1000\nwhile time.process_time() < end: pass\n{more}\n"
        );
        folder.write("packages/extra.py", &course);
        folder.write("packages/course.py", course);
        let (env, python) = (folder.path("env"), folder.path("env/bin/python"));
        let profile = format!(
            "extends = 'default'\nexecute = [{env:?}]\n[language]\nextends = 'python'\ntool = {python:?}\n\
             [warm]\ncommand = [{python:?}, '-E', '-s', '-B', '-u']\npreload = ['course', 'extra', 'os']"
        );
        folder.write("profiles/course.toml", profile);
        let daemon = Daemon::start(&format!("profile_dirs = [{:?}]", folder.path("profiles")));
        // No runtime trusts files that changed in the 5 s before it.
        std::thread::sleep(std::time::Duration::from_secs(5));
        Self { daemon, folder }
    }

    fn run(&self, program: &Submission, options: &str) -> Run {
        program.job().options("--language course").options(options).on(&self.daemon).run()
    }

    fn fork(&self, program: &Submission) -> Run {
        eventually("a job is forked", || is_forked(&self.run(program, "")));
        self.run(program, "")
    }
}

#[test]
fn imports_are_made_once_and_count_against_each_job() {
    let site = Site::new("");
    let main = source("main.py", "import course\nprint(course.loaded_by)\ncourse.loaded_by = 0");
    let run = site.fork(&main);
    site.run(&main, "").has("forked", true).prints(run.out());
    run.check(
        run.number("cpu_ms") >= SLOW_MS && run.number("wall_ms") >= SLOW_MS,
        "the imports' time",
    );
    run.check(run.number("memory_peak") >= (BALLAST_MB * MIB) as f64, "the imports' memory");

    let hog = source("main.py", "import course\nheld = b'y' * (90 << 20)");
    site.run(&hog, "--memory 120M").has("forked", true).verdict("memory");
    site.run(&hog, "--memory 160M").has("forked", true).ok();
    let sleeper = source("main.py", "import course, time\ntime.sleep(0.85)");
    site.run(&sleeper, "--wall 1s").has("forked", true).verdict("wall_time");
    for (options, verdict) in
        [("--memory 40M", "memory"), ("--cpu 200ms", "cpu_time"), ("--wall 200ms", "wall_time")]
    {
        let run = site.run(&main, options);
        run.verdict(verdict).check(!is_forked(&run), "a cold start");
    }

    // Only a program that starts with the import gets it made ahead.
    let late = source(
        "main.py",
        "import os\nos.environ['A'] = ''\nimport course\nprint(course.loaded_by)",
    );
    assert_ne!(site.run(&late, "").ok().out(), run.out());
}

#[test]
fn a_snapshot_grows_by_what_many_jobs_import_too() {
    let site = Site::new("");
    let both = source("main.py", "import extra, course\nprint(extra.loaded_by)");
    eventually("both are imported ahead", || {
        site.run(&both, "").out() == site.run(&both, "").out()
    });
    let one = source("main.py", "import course, sys\nprint('extra' in sys.modules)");
    site.run(&one, "").has("forked", true).prints("False\n");
}

#[test]
fn a_library_that_is_edited_in_place_is_picked_up() {
    let site = Site::new("");
    let main = source("main.py", "import course\nprint(course.version)");
    site.fork(&main).prints("1\n");
    site.folder.sh("echo 'version = 2' >>packages/course.py").exits(0);
    site.run(&main, "").ok().prints("2\n");
    site.fork(&main).prints("2\n");
}

#[test]
fn an_import_that_leaves_more_than_memory_is_never_made_ahead() {
    let cases = [
        ("log = open('/dev/null')", "left a file open"),
        ("import _thread; _thread.start_new_thread(time.sleep, (99,))", "left a thread running"),
        ("import mmap; shared = mmap.mmap(-1, 1)", "shared or replaced"),
        ("import sys; print('welcome', file=sys.stderr)", "welcome"),
    ];
    std::thread::scope(|scope| {
        for (more, logged) in cases {
            scope.spawn(move || {
                let (site, main) =
                    (Site::new(more), source("main.py", "import course\nprint(course.loaded_by)"));
                let first = site.run(&main, "").ok().out();
                eventually(logged, || site.daemon.log().contains(logged));
                let later = [(); 2].map(|()| site.run(&main, "").ok().out());
                assert!(first != later[0] && later[0] != later[1], "{more}");
            });
        }
    });
}

#[test]
fn a_job_with_a_mount_is_forked_too() {
    let daemon = Daemon::start("");
    let main = source("main.py", "import json\nprint(json.load(open('/data/a.json')))")
        .beside("data/a.json", "[1]");
    forked(&daemon, || main.job().options("--mount data:/data")).prints("[1]\n");
    // Here it could replace the runtime.
    let over_path =
        main.job().options("--mount data:/data --mount data:/usr/local/bin").on(&daemon).run();
    over_path.prints("[1]\n").check(!is_forked(&over_path), "a cold start");
}

/// Each `execve` has new keys, so only a fork goes without.
#[test]
#[cfg(target_arch = "aarch64")]
fn pointer_authentication_is_off_in_a_fork_and_on_in_its_children() {
    let daemon = Daemon::start("");
    let keys = "import ctypes; print(ctypes.CDLL(None).prctl(61, 0, 0, 0, 0))";
    let code = format!("{keys}\nimport subprocess\nsubprocess.run(['python3', '-c', {keys:?}])");
    let main = source("main.py", &code);
    let has_keys = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" paca");
    forked(&daemon, || main.job()).ok().prints(if has_keys { "0\n15\n" } else { "-1\n-1\n" });
}

#[test]
fn the_programs_that_a_fork_starts_are_ordinary() {
    let daemon = Daemon::start("");
    let code = "import subprocess\nfor _ in 1, 2: subprocess.run('grep -m1 stack /proc/self/maps; env | grep LD_', shell=True)";
    let main = source("main.py", code);
    let lines: Vec<_> =
        forked(&daemon, || main.job()).ok().out().lines().map(String::from).collect();
    assert!(lines.len() == 2 && lines[0] != lines[1], "{lines:?}");
}
