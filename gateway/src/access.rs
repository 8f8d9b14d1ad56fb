//! Who a caller is, and how much it may ask.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue};
use jaild_protocol::Refusal;

use crate::Options;

pub struct Access;

/// The holder of one key. Without keys, everybody is the same caller.
#[derive(Debug, Clone)]
pub struct Caller {
    /// Letters, digits, `-` and `_`, so it can name a queue, a folder and a metric's label.
    pub name: Arc<str>,
    /// The most bytes in its file cache.
    pub cache_size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Denied {
    MissingKey,
    UnknownKey,
}

impl Access {
    pub fn new(options: &Options) -> Result<Self, Refusal> {
        if options.no_keys { Ok(Self) } else { Err(Refusal::request("give --no-keys")) }
    }

    pub fn has_keys(&self) -> bool {
        false
    }

    /// The request's `Origin`, if `--allow-origin` names it.
    pub fn cors_origin(&self, _headers: &HeaderMap) -> Option<HeaderValue> {
        None
    }

    pub fn identify(&self, _headers: &HeaderMap) -> Result<Caller, Denied> {
        Ok(Caller { name: "anonymous".into(), cache_size: 1 << 30 })
    }

    /// Counts `runs` against the caller's rate, or says how long it must wait.
    pub fn charge(&self, _caller: &Caller, _runs: u32) -> Result<(), Duration> {
        Ok(())
    }
}
