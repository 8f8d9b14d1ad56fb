//! One small image, on each kernel. tests/suites/images has the rest.

use jaild_tests::*;

#[test]
fn a_job_runs_in_an_imported_root() {
    let site = Folder::inside("/var/tmp");
    let script = r"umask 022; mkdir -p root/opt; echo inside >root/opt/note
        cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') root";
    site.sh(script).exits(0);
    let daemon = Daemon::start(&format!("parked = 1\nimage_dir = {:?}", site.path("store")));
    execute(daemon.jailctl().args(["image", "import", "tiny", &site.path("root")])).exits(0);
    let script = "read a </opt/note; echo $a; [ ! -e /usr/bin/python3 ] && ! echo >/opt/note";
    let run = sh(script).options("--image tiny").on(&daemon).run();
    run.ok().prints("inside\n").complains("read-only file system");
}

#[test]
fn the_next_job_gets_an_image_that_was_imported_again() {
    let site = Folder::inside("/var/tmp");
    let script = r"umask 022; mkdir -p root/opt profiles
        cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') root";
    site.sh(script).exits(0);
    let (store, profiles) = (site.path("store"), site.path("profiles"));
    let daemon =
        Daemon::start(&format!("parked = 3\nimage_dir = {store:?}\nprofile_dirs = [{profiles:?}]"));
    let import = |text: &str| {
        site.write("root/opt/note", text);
        execute(daemon.jailctl().args(["image", "import", "tiny", &site.path("root")])).exits(0);
    };
    let look = || sh("read a </opt/note; echo $a").on(&daemon).run();
    import("old\n");
    site.write("profiles/default.toml", "extends = 'default'\nimage = 'tiny'");
    daemon.signal(Signal::HUP);
    eventually("the reload is done", || daemon.log().contains("reloaded"));
    look().ok().prints("old\n");
    import("new\n");
    look().ok().prints("new\n");
}
