//! The name servers of a jail with a bridge.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use super::addresses::{DNS_RELAY, on_link};
use super::config::BridgeConfig;

/// The name servers that a job may ask, as the host knows them.
#[derive(Clone, Serialize, Deserialize)]
pub struct NameServers(Vec<IpAddr>);

impl NameServers {
    /// The configured one, or else those that the C library would take from the host's file.
    pub fn choose(config: &BridgeConfig, resolv_conf: &str) -> Self {
        let named = resolv_conf.lines().filter_map(|line| {
            line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok()
        });
        let mut servers = config.dns.map_or_else(|| named.take(3).collect(), |dns| vec![dns.0]);
        if servers.is_empty() {
            servers.push(Ipv4Addr::LOCALHOST.into());
        }
        Self(servers)
    }

    /// A job has a loopback interface of its own, so the stack relays to a server on the host's.
    pub fn as_the_job_sees_them(&self) -> impl Iterator<Item = IpAddr> {
        self.0.iter().map(|&server| match server.is_loopback() {
            true => on_link(DNS_RELAY, server.is_ipv6()),
            false => server,
        })
    }

    pub fn file_for_job(&self) -> String {
        resolv_conf(self.as_the_job_sees_them())
    }

    pub fn file_for_stack(&self) -> String {
        resolv_conf(self.0.iter().copied().filter(IpAddr::is_loopback))
    }
}

fn resolv_conf(servers: impl Iterator<Item = IpAddr>) -> String {
    servers.map(|server| format!("nameserver {server}\n")).collect::<Vec<_>>().concat()
}
