//! `jailctl unpack` and `jailctl kit`.

use jaild_tests::*;

use crate::class::{Class, mark_of};

fn jailctl(folder: &Folder, arguments: &str) -> Run {
    execute(Daemon::shared().jailctl().current_dir(folder.path(".")).args(arguments.split(' ')))
}

fn listing(folder: &Folder, below: &str) -> String {
    let mut find = std::process::Command::new("sh");
    find.args(["-c", "find . -type f | sort | cut -c3- | xargs"]).current_dir(folder.path(below));
    String::from_utf8(find.output().unwrap().stdout).unwrap().trim().into()
}

#[test]
fn unpack_gives_each_student_a_folder_and_replaces_nothing() {
    let class = Class(Folder::default());
    let folder = &class.0;
    class.write("in/Ada King_11_assignsubmission_file/hw/main.py", "print(1)");
    class.write("in/Ada King_11_assignsubmission_file/hw/.DS_Store", "");
    class.write("in/Ben Noyce_12_assignsubmission_file/main.py", "print(2)");
    folder.sh("cd in/Ben*; truncate -s 2M report.pdf").exits(0);
    jailctl(folder, "unpack out in").exits(0).complains("2 of 2").complains("'report.pdf' is too");
    assert_eq!(listing(folder, "out"), "Ada King_11/main.py Ben Noyce_12/main.py");
    jailctl(folder, "unpack out in").exits(71).complains("is not empty");
    class.write("broken.zip", "PK\x03\x04");
    jailctl(folder, "unpack other broken.zip").exits(71).complains("broken.zip is left out");
}

#[test]
fn a_kit_gives_the_visible_verdicts_and_holds_nothing_hidden() {
    let class = Class(Folder::default());
    let folder = &class.0;
    let program =
        "def double(x): return 2 * x\nif __name__ == '__main__': print(double(int(input())))";
    for (name, text) in [
        (
            "hw/assignment.toml",
            r#"
entry = "main.py" # the hush answer is 42
overlay = ["checks"]
limits = { wall = "10x", memory = "128M" }
[[case]]
name = "big"
hidden = true
input = "hush"
output = "hush"
limits = { wall = "2s" }
[[case]]
name = "test_open.py::*"
points = 3
[[case]]
name = "style"
command = "sh checks/style.sh"
[[case]]
name = "deep"
hidden = true
command = "sh checks/deep.sh"
[[group]]
name = "easy"
cases = ["1", "hidden/*"]
[[group]]
name = "hush"
cases = ["big"]
"#,
        ),
        ("hw/checks/style.sh", "grep -q def main.py"),
        ("hw/checks/deep.sh", "grep -q double main.py # hush"),
        ("hw/notes.txt", "hush"),
        ("hw/solution.py", &format!("{program} # hush")),
        ("hw/tests/1.in", "1"),
        ("hw/tests/1.out", "2"),
        ("hw/tests/hidden/2.in", "hush"),
        ("hw/tests/hidden/2.out", "hush"),
        ("hw/tests/samples.py", "ONE = 1"),
        ("hw/tests/secrets_used.py", "hush = 21"),
        (
            "hw/tests/test_open.py",
            "import main, samples\ndef test_one(): assert main.double(samples.ONE) == 2",
        ),
        (
            "hw/tests/test_mixed.py",
            "import main, pytest, secrets_used\ndef test_seen(): main.double(0)\n\
            @pytest.mark.hidden\ndef test_hush(): assert main.double(secrets_used.hush) == 42",
        ),
        ("right.py", program),
        ("wrong.py", &program.replace("2 *", "3 *")),
    ] {
        class.write(name, text);
    }
    jailctl(folder, "kit hw kit")
        .exits(0)
        .complains("'tests/test_mixed.py' is left out")
        .complains("10x");
    let files = listing(folder, "kit");
    assert_eq!(
        files,
        "assignment.toml checks/style.sh tests/1.in tests/1.out tests/samples.py tests/test_open.py"
    );
    for file in files.split(' ') {
        assert!(
            !String::from_utf8(folder.read(&format!("kit/{file}"))).unwrap().contains("hush"),
            "{file}"
        );
    }
    class.write("slow.py", format!("import time\ntime.sleep(9)\n{program}"));
    let slow = jailctl(folder, "grade --format json kit slow.py");
    let cases = mark_of(&slow, "slow.py").result["cases"].clone();
    assert!(cases[0]["verdict"] == "wall_time" && cases[2]["score"] == 0, "{cases}");
    let run = jailctl(folder, "grade --format json kit right.py wrong.py");
    let scores = ["right.py", "wrong.py"].map(|name| mark_of(&run, name).result["score"].clone());
    assert_eq!(scores, [5, 1]);

    let stack = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/assignments/stack");
    jailctl(folder, &format!("kit {stack} built"))
        .exits(0)
        .complains("'harness/growth.c' is left out");
    assert!(!String::from_utf8(folder.read("built/harness/growth.c")).unwrap().contains("stack"));

    class.write("hw/assignment.toml", "entry = 'main.py'\nhidden = true");
    jailctl(folder, "kit hw none").exits(71).complains("every test is hidden");
}
