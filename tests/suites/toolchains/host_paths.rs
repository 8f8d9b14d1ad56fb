//! A job that fails on a path of the host is told so, and a student learns no more than a package.

use std::fs;

use jaild_tests::*;

use crate::submission::source;

const NOTE: &str = "The host has";

/// A package with `data/a.csv` and `bin/tool`.
fn package(parent: &str) -> (Folder, String) {
    let folder = Folder::inside(parent);
    let files = "echo 1 >data/a.csv; printf '#!/bin/sh\\necho tool' >bin/tool; chmod +x bin/tool";
    folder.sh(&format!("umask 022; mkdir data bin; {files}")).exits(0);
    let root = folder.root().display().to_string();
    (folder, root)
}

#[track_caller]
fn names(run: &Run, path: &str) {
    run.says(&format!("{NOTE} '{path}'")).says("`read` or `execute`");
}

#[track_caller]
fn names_nothing(run: &Run) {
    run.check(run.result["verdict"] != "ok" && !run.message().contains(NOTE), "no note");
}

fn over_http(body: Value) -> Value {
    Gateway::shared().http().post("/v1/runs", &body).json(200)
}

#[test]
fn a_command_a_program_and_a_compiler_are_told() {
    let (_folder, root) = package("/opt");
    let note = format!("{NOTE} '{root}");
    let run = command(&[&format!("{root}/bin/tool")]).run();
    run.exits(127).has("not_started", "not_found").says(&note).complains(&note);
    let run = source("a.py", format!("open('{root}/data/a.csv')")).run();
    run.verdict("exit").has("diagnosed", true).says(&note).complains(&note);
    let run = source("a.c", format!("#include \"{root}/data/a.csv\"")).run();
    run.verdict("compile").says("did not compile").says(&note);
    sh(&format!("cat {root}/data/a.csv; true"))
        .run()
        .ok()
        .has("message", "The program finished normally.");
    names_nothing(&command(&["cat", &format!("{root}-not/a")]).run());
}

#[test]
fn the_caller_is_told_the_very_file_and_only_if_it_exists() {
    let (folder, root) = package("/srv");
    let work = Folder::default();
    let shell = |script: &str| transcript(&[script]).from(&work).run();
    let cat = |name: &str| shell(&format!("cat {root}/{name}"));
    names(cat("data/a.csv").says("--mount"), &folder.path("data/a.csv"));
    names_nothing(&cat("data/b.csv"));
    let temporary = Folder::default();
    shell(&format!("cat {}", temporary.write("a", ""))).says("--file");
    names_nothing(&shell("cat /etc/passwd /usr/bin/env /tmp /proc/none >&2"));
    // What a job prints says nothing of a closed folder's contents.
    folder.sh("chmod 700 data").exits(0);
    for name in ["a.csv", "b.csv"] {
        let printed = format!("printf '%s\\n' x{root}/data/{name} | cut -c 2- >&2; false");
        names(&shell(&printed), &folder.path("data"));
    }
}

#[test]
fn run_tells_its_caller_of_a_home_folder_unless_a_mount_covers_it() {
    let ((folder, root), empty) = (package("/home"), Folder::default());
    let file = folder.path("data/a.csv");
    names(&command(&["cat", &file]).run(), &file);
    names(&source("a.py", format!("open('{file}')")).run(), &file);
    let cat_with =
        |from: &str| command(&["cat", &file]).option("--mount", &format!("{from}:{root}"));
    cat_with(&root).run().ok().prints("1\n");
    names_nothing(&cat_with(&empty.path("")).run());
}

#[test]
fn a_link_out_of_the_jail_is_followed_and_the_named_setting_mends_it() {
    let ((_target, root), (shown, shown_root)) = (package("/var/lib"), package("/opt"));
    shown.sh(&format!("ln -s {root}/bin/tool link; ln -s loop loop")).exits(0);
    let profiles = Folder::default();
    profiles.write("half.toml", format!("extends = 'default'\nexecute = ['{shown_root}']"));
    profiles.write("whole.toml", format!("extends = 'half'\nexecute = ['{root}']"));
    let daemon = Daemon::start(&format!("profile_dirs = [{:?}]", profiles.root()));
    let run = |profile, name| {
        command(&[&shown.path(name)]).option("--profile", profile).on(&daemon).run()
    };
    run("half", "link").says(&format!("{NOTE} '{root}")).says("the profile 'half'");
    run("whole", "link").ok().prints("tool\n");
    names_nothing(&run("half", "loop"));
    names_nothing(&run("half", "missing"));
}

#[test]
fn the_gateway_names_only_a_package_that_every_user_can_read() {
    let ((folder, root), (_home, home)) = (package("/opt"), package("/home"));
    let message = |path: &str| {
        let by_command = over_http(json!({"argv": ["cat", path]}));
        let text = format!("open({path:?})");
        let by_source = over_http(json!({"sources": [{"name": "a.py", "text": text}]}));
        assert_eq!(by_command["message"], by_source["message"]);
        by_command["message"].as_str().unwrap().to_owned()
    };
    let told = message(&folder.path("data/a.csv"));
    assert!(told.contains(&format!("{NOTE} '{root}',")), "{told}");
    for deeper in ["data/b.csv", "none/a.csv", "data/../bin", "none/../bin", "data/a.csv/x"] {
        assert_eq!(message(&folder.path(deeper)), told);
    }
    let plain = message(&format!("{root}-not/data/a.csv"));
    assert_eq!(plain, "The program exited with status 1.");
    assert_eq!(message(&format!("{home}/data/a.csv")), plain);
    folder.sh("chmod 711 .").exits(0);
    assert_eq!(message(&folder.path("data/a.csv")), plain);
}

#[test]
fn a_mark_names_only_the_package() {
    let (_folder, root) = package("/srv");
    let class = Folder::made_by("mkdir -p a/tests; touch a/tests/1.in; echo 1 >a/tests/1.out");
    let messages = |assignment: &str| {
        class.write("a/assignment.toml", assignment);
        ["a.csv", "b.csv"].map(|name| {
            class.write("main.sh", format!("cat {root}/data/{name}"));
            let mut jailctl = Daemon::shared().jailctl();
            jailctl.args(["grade", "a", "main.sh", "--format", "json"]).current_dir(class.root());
            let mark: Value = execute(&mut jailctl).exits(0).out().parse().unwrap();
            assert_eq!(mark["score"], 0.0, "{mark}");
            let message = mark["cases"][0]["message"].as_str().filter(|it| it.contains(NOTE));
            message.or(mark["message"].as_str()).unwrap().lines().next().unwrap().to_owned()
        })
    };
    for assignment in ["", "run = 'sh main.sh'", "build = 'sh main.sh'\nrun = 'true'"] {
        let [there, not_there] = messages(assignment);
        assert!(there.contains(&format!("{NOTE} '{root}',")), "{there}");
        assert_eq!(there, not_there);
    }
}

#[test]
fn another_hosts_job_is_not_compared_with_this_host() {
    let (folder, _) = package("/opt");
    let mut jailctl = std::process::Command::new(binary("jailctl"));
    let server = format!("http://{}", Gateway::shared().address());
    jailctl.args(["--server", &server, "run", "-n", "--", "cat", &folder.path("data/a.csv")]);
    let run = execute(&mut jailctl);
    run.exits(1).complains("No such file").check(!run.err().contains(NOTE), "no note");
}

#[test]
fn a_mount_that_never_answers_is_not_touched() {
    let (folder, root) = package("/srv");
    fs::create_dir(folder.path("far away")).unwrap();
    // Nothing reads the descriptor, so any look into the mount would wait for ever.
    let mount = format!(
        "exec 9<>/dev/fuse && mount -ic -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung \
         '{root}/far away' && exec \"$@\""
    );
    let work = Folder::default();
    let job = transcript(&[&format!("cat '{root}/far away/a.csv'")]).from(&work);
    let run = job.through(&["unshare", "--mount", "sh", "-c", &mount, "sh"]).run();
    names(&run, &folder.path("far away"));
}
