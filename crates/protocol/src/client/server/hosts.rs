//! What has been learnt of the hosts behind one URL.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::Refusal;

/// A gateway that restarts has a new id, so the old one must be forgotten.
const HOST_LIFETIME: Duration = Duration::from_secs(120);
/// How long a fleet that was given up on is left alone, since each try of it can take long.
const COOLDOWN: Duration = Duration::from_secs(5);
pub const MAX_HOSTS: usize = 256;

#[derive(Debug, Default)]
pub struct KnownHosts {
    /// Slots, and when the host last answered, by its gateway's id.
    hosts: HashMap<String, (usize, Instant)>,
    /// Whether the URL has ever led to anything that speaks HTTP.
    pub has_answered: bool,
    /// Since when no host has taken a connection.
    pub down_since: Option<Instant>,
    /// When a try last failed after `retry_for` had passed, and what it was told.
    pub given_up: Option<(Instant, Refusal)>,
}

impl KnownHosts {
    pub fn record(&mut self, host: Option<(String, usize)>) {
        (self.has_answered, self.down_since, self.given_up) = (true, None, None);
        self.hosts.retain(|_, (_, seen)| seen.elapsed() < HOST_LIFETIME);
        if let Some((id, slots)) = host {
            if self.hosts.len() < MAX_HOSTS || self.hosts.contains_key(&id) {
                self.hosts.insert(id, (slots.min(u16::MAX.into()), Instant::now()));
            }
        }
    }

    /// The refusal that every job gets during the [`COOLDOWN`].
    pub fn cooldown_refusal(&self) -> Option<Refusal> {
        self.given_up
            .clone()
            .filter(|(when, _)| when.elapsed() < COOLDOWN)
            .map(|(_, refusal)| refusal)
    }

    pub fn last_answer(&self) -> Option<Instant> {
        self.hosts.values().map(|(_, seen)| *seen).max()
    }

    pub fn ids(&self) -> Vec<String> {
        self.hosts.keys().cloned().collect()
    }

    pub fn slots(&self) -> usize {
        self.hosts.values().map(|(slots, _)| slots).sum()
    }
}
