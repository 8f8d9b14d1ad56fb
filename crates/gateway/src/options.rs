//! The command line of `jailctl serve`.

use std::path::PathBuf;
use std::time::Duration;

use axum::http::uri::Authority;
use jaild_protocol::units::{GIB, MIB, parse_count, parse_size, parse_time};
use jaild_protocol::{Limit, Network, Refusal};

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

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
    /// Who may use a Unix socket that --listen names, as for chmod
    #[arg(long, value_name = "MODE", default_value = "660", value_parser = parse_mode)]
    pub(crate) listen_mode: u32,
    /// A name besides localhost by which a gateway without keys is called. Repeatable
    #[arg(long, value_name = "NAME", value_parser = parse_host)]
    pub(crate) allow_host: Vec<String>,
    /// A site whose pages may call the gateway, like https://moodle.example.edu. Repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = parse_origin)]
    pub(crate) allow_origin: Vec<String>,
    /// Let callers' jobs reach the internet, where the daemon has the bridge network on
    #[arg(long)]
    allow_bridge: bool,
    /// The largest body of a request
    #[arg(long, value_name = "SIZE", default_value = "32M", value_parser = parse_max_body)]
    pub(crate) max_body: u64,
    /// The memory for all requests' bodies together [default: 16 times --max-body]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub(crate) body_memory: Option<u64>,
    /// The most connections at once
    #[arg(long, value_name = "N", default_value = "4096")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub(crate) max_connections: u32,
    /// How long a new connection may take to send its first headers
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_timeout)]
    pub(crate) header_timeout: Duration,
    /// How long a kept connection may take to send its next headers
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_timeout)]
    pub(crate) idle_timeout: Duration,
    /// How long a caller may stall while it sends a body or reads an answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    pub(crate) stall_timeout: Duration,
    /// How long to go on taking requests after SIGTERM, while a balancer notices
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_wait)]
    pub(crate) lame_duck: Duration,
    /// How long to wait after that for requests to finish
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_timeout)]
    pub(crate) drain_timeout: Duration,
    /// Where uploaded files are kept [default: $CACHE_DIRECTORY, else ~/.cache/jaild-gateway]
    #[arg(long, value_name = "DIR")]
    pub(crate) cache_dir: Option<PathBuf>,
    /// How long a Jobe run waits for a slot before it is an overload
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_timeout)]
    pub(crate) jobe_wait: Duration,
    /// The largest cputime that a Jobe run may ask for
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = parse_timeout)]
    pub(crate) jobe_max_cputime: Duration,
    /// The most memory that a Jobe run may really use [default: what its memorylimit allows]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| Limit::Memory.parse(text))]
    pub(crate) jobe_memory: Option<u64>,
    /// The port of a TLS proxy for browsers, where Moodle's VPL itself calls over plain HTTP
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) vpl_tls_port: Option<u16>,
    /// The most WebSockets, and the most VPL tasks, that one key may have. A pair counts twice
    #[arg(long, value_name = "N", default_value = "1024", value_parser = parse_count)]
    pub(crate) max_sockets: u64,
    /// How long a WebSocket may go without a job or a question
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_timeout)]
    pub(crate) socket_idle: Duration,
    /// The most output and collected files in one answer
    #[arg(long, value_name = "SIZE", default_value = "32M", value_parser = parse_max_answer)]
    pub(crate) max_answer: u64,
}

impl Options {
    /// The bridge needs `--allow-bridge`, since the daemon may have it on for local users only.
    pub(crate) fn check_network(&self, network: Network) -> Result<(), Refusal> {
        if network != Network::Bridge || self.allow_bridge {
            return Ok(());
        }
        Err(Refusal::request(
            "this gateway offers no bridge network: use the network \"loopback\", or have it \
             started with --allow-bridge",
        ))
    }
}

fn parse_wait(text: &str) -> Result<Duration, String> {
    let wait = Duration::from_millis(parse_time(text).map_err(|error| error.to_string())?);
    if wait > LONGEST_WAIT { Err("give at most 24h".into()) } else { Ok(wait) }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    Some(parse_wait(text)?).filter(|wait| !wait.is_zero()).ok_or("give a time above zero".into())
}

fn parse_max_body(text: &str) -> Result<u64, String> {
    let size = parse_size(text).map_err(|error| error.to_string())?;
    if (1..=2 * GIB).contains(&size) { Ok(size) } else { Err("give 1 byte to 2G".into()) }
}

fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
    mode.ok_or("write three octal digits, like 660".into())
}

/// The name in `NAME` or `NAME:PORT`.
pub(crate) fn host_name(text: &str) -> Option<String> {
    let authority = text.parse::<Authority>().ok().filter(|_| !text.contains(['@', '*', ',']))?;
    Some(authority.host().trim_end_matches('.').to_ascii_lowercase())
}

fn parse_host(text: &str) -> Result<String, String> {
    host_name(text).ok_or("write one host name, like jail.example.edu".into())
}

/// The origin as a browser sends it: in lower case, without a default port.
fn parse_origin(text: &str) -> Result<String, String> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    let default_port = match origin.split_once("://") {
        Some(("http", rest)) if host_name(rest).is_some() => ":80",
        Some(("https", rest)) if host_name(rest).is_some() => ":443",
        _ => return Err("write one origin with no path, like https://moodle.example.edu".into()),
    };
    Ok(origin.strip_suffix(default_port).unwrap_or(&origin).into())
}

fn parse_max_answer(text: &str) -> Result<u64, String> {
    let size = parse_size(text).map_err(|error| error.to_string())?;
    (MIB..=4096 * MIB).contains(&size).then_some(size).ok_or_else(|| "give 1M to 4G".into())
}
