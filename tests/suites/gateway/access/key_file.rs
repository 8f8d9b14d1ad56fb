//! `jailctl key`, and the file that it writes.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use jaild_tests::{Background, Run};

use super::*;

/// Of the key `abc`.
const HASH: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn written(text: &str) -> Keys {
    let keys = Keys::default();
    fs::write(keys.path(), text).unwrap();
    keys
}

fn add_from_stdin(keys: &Keys, name: &str, input: &str) -> Run {
    let mut add = Background::start(&mut keys.command(&format!("add {name} --stdin")));
    add.input().as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    add.finish()
}

#[test]
fn a_new_key_is_shown_once_and_fits_coderunners_setting() {
    let keys = Keys::default();
    let key = keys.add("moodle", "--runs-per-hour 50 --cache-size 2m");
    assert!((32..=40).contains(&key.len()) && key != keys.add("cs1", ""), "{key}");
    assert!(!fs::read_to_string(keys.path()).unwrap().contains(&key));
    assert_eq!(fs::metadata(keys.path()).unwrap().mode() & 0o777, 0o640);
    keys.run("list").prints(
        "moodle  50 runs an hour, a cache of 2 MB\ncs1     no limit on runs, a cache of 1 GB\n",
    );
    keys.run("add Moodle").exits(71).complains("already named 'moodle'").prints("");
    keys.run("add ../up").exits(71).complains("letters, digits");
    keys.run("remove nobody").exits(71).complains("no key has that name");
}

#[test]
fn a_key_that_a_site_already_has_can_be_kept() {
    let keys = Keys::default();
    add_from_stdin(&keys, "old", "\u{feff}abc\r\n").exits(0).prints("").complains("can be guessed");
    assert!(fs::read_to_string(keys.path()).unwrap().contains(HASH));
    add_from_stdin(&keys, "twin", "abc").exits(71).complains("'old' already has the same key");
    add_from_stdin(&keys, "empty", "\n").exits(71).complains("stdin holds no key");
}

#[test]
fn edits_keep_comments_line_ends_owner_and_mode() {
    let ours = format!("# Ours\r\n[[key]] \r\nname = 'a' # Ada\r\nsha256 = '{HASH}'\r\n# End\r\n");
    let keys = written(&ours);
    chown(keys.path(), Some(12), Some(34)).unwrap();
    fs::set_permissions(keys.path(), Permissions::from_mode(0o604)).unwrap();
    keys.add("b", "");
    assert!(fs::read_to_string(keys.path()).unwrap().starts_with(&ours));
    keys.run("remove a").exits(0);
    let (text, file) =
        (fs::read_to_string(keys.path()).unwrap(), fs::metadata(keys.path()).unwrap());
    assert!(text.starts_with("# Ours\r\n# End\r\n[[key]]\r\nname = \"b\"\r\n"), "{text}");
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o777), (12, 34, 0o604));
}

#[test]
fn edits_at_the_same_time_lose_no_key() {
    let keys = Keys::default();
    let start = |n| Background::start(&mut keys.command(&format!("add k{n}")));
    for mut add in (0..8).map(start).collect::<Vec<_>>() {
        add.finish().exits(0);
    }
    let listed: Value = serde_json::from_str(&keys.run("list --json").out()).unwrap();
    assert_eq!(listed["keys"].as_array().unwrap().len(), 8);
}

#[test]
fn a_file_from_windows_works() {
    let hash = HASH.to_uppercase();
    let keys = written(&format!("\u{feff}[[key]]\r\nName = \"a\"\r\nSHA256 = \"{hash}\"\r\n"));
    with_key(&keyed(Daemon::shared(), &keys, ""), "abc").get(STATUS).json(200);
}

#[test]
fn a_key_in_plain_text_is_refused_and_not_repeated() {
    for (text, line) in [
        ("hunter2\n", 1),
        ("moodle = 'hunter2'\n", 1),
        ("[[key]]\nname = 'a'\nkey = 'hunter2'\n", 3),
        ("[[key]]\nsha256 = 'hunter2'\nname = 'a'\n", 2),
    ] {
        let run = written(text).run("list");
        run.exits(71).complains(&format!("line {line}:")).complains("plain text");
        run.complains("--stdin").check(!run.err().contains("hunter2"), "no key in the message");
    }
}

#[test]
fn a_file_that_anyone_can_change_is_refused() {
    let keys = written("");
    keys.run("list").exits(0);
    fs::set_permissions(keys.path(), Permissions::from_mode(0o666)).unwrap();
    keys.run("list").exits(71).complains("chmod o-w");
}

#[test]
fn a_new_file_goes_to_the_group_that_may_use_the_daemon() {
    let folder = jaild_tests::Folder::default();
    folder.write("group", "jaild-cache:x:4241:\njaild:x:4242:ada\n");
    let add = format!("{} key add a --keys keys.toml", jaild_tests::binary("jailctl"));
    folder.sh(&format!("unshare -m sh -c 'mount --bind group /etc/group && {add}'")).exits(0);
    assert_eq!(fs::metadata(folder.path("keys.toml")).unwrap().gid(), 4242);
}
