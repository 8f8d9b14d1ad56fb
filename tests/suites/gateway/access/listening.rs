use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixStream};

use jaild_tests::{Background, Folder, Process, binary, patience, under};

use super::*;

#[track_caller]
fn refuses(options: &[&str], words: &str) {
    let Err(run) = Gateway::try_start(&Daemon::shared().socket(), options) else {
        panic!("it started with {options:?}");
    };
    run.exits(71).complains(words);
}

#[test]
fn it_needs_keys_or_to_be_told_that_there_are_none() {
    refuses(&[], "give --no-keys");
    refuses(&["--no-keys", "--keys", "keys.toml"], "cannot be used with");
    refuses(&["--keys", &Keys::default().path()], "does not exist: run `jailctl key add");
}

#[test]
fn without_keys_it_listens_only_on_loopback() {
    for address in ["0.0.0.0:0", "[::]:0", "[::ffff:0.0.0.0]:0"] {
        refuses(&["--no-keys", "--listen", address], "listen on loopback or a Unix socket");
    }
    for (address, real) in
        [("localhost:0", "127.0.0.1:"), ("127.1:0", "127.0.0.1:"), ("[::1]:0", "[::1]:")]
    {
        let gateway = keyless(Daemon::shared(), &format!("--listen {address}"));
        assert!(gateway.address().starts_with(real), "{}", gateway.address());
        gateway.http().get(STATUS).json(200);
    }
}

#[test]
fn a_bad_option_is_explained() {
    for (option, value, words) in [
        ("--listen", "4000", "write it like 127.0.0.1:4000"),
        ("--listen", "http://localhost:4000", "that is a URL"),
        ("--listen", Gateway::shared().address(), "stop what listens there"),
        ("--allow-origin", "*", "write one origin"),
        ("--allow-origin", "https://lms.test/course", "with no path"),
        ("--allow-host", "*.test", "write one host name"),
        ("--idle-timeout", "0", "above zero"),
        ("--body-memory", "32M", "give at least 64M"),
    ] {
        refuses(&["--no-keys", option, value], words);
    }
}

#[test]
fn a_unix_socket_replaces_only_a_dead_one() {
    let folder = Folder::default();
    let (path, file) = (folder.path("http.sock"), folder.write("notes", "mine"));
    refuses(&["--no-keys", "--listen", &file], "a file that is no socket");
    assert_eq!(folder.read("notes"), b"mine");

    let first = keyless(Daemon::shared(), &format!("--listen {path}"));
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o660);
    refuses(&["--no-keys", "--listen", &path], "stop what listens there");
    first.signal(Signal::KILL);
    first.wait();

    let second = keyless(Daemon::shared(), &format!("--listen unix:{path} --listen-mode 600"));
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
    let mut stream = UnixStream::connect(&path).unwrap();
    stream.write_all(b"GET /v1/status HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    Response::read(stream).json(200);
    second.signal(Signal::TERM);
    second.wait().exits(0);
    assert!(!fs::exists(&path).unwrap());
}

#[test]
fn as_a_service_it_says_when_it_is_ready_and_takes_the_descriptors_it_may() {
    let folder = Folder::default();
    let systemd = UnixDatagram::bind(folder.path("notify")).unwrap();
    systemd.set_read_timeout(Some(patience())).unwrap();
    let wrapper = ["setpriv", "--pdeathsig", "KILL", "prlimit", "--nofile=100:264"];
    let mut command = under(&wrapper, &binary("jailctl"));
    command.args(["--socket", &folder.path("absent"), "serve", "--no-keys"]);
    command.args(["--listen", "127.0.0.1:0"]).env("CACHE_DIRECTORY", folder.root());
    let mut gateway = Background::start(command.env("NOTIFY_SOCKET", folder.path("notify")));
    let mut state = [0; 7];
    systemd.recv(&mut state).unwrap();
    assert_eq!(&state, b"READY=1");
    let limits = Process::find(gateway.pid()).unwrap().read("limits");
    let open_files = limits.lines().find(|line| line.contains("open files")).unwrap();
    assert_eq!(open_files.matches("264").count(), 2, "{open_files}");
    gateway.signal(Signal::INT);
    gateway.wait().exits(0).complains("room for 100 connections").complains("running as root");
}
