//! Languages that an administrator adds, toolchains that are missing, and `jailctl languages`.

use jaild_tests::*;

use crate::submission::source;

fn daemon_with(folder: &Folder) -> Daemon {
    Daemon::start(&format!("profile_dirs = [{:?}]", folder.root()))
}

fn languages(daemon: &Daemon, options: &str) -> Run {
    let run = execute(daemon.jailctl().arg("languages").args(options.split_whitespace()));
    Run { result: serde_json::from_slice(&run.stdout).unwrap_or_default(), ..run }
}

/// A daemon that sees `/dev/null` in place of each of these files.
fn daemon_without(files: &str) -> Daemon {
    let hide = format!("for f in {files}; do mount --bind /dev/null $f; done; exec \"$@\"");
    Daemon::start_under(&["unshare", "--mount", "sh", "-ec", &hide, "sh"], "")
}

#[test]
fn every_shipped_language_is_listed_with_its_version_and_passes_its_check() {
    let run = languages(Daemon::shared(), "--check --json");
    let listed = run.exits(0).get("languages").as_array().unwrap();
    let names: Vec<_> = listed.iter().map(|entry| entry["name"].as_str().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "bash c cpp csharp go haskell java javascript octave pascal php python r ruby rust sql typescript"
    );
    for entry in listed {
        run.check(entry["passed"] == true, format!("{entry} to pass"));
        run.check(entry["version"].as_str().unwrap().starts_with(char::is_numeric), "a version");
    }
}

#[test]
fn one_file_adds_a_language_and_a_broken_one_spoils_no_other() {
    let folder = Folder::default();
    let example = include_str!("../../../examples/profiles/perl.toml");
    folder.write("Perl.toml", format!("\u{feff}{}", example.replace('\n', "\r\n")));
    folder.write("bad.toml", "extends = \"default\"\n[language]\nextends = \"c\"\nflag = []\n");
    let daemon = daemon_with(&folder);
    let submission = source("a.PL", "print \"@ARGV\";");
    submission.with_arguments(&["x", "y"]).on(&daemon).run().ok().prints("x y");
    source("a.sh", "echo hi").job().on(&daemon).run().ok();
    let run = submission.job().options("--language bad").on(&daemon).run();
    run.refused("host").says("bad.toml:4:1").says("unknown key `flag`");
    languages(&daemon, "--check perl --json").exits(0).has("languages.0.passed", true);
    let run = languages(&daemon, "--check bad perl");
    run.exits(1).check(run.out().contains("bad.toml:4:1") && run.out().contains("works"), "both");
}

#[test]
fn five_lines_add_a_virtual_environment_and_its_plot_is_collected() {
    // Not in /tmp, which a jail has of its own.
    let home = tempfile::tempdir_in("/var/tmp").unwrap();
    let venv = home.path().join("science").display().to_string();
    let folder = Folder::made_by(&format!(
        "umask 022; /usr/bin/python3 -m venv --without-pip --system-site-packages {venv}
         echo 'TITLE = 7' > $(echo {venv}/lib/*/site-packages)/course.py"
    ));
    let example = include_str!("../../../examples/profiles/science.toml");
    folder.write("science.toml", example.replace("/opt/science", &venv));
    let daemon = daemon_with(&folder);
    let main = "import course, numpy, matplotlib.pyplot as plt\n\
                print(int((numpy.ones((300, 300)) @ numpy.ones((300, 300))).sum()))\n\
                plt.plot([1, 4, 9]); plt.title(course.TITLE); plt.savefig('plot.png')";
    let submission = source("main.py", main);
    let job = submission.job().options("--language science --pids 32 --collect plot.png");
    job.on(&daemon).run().ok().prints("27000000\n").has("stderr.bytes", 0);
    assert!(submission.folder.read("plot.png").starts_with(b"\x89PNG"));
    submission.job().on(&daemon).run().verdict("exit").complains("No module named 'course'");
    let run = submission.job().options("--language science --profile default").on(&daemon).run();
    run.refused("host").says("`execute` in the profile 'default'");
}

#[test]
fn a_missing_toolchain_is_the_hosts_fault_and_names_its_package() {
    let folder = Folder::default();
    for language in ["go", "r", "ruby", "sql", "typescript"] {
        let text =
            format!("extends = 'default'\n[language]\nextends = '{language}'\ntool = 'absent'");
        folder.write(&format!("{language}.toml"), text);
    }
    let daemon = daemon_with(&folder);
    source("a.go", "").job().on(&daemon).run().refused("host").says("apt-get install golang-go");
    source("a.rb", "").job().on(&daemon).run().refused("host").says("apt-get install ruby");
    for (name, package) in [("a.R", "r-base-core"), ("a.sql", "sqlite3"), ("a.ts", "nodejs node-")]
    {
        let run = source(name, "").job().on(&daemon).run();
        run.refused("host").says("'absent' was not found").says(&format!("install {package}"));
    }
    languages(&daemon, "ruby --json").exits(0).has("languages.0.installed", false);
    languages(&daemon, "ruby --check").exits(1);
    source("a.sh", "absent").job().on(&daemon).run().verdict("exit").exits(127);
}

#[test]
fn half_a_toolchain_is_the_hosts_fault_too() {
    let daemon = daemon_without("$(/usr/bin/gcc -print-prog-name=cc1)");
    let run = source("a.c", "int main(void) {}").job().on(&daemon).run();
    run.refused("host").says("even a correct program").says("cc1").says("gcc libc6-dev");
}

#[test]
fn the_callers_path_plays_no_part() {
    let submission = source("a.py", "print('real')").beside("python3", "#!/bin/sh\necho fake");
    submission.folder.sh("chmod +x python3").exits(0);
    let mut jailctl = Daemon::shared().jailctl();
    jailctl.env("PATH", submission.folder.root()).current_dir(submission.folder.root());
    execute(jailctl.args(["run", "a.py"])).exits(0).prints("real\n");
}
