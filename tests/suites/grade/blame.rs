//! Faults that look like a student's, and students' faults that look like the course's.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread;

use jaild_tests::{Daemon, binary, execute};

use crate::class::{Class, lines, mark_of};
use crate::icpc::{CURRENT, Package};

/// Wants an even number, and crashes on anything but a number.
const FRAGILE: &str = "exit(43 if int(input()) % 2 else 42)";
/// The same checker, except that it rejects an empty output.
const STURDIER: &str = "exit(43 if int(open(0).read() or 1) % 2 else 42)";

#[test]
fn a_mended_answer_in_a_wrapped_package_is_graded_again() {
    let package = Package::new("").with("data/secret/3.ans", "7");
    package.0.sh("mkdir w; mv p/data p/Data; mv p w; echo 'read n; echo $((2*n))' > a.sh").exits(0);
    let score = || {
        package.jailctl("--resume m.jsonl --out m.jsonl w a.sh").exits(0);
        lines(&package.0.read("m.jsonl"))[0]["score"].clone()
    };
    assert_eq!(score(), 0);
    package.0.write("w/p/Data/secret/3.ans", "6");
    assert_eq!(score(), 1);
}

#[test]
fn a_function_test_that_the_reference_fails_too_is_no_zero() {
    let test = "def test_it(student): assert student.get('x') == 1";
    let class = Class::new("").with("a/tests/test_it.py", test).with("a/solution.py", "x = 1");
    let class = class.with("ben.py", "x = 2");
    class.marks(["ben.py"])[0].verdict("wrong_answer");
    class.write(
        "a/tests/test_it.py",
        format!("import pytest\n@pytest.mark.hidden\n{test} + secret"),
    );
    let mark = class.ungradable("ben.py");
    mark.says("fails 'test_it' too");
    assert!(!mark.result.to_string().contains("secret"), "{mark}");
}

#[test]
fn a_jail_that_is_slow_to_start_is_no_zero() {
    // The timeout is zero only with a submission, so the assignment still loads.
    let test = "import jaild_session\ndef test_it(student):\n    \
                if student._session.plan['run']: jaild_session.DRIVER_TIMEOUT = 0\n    student.get('x')";
    let class = Class::new("").with("a/tests/test_it.py", test).with("ada.py", "x = 1");
    class.ungradable("ada.py").says("did not start in time");
}

#[test]
fn with_an_empty_answer_a_checker_is_broken_for_everyone_or_for_no_one() {
    let class = Class::new("checker = 'check.py'").case("1", "", "").with("a/check.py", STURDIER);
    let class = class.with("ada.sh", "echo 4").with("cy.sh", "echo x");
    let blames_the_output = || {
        let [ada, cy] = class.marks(["ada.sh", "cy.sh"]);
        ada.verdict("accepted");
        cy.verdict("wrong_answer");
    };
    blames_the_output();
    class.write("a/check.py", FRAGILE);
    class.ungradable("ada.sh").says("Nothing shows that it works");
    class.write("a/solution.sh", "echo 2");
    blames_the_output();
    class.write("a/check.py", STURDIER.replace("42", "oops"));
    class.ungradable("ada.sh").says("NameError");
}

#[test]
fn with_no_accepted_solution_a_validator_is_broken_for_everyone_or_for_no_one() {
    for kind in ["pass-fail", "interactive"] {
        let package = Package::new(&format!("{CURRENT}type: {kind}"))
            .with("data/sample/1.ans", "")
            .with("output_validator/v.py", STURDIER);
        let run = package.grade(&[("ada.sh", "echo 4"), ("cy.sh", "echo x")]);
        run.exits(0).has("ada.verdict", "accepted").has("cy.verdict", "wrong_answer");
        package.with("output_validator/v.py", FRAGILE).is_ungradable("EOFError");
    }
}

/// A proxy for the daemon that reports every timed-out job as cancelled.
fn cancelling_relay(path: &str) {
    let listener = UnixListener::bind(path).unwrap();
    let pass = |from: &UnixStream, to: &UnixStream| {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(size @ 1..) = from.read(&mut chunk) {
                if let Some(at) =
                    chunk[..size].windows(21).position(|it| it == br#""verdict":"wall_time""#)
                {
                    chunk[at + 11..][..9].copy_from_slice(b"cancelled");
                }
                to.write_all(&chunk[..size])?;
            }
            to.shutdown(Shutdown::Write)
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let daemon = UnixStream::connect(Daemon::shared().socket()).unwrap();
            pass(&client, &daemon);
            pass(&daemon, &client);
        }
    });
}

#[test]
fn a_cancelled_compiler_or_validator_is_no_zero() {
    let limits = "limits: {compilation_time: 0.001, validation_time: 0.3}";
    let package = Package::new(&format!("{CURRENT}{limits}"))
        .with("output_validator/run", "read n; [ $n = slow ] && sleep 9; exit 43");
    package.0.write("a.c", "int main() {}");
    package.0.write("b.sh", "echo slow");
    let socket = package.0.path("relay");
    cancelling_relay(&socket);
    let mut jailctl = Command::new(binary("jailctl"));
    jailctl.args(["--socket", &socket, "grade", "--format", "json", "p", "a.c", "b.sh"]);
    let run = execute(jailctl.current_dir(package.0.root()));
    for name in ["a.c", "b.sh"] {
        mark_of(run.exits(71), name).has("status", "ungradable").says("was cancelled");
    }
}
