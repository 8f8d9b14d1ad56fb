//! A real HAProxy, with the shipped config.

mod config;

use std::io::{Read, Write};
use std::net::SocketAddrV4;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

pub use config::spare_address;

use crate::time::poll;
use crate::{Background, Folder, Http, eventually, under};

/// Killed when dropped, or when the thread that started it ends.
pub struct Balancer {
    child: Mutex<Background>,
    plain: SocketAddrV4,
    secure: SocketAddrV4,
    folder: Folder,
}

impl Balancer {
    /// In front of gateways with these addresses and slots, which it calls `host1` to `host3`.
    /// Each of `edits` replaces a text of the config.
    #[track_caller]
    pub fn start(hosts: &[(&str, usize)], edits: &[(&str, &str)]) -> Self {
        let (plain, secure) = (spare_address(), spare_address());
        let folder = Folder::made_by(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=fleet \
             -addext subjectAltName=IP:{} -addext basicConstraints=CA:FALSE -keyout key -out cert
             cat cert key > jaild.pem",
            secure.ip()
        ));
        let mut config = config::local(hosts, plain, Some(secure), &folder.path("."));
        for (old, new) in edits {
            assert!(config.contains(old), "the config has no {old:?}");
            config = config.replace(old, new);
        }
        // HAProxy changes its user, which clears a death signal, so `timeout` passes that on.
        let wrapper = ["setpriv", "--pdeathsig", "TERM", "timeout", "1h"];
        let mut command = under(&wrapper, "haproxy");
        // A warning is an error.
        command.args(["-db", "-dW", "-f", &folder.write("haproxy.cfg", config)]);
        let child = Mutex::new(Background::start(&mut command));
        let balancer = Self { child, plain, secure, folder };
        eventually("HAProxy listens", || {
            assert!(!balancer.child().has_ended(), "HAProxy did not start");
            UnixStream::connect(balancer.folder.path("admin.sock")).is_ok()
        });
        balancer.admin("show info");
        balancer
    }

    pub fn http(&self) -> Http {
        Http::new(&self.plain.to_string())
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.plain)
    }

    pub fn secure_url(&self) -> String {
        format!("https://{}", self.secure)
    }

    /// The PEM file that vouches for [`Self::secure_url`].
    pub fn certificate(&self) -> String {
        self.folder.path("cert")
    }

    pub fn log(&self) -> String {
        self.child().so_far().err()
    }

    /// Its answer to a command on the admin socket.
    pub fn admin(&self, command: &str) -> String {
        let mut socket = UnixStream::connect(self.folder.path("admin.sock")).unwrap();
        socket.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        answer.trim().into()
    }

    /// A column of `show stat`, for a host of the backend `jobs` or for `BACKEND`.
    pub fn stat(&self, server: &str, column: &str) -> String {
        let table = self.admin("show stat");
        let index = table.split(',').position(|name| name == column).unwrap();
        let row = table.lines().find(|row| row.starts_with(&format!("jobs,{server},"))).unwrap();
        row.split(',').nth(index).unwrap().into()
    }

    #[track_caller]
    pub fn wait_for_stat(&self, server: &str, column: &str, value: &str) {
        let reached = poll(|| (self.stat(server, column) == value).then_some(())).is_some();
        assert!(reached, "{server}'s {column} is {}, not {value}", self.stat(server, column));
    }

    fn child(&self) -> MutexGuard<'_, Background> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        let mut child = self.child();
        child.signal(crate::Signal::TERM);
        poll(|| child.has_ended().then_some(()));
        if thread::panicking() {
            eprintln!("-- HAProxy:\n{}", child.so_far().err());
        }
    }
}
