//! Large course data: held once, shared where the host can, and with the marks that copies give.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use jaild_tests::{Background, Daemon, Run, eventually, execute};

use crate::class::{Class, each, mark_of};
use crate::work::counted;

/// Just over what is shared.
const SIZE: u64 = 17 << 20;

impl Class {
    /// A file of zeros behind one line.
    fn large(self, name: &str, line: &str, size: u64) -> Self {
        self.write(name, format!("{line}\n"));
        let file = File::options().append(true).open(self.0.path(name)).unwrap();
        file.set_len(size).unwrap();
        self
    }
}

/// The run, and jailctl's peak RSS in MB.
fn measured(class: &Class, daemon: &Daemon, words: &str) -> (Run, u64) {
    // A fresh parent, since a forked child starts with its parent's peak.
    const WAIT: &str = "import os, sys\n\
        usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2]\n\
        print(usage.ru_maxrss >> 10, file=sys.stderr)";
    let jailctl = class.command(daemon, &format!("--format json {words}"));
    let mut python = Command::new("python3");
    python.args(["-c", WAIT]).arg(jailctl.get_program()).args(jailctl.get_args());
    python.envs(jailctl.get_envs().filter_map(|(key, value)| Some((key, value?))));
    let run = execute(python.current_dir(class.0.root()));
    let peak = run.err().lines().last().unwrap().parse().unwrap();
    (run, peak)
}

#[test]
fn large_data_is_neither_held_in_memory_nor_sent_with_each_case() {
    let class = Class::new("files = ['data.bin']")
        .large("a/data.bin", "first", 120 << 20)
        .case("1", "", "first\n")
        .case("2", "", "first\n")
        .with("ada.sh", "head -n1 data.bin")
        .with("ben.c", "#include <stdlib.h>\nint main() { system(\"head -n1 data.bin\"); }");
    // The first daemon would refuse a job that brought the data. The second shares no folder.
    for config in ["max_upload = '4M'", "mounts = false"] {
        let (run, peak) = measured(&class, &Daemon::start(config), "-j2 ada.sh ben.c");
        mark_of(&run, "ada.sh").has("score", 2);
        mark_of(&run, "ben.c").has("score", 2);
        assert!(peak < 100, "{peak} MB with {config}");
    }
}

#[test]
fn large_inputs_and_answers_are_converted_and_stay_on_disk() {
    let text = "0123456789".repeat(1000);
    let class = Class::new("[[case]]\nname = 'file'\noutput_files = { copy = 'copy.txt' }")
        .case("file", &format!("{text}\n").repeat(110), &format!("{text}\r\n").repeat(110))
        .with("a/copy.txt", format!("\u{feff}{}", format!("{text}\r\n").repeat(110)))
        .large("a/tests/a.in", "a", 60 << 20)
        .large("a/tests/b.in", "b", 60 << 20)
        .with("a/tests/a.out", "a")
        .with("a/tests/b.out", "b")
        .with("ada.sh", "head -n110 | head -c2M | tr -d '\\0' | tee copy");
    let (run, peak) = measured(&class, Daemon::shared(), "ada.sh");
    mark_of(&run, "ada.sh").has("score", 3);
    assert!(peak < 100, "{peak} MB");
}

#[test]
fn a_program_that_treats_the_data_as_its_own_gets_the_same_mark() {
    let class = Class::new("files = ['data']\nlimits = { disk = '1M', memory = '32M' }")
        .large("a/data/big", "first", SIZE)
        .with("a/data/small", "")
        .case("1", "", "first\n")
        .case("2", "", "first\n");
    let daemon = Daemon::start("");
    let mut base = None;
    for (name, script, score, extra_jobs) in [
        ("reads", "cat data/big >/dev/null; head -n1 data/big", 2, 0),
        ("renames", "mv data/big moved && head -n1 moved && rm moved", 2, 0),
        ("lists", "[ \"$(echo data/*)\" = 'data/big data/small' ] && echo first", 2, 0),
        // Only the first case is tried with links.
        ("opens", "head -n1 <>data/big", 2, 1),
        ("overwrites", "head -n1 data/big; echo other 1<>data/big", 2, 1),
        ("finds", "find . -name big -type f | xargs -r head -n1", 2, 1),
        ("wrong", "echo other", 0, 2),
    ] {
        let name = format!("{name}.sh");
        class.write(&name, script);
        let (run, jobs) = counted(&class, &daemon, &format!("-j1 {name}"));
        mark_of(&run, &name).has("score", score);
        // A shell that fails without a word is checked with its hello.
        let hellos = u64::from(name == "opens.sh");
        assert_eq!(jobs, *base.get_or_insert(jobs) + extra_jobs + hellos, "{name}");
    }
}

#[test]
fn a_case_sees_only_its_own_files() {
    let settings = "files = ['open']\n[[case]]\nname = 'hidden/2'\nfiles = ['closed']";
    let class = Class::new(settings)
        .large("a/open", "open", SIZE)
        .large("a/closed", "closed", SIZE)
        .case("1", "", "open\n")
        .case("hidden/2", "", "closed\nopen\n")
        .with("ada.sh", "find /run/course-data -type f | sort | xargs -r head -qn1");
    let [ada] = class.marks(["ada.sh"]);
    assert_eq!(each(&ada, "verdict"), "accepted accepted");
}

#[test]
fn a_build_reads_and_renames_large_data() {
    let class = Class::new("files = ['big']\nbuild = 'sh build.sh'\nrun = 'head -qn1 big made'")
        .large("a/big", "first", SIZE)
        .case("1", "", "first\nfirst\n")
        .with("reads/build.sh", "head -n1 big > made")
        .with("renames/build.sh", "mv big made")
        .with("writes/build.sh", "head -n1 <>big > made")
        .with("finds/build.sh", "find big -type f | xargs -r head -n1 > made")
        .with("fails/build.sh", "false");
    let scores = class.scores(["reads", "renames", "writes", "finds", "fails"]);
    assert_eq!(scores, [1.0, 1.0, 1.0, 1.0, 0.0].map(Some));
}

#[test]
fn data_that_changes_during_the_grading_counts_only_for_the_next_run() {
    let class = Class::new("files = ['big']")
        .large("a/big", "first", SIZE)
        .case("1", "", "first\n")
        .with("ada.sh", "sleep 0.5; head -n1 big")
        .with("ben.sh", "sleep 0.5; head -n1 big # too");
    class.write("tmp/keep", "");
    let (daemon, words) =
        (Daemon::shared(), "-j1 --format json --resume marks.jsonl ada.sh ben.sh");
    let mut command = class.command(daemon, words);
    let mut grading = Background::start(command.env("TMPDIR", class.0.path("tmp")));
    eventually("the first mark", || grading.so_far().out().contains("ada.sh"));
    let mut big = File::options().write(true).open(class.0.path("a/big")).unwrap();
    big.write_all(b"other").unwrap();
    mark_of(&grading.finish(), "ben.sh").has("score", 1);
    assert_eq!(fs::read_dir(class.0.path("tmp")).unwrap().count(), 1);
    mark_of(&class.run(words), "ben.sh").has("score", 0);
}

#[test]
fn function_tests_and_the_student_each_get_the_data_from_disk() {
    let tests = "from work import first\n\
        def test_first():\n    assert first() == open('big.bin', 'rb').readline() == b'first\\n'\n";
    let class = Class::new("files = ['big.bin']")
        .large("a/big.bin", "first", 70 << 20)
        .with("a/tests/test_it.py", tests)
        .with("ada/work.py", "def first(): return open('big.bin', 'r+b').readline()")
        .with("ada/big.bin", "own\n");
    let (run, peak) = measured(&class, Daemon::shared(), "ada");
    mark_of(&run, "ada").has("score", 1);
    assert!(peak < 100, "{peak} MB");
}
