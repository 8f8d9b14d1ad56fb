//! `--file`: what a job starts with.

use jaild_tests::*;

const LIST: &str = "find . -mindepth 1 -printf '%P %y\\n' | sort";

#[test]
fn files_and_folders_arrive_under_their_own_name_or_another() {
    let folder = Folder::made_by("mkdir -p src/sub src/empty; touch one src/a src/sub/b");
    let run = sh(LIST).options("--file one --file one:in/two --file src").from(&folder).run();
    run.prints("in d\nin/two f\none f\nsrc d\nsrc/a f\nsrc/empty d\nsrc/sub d\nsrc/sub/b f\n");
    sh(LIST).options("--file src:.").from(&folder).run().prints("a f\nempty d\nsub d\nsub/b f\n");
}

#[test]
fn the_run_bit_and_the_mtime_are_kept_and_the_files_are_the_jobs_own() {
    let folder = Folder::made_by(
        "mkdir d; echo '#!/bin/sh' >d/tool; chmod 4755 d/tool; echo x >d/data; chmod 400 d/data
         touch -d @1000000000 d/tool d/data d",
    );
    let script = "stat -c '%a %U %Y' d d/tool d/data; d/tool && echo y >>d/data && rm -r d";
    let run = sh(script).options("--file d").from(&folder).run();
    run.ok().prints("755 job 1000000000\n755 job 1000000000\n644 job 1000000000\n");
    assert_eq!(folder.read("d/data"), b"x\n");
}

#[test]
fn a_later_file_replaces_an_earlier_one() {
    let folder = Folder::made_by("mkdir d; echo a long first >d/f; echo kept >d/g; echo 2nd >new");
    sh("cat f g").options("--file d:. --file new:f").from(&folder).run().prints("2nd\nkept\n");
}

#[test]
fn links_and_fifos_inside_a_folder_are_not_followed_or_read() {
    let folder = Folder::made_by(
        "mkdir d outside; echo secret >outside/answers; echo mine >d/main
         ln -s \"$PWD/outside/answers\" d/file-link; ln -s ../outside d/folder-link; mkfifo d/fifo",
    );
    sh("grep -r '' d").options("--file d").from(&folder).run().ok().prints("d/main:mine\n");
    sh("cat file-link").options("--file d/file-link").from(&folder).run().prints("secret\n");
}

#[test]
fn odd_names_and_every_byte_survive_the_round_trip() {
    let (folder, name) = (Folder::default(), "-é 'x' $(y)\n.bin");
    let bytes = (0..=255).collect::<Vec<u8>>().repeat(10_000);
    folder.write(name, &bytes);
    let job = command(&["mv", "--", name, "out"]).option("--file", &format!("./{name}"));
    job.options("--collect out").from(&folder).run().ok();
    assert!(folder.read("out") == bytes);
}

#[test]
fn what_cannot_be_sent_is_refused_by_name() {
    let folder =
        Folder::made_by("touch f; truncate -s 1T sparse; mkdir -p $(printf 'd/%.0s' $(seq 40))");
    for (file, words) in [
        ("absent", "absent"),
        ("f:../up", "../up"),
        ("f:/etc/passwd", "/etc/passwd"),
        ("d", "deep"),
        ("sparse", "max_upload"),
    ] {
        let run = sh("echo ran").option("--file", file).from(&folder).run();
        run.refused("request").says(words).prints("");
    }
}

#[test]
fn the_daemon_checks_names_itself() {
    for name in ["../up", "/abs", "a/../../b", "", ".", "a//b", "nul\0"] {
        let job = json!({"argv": ["echo"], "files": [{"name": name}]});
        Daemon::shared().connect().run(job).refused("request").says("file name").prints("");
    }
    let job = json!({"argv": ["echo"], "collect": ["../etc/passwd"]});
    Daemon::shared().connect().run(job).refused("request").says("file name").prints("");
}

#[test]
fn files_are_read_and_written_with_the_callers_rights() {
    let folder = Folder::made_by(&format!(
        "cp '{}' .; chmod 755 jailctl; install -m 600 /dev/null private
         install -m 644 /dev/null public; install -d -o 12345 own",
        binary("jailctl")
    ));
    let socket = Daemon::shared().socket();
    // The socket's group, and nothing else of root's.
    let caller = format!("setpriv --reuid 12345 --regid $(stat -c %g '{socket}') --clear-groups");
    let run = |options| {
        folder.sh(&format!("{caller} ./jailctl --socket '{socket}' run {options} -- touch out"))
    };
    run("--file public --collect out:own/out").exits(0);
    folder.sh("stat -c %u own/out").prints("12345\n");
    for options in ["--file private", "--stdin private", "--collect out"] {
        run(options).exits(71).complains("Permission denied");
    }
}
