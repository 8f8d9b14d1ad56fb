//! Who a caller is, and how much it may ask.

mod bucket;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::http::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use axum::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jaild_protocol::client::quoted_path;
use jaild_protocol::{Boundary, Refusal, RefusalCode};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::error::ApiError;
use crate::keys::{self, Key, KeyFile};
use crate::{Options, log};
use bucket::TokenBucket;

/// This many wrong keys in an hour are taken for mistakes, and are answered without a delay.
const WRONG_KEYS_PER_HOUR: u64 = 20;
const WRONG_KEY_DELAY: Duration = Duration::from_secs(1);

pub struct Access {
    /// None with `--no-keys`.
    file: Option<PathBuf>,
    keys: Mutex<Vec<KeyState>>,
    origins: Vec<String>,
    wrong_keys: Mutex<TokenBucket>,
    /// Whether there is more than one key.
    is_shared: Arc<AtomicBool>,
}

/// The holder of one key. Without keys, everybody is the same caller.
#[derive(Debug, Clone)]
pub struct Caller {
    /// Letters, digits, `-` and `_`, so it can name a queue, a folder and a metric's label.
    pub name: Arc<str>,
    /// The most bytes in its file cache.
    pub cache_size: u64,
    /// The least that its jobs get.
    pub boundary: Boundary,
    key_hash: [u8; 32],
    is_shared: Arc<AtomicBool>,
}

impl Caller {
    /// A caller that has no key and no file cache, and gets only a share of each resource.
    pub fn among_others(name: &str) -> Self {
        Self {
            name: name.into(),
            cache_size: 0,
            boundary: Boundary::Jail,
            key_hash: [0; 32],
            is_shared: Arc::new(true.into()),
        }
    }

    /// Whether the gateway has other keys now, for which this caller must leave room.
    pub fn shares_gateway(&self) -> bool {
        self.is_shared.load(Relaxed)
    }
}

struct KeyState {
    key: Key,
    name: Arc<str>,
    bucket: TokenBucket,
    rate_limited: u64,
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
            keys: Mutex::default(),
            origins: options.allow_origin.clone(),
            wrong_keys: TokenBucket::new(Instant::now()).into(),
            is_shared: Arc::default(),
        };
        access.load().map(|()| access)
    }

    /// Reads the keys file. After an error, the keys are as they were.
    pub fn load(&self) -> Result<(), Refusal> {
        let Some(path) = &self.file else { return Ok(()) };
        let file = KeyFile::read(path)?;
        let mut keys = self.keys.lock();
        let renew = |key: &Key| {
            let old = keys.iter().find(|old| old.key.name == key.name);
            KeyState {
                key: key.clone(),
                name: key.name.as_str().into(),
                bucket: old.map_or_else(|| TokenBucket::new(Instant::now()), |old| old.bucket),
                rate_limited: old.map_or(0, |old| old.rate_limited),
            }
        };
        let renewed: Vec<_> = file.keys().map(renew).collect();
        let count = match renewed.len() {
            0 => "no keys, so every caller is refused,".into(),
            1 => "1 key".into(),
            count => format!("{count} keys"),
        };
        self.is_shared.store(renewed.len() > 1, Relaxed);
        *keys = renewed;
        drop(keys);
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

    pub fn identify(&self, headers: &HeaderMap) -> Result<Caller, ApiError> {
        let key_hash = if self.has_keys() { presented_hash(headers)? } else { [0; 32] };
        self.holder(key_hash)
    }

    /// For a protocol that has the key in its URL. Without keys, there must be none.
    pub fn identify_key(&self, key: &[u8]) -> Result<Caller, ApiError> {
        match (self.has_keys(), key.is_empty()) {
            (true, false) => self.holder(keys::hash(key)),
            (false, true) => self.holder([0; 32]),
            _ => Err(unknown_key()),
        }
    }

    /// Refuses a caller whose key has been removed, replaced or tightened since it was identified.
    pub fn recheck(&self, caller: &Caller) -> Result<(), ApiError> {
        let now = self.holder(caller.key_hash)?;
        let is_same = now.name == caller.name && now.boundary <= caller.boundary;
        is_same.then_some(()).ok_or_else(unknown_key)
    }

    fn holder(&self, key_hash: [u8; 32]) -> Result<Caller, ApiError> {
        let is_shared = self.is_shared.clone();
        let caller =
            |name, cache_size, boundary| Caller { name, cache_size, boundary, key_hash, is_shared };
        if !self.has_keys() {
            return Ok(caller("anonymous".into(), keys::DEFAULT_CACHE_SIZE, Boundary::Jail));
        }
        let keys = self.keys.lock();
        // No early exit, so the time taken does not tell which key matched.
        let found = keys.iter().fold(None, |found, state| {
            if state.key.sha256[..].ct_eq(&key_hash).into() { Some(state) } else { found }
        });
        let state = found.ok_or_else(unknown_key)?;
        Ok(caller(state.name.clone(), state.key.cache_size, state.key.boundary))
    }

    /// Gives the time by which the answer should be delayed. Wrong keys are counted together and
    /// never affect a right one, since behind a proxy all callers have one address.
    pub fn count_wrong_key(&self) -> Option<Duration> {
        self.wrong_keys.lock().take(1, WRONG_KEYS_PER_HOUR, Instant::now()).err()?;
        log::fault("many requests have wrong keys, so their answers are delayed");
        Some(WRONG_KEY_DELAY)
    }

    /// Counts `runs` against the caller's rate. A key that has been removed since is refused.
    pub fn charge(&self, caller: &Caller, runs: u32) -> Result<(), ApiError> {
        if !self.has_keys() {
            return Ok(());
        }
        let mut keys = self.keys.lock();
        let state =
            keys.iter_mut().find(|state| state.name == caller.name).ok_or_else(unknown_key)?;
        let rate = state.key.runs_per_hour;
        let Err(wait) = state.bucket.take(runs, rate, Instant::now()) else { return Ok(()) };
        state.rate_limited += 1;
        // Waiting would never help a batch that is larger than the hourly rate.
        if rate < runs.into() {
            let message = format!("this key has {rate} runs an hour: send fewer inputs");
            return Err(Refusal::request(message).into());
        }
        Err(ApiError::rate_limited(wait))
    }

    /// Whether the caller's rate allows one more run. Nothing is counted.
    pub fn may_run(&self, caller: &Caller) -> bool {
        let keys = self.keys.lock();
        keys.iter().find(|state| state.name == caller.name).is_none_or(|state| {
            let mut bucket = state.bucket;
            bucket.take(1, state.key.runs_per_hour, Instant::now()).is_ok()
        })
    }

    /// How many of the caller's requests were over its rate.
    pub fn rate_limited(&self, caller: &Caller) -> u64 {
        let keys = self.keys.lock();
        keys.iter().find(|state| state.name == caller.name).map_or(0, |state| state.rate_limited)
    }
}

fn unknown_key() -> ApiError {
    let message = "this gateway does not know the key: ask its administrator for one";
    ApiError::new(RefusalCode::UnknownKey, message)
}

/// The hash of the first key in the request.
fn presented_hash(headers: &HeaderMap) -> Result<[u8; 32], ApiError> {
    let plain = headers.get("x-api-key").map(HeaderValue::as_bytes).filter(|key| !key.is_empty());
    let bearer = || {
        let (scheme, key) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
        scheme.eq_ignore_ascii_case(b"bearer ").then(|| key.trim_ascii())
    };
    if let Some(key) = plain.or_else(bearer) {
        return Ok(keys::hash(key));
    }
    let encoded = subprotocols(headers)
        .find_map(|protocol| protocol.strip_prefix(b"key."))
        .filter(|encoded| !encoded.is_empty())
        .ok_or_else(|| {
            let message = "the request has no key: send it as `Authorization: Bearer KEY` or `X-API-KEY: KEY`";
            ApiError::new(RefusalCode::MissingKey, message)
        })?;
    URL_SAFE_NO_PAD.decode(encoded).map(|key| keys::hash(&key)).map_err(|_| unknown_key())
}

/// The subprotocols that a WebSocket's handshake offers.
pub fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter();
    lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}
