//! A daemon of the benchmark's own, with the built-in defaults, on a temporary socket.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jaild_protocol::client::Engine;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Result, built};

const START_LIMIT: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(200);

pub struct Daemon {
    pub engine: Engine,
    pub socket: PathBuf,
    pub process: Child,
    folder: TempDir,
}

impl Daemon {
    /// Returns once it has stopped parking more jails.
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [socket, config, log] =
            ["socket", "config", "log"].map(|name| folder.path().join(name));
        // An empty config keeps the host's own out of the figures.
        File::options().write(true).create_new(true).mode(0o600).open(&config)?;
        let mut command = Command::new(built("jaild")?);
        command.arg("--config").arg(config).arg("--socket").arg(&socket);
        let process = command.stdin(Stdio::null()).stderr(File::create(log)?).spawn()?;
        let mut daemon = Self { engine: Engine::at(&socket), socket, process, folder };
        daemon.settle()?;
        Ok(daemon)
    }

    fn settle(&mut self) -> Result<()> {
        let (began, mut parked) = (Instant::now(), 0);
        while began.elapsed() < START_LIMIT && self.process.try_wait()?.is_none() {
            sleep(GLANCE);
            if self.socket.exists() {
                let before = std::mem::replace(&mut parked, self.parked()?);
                if parked > 0 && parked == before {
                    return Ok(());
                }
            }
        }
        let log = fs::read_to_string(self.folder.path().join("log"))?;
        Err(format!("jaild did not start and park its jails: {}", log.trim()).into())
    }

    pub fn parked(&self) -> Result<usize> {
        Ok(self.engine.connect()?.status()?.load.parked)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let mut stop = || -> Result<()> {
            if self.process.try_wait()?.is_none() {
                kill_process(Pid::from_child(&self.process), Signal::TERM)?;
                self.process.wait()?;
            }
            Ok(())
        };
        if let Err(error) = stop() {
            eprintln!("bench: can't stop jaild: {error}");
        }
    }
}
