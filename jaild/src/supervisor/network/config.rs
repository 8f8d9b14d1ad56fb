//! The config's `[bridge]` table. `docs/profiles.md` explains each key.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::Deserialize;

use super::addresses::{never, through_gateway};

/// Each is a rule that every packet may have to pass.
const MAX_LISTED: usize = 256;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BridgeConfig {
    pub enabled: bool,
    pub(super) reachable: List,
    pub(super) unreachable: List,
    pub(super) dns: Option<NameServer>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Vec<Destination>")]
pub(super) struct List(pub Vec<Destination>);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Destination {
    pub range: IpNet,
    pub port: Option<u16>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct NameServer(pub IpAddr);

impl Destination {
    pub fn is_one_address(&self) -> bool {
        self.range.prefix_len() == self.range.max_prefix_len()
    }
}

impl From<IpNet> for Destination {
    fn from(range: IpNet) -> Self {
        Self { range, port: None }
    }
}

impl TryFrom<Vec<Destination>> for List {
    type Error = String;

    fn try_from(list: Vec<Destination>) -> Result<Self, String> {
        match list.len() {
            ..=MAX_LISTED => Ok(Self(list)),
            _ => Err(format!("list at most {MAX_LISTED} destinations: join some into ranges")),
        }
    }
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (text, one) = (text.trim(), |address: IpAddr| IpNet::from(address.to_canonical()));
        let (range, port) = match (text.parse(), text.parse::<SocketAddr>(), text.parse()) {
            (Ok(address), ..) => (one(address), None),
            (_, Ok(socket), _) if socket.port() > 0 => (one(socket.ip()), Some(socket.port())),
            (.., Ok(range)) => (range, None),
            _ => return Err("give an address, a range or an address with a port, such as \"10.1.2.3\", \"10.1.0.0/16\", \"10.1.2.3:443\" or \"[fd12::3]:443\", and no host name".into()),
        };
        if range != range.trunc() {
            let (whole, address) = (range.trunc(), range.addr());
            return Err(format!("write \"{whole}\" for the range, or \"{address}\" for one host"));
        }
        if through_gateway(range).is_none() {
            check_routable(range)?;
        }
        Ok(Self { range, port })
    }
}

impl TryFrom<String> for NameServer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().parse::<IpAddr>().map(|address| address.to_canonical());
        let address =
            address.map_err(|_| "give one address with no port, such as \"10.1.2.53\"")?;
        if !address.is_loopback() {
            check_routable(address.into())?;
        }
        Ok(Self(address))
    }
}

fn check_routable(range: IpNet) -> Result<(), String> {
    never().find(|never| never.contains(&range)).map_or(Ok(()), |never| {
        Err(format!(
            "{never} never leaves a jail: name another address, or \"127.0.0.1\" or \"::1\" for the host's loopback"
        ))
    })
}
