//! A `jailctl serve` on a port of its own.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::time::poll;
use crate::{Background, Daemon, Folder, Http, Run, Signal, binary, under};

/// Killed when dropped, or when the thread that started it ends.
pub struct Gateway {
    child: Mutex<Background>,
    address: String,
    _state: Folder,
}

impl Gateway {
    /// Without keys, in front of [`Daemon::shared`].
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Gateway> = LazyLock::new(|| {
            let (send, started) = std::sync::mpsc::channel();
            thread::spawn(move || {
                send.send(Gateway::start(Daemon::shared(), &["--no-keys"])).unwrap();
                drop(send);
                loop {
                    thread::park();
                }
            });
            started.recv().expect("the shared gateway did not start")
        });
        &SHARED
    }

    /// Starts one on a free port of loopback, unless `options` hold another `--listen`.
    #[track_caller]
    pub fn start(daemon: &Daemon, options: &[&str]) -> Self {
        match Self::try_start(&daemon.socket(), options) {
            Ok(gateway) => gateway,
            Err(run) => panic!("the gateway did not start\n{run}"),
        }
    }

    /// The same, but one that exits in place of listening is an `Err`.
    pub fn try_start(socket: &str, options: &[&str]) -> Result<Self, Run> {
        let state = Folder::default();
        let mut command = under(&["setpriv", "--pdeathsig", "KILL"], &binary("jailctl"));
        command.args(["--socket", socket, "serve", "--listen", "127.0.0.1:0"]).args(options);
        let mut child = Background::start(command.env("CACHE_DIRECTORY", state.root()));
        let announced = |log: String| {
            let address = log.split_once("listening on ")?.1.split_once('\n')?.0;
            Some(address.trim_start_matches("http://").to_owned())
        };
        poll(|| (announced(child.so_far().err()).is_some() || child.has_ended()).then_some(()));
        match announced(child.so_far().err()) {
            Some(address) => Ok(Self { child: Mutex::new(child), address, _state: state }),
            None => Err(child.so_far()),
        }
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn http(&self) -> Http {
        Http::new(&self.address)
    }

    pub fn pid(&self) -> u32 {
        self.child().pid()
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

    fn child(&self) -> MutexGuard<'_, Background> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("-- the gateway:\n{}", self.log());
        }
    }
}
