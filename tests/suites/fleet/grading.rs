//! `jailctl --server` on a whole fleet.

use std::process::Command;

use jaild_tests::*;

use crate::fleet::*;

/// An assignment in `a/`, and submissions in `s/`.
struct Class(Folder);

impl Class {
    fn new(settings: &str, tests: &[(&str, &str)]) -> Self {
        let folder = Folder::made_by("mkdir -p a/tests s");
        folder.write("a/assignment.toml", format!("{settings}\nlimits = {{ wall = '60s' }}"));
        for (name, text) in tests {
            folder.write(&format!("a/tests/{name}"), text);
        }
        Self(folder)
    }

    /// Each of `answers` is an extension and a source, handed in by so many students.
    fn handed_in(self, students: usize, answers: &[(&str, &str)]) -> Self {
        for student in 0..students * answers.len() {
            let (extension, source) = answers[student % answers.len()];
            let unlike_the_others = "\n".repeat(student);
            self.0.write(
                &format!("s/{student:02}.{extension}"),
                format!("{source}{unlike_the_others}"),
            );
        }
        self
    }

    fn grade(&self, mut jailctl: Command) -> Background {
        jailctl.args(["grade", "a", "--format", "json"]).current_dir(self.0.root());
        Background::start(jailctl.args(self.0.sh("ls s/*").out().lines()))
    }
}

/// Every line of the report, by submission, without its times.
#[track_caller]
fn marks(mut grading: Background) -> Vec<Value> {
    let parse = |line| {
        let mut mark: Value = serde_json::from_str(line).unwrap();
        for case in mark["cases"].as_array_mut().unwrap() {
            case.as_object_mut().unwrap().retain(|key, _| !key.ends_with("_ms"));
        }
        mark
    };
    let report = grading.finish().exits(0).out();
    let mut marks: Vec<_> = report.lines().map(parse).collect();
    marks.sort_by_key(|mark| mark["submission"].to_string());
    marks
}

/// The first host is killed under its jobs, and the second drains and restarts.
fn assert_trouble_changes_no_mark(class: &Class, verdicts: &[&str], students: usize) {
    let alone = class.grade(Daemon::shared().jailctl());
    let mut fleet = Fleet::start(&[2, 2, 2]);
    let grading = class.grade(fleet.jailctl(&fleet.balancer.url()));

    let doomed = &fleet.hosts[0];
    eventually("the class fills the fleet", || fleet.balancer.stat("BACKEND", "qmax") != "0");
    eventually("a job runs where no result can leave", || {
        doomed.gateway.signal(Signal::CONT);
        let runs = || doomed.daemon.status()["load"]["running"] != 0;
        runs() && {
            doomed.gateway.signal(Signal::STOP);
            runs()
        }
    });
    doomed.kill();
    fleet.hosts[1].gateway.signal(Signal::TERM);
    // Other work fills the third, so that the class is not done before the second is back.
    let third = fleet.hosts.pop().unwrap();
    let others = [(); 2].map(|()| held("true").on(&third.daemon).start());
    fleet.hosts[1].restart();
    eventually("the second works again", || fleet.hosts[1].jobs_done() > 0);
    for other in others {
        other.finish().exits(0);
    }

    let (marks, alone) = (marks(grading), marks(alone));
    assert_eq!(marks, alone);
    let given: Vec<_> = marks.iter().map(|mark| mark["verdict"].as_str().unwrap()).collect();
    assert_eq!(given, verdicts.repeat(students));
}

#[test]
fn cases_get_the_marks_of_one_host_while_one_is_killed_and_one_restarts() {
    let cases = [("1.in", "1"), ("1.out", "2"), ("2.in", "2"), ("2.out", "4")];
    let c = "#include <stdio.h>\n#include <stdlib.h>\n\
             int main(void) { int n; return system(\"sleep 0.3\") || !scanf(\"%d\", &n) \
             || !printf(\"%d\", 2 * n); }";
    let answers = [
        ("c", c),
        ("py", "import os; os.system('sleep 0.3'); print(int(input()) + 1)"),
        ("sh", "sleep 0.3; exit 1"),
        ("c", "int main("),
    ];
    let verdicts = ["accepted", "wrong_answer", "exit", "compile"];
    assert_trouble_changes_no_mark(&Class::new("", &cases).handed_in(4, &answers), &verdicts, 4);
}

#[test]
fn function_tests_get_the_marks_of_one_host_while_one_is_killed_and_one_restarts() {
    let test = "def test_double(student):\n    assert student.call('double', 2) == 4\n";
    let answer =
        |value| format!("import os\ndef double(n):\n    os.system('sleep 1')\n    return {value}");
    let class = Class::new("language = 'python'", &[("test_double.py", test)]);
    let class = class.handed_in(6, &[("py", &answer("2 * n")), ("py", &answer("n"))]);
    assert_trouble_changes_no_mark(&class, &["accepted", "wrong_answer"], 6);
}

#[test]
fn status_adds_the_hosts_up_and_grade_fills_every_slot() {
    let slots = [1, 2, 5];
    let fleet = Fleet::start(&slots);
    let jailctl = || fleet.jailctl(&fleet.balancer.url());
    let class = Class::new("", &[("1.in", ""), ("1.out", "woken")]).handed_in(8, &[("sh", ASLEEP)]);
    let grading = class.grade(jailctl());
    for (host, slots) in fleet.hosts.iter().zip(slots) {
        eventually("its slots are full", || host.sleepers().len() == slots);
    }
    let status = execute(jailctl().args(["status", "--json"])).exits(0).out();
    let status: Value = serde_json::from_str(&status).unwrap();
    assert_eq!([&status["hosts"], &status["load"]["slots"], &status["load"]["running"]], [3, 8, 8]);
    fleet.hosts.iter().zip(slots).for_each(|(host, slots)| host.wake(slots));
    assert_eq!(marks(grading).iter().filter(|mark| mark["verdict"] == "accepted").count(), 8);
}

/// Right answers in C get full marks from a sound host and `odd`, behind a balancer with `edits`.
#[track_caller]
fn assert_full_marks_beside(odd: &Gateway, edits: &[(&str, &str)]) {
    let sound = Gateway::start(Daemon::shared(), &["--no-keys"]);
    let balancer = Balancer::start(&[(sound.address(), 2), (odd.address(), 2)], edits);
    let right = "#include <stdio.h>\nint main() { puts(\"7\"); }";
    let class = Class::new("", &[("1.in", ""), ("1.out", "7\n")]).handed_in(6, &[("c", right)]);
    let mut jailctl = Command::new(binary("jailctl"));
    jailctl.args(["--server", &balancer.url()]);
    let scores = marks(class.grade(jailctl)).into_iter().map(|mut mark| mark["score"].take());
    assert_eq!(Vec::from_iter(scores), [1; 6]);
}

#[test]
fn what_one_hosts_broken_compiler_fails_is_graded_on_another() {
    let hide = r#"mount -t tmpfs -o mode=755 none /usr/include && exec "$@""#;
    let broken = Daemon::start_under(&["unshare", "--mount", "sh", "-c", hide, "sh"], "slots = 2");
    assert_full_marks_beside(&Gateway::start(&broken, &["--no-keys"]), &[]);
    assert_ne!(broken.status()["totals"]["verdicts"]["exit"], Value::Null, "it compiled nothing");
}

#[test]
fn what_one_host_refuses_for_its_size_is_graded_on_another() {
    let small = Daemon::start("slots = 2\nmax_upload = '1K'");
    assert_full_marks_beside(&Gateway::start(&small, &["--no-keys"]), &[]);
    assert_ne!(small.status()["totals"]["refusals"]["request"], Value::Null, "it refused nothing");
}

#[test]
fn one_host_with_other_keys_costs_no_mark_under_any_balancer() {
    let keys = Keys::default();
    keys.add("another", "");
    let odd = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    assert_full_marks_beside(&odd, &[("401 403 500", "500")]);
}

#[test]
fn a_library_that_one_host_lacks_costs_no_mark() {
    let library = Folder::made_by("touch course.py");
    let show =
        format!(r#"mount --bind {:?} /usr/lib/python3/dist-packages && exec "$@""#, library.root());
    let sound = Daemon::start_under(&["unshare", "--mount", "sh", "-c", &show, "sh"], "slots = 2");
    let lacking = Daemon::start("slots = 2");
    let gateways = [&sound, &lacking].map(|it| Gateway::start(it, &["--no-keys"]));
    let balancer = Balancer::start(&gateways.each_ref().map(|it| (it.address(), 2)), &[]);
    let right = "import course; print(7)";
    let class = Class::new("", &[("1.in", ""), ("1.out", "7")]).handed_in(12, &[("py", right)]);
    class.0.write("a/solution.py", right);
    let mut jailctl = Command::new(binary("jailctl"));
    jailctl.args(["--server", &balancer.url()]);
    let report = class.grade(jailctl).finish().exits(71).out();
    let marks = report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (sound, unmarked): (Vec<_>, Vec<_>) = marks.partition(|mark| mark["score"] == 1);
    assert!(!sound.is_empty() && !unmarked.is_empty(), "{report}");
    for mark in &unmarked {
        let message = mark["message"].as_str().unwrap();
        assert_eq!(mark["status"], "ungradable");
        let id = message.split_once("on the host '").unwrap().1.split('\'').next().unwrap();
        assert!(gateways[1].log().contains(id), "{message}");
        for part in ["fails '1' too", "No module named 'course'"] {
            assert!(message.contains(part), "{message}");
        }
    }
    // One run of the reference, and one of each submission that was sent there.
    assert_eq!(lacking.status()["totals"]["verdicts"]["exit"], unmarked.len() + 1);
}
