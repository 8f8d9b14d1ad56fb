//! `--result` and `--collect` destroy nothing, and no job has a say in its result.

use std::process::Command;

use jaild_tests::{
    Background, Daemon, Folder, Run, Signal, Value, binary, eventually, execute, under,
};

/// A shell in `folder`, in which `$JAILCTL` reaches the shared daemon.
fn shell(folder: &Folder, script: &str) -> Command {
    let jailctl = format!("{} --socket {}", binary("jailctl"), Daemon::shared().socket());
    let mut command = under(&["sh", "-c"], script);
    command.current_dir(folder.root()).env("JAILCTL", jailctl);
    command
}

#[track_caller]
fn run(folder: &Folder, script: &str) -> Run {
    execute(&mut shell(folder, script))
}

#[track_caller]
fn verdict(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice::<Value>(&folder.read(name)).unwrap()["verdict"].clone()
}

#[test]
fn an_output_that_names_an_input_is_refused() {
    let folder = Folder::made_by(
        "mkdir d; echo 'echo ran' | tee a.sh d/f in >/dev/null; ln -s in soft; ln d/f hard",
    );
    for options in [
        "--result a.sh a.sh",
        "--result ./d/../a.sh a.sh --wall never",
        "--result soft --stdin in a.sh",
        "--result in a.sh < in",
        "--result d/f --file d:. a.sh",
        "--result hard --program d a.sh",
        "--collect in --file in a.sh",
        "--collect f:d --file d a.sh",
        "--collect out:soft --stdin in a.sh",
    ] {
        let refused = run(&folder, &format!("$JAILCTL run {options}"));
        refused.exits(71).prints("").complains("which this command reads");
        folder.sh("cat a.sh d/f in hard | uniq -c | xargs").prints("4 echo ran\n");
    }
    run(&folder, "$JAILCTL sh --result in --stdin in true").exits(71).complains("reads");
    run(&folder, "$JAILCTL run --result a.sh --no-such-option a.sh; cat a.sh").prints("echo ran\n");
    // An earlier result in a folder that is sent whole is no input.
    run(&folder, "for _ in 1 2; do $JAILCTL run --result d/r --file d a.sh; done")
        .prints("ran\nran\n");
}

#[test]
fn two_outputs_that_name_one_file_are_refused() {
    let folder = Folder::made_by("ln -s r link");
    for options in ["--result link --collect r", "--collect a/x:d/ --collect b/x:d/"] {
        let refused = run(&folder, &format!("$JAILCTL run {options} -- echo ran"));
        refused.exits(71).prints("").complains("would both write");
    }
    let twice = "--collect a:/dev/stdout --collect a:/dev/stdout --collect b:/dev/stdout";
    run(&folder, &format!("$JAILCTL run {twice} -- sh -c 'echo a >a; echo b >b' | sort"))
        .prints("a\nb\n");
}

#[test]
fn a_collected_folder_replaces_no_input_and_no_other_collected_file() {
    let folder = Folder::made_by("mkdir d all; echo mine >d/f");
    let job = "sh -c 'echo changed >f; echo new >g'";
    run(&folder, &format!("$JAILCTL run --file d:. --collect .:d -- {job}; cat d/f d/g"))
        .prints("mine\nnew\n")
        .complains("'f' was not collected: it would replace a file that the job was given");
    let job = "sh -c 'mkdir a b; echo a >a/x; echo b >b/x'";
    run(&folder, &format!("$JAILCTL run --collect a:all --collect b:all -- {job}; cat all/x"))
        .prints("a\n")
        .complains("another collected file");
}

#[test]
fn nothing_that_a_job_leaves_in_its_workspace_stands_in_for_its_result() {
    for tampering in [
        "rm -f out/r; echo forged >out/r",
        "ln -sf ../../victim out/r",
        "rm -f out/r; mkdir out/r; echo >out/r/x",
        "rm -f out/r; mkfifo out/r",
        "mv out moved; mkdir out; echo forged >out/r",
        "mv out moved; ln -s .. out",
        "rm -r out",
    ] {
        let folder =
            Folder::made_by("mkdir -p w/out; echo kept | tee victim r; ln -s w/out/r link");
        // Twice, since the first job's leavings are there when the second starts.
        for path in ["w/out/r", "link"] {
            let job = format!("sh -c 'rm -rf moved; {tampering}; exit 3'");
            run(&folder, &format!("$JAILCTL run --workspace w --result {path} -- {job}")).exits(3);
            assert_eq!(verdict(&folder, path), "exit", "{tampering}");
        }
        folder.sh("cat victim r").prints("kept\nkept\n");
    }
}

#[test]
fn a_job_cannot_lock_a_caller_out_of_the_results_folder() {
    let folder = crate::folders::folder("mkdir -p w/out; chown -R 12345:12346 w");
    let job = "echo forged >out/r; chmod 555 out .; exit 3";
    let caller = crate::folders::as_caller().join(" ");
    run(&folder, &format!("{caller} $JAILCTL sh --workspace w --result w/out/r '{job}'")).exits(3);
    assert_eq!(verdict(&folder, "w/out/r"), "exit");
}

#[test]
fn a_link_or_a_pipe_that_an_earlier_job_left_is_not_written_through() {
    let folder =
        Folder::made_by("mkdir w; echo kept >r; ln -s ../r w/r; ln -s .. w/up; mkfifo w/pipe");
    for path in ["up/r", "pipe"] {
        run(&folder, &format!("cd w; $JAILCTL sh --result {path} true"))
            .exits(71)
            .complains("which a job can tamper with");
    }
    run(&folder, "cd w; $JAILCTL sh --result r true").exits(0);
    assert_eq!((verdict(&folder, "w/r"), folder.read("r")), ("ok".into(), b"kept\n".into()));
}

#[test]
fn a_link_that_the_job_makes_leads_no_output_out_of_the_workspace() {
    let folder = Folder::made_by("mkdir -p w/sub safe/a/b; echo kept | tee safe/f safe/r");
    let job = "echo new >/work/f; ln -s ../safe/f copy; ln -s ../safe all
        rmdir sub; ln -s ../safe/a/b sub";
    let options = "--collect f:copy --collect f:all/ --collect f:/dev/fd/3 --result sub/../../r";
    run(&folder, &format!("cd w; $JAILCTL sh {options} '{job}' 3>../streamed")).exits(0);
    folder.sh("cat safe/f safe/r w/copy streamed").prints("kept\nkept\nnew\nnew\n");
    assert_eq!(verdict(&folder, "r"), "ok");
}

#[test]
fn a_result_goes_to_a_pipe_or_a_descriptor() {
    let folder = Folder::made_by("mkdir w; mkfifo pipe; echo first >w/log");
    run(&folder, "cat pipe >got & $JAILCTL run --workspace w --result pipe -- true; wait").exits(0);
    assert_eq!(verdict(&folder, "got"), "ok");
    run(&folder, "cd w; $JAILCTL sh --result /dev/fd/3 true 3>>log >/dev/null; cut -c1-5 log")
        .prints("first\n{\"ver\n");
}

#[test]
fn the_earlier_result_stands_until_the_job_has_ended() {
    for (prefix, expected) in [("env --default-signal=HUP", "cancelled"), ("nohup", "ok")] {
        let folder = Folder::made_by("echo earlier >r");
        let script = format!("exec {prefix} $JAILCTL run --result r -- sh -c 'echo ready; cat'");
        let mut job = Background::start(&mut shell(&folder, &script));
        eventually("the job runs", || job.so_far().stdout == b"ready\n");
        assert_eq!(folder.read("r"), b"earlier\n");
        job.signal(Signal::HUP);
        eventually("the hang-up ends it", || prefix == "nohup" || job.has_ended());
        job.finish();
        assert_eq!(verdict(&folder, "r"), expected);
    }
}

#[test]
fn a_full_disk_leaves_the_earlier_result() {
    let fills = "mount -t tmpfs -o size=4k none small; echo earlier >small/r
        $JAILCTL run --result small/r -- true; echo $?; ls -A small; cat small/r";
    run(&Folder::made_by("mkdir small"), &format!("unshare -m sh -c '{fills}'"))
        .prints("71\nr\nearlier\n")
        .complains("make room");
}

#[test]
fn a_job_that_fills_its_workspace_or_sets_a_mode_gets_its_true_result() {
    let folder = Folder::made_by("mkdir w");
    let script = r#"mount -t tmpfs -o size=256k none w; cd w; umask 022
        job='echo forged >r.json; chmod 666 r.json; head -c 1M /dev/zero >fill; exit 3'
        $JAILCTL run -n --workspace . --result r.json -- sh -c "$job"
        stat -c %a r.json; grep -cE '"exit_code":3|fill. back' r.json"#;
    // Where the workspace is copied, the true result is that the copy back found no room.
    folder.write("script", script);
    run(&folder, "unshare -m sh script").prints("644\n1\n");
}

#[test]
fn a_strangers_link_in_a_shared_folder_is_not_followed() {
    let folder = Folder::made_by(
        "mkdir -m 1777 shared; mkdir w; ln -s ../mine shared/r; chown -h 65534 shared/r",
    );
    for options in ["", "--workspace w"] {
        run(&folder, &format!("$JAILCTL run -n {options} --result shared/r -- true"))
            .exits(71)
            .complains("shared/r");
    }
    folder.sh("[ ! -e mine ]; chown -h 0 shared/r").exits(0);
    run(&folder, "$JAILCTL run -n --result shared/r -- true").exits(0);
    assert_eq!(verdict(&folder, "mine"), "ok");
}
