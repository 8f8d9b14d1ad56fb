//! A `jaild` on a socket of its own.

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::time::poll;
use crate::{Background, Client, Folder, Process, Run, Signal, Value, binary, under, wait_for};

/// Stopped with SIGTERM when dropped, or when the test process dies.
pub struct Daemon {
    child: Mutex<Background>,
    watchdog: Child,
    folder: Folder,
}

impl Daemon {
    /// The daemon of every test that needs no config and does it no harm.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Daemon> = LazyLock::new(|| Daemon::start("slots = 64\nparked = 2"));
        &SHARED
    }

    /// Whether every daemon is to run all its jobs on gVisor.
    pub fn is_on_gvisor() -> bool {
        std::env::var_os("JAILD_TEST_ON_GVISOR").is_some()
    }

    /// Starts one with this TOML as its config, and waits until it takes jobs.
    #[track_caller]
    pub fn start(config: &str) -> Self {
        Self::start_under(&[], config)
    }

    /// The same, through a `wrapper` command that ends by executing its arguments.
    #[track_caller]
    pub fn start_under(wrapper: &[&str], config: &str) -> Self {
        match Self::try_start(wrapper, config) {
            Ok(daemon) => daemon,
            Err(run) => panic!("jaild did not start\n{run}"),
        }
    }

    /// The same, but a daemon that exits in place of listening is an `Err`.
    pub fn try_start(wrapper: &[&str], config: &str) -> Result<Self, Run> {
        let folder = Folder::default();
        let runsc = std::env::var("JAILD_TEST_RUNSC").ok().filter(|_| !config.contains("runsc"));
        let runsc = runsc.map(|path| format!("runsc = '{path}'\n")).unwrap_or_default();
        let boundary = if Self::is_on_gvisor() { "boundary = 'gvisor'\n" } else { "" };
        folder.write("jaild.toml", [&runsc, boundary, config].concat());
        let (child, watchdog) = spawn(wrapper, &folder);
        let daemon = Self { child: Mutex::new(child), watchdog, folder };
        daemon.wait_until_it_listens().map(|()| daemon)
    }

    /// Once it has ended, starts another with the same config and socket.
    #[track_caller]
    pub fn restart(&mut self) {
        self.wait();
        self.dismiss_watchdog();
        let (child, watchdog) = spawn(&[], &self.folder);
        (self.child, self.watchdog) = (Mutex::new(child), watchdog);
        if let Err(run) = self.wait_until_it_listens() {
            panic!("jaild did not restart\n{run}");
        }
    }

    pub fn socket(&self) -> String {
        self.folder.path("socket")
    }

    /// A connection for raw frames.
    pub fn connect(&self) -> Client {
        Client::connect(&self.socket())
    }

    /// `jailctl --socket SOCKET`, ready for more arguments.
    pub fn jailctl(&self) -> Command {
        let mut jailctl = Command::new(binary("jailctl"));
        jailctl.args(["--socket", &self.socket()]);
        jailctl
    }

    /// Its answer to a `Q` frame.
    pub fn status(&self) -> Value {
        self.connect().query()
    }

    /// Waits until a figure of its load, such as `waiting`, has this value.
    #[track_caller]
    pub fn wait_for_load(&self, key: &str, value: u64) {
        let mut client = self.connect();
        let reached = poll(|| (client.query()["load"][key] == value).then_some(())).is_some();
        assert!(reached, "gave up waiting for {key} = {value} in {}", client.query()["load"]);
    }

    /// The process that was started.
    pub fn builder(&self) -> Process {
        Process::find(self.child().pid()).expect("jaild has ended")
    }

    pub fn supervisor(&self) -> Process {
        wait_for("there is a supervisor", || self.builder().tree_named("jaild-super").pop())
    }

    pub fn log(&self) -> String {
        self.child().so_far().err()
    }

    pub fn signal(&self, signal: Signal) {
        self.child().signal(signal);
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&self) -> Run {
        self.child().wait()
    }

    fn wait_until_it_listens(&self) -> Result<(), Run> {
        let listens = || UnixStream::connect(self.socket()).is_ok();
        poll(|| (listens() || self.child().has_ended()).then_some(()));
        if listens() { Ok(()) } else { Err(self.child().so_far()) }
    }

    fn dismiss_watchdog(&mut self) {
        self.watchdog.kill().unwrap();
        self.watchdog.wait().unwrap();
    }

    fn child(&self) -> MutexGuard<'_, Background> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.signal(Signal::TERM);
        let stopped = poll(|| self.child().has_ended().then_some(())).is_some();
        self.dismiss_watchdog();
        if thread::panicking() {
            eprintln!("-- jaild:\n{}", self.child().so_far());
        } else {
            assert!(stopped, "jaild did not stop on SIGTERM\n{}", self.log());
        }
    }
}

fn spawn(wrapper: &[&str], folder: &Folder) -> (Background, Child) {
    let arguments = ["--config", &folder.path("jaild.toml"), "--socket", &folder.path("socket")];
    let daemon = Background::start(under(wrapper, &binary("jaild")).args(arguments));
    let watchdog = watchdog(daemon.pid(), folder.root());
    (daemon, watchdog)
}

/// A shell whose input ends when this process does, however it dies. Ctrl-C misses its group.
fn watchdog(daemon: u32, folder: &Path) -> Child {
    Command::new("sh")
        .args(["-c", r#"read _; kill -TERM "$0"; sleep 1; rm -rf "$1""#, &daemon.to_string()])
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap()
}
