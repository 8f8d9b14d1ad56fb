//! The command line of `jailctl serve`.

use std::path::PathBuf;

use jaild_protocol::units::parse_size;

#[derive(Debug, Clone, clap::Args)]
#[non_exhaustive]
pub struct Options {
    /// HOST:PORT, or the path of a Unix socket
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4000")]
    pub(crate) listen: String,
    /// The file of keys that callers must show
    #[arg(long, value_name = "FILE")]
    pub(crate) keys: Option<PathBuf>,
    /// Serve whoever can connect. Only for loopback and Unix sockets
    #[arg(long, conflicts_with = "keys")]
    pub(crate) no_keys: bool,
    /// The largest body of a request
    #[arg(long, value_name = "SIZE", default_value = "32M", value_parser = parse_size)]
    pub(crate) max_body: u64,
    #[command(flatten)]
    pub(crate) jobe: crate::jobe::Options,
    #[command(flatten)]
    pub(crate) native: crate::native::Options,
}
