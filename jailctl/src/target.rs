//! Which daemon a command goes to: this host's, or those behind `--server`.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jaild_protocol::Refusal;
use jaild_protocol::client::{Engine, Server, allow_most_open_files};
use jaild_protocol::units::parse_time;

/// Without their own heading, these options would be mixed in with each subcommand's.
const HEADING: &str = "Where jobs run";

#[derive(clap::Args)]
pub struct Target {
    /// The daemon's socket [default: $JAILD_SOCKET, else /run/jaild/jaild.sock, else a private jaild]
    #[arg(long, global = true, value_name = "PATH")]
    #[arg(help_heading = HEADING)]
    socket: Option<PathBuf>,
    /// For run, grade, status and languages: use this gateway or balancer, with the key in $JAILD_KEY
    #[arg(long, global = true, value_name = "URL", conflicts_with = "socket")]
    #[arg(help_heading = HEADING)]
    server: Option<String>,
    /// How long to keep trying a server that is busy or down [default: 1m]
    #[arg(long, global = true, value_name = "T", value_parser = parse_time)]
    #[arg(help_heading = HEADING)]
    retry_for: Option<u64>,
}

const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(60);

impl Target {
    pub fn engine(&self) -> Result<Engine, Refusal> {
        match self.server()? {
            Some(server) => Ok(Engine::over(server)),
            None => Engine::select(self.socket.as_deref()),
        }
    }

    pub fn server(&self) -> Result<Option<Arc<Server>>, Refusal> {
        // clap does not check conflicts between options on different sides of the subcommand.
        let Some(url) = &self.server else { return self.local().map(|_| None) };
        if self.socket.is_some() {
            return Err(Refusal::request("--server and --socket name two places: give one"));
        }
        crate::name_services::use_built_in()?;
        check_random_devices()?;
        // Each job under way takes three descriptors.
        allow_most_open_files().map_err(|error| {
            Refusal::host(format!("can't raise the limit on open files: {error}"))
        })?;
        let key = env::var_os("JAILD_KEY").map(|key| key.to_string_lossy().into_owned());
        let retry_for = self.retry_for.map_or(DEFAULT_RETRY_FOR, Duration::from_millis);
        let server = Server::new(url, key.as_deref(), retry_for)?;
        Ok(Some(if self.retry_for.is_some() { server.expected() } else { server }.into()))
    }

    pub fn is_remote(&self) -> bool {
        self.server.is_some()
    }

    /// The socket, for a command that works only on this host.
    pub fn local(&self) -> Result<Option<&Path>, Refusal> {
        match self.server {
            None if self.retry_for.is_some() => {
                Err(Refusal::request("--retry-for is for a server: add --server URL"))
            }
            None => Ok(self.socket.as_deref()),
            Some(_) => Err(Refusal::request(
                "only run, grade, status and languages take --server: run this on the host itself",
            )),
        }
    }
}

/// In a static program the `rand` crate, which WebSockets use, reads these, and panics without them.
fn check_random_devices() -> Result<(), Refusal> {
    let needed = ["/dev/random", "/dev/urandom"].into_iter().filter(|_| cfg!(static_glibc));
    for device in needed {
        File::open(device).map_err(|error| {
            Refusal::host(format!("--server can't open {device}: {error}: add it to this root"))
        })?;
    }
    Ok(())
}
