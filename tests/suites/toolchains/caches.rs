//! Toolchain caches: who builds them, when they are used, and that a bad one costs only time.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use jaild_tests::*;

use crate::submission::source;

/// Its program prints the cache's table, or `plain`. Its compiler fails on an empty table.
const TOY: &str = r#"
extends = "default"
[language]
extensions = ["toy"]
tool = "sh"
hello = "hello"
compile.command = ["sh", "-ec", 'echo plain >/tmp/t; grep . "${TABLE:-/tmp/t}" >"$0/said"', "{out}"]
run.command = ["cat", "/program/said"]
[language.cache]
command = ["sh", "-ec", 'echo cached $(ls /work) >"$0/table"', "{out}"]
files = { seed = "" }
stamp = ["@/toolchain/*"]
env = { TABLE = "{cache}/table" }
serves = '\A-safe\z'
"#;

struct Host {
    daemon: Daemon,
    /// Not in /tmp, which no jail is shown.
    folder: Folder,
}

fn folder_with(toy: &str) -> Folder {
    let folder = Folder::inside("/var/tmp");
    folder.sh("umask 022; mkdir profiles toolchain; echo 1 >toolchain/cc").exits(0);
    folder.write("profiles/toy.toml", toy.replace('@', &folder.path("")));
    folder
}

impl Host {
    fn with(toy: &str) -> Self {
        let folder = folder_with(toy);
        let (caches, profiles) = (folder.path("caches"), folder.path("profiles"));
        let config = format!("slots = 4\ncache_dir = {caches:?}\nprofile_dirs = [{profiles:?}]");
        Self { daemon: Daemon::start(&config), folder }
    }

    fn caches(&self, words: &str) -> Run {
        caches(self.daemon.jailctl(), words)
    }

    fn build(&self, language: &str) -> String {
        let run = self.caches(&format!("build {language}"));
        run.exits(0).has("caches.0.state", "ready").get("caches.0.path").as_str().unwrap().into()
    }

    fn toy(&self, options: &str) -> Run {
        source("a.toy", "").job().options(options).on(&self.daemon).run()
    }

    #[track_caller]
    fn wait_for(&self, language: &str, state: &str) {
        let listed = || self.caches(&format!("list {language}"));
        eventually(state, || listed().get("caches.0.state") == state);
    }

    /// While this lasts, nothing is built.
    fn hold_lock(&self) -> Background {
        let lock = self.folder.path("caches/.lock");
        let mut holder = Background::start(Command::new("flock").args([
            "-F",
            &lock,
            "sh",
            "-c",
            "echo in; read _",
        ]));
        eventually("the lock is held", || holder.so_far().out() == "in\n");
        holder
    }
}

fn caches(mut jailctl: Command, words: &str) -> Run {
    let run = execute(jailctl.args(["caches", "--json"]).args(words.split_whitespace()));
    Run { result: serde_json::from_slice(&run.stdout).unwrap_or_default(), ..run }
}

#[test]
fn a_miss_builds_the_cache_from_nothing_of_the_submission_and_a_new_toolchain_renews_it() {
    let host = Host::with(TOY);
    host.caches("list toy").has("caches.0.state", "missing");
    host.toy("").ok().prints("plain\n");
    host.wait_for("toy", "ready");
    host.toy("").ok().prints("cached seed\n");
    host.toy("--compile-flag=-safe").ok().prints("cached seed\n");
    host.toy("--compile-flag=-other").ok().prints("plain\n");

    let old = host.build("toy");
    host.folder.sh("echo 2 >toolchain/cc; echo mine >caches/notes").exits(0);
    host.toy("").ok().prints("plain\n");
    host.wait_for("toy", "ready");
    assert!(!Path::new(&old).exists());
    assert_eq!(host.folder.read("caches/notes"), b"mine\n");
}

#[test]
fn a_truncated_or_removed_cache_costs_no_verdict() {
    let host = Host::with(TOY);
    let path = host.build("toy");
    host.folder.sh(&format!(": >{path}/table")).exits(0);
    host.caches("list toy").has("caches.0.state", "damaged");
    host.toy("").ok().prints("plain\n");
    host.wait_for("toy", "ready");
    host.toy("").ok().prints("cached seed\n");

    let holder = host.hold_lock();
    host.folder.sh(&format!("mv {path} {path}.partial")).exits(0);
    host.toy("").ok().prints("plain\n");
    drop(holder);
    host.build("toy");

    host.folder.sh("rm -r caches").exits(0);
    host.toy("--deny shared-memory").ok().prints("plain\n");
    host.folder.sh("mkdir -m 755 caches").exits(0);
    host.build("toy");
    host.toy("").ok().prints("cached seed\n");
}

#[test]
fn a_bad_recipe_is_reported_and_not_soon_tried_again() {
    for (command, cause) in [
        ("echo broke >&2; false", "broke"),
        ("true", "must leave 1 to 10000 regular files"),
        ("ln -s /etc/passwd \"$0/table\"", "must leave"),
        (": >\"$0/table\"", "can't use its cache"),
    ] {
        let host = Host::with(&TOY.replace("echo cached $(ls /work) >\"$0/table\"", command));
        host.toy("").ok().prints("plain\n");
        host.wait_for("toy", "failed");
        let tried = || host.folder.sh("flock caches/.lock stat -c '%n %y' caches/*").out();
        let first = tried();
        host.toy("").ok().prints("plain\n");
        host.caches("--unasked build toy").exits(0);
        assert_eq!((tried(), first.lines().count()), (first, 1));
        let run = host.caches("build toy");
        run.exits(1).check(run.out().contains(cause), cause);
    }
}

#[test]
fn the_build_holds_none_of_the_callers_pipes() {
    let host = Host::with(&TOY.replace("'echo cached", "'sleep 100; echo cached"));
    host.folder.write("a.toy", "");
    let (jailctl, socket) = (binary("jailctl"), host.daemon.socket());
    let script = format!("'{jailctl}' --socket '{socket}' run -n a.toy 2>&1 7>&1 | cat");
    host.folder.sh(&script).exits(0).prints("plain\n");
    host.wait_for("toy", "unfinished");
    host.daemon.wait_for_load("running", 1);
    host.toy("").ok().prints("plain\n");
    host.daemon.wait_for_load("running", 1);
    let build = wait_for("it sleeps", || host.daemon.builder().tree_named("sleep").pop());
    build.signal(Signal::KILL);
    host.wait_for("toy", "failed");
}

#[test]
fn a_job_can_only_read_the_caches_and_only_their_owner_builds() {
    let host = Host::with(TOY);
    let path = host.build("toy");
    host.folder.sh(&format!("cp /bin/true {path}; chmod -R 777 {path}")).exits(0);
    let job = |script| sh(&format!("cd /run/caches/toy-*; {script}")).on(&host.daemon).run();
    job("cat table").ok().prints("cached seed\n");
    job("echo x >table").complains("Read-only file system");
    job("./true").complains("Permission denied");
    job("cat ../.lock").complains("Permission denied");

    host.folder
        .sh(&format!("cp '{}' .; chmod 666 '{}'", binary("jailctl"), host.daemon.socket()))
        .exits(0);
    let mut nobody = Command::new(host.folder.path("jailctl"));
    nobody.args(["--socket", &host.daemon.socket()]).uid(65534).gid(65534);
    let run = caches(nobody, "build toy");
    run.exits(1).check(run.out().contains("only uid 0"), "a refusal");

    host.folder.sh("rm -r caches/* caches/.lock; chown nobody caches").exits(0);
    host.toy("").ok().prints("plain\n");
    host.folder.sh(&format!("ls -A caches; test ! -e {path}")).exits(0).prints("");
    host.build("toy");
    host.folder.sh(&format!("stat -c %U {path}/table")).prints("nobody\n");
}

#[test]
fn an_unusable_folder_stops_the_daemon_only_where_the_config_names_it() {
    let folder = folder_with(TOY);
    folder.sh("mkdir -m 777 open").exits(0);
    let open = folder.path("open");
    for (path, cause) in [(&*open, "chmod go-w"), ("/run/x", "never shown"), ("x", "absolute")] {
        let Err(run) = Daemon::try_start(&[], &format!("cache_dir = {path:?}")) else {
            panic!("{path} was accepted");
        };
        run.complains("jaild.toml:1").complains(cause);
    }
    let by_default = ["env", &format!("JAILD_CACHE_DIR={open}")];
    let daemon = Daemon::start_under(&by_default, "");
    assert!(daemon.log().contains("compilers get no caches"), "{}", daemon.log());
    let run = caches(daemon.jailctl(), "build");
    run.exits(1).has("caches.0.state", "off").check(run.out().contains("chmod go-w"), "the hint");
    sh("ls /run/caches").on(&daemon).run().complains("No such file");
    let daemon = Daemon::start_under(&by_default, "cache_dir = 'Off'");
    caches(daemon.jailctl(), "build").exits(0).has("cache_error", Value::Null);
}

#[test]
fn cpp_means_the_same_with_its_precompiled_header() {
    let host = Host::with(TOY);
    let path = host.build("cpp");
    let run = |head: &str, options: &str| {
        let text = format!(
            "{head}\n#include <bits/stdc++.h>\n#include <bits/stdc++.h>\n\
             int main() {{ std::cout << sizeof(std::vector<int>); assert(!FAILS); }}"
        );
        source("a.cpp", text).job().options(options).on(&host.daemon).run()
    };
    // Without the cache, g++ would exceed this limit.
    run("", "--compile-flag=-DFAILS=0 --compile-limit=memory=140M").ok().prints("24");
    run("#define NDEBUG\n#define _GLIBCXX_DEBUG", "").ok().prints("56");
    host.folder.sh(&format!("truncate -s 20M {path}/bits/*.gch")).exits(0);
    let _holder = host.hold_lock();
    run("#define FAILS 0", "").ok().prints("24").has("compile.stderr.bytes", 0);
}

#[test]
fn a_change_to_any_precompiled_header_renames_the_cache() {
    let host = Host::with(TOY);
    let list = "echo '#include <bits/stdc++.h>' | g++ -O2 -std=gnu++20 -M -x c++ - | tr ' ' '\\n' | grep ^/";
    let headers = host.folder.sh(list).exits(0).out();
    let by_folder: BTreeMap<_, _> =
        headers.lines().map(|it| (Path::new(it).parent(), it)).collect();
    assert!(by_folder.len() > 5, "{headers}");
    let edited = host.folder.write("edited.h", "");
    let cache_with = |mount: &str| {
        let (jailctl, socket) = (binary("jailctl"), host.daemon.socket());
        let script = format!("{mount}\nexec '{jailctl}' --socket '{socket}' \"$@\"");
        let mut jailctl = Command::new("unshare");
        jailctl.args(["--mount", "sh", "-ec", &script, "sh"]);
        caches(jailctl, "list cpp").exits(0).get("caches.0.path").clone()
    };
    let usual = cache_with("");
    assert_eq!(cache_with(""), usual);
    for header in by_folder.values() {
        assert_ne!(cache_with(&format!("mount --bind {edited} {header}")), usual, "{header}");
    }
}

#[test]
fn javac_loads_its_classes_from_the_archive_and_does_without_a_bad_one() {
    let host = Host::with(TOY);
    let path = host.build("java");
    let text = "class A { public static void main(String[] a) { System.out.print(7); } }";
    let is_quiet = || {
        let run = source("A.java", text).job().on(&host.daemon).run();
        run.ok().prints("7").has("compile.stdout.bytes", 0).has("compile.stderr.bytes", 0);
    };
    is_quiet();
    let script = "javac -J-XX:SharedArchiveFile=$(echo /run/caches/java-*/javac.jsa) -J-XX:+UseSerialGC \
                  -J-Xlog:class+load -version | grep -c 'javac.Main source: shared'";
    sh(script).options("--memory 1G").on(&host.daemon).run().ok().prints("1\n");
    host.folder.sh(&format!("truncate -s 1M {path}/javac.jsa")).exits(0);
    let _holder = host.hold_lock();
    is_quiet();
}

#[test]
fn go_builds_with_its_cache() {
    let host = Host::with(TOY);
    host.build("go");
    let text = "package main\nimport \"fmt\"\nfunc main() { fmt.Print(7) }";
    source("a.go", text).job().on(&host.daemon).run().ok().prints("7");
}
