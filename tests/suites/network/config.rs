//! The `[bridge]` table.

use jaild_tests::*;

use crate::world::*;

#[test]
fn the_bridge_is_off_until_it_is_allowed() {
    let world = World::new();
    for table in ["", "enabled = false\nreachable = ['10.1.2.3']"] {
        let run = bridged(sh("true"), &world.daemon(table)).run();
        run.refused("request").says("`enabled = true` under [bridge]");
    }
    let daemon = world.daemon(ON);
    bridged(sh("true"), &daemon).run().ok();
    let denied = bridged(sh("true"), &daemon).options("--deny network").run();
    denied.refused("request").says("needs the capability `network`");
    bridged(sh("true"), &daemon)
        .options("--profile strict")
        .run()
        .refused("request")
        .says("does not offer");
}

#[test]
fn a_wrong_entry_is_refused_with_its_line_and_hint() {
    let many = format!("reachable = {:?}", ["10.1.2.3"; 257]);
    for (entry, hint) in [
        ("reachable = ['db.example.test']", "no host name"),
        ("reachable = ['10.1.2.3 accept; flush ruleset']", "give an address"),
        ("reachable = ['10.1.2.3:0']", "give an address"),
        ("unreachable = ['10.1.2.3/8']", "write \"10.0.0.0/8\" for the range"),
        ("reachable = ['127.0.0.2']", "never leaves a jail"),
        ("dns = '10.1.2.3:53'", "no port"),
        ("dns = '0.0.0.0'", "never leaves a jail"),
        ("enable = true", "enabled"),
        (&many, "at most 256"),
    ] {
        let folder = Folder::default();
        let config = folder.write("jaild.toml", format!("[bridge]\n{entry}"));
        let run = folder.sh(&format!("{} --check --config {config}", binary("jaild")));
        run.exits(71).complains("jaild.toml:2").complains(hint);
    }
}
