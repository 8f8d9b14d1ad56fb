//! Who a caller is, and how much it may ask.

pub mod browser;
mod bucket;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::http::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use axum::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jaild_protocol::Refusal;
use jaild_protocol::client::quoted_path;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use subtle::ConstantTimeEq;

use crate::keys::{self, Key, KeyFile};
use crate::{Options, lock, log};
use bucket::{Bucket, HOUR};

pub struct Access {
    /// None with `--no-keys`.
    file: Option<PathBuf>,
    holders: Mutex<Vec<Holder>>,
    origins: Vec<String>,
    pub rate_limited: Family<[(&'static str, String); 1], Counter>,
}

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

struct Holder {
    key: Key,
    name: Arc<str>,
    bucket: Bucket,
}

impl Access {
    pub fn new(options: &Options) -> Result<Self, Refusal> {
        if options.keys.is_none() && !options.no_keys {
            return Err(Refusal::request(format!(
                "the gateway needs to know who may run programs: make a key with `jailctl key add \
                 NAME` and give --keys {}, or give --no-keys to serve every user of this host",
                keys::DEFAULT_FILE
            )));
        }
        let access = Self {
            file: options.keys.clone(),
            holders: Mutex::default(),
            origins: options.allow_origin.clone(),
            rate_limited: Family::default(),
        };
        access.load().map(|()| access)
    }

    /// Reads the keys file. After an error, the keys are as they were.
    pub fn load(&self) -> Result<(), Refusal> {
        let Some(path) = &self.file else { return Ok(()) };
        let file = KeyFile::read(path)?;
        let mut holders = self.holders();
        let renew = |key: &Key| {
            let old = holders.iter().find(|old| old.key.name == key.name);
            Holder {
                key: key.clone(),
                name: key.name.as_str().into(),
                bucket: old.map_or_else(|| Bucket::new(Instant::now()), |old| old.bucket),
            }
        };
        let renewed: Vec<_> = file.keys().map(renew).collect();
        let count = match renewed.len() {
            0 => "no keys, so every caller is refused,".into(),
            1 => "1 key".into(),
            count => format!("{count} keys"),
        };
        *holders = renewed;
        drop(holders);
        log::note(&format!("read {count} from {}", quoted_path(path)));
        Ok(())
    }

    pub fn has_keys(&self) -> bool {
        self.file.is_some()
    }

    /// The request's `Origin`, if `--allow-origin` names it.
    pub fn cors_origin(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        headers.get(ORIGIN).filter(|sent| self.origins.iter().any(|named| named == *sent)).cloned()
    }

    pub fn identify(&self, headers: &HeaderMap) -> Result<Caller, Denied> {
        if !self.has_keys() {
            return Ok(Caller { name: "anonymous".into(), cache_size: keys::DEFAULT_CACHE_SIZE });
        }
        let shown = shown_hash(headers)?;
        let holders = self.holders();
        // Every key is compared, whichever matches.
        let found = holders.iter().fold(None, |found, holder| {
            if holder.key.sha256[..].ct_eq(&shown).into() { Some(holder) } else { found }
        });
        let holder = found.ok_or(Denied::UnknownKey)?;
        Ok(Caller { name: holder.name.clone(), cache_size: holder.key.cache_size })
    }

    /// Counts `runs` against the caller's rate, or says how long it must wait. A key that has
    /// been removed since is always refused.
    pub fn charge(&self, caller: &Caller, runs: u32) -> Result<(), Duration> {
        if !self.has_keys() {
            return Ok(());
        }
        let mut holders = self.holders();
        let holder = holders.iter_mut().find(|holder| holder.name == caller.name).ok_or(HOUR)?;
        holder.bucket.take(runs, holder.key.runs_per_hour, Instant::now()).inspect_err(|_| {
            self.rate_limited.get_or_create(&[("key", caller.name.to_string())]).inc();
        })
    }

    /// The most runs that the caller can ever be charged at once. None if it has no limit.
    pub fn runs_per_hour(&self, caller: &Caller) -> Option<u64> {
        let holders = self.holders();
        let holder = holders.iter().find(|holder| holder.name == caller.name)?;
        Some(holder.key.runs_per_hour).filter(|&rate| rate != 0)
    }

    fn holders(&self) -> MutexGuard<'_, Vec<Holder>> {
        lock(&self.holders)
    }
}

/// The hash of the first key in the request.
fn shown_hash(headers: &HeaderMap) -> Result<[u8; 32], Denied> {
    let plain = headers.get("x-api-key").map(HeaderValue::as_bytes).filter(|key| !key.is_empty());
    let bearer = || {
        let (scheme, key) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
        scheme.eq_ignore_ascii_case(b"bearer ").then(|| key.trim_ascii())
    };
    if let Some(key) = plain.or_else(bearer) {
        return Ok(keys::hash(key));
    }
    let encoded = (headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter())
        .flat_map(|list| list.as_bytes().split(|&byte| byte == b','))
        .find_map(|protocol| protocol.trim_ascii().strip_prefix(b"key."))
        .filter(|encoded| !encoded.is_empty())
        .ok_or(Denied::MissingKey)?;
    URL_SAFE_NO_PAD.decode(encoded).map(|key| keys::hash(&key)).map_err(|_| Denied::UnknownKey)
}
