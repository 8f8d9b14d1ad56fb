//! What a job reads on stdin.

use jaild_tests::*;

fn eight_megabytes() -> Vec<u8> {
    (0..=250).collect::<Vec<u8>>().repeat((8 << 20) / 251)
}

#[test]
fn a_large_input_passes_through_cat_unchanged() {
    let input = eight_megabytes();
    command(&["cat"]).options("--output 8M").input(input.clone()).run().ok().prints(input);
}

#[test]
fn a_job_need_not_read_its_input() {
    command(&["true"]).input(eight_megabytes()).run().ok();
    command(&["true"]).start().wait().ok();
}

#[test]
fn a_file_as_input_is_seekable_and_stays_as_it_was() {
    let folder = Folder::made_by("printf abcdef >in");
    let job = python("import os; os.lseek(0, 4, 0); print(os.read(0, 9), os.listdir())");
    job.options("--stdin in").from(&folder).run().ok().prints("b'ef' []\n");
    sh("cat /dev/stdin; echo more >&0").options("--stdin in").from(&folder).run().prints("abcdef");
    assert_eq!(folder.read("in"), b"abcdef");
}

#[test]
fn a_missing_input_file_is_refused() {
    sh("echo ran").options("--stdin absent.txt").run().refused("request").says("absent.txt");
}

#[test]
fn with_n_the_job_gets_no_input_and_a_loop_keeps_its_own() {
    let (jailctl, socket) = (binary("jailctl"), Daemon::shared().socket());
    let each = format!("'{jailctl}' --socket '{socket}' run -n -- sh -c \"cat; echo got $line\"");
    let run = Folder::default().sh(&format!("seq 3 | while read line; do {each}; done"));
    run.exits(0).prints("got 1\ngot 2\ngot 3\n");
}
