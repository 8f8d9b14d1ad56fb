//! Listing and removing, who may do it, and imports that are cut off.

use std::os::unix::fs::MetadataExt;

use jaild_tests::*;

use crate::Site;

const NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

fn site() -> Site {
    let site = Site::new();
    site.pack("save('a', tar(file('usr/a', bytes(2048))))\nsave('b', oci([tar(file('usr/b'))]))");
    site
}

/// An import that waits for its input, and its unpacker once that is confined.
fn stalled(site: &Site) -> (Background, Process) {
    let import = site.start_image("import a -");
    let is_confined = |it: &Process| it.read("status").contains("NoNewPrivs:\t1");
    let parent = Process::find(import.pid()).unwrap();
    let find = || parent.tree().into_iter().skip(1).find(is_confined);
    (import, wait_for("the unpacker is confined", find))
}

#[test]
fn images_are_listed_replaced_and_removed() {
    let site = site();
    site.image("list").exits(0);
    site.image("import Py:3.12 a").exits(0).prints("Imported py:3.12: 2 KB in 2 entries.\n");
    site.image("list").prints("NAME           SIZE   ENTRIES\npy:3.12        2 KB         2\n");
    let listed: Value = serde_json::from_slice(&site.image("list --json").stdout).unwrap();
    assert_eq!(listed["store"], site.folder.path("store"));
    assert_eq!(listed["images"][0]["size"], 2048);
    site.image("import py:3.12 a --max-size 1K").exits(71);
    site.folder.sh("ls store/*/rootfs/usr").prints("a\n");
    site.image("import PY:3.12 b").exits(0);
    site.folder.sh("ls store/*/rootfs/usr").prints("b\n");
    site.image("import ../x a").exits(71).complains("can't name an image");
    site.image("import x missing").exits(71).complains("can't read 'missing'");
    site.image("remove py").exits(71).complains("there is no image 'py'");
    site.image("remove py:3.12").exits(0);
    assert_eq!(site.stored(), "");
}

#[test]
fn the_status_has_a_digest_that_follows_an_images_contents() {
    let (one, other) = (site(), site());
    one.pack("save('c', tar(file('usr/a', b'x' * 2048)))");
    let import = |site: &Site, source: &str| {
        site.image(&format!("import Course {source}")).exits(0);
        site.daemon.status()["images"]["course"].as_str().unwrap().to_owned()
    };
    assert_eq!(one.daemon.status()["images"], json!({}));
    let first = import(&one, "a");
    assert_eq!(import(&other, "a"), first);
    assert_ne!(import(&one, "c"), first, "the same names and sizes, with other bytes");
    assert_eq!(import(&one, "a"), first);
    one.image("remove course").exits(0);
    assert_eq!(one.daemon.status()["images"], json!({}));
}

#[test]
fn an_image_that_was_stored_without_a_digest_gets_a_local_one() {
    let mut site = site();
    site.image("import a a").exits(0);
    site.folder.sh("rm store/a/digest").exits(0);
    site.daemon.signal(Signal::TERM);
    site.daemon.restart();
    let digest = || site.daemon.status()["images"]["a"].as_str().unwrap().to_owned();
    let first = digest();
    assert!(first.starts_with("local:"), "{first}");
    assert_eq!(digest(), first);
    site.image("import a b").exits(0);
    assert_ne!(digest(), first);
}

#[test]
fn only_the_administrator_changes_the_store() {
    let site = site();
    site.image("import a a").exits(0);
    let socket = site.daemon.socket();
    site.folder
        .sh(&format!("cp {} .; chmod 666 {socket}; chmod -R a+rX a b jailctl", binary("jailctl")))
        .exits(0);
    let nobody =
        |words| site.folder.sh(&format!("{NOBODY} ./jailctl --socket {socket} image {words}"));
    for words in ["import b b", "remove a"] {
        nobody(words).exits(71).complains("only the administrator");
    }
    assert!(nobody("list").exits(0).out().contains("2 KB"));
    site.folder.sh("chmod 775 store").exits(0);
    site.image("import b b").exits(71).complains("another user could change the images");
    assert_eq!(site.stored(), "a\n");

    site.folder.sh("chmod 755 store; chown -R 65534 store").exits(0);
    nobody("import b b").exits(0);
    assert_eq!(std::fs::metadata(site.folder.path("store/b/rootfs/usr/b")).unwrap().uid(), 65534);
}

#[test]
fn another_users_daemon_does_not_choose_the_store() {
    let folder = Folder::made_by("mkdir -m 777 open");
    let socket = folder.path("open/socket");
    let listen = "import socket, sys
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); print(flush=True); input()";
    let wrapper = Vec::from_iter(NOBODY.split(' '));
    let mut other =
        Background::start(under(&wrapper, "/usr/bin/python3").args(["-c", listen, &socket]));
    eventually("it listens", || !other.so_far().stdout.is_empty());
    let remove = format!("{} --socket {socket} image remove a", binary("jailctl"));
    folder.sh(&remove).exits(71).complains("runs as uid 65534, so its store is not trusted");
}

#[test]
fn an_import_that_is_cut_off_leaves_nothing() {
    let site = site();
    for signal in [Signal::INT, Signal::TERM] {
        let (mut import, unpacker) = stalled(&site);
        assert_eq!(unpacker.status("Uid"), ["65533"; 4]);
        import.signal(signal);
        import.wait().exits(71).complains("interrupted");
        assert!(!unpacker.is_alive());
        assert_eq!(site.stored(), "");
    }
    let (mut import, unpacker) = stalled(&site);
    site.image("list").exits(0);
    assert_ne!(site.stored(), "", "a live import's folder was swept away");
    import.signal(Signal::KILL);
    import.wait();
    unpacker.wait_until_gone();
    site.image("list").exits(0);
    assert_eq!(site.stored(), "");
}
