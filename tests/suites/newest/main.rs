//! Real programs and test runners in default jails, on the runtimes that `tests/hosts/newest` installs.

mod go;
mod java;
mod node;
mod python;

use jaild_tests::*;

/// Runs `jailctl run` on one source file. It must end well, and meet no fence.
#[track_caller]
fn run_source(name: &str, text: &str, options: &str) -> Run {
    let folder = Folder::default();
    folder.write(name, text);
    let run = command(&[]).option("--priority=0", name).from(&folder).options(options).run();
    run.ok().has("denied", json!([])).has("stderr.bytes", 0);
    run
}

/// Runs `script` beside these files, with room for several runtimes. It must meet no fence.
#[track_caller]
fn run_script(files: &[(&str, &str)], script: &str) -> Run {
    let folder = Folder::default();
    for (name, text) in files {
        folder.write(name, text);
    }
    let run = sh(script).from(&folder).options("--file .:. --memory 1G --disk 512M").run();
    run.has("denied", json!([])).has("limits_hit", json!([]));
    run
}

#[track_caller]
fn shows(run: &Run, phrases: &[&str]) {
    for phrase in phrases {
        run.check(run.out().contains(phrase), format!("{phrase:?} on stdout"));
    }
}

#[test]
fn the_languages_use_the_new_runtimes() {
    let listed = execute(Daemon::shared().jailctl().args(["languages", "--json"]));
    let listed: Value = listed.exits(0).out().parse().unwrap();
    for (name, oldest) in
        [("python", [3, 14]), ("javascript", [24, 0]), ("java", [25, 0]), ("go", [1, 25])]
    {
        let entry = listed["languages"].as_array().unwrap().iter().find(|it| it["name"] == name);
        let version = entry.unwrap()["version"].as_str().unwrap();
        let numbers: Vec<u32> = version.split('.').map_while(|it| it.parse().ok()).collect();
        assert!(numbers[..] >= oldest[..], "{name} is {version}");
    }
}
