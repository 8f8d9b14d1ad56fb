//! Where connections come from: a daemon's socket, a private `jaild`, or other hosts.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use rustix::fs::Access;

use super::Connection;
use super::connector::Connector;
use super::private::PrivateDaemon;
use super::remote::Remote;
use crate::{DEFAULT_CONFIG, DEFAULT_SOCKET, Refusal};

/// Opens any number of connections to one daemon, from any thread.
/// Dropping a private engine ends its jobs, and waits for it to clean up.
#[derive(Debug)]
pub struct Engine {
    pub(super) connector: Connector,
    _private: Option<Arc<PrivateDaemon>>,
}

impl Engine {
    /// The socket that is `named`, else `$JAILD_SOCKET`, else the default one.
    /// With none named, on a host that has no default socket or config, a private engine.
    pub fn select(named: Option<&Path>) -> Result<Self, Refusal> {
        match Self::selected_socket(named) {
            Some(socket) => Ok(Self::at(socket)),
            None => Self::private(&Self::find_jaild()?),
        }
    }

    /// The socket that [`Self::select`] would use. None where it would start a private engine.
    pub fn selected_socket(named: Option<&Path>) -> Option<PathBuf> {
        let variable = || env::var_os("JAILD_SOCKET").filter(|path| !path.is_empty());
        // Only ENOENT counts as absent, so that an unreadable config is not bypassed.
        let is_absent = |path| {
            fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let is_set_up = || !is_absent(DEFAULT_SOCKET) || !is_absent(DEFAULT_CONFIG);
        (named.map(PathBuf::from).or_else(|| variable().map(PathBuf::from)))
            .or_else(|| is_set_up().then(|| DEFAULT_SOCKET.into()))
    }

    /// The daemon that listens on `socket`.
    pub fn at(socket: impl Into<PathBuf>) -> Self {
        Self { connector: Connector::Socket(socket.into().into()), _private: None }
    }

    /// The daemons of other hosts.
    pub fn over(remote: Arc<dyn Remote>) -> Self {
        Self { connector: Connector::Remote(remote), _private: None }
    }

    /// Starts the program `jaild` as a private engine, and waits until it is ready.
    pub fn private(jaild: &Path) -> Result<Self, Refusal> {
        let daemon = PrivateDaemon::start(jaild).map(Arc::new);
        let daemon =
            daemon.map_err(|why| Refusal::host(format!("can't start a private jaild: {why}")))?;
        Ok(Self { connector: Connector::Private(Arc::downgrade(&daemon)), _private: Some(daemon) })
    }

    /// `jaild` beside this program, else in `PATH`, else in an sbin folder.
    pub fn find_jaild() -> Result<PathBuf, Refusal> {
        let beside = env::current_exe().ok().and_then(|exe| exe.parent().map(PathBuf::from));
        let path = env::var_os("PATH").unwrap_or_default();
        let sbin = ["/usr/local/sbin", "/usr/sbin", "/sbin"].map(PathBuf::from);
        // A relative entry of PATH would find a `jaild` among a student's files.
        (beside.into_iter().chain(env::split_paths(&path)).chain(sbin))
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join("jaild"))
            .find(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok())
            .ok_or_else(|| {
                Refusal::host(
                    "no daemon is running, and the program jaild is not beside this one or in \
                     PATH: install it, or name a daemon's socket with --socket or JAILD_SOCKET",
                )
            })
    }

    /// The daemon's socket. A private or remote engine has none.
    pub fn socket(&self) -> Option<&Path> {
        match &self.connector {
            Connector::Socket(path) => Some(path),
            _ => None,
        }
    }

    pub fn remote(&self) -> Option<&Arc<dyn Remote>> {
        self.connector.remote()
    }

    /// A connection to other hosts reaches one only with each job.
    pub fn connect(&self) -> Result<Connection, Refusal> {
        Connection::open(self.connector.clone())
    }

    /// A socket for a caller that writes and reads the frames itself. It is tried once.
    pub fn stream(&self) -> Result<UnixStream, Refusal> {
        self.connector.connect()
    }
}
