//! A daemon of the benchmark's own, with the built-in defaults, on a temporary socket.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jaild_protocol::client::Engine;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::error::Result;
use crate::options::Options;
use crate::process::{built, command, run_checked};

const START_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Daemon {
    pub engine: Engine,
    socket: PathBuf,
    jailctl: PathBuf,
    pub process: Child,
    folder: TempDir,
    _caches: TempDir,
}

impl Daemon {
    pub fn start(options: &Options) -> Result<Self> {
        Self::with(options, &[])
    }

    /// `lines` go into its config, and override those of `--set` that have the same key.
    pub fn with(options: &Options, lines: &[&str]) -> Result<Self> {
        let key = |line: &str| line.split('=').next().map(|key| key.trim().to_owned());
        let asked = options.set.iter().map(String::as_str);
        let asked = asked.filter(|asked| lines.iter().all(|line| key(line) != key(asked)));
        let config = Vec::from_iter(lines.iter().copied().chain(asked)).join("\n");
        Self::launch(options.binaries.as_deref(), &config)
    }

    /// Returns once it has stopped parking more jails.
    pub fn launch(binaries: Option<&Path>, settings: &str) -> Result<Self> {
        let find = |name| match binaries {
            Some(folder) => fs::canonicalize(folder.join(name))
                .map_err(|error| format!("can't find {name} in {folder:?}: {error}").into()),
            None => built(name),
        };
        let (mut command, jailctl) = (Command::new(find("jaild")?), find("jailctl")?);
        let folder = tempfile::tempdir()?;
        let [socket, config, log] =
            ["socket", "config", "log"].map(|name| folder.path().join(name));
        // Even an empty config keeps the host's own out of the figures.
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&config)?;
        file.write_all(settings.as_bytes())?;
        command.arg("--config").arg(config).arg("--socket").arg(&socket);
        // The daemon gets its own caches too, outside /tmp, which jobs can't be shown.
        let caches = tempfile::Builder::new().prefix("jaild-bench-").tempdir_in("/var/cache")?;
        command.env("JAILD_CACHE_DIR", caches.path().join("caches"));
        let process = command.stdin(Stdio::null()).stderr(File::create(log)?).spawn()?;
        let engine = Engine::at(&socket);
        let mut daemon = Self { engine, socket, jailctl, process, folder, _caches: caches };
        daemon.wait_until_parked()?;
        Ok(daemon)
    }

    /// The jailctl of the same build, with this daemon's socket.
    pub fn jailctl(&self) -> Command {
        let mut jailctl = self.jailctl_without_socket();
        jailctl.arg("--socket").arg(&self.socket);
        jailctl
    }

    pub fn jailctl_without_socket(&self) -> Command {
        command(&self.jailctl)
    }

    pub fn build_caches(&self, language: &str) -> Result<()> {
        run_checked(self.jailctl().args(["caches", "build", language]))
    }

    fn wait_until_parked(&mut self) -> Result<()> {
        let (began, mut parked) = (Instant::now(), 0);
        while began.elapsed() < START_LIMIT && self.process.try_wait()?.is_none() {
            sleep(POLL_INTERVAL);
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
        stop("jaild", &mut self.process);
    }
}

/// Sends SIGTERM, and waits for the end.
pub fn stop(name: &str, process: &mut Child) {
    let mut stop = || -> Result<()> {
        if process.try_wait()?.is_none() {
            kill_process(Pid::from_child(process), Signal::TERM)?;
            process.wait()?;
        }
        Ok(())
    };
    if let Err(error) = stop() {
        eprintln!("bench: can't stop {name}: {error}");
    }
}

/// Polls `found` until it gives a value.
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < START_LIMIT {
        if let Some(found) = found()? {
            return Ok(found);
        }
        sleep(POLL_INTERVAL);
    }
    Err(format!("gave up waiting for {what}").into())
}
