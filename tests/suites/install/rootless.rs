//! An ordinary user whom nobody has given a cgroup.

use std::fs;
use std::path::Path;

use jaild_tests::*;

#[test]
fn a_user_without_a_cgroup_is_told_what_is_missing() {
    // The checkout may be closed to other users.
    let copies = Folder::default();
    for name in PROGRAMS {
        fs::copy(binary(name), copies.path(name)).unwrap();
    }
    let run_as = |uid: u32| {
        let switch =
            format!(r#"shift; exec setpriv --reuid={uid} --regid={uid} --clear-groups "$0" "$@""#);
        let wrapper = ["sh", "-c", &switch, &copies.path("jailctl")];
        command(&["true"]).options("--json").privately(&wrapper).run()
    };
    let hint = if fs::read_to_string("/proc/self/cgroup").unwrap().contains(":memory:") {
        "without root it needs cgroup v2 and systemd"
    } else if Path::new("/run/systemd/system").is_dir() {
        "loginctl enable-linger"
    } else {
        "a cgroup of its own"
    };
    run_as(0).ok();
    run_as(54321).refused("host").says(hint);
}
