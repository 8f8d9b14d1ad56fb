//! Time that a submission waits for a core costs it no mark, and earns it none.

use std::process::Command;

use jaild_tests::{BusyHost, execute};

use crate::class::{Class, each, mark_of};

const WORK: &str = "import time\ndef work():\n    end = time.process_time() + 0.4\n    while time.process_time() < end: pass\n    return 1\n";

#[test]
fn cases_and_compilers_have_their_time() {
    let class = Class::new("limits = { wall = '800ms' }\nbuild_limits = { wall = '800ms' }")
        .case("1", "", "1");
    let spin = "#include <stdio.h>\n#include <time.h>\nint main(void) { while (clock() < 400000); puts(\"1\"); }";
    let class = class.with("ada.c", spin).with("ben.py", format!("{WORK}print(work())"));
    let host = BusyHost::start("", 3);
    let run = execute(&mut class.command(&host.daemon, "--format json ada.c ben.py"));
    for name in ["ada.c", "ben.py"] {
        mark_of(run.exits(0), name).verdict("accepted");
    }
}

#[test]
fn function_tests_have_their_time_and_no_more() {
    let tests = ["work", "sleep", "spin", "quick"]
        .map(|it| format!("def test_{it}(student): assert student.call('{it}')\n"));
    let others = "def sleep():\n    time.sleep(60)\n    return 1\ndef spin():\n    while True: pass\ndef quick(): return 1\n";
    let class =
        Class::new("limits = { wall = '600ms' }").with("a/tests/test_it.py", tests.concat());
    let class = class.with("ada.py", format!("{WORK}{others}"));
    let host = BusyHost::start("", 2);
    let run = execute(&mut class.command(&host.daemon, "--format json ada.py"));
    assert_eq!(
        each(&mark_of(run.exits(0), "ada.py"), "verdict"),
        "accepted wall_time wall_time accepted"
    );
}

/// The work is counted out, since gVisor's CPU clocks go on while a job waits for a core.
#[test]
fn a_function_test_that_computes_has_its_cpu_time_and_no_more() {
    let count = "import time\nn, end = 0, time.process_time() + 0.3\n\
                 while time.process_time() < end: n += sum(range(100_000)) > 0\nprint(n)";
    let rounds = execute(Command::new("/usr/bin/python3").args(["-c", count])).exits(0).out();
    let work = format!(
        "def work(times): return all(sum(range(100_000)) for _ in range({} * times))",
        rounds.trim()
    );
    let test = "import pytest\n@pytest.mark.parametrize('times', [1, 1, 1, 16])\n\
                def test_work(student, times): assert student.call('work', times)";
    let class = Class::new("limits = { cpu = '700ms' }").with("a/tests/test_it.py", test);
    let (class, host) = (class.with("ada.py", work), BusyHost::start("", 2));
    let run = execute(&mut class.command(&host.daemon, "--format json ada.py"));
    assert_eq!(
        each(&mark_of(run.exits(0), "ada.py"), "verdict"),
        "accepted accepted accepted cpu_time"
    );
}
