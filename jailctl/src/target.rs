//! Which daemon a command goes to: this host's, or those behind `--server`.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jaild_protocol::Refusal;
use jaild_protocol::client::Engine;
use jaild_protocol::units::parse_time;
use jaild_remote::Server;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(clap::Args)]
pub struct Target {
    /// The daemon's socket [default: $JAILD_SOCKET, else /run/jaild/jaild.sock, else a private jaild]
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// For run, grade, status and languages: use this gateway or balancer, with the key in $JAILD_KEY
    #[arg(long, global = true, value_name = "URL", conflicts_with = "socket")]
    server: Option<String>,
    /// How long to keep trying a server that is busy or down [default: 1m]
    #[arg(long, global = true, value_name = "T", requires = "server", value_parser = parse_time)]
    retry_for: Option<u64>,
}

const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

impl Target {
    pub fn engine(&self) -> Result<Engine, Refusal> {
        match self.server()? {
            Some(server) => Ok(Engine::over(server)),
            None => Engine::select(self.socket.as_deref()),
        }
    }

    pub fn server(&self) -> Result<Option<Arc<Server>>, Refusal> {
        let Some(url) = &self.server else { return Ok(None) };
        // clap misses a conflict between options on either side of the subcommand.
        if self.socket.is_some() {
            return Err(Refusal::request("--server and --socket name two places: give one"));
        }
        crate::name_services::use_built_in()?;
        // Each job under way takes three descriptors.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).map_err(|error| {
            Refusal::host(format!("can't raise the limit on open files: {error}"))
        })?;
        let key = env::var_os("JAILD_KEY").map(|key| key.to_string_lossy().into_owned());
        let patience = self.retry_for.map_or(DEFAULT_PATIENCE, Duration::from_millis);
        Ok(Some(Server::new(url, key.as_deref(), patience)?.into()))
    }

    /// The socket, for a command that works only on this host.
    pub fn local(&self) -> Result<Option<&Path>, Refusal> {
        match self.server {
            None => Ok(self.socket.as_deref()),
            Some(_) => Err(Refusal::request(
                "only run, grade, status and languages take --server: run this on the host itself",
            )),
        }
    }
}
