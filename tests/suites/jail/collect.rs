//! `--collect`: what comes back from a job that may be hostile.

use jaild_tests::*;

#[track_caller]
fn assert_not_collected(run: &Run, names: &[&str]) {
    let mut skipped: Vec<String> =
        serde_json::from_value(run.get("not_collected").clone()).unwrap();
    skipped.sort();
    run.check(skipped == names, format!("not_collected = {names:?}"));
}

#[test]
fn files_and_folders_come_back_as_the_callers_own() {
    let folder = Folder::default();
    let job = sh("mkdir -p d/sub; echo 1 >a; echo 2 >d/sub/b; echo 3 >tool; chmod 755 tool");
    let run = job.options("--collect a:renamed --collect d --collect tool").from(&folder).run();
    assert_not_collected(run.ok(), &[]);
    folder.sh("cat renamed d/sub/b tool").prints("1\n2\n3\n");
    folder.sh("find . -type f -perm /111; find . ! -uid $(id -u)").prints("./tool\n");
}

#[test]
fn files_come_back_from_a_job_that_was_stopped_or_locked_them() {
    let folder = Folder::default();
    let job = sh("mkdir d; echo partial >d/log; chmod 0 d/log d; exec ./hog 100");
    let job = job.with_program("hog").options("--memory 16M --collect d");
    job.from(&folder).run().verdict("memory");
    assert_eq!(folder.read("d/log"), b"partial\n");
}

#[test]
fn missing_names_links_and_fifos_are_listed_and_left() {
    let folder = Folder::default();
    let job = sh("mkdir d; echo ok >d/plain; mkfifo fifo d/fifo
                  ln -s /etc/passwd link; ln -s plain d/link; ln -s /etc etc");
    let names = ["absent", "fifo", "link", "etc/passwd", "d"];
    let run = names.iter().fold(job, |job, name| job.option("--collect", name)).from(&folder).run();
    assert_not_collected(run.ok(), &["absent", "d/fifo", "d/link", "etc/passwd", "fifo", "link"]);
    folder.sh("find . ! -type d").prints("./d/plain\n");
}

#[test]
fn a_sparse_giant_is_left_and_the_rest_comes_back() {
    let folder = Folder::default();
    let job = sh("truncate -s 3G giant; echo ok >small").options("--collect giant --collect small");
    assert_not_collected(job.from(&folder).run().ok(), &["giant"]);
    folder.sh("ls").prints("small\n");
}

#[test]
fn hard_links_do_not_multiply_the_disk_limit() {
    let folder = Folder::default();
    let job =
        sh("mkdir d; head -c 900K /dev/zero >d/0; for i in 1 2 3 4 5 6; do ln d/0 d/$i; done");
    let run = job.options("--disk 1M --collect d").from(&folder).run();
    let files: u32 = folder.sh("ls d | wc -l").out().trim().parse().unwrap();
    run.ok().check((1..=2).contains(&files), format!("about 1 MB back, not {files} files"));
}

#[test]
fn a_deep_tree_is_cut_off() {
    let folder = Folder::default();
    let job = sh("./deep_tree 3000 && echo top >d/f").with_program("deep_tree");
    let run = job.options("--collect d").from(&folder).run();
    run.ok().check(run.get("not_collected") != &json!([]), "the cut in not_collected");
    folder.sh("cat d/f; find . -mindepth 33").prints("top\n");
}

#[test]
fn a_link_at_the_destination_is_not_written_through() {
    let folder = Folder::made_by("mkdir d outside; echo kept >outside/f; ln -s ../outside d/sub");
    let job = sh("mkdir -p d/sub; echo overwritten >d/sub/f; echo ran").options("--collect d");
    job.from(&folder).run().prints("ran\n");
    assert_eq!(folder.read("outside/f"), b"kept\n");
}

#[test]
fn a_job_cannot_replace_the_result_or_its_neighbours_files() {
    let folder = Folder::made_by("mkdir all; echo bob >all/bob.png");
    let job = sh("echo forged >mine.json; mkdir plot.png; echo ada >plot.png/bob.png; exit 3");
    let job = job.options("--collect .:. --collect plot.png:all/ --result mine.json");
    let mut run = job.from(&folder).run();
    run.result = serde_json::from_slice(&folder.read("mine.json")).unwrap();
    assert_not_collected(run.verdict("exit"), &["mine.json"]);
    folder.sh("cat all/bob.png all/plot.png/bob.png").prints("bob\nada\n");
}

#[test]
fn a_folder_for_a_file_or_the_reverse_is_skipped_and_no_refusal() {
    let folder = Folder::made_by("echo old >a; echo old >named; mkdir b");
    let job = sh("mkdir a c; echo >a/x; echo >b; echo new >d");
    let run =
        job.options("--collect a --collect b --collect c:named --collect d").from(&folder).run();
    assert_not_collected(run.ok(), &["a", "a/x", "b", "c"]);
    folder.sh("cat a named d; ls b").prints("old\nold\nnew\n");
}
