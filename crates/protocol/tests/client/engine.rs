use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;

use jaild_protocol::RefusalKind::Host;
use jaild_protocol::client::Engine;

use crate::peer::assert_refused;

#[test]
fn a_socket_that_cant_be_reached_gets_its_reason() {
    let folder = tempfile::tempdir().unwrap();
    let connect = |name: &str| Engine::select(Some(&folder.path().join(name)))?.connect();
    let _listener = UnixListener::bind(folder.path().join("live")).unwrap();
    assert!(connect("live").unwrap().is_open());

    fs::write(folder.path().join("file"), "").unwrap();
    assert_refused(connect("file"), Host, "not a socket");
    assert_refused(connect("missing"), Host, "sudo jaild --socket");
    assert_refused(connect(&"a".repeat(120)), Host, "too long");
}

#[test]
fn a_private_engine_that_does_not_start_gets_its_reason() {
    assert_refused(Engine::private(Path::new("/nonexistent/jaild")), Host, "No such file");
    assert_refused(Engine::private(Path::new("/bin/false")), Host, "exit status: 1");
    // cat complains of the option that it is given.
    assert_refused(Engine::private(Path::new("/bin/cat")), Host, "--private");
}
