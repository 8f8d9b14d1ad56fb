//! A compile from afar uses the cache of whichever host it lands on.

use jaild_tests::*;

use super::proxy::{Action, Proxy};
use super::run;

/// Its program prints what its compiler found in the cache, through an argument and a variable.
const TOY: &str = r#"
extends = "default"
[language]
extensions = ["toy"]
tool = "sh"
hello = "hello"
compile.command = ["sh", "-ec", 'cat /dev/null "$@" $TABLE >"$0/said"', "{out}", "{flags}"]
run.command = ["cat", "/program/said"]
[language.cache]
command = ["sh", "-ec", 'echo cached >"$0/table"', "{out}"]
flags = ["{cache}/table"]
env = { TABLE = "{cache}/table" }
"#;

#[test]
fn a_compile_uses_the_hosts_cache_where_it_has_the_same_recipe() {
    // Not in /tmp, which no jail is shown.
    let folder = Folder::inside("/var/tmp");
    folder.sh("umask 022; mkdir profiles").exits(0);
    folder.write("profiles/toy.toml", TOY);
    let (caches, profiles) = (folder.path("caches"), folder.path("profiles"));
    let daemon = Daemon::start(&format!("cache_dir = {caches:?}\nprofile_dirs = [{profiles:?}]"));
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let proxy = Proxy::start(&gateway, |_, _| Action::Pass);
    let line = format!("jailctl run {}", folder.write("a.toy", "hello"));

    run(&proxy.url, &line).exits(0).prints("");
    execute(daemon.jailctl().args(["caches", "build", "toy"])).exits(0);
    let before = proxy.count("/v1/socket");
    run(&proxy.url, &line).exits(0).prints("cached\ncached\n");
    assert_eq!(proxy.count("/v1/socket"), before + 2);

    let other_recipe = "jailctl run --json -- ls /run/caches/@toy-0123456789abcdef@";
    run(&proxy.url, other_recipe).refused("request").says("no such cache");
}
