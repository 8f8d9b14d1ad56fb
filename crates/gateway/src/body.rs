//! Reading a request's body, within limits of size, time and memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use jaild_protocol::Refusal;
use jaild_protocol::units::{KIB, format_size, spell_size};
use tokio::time::{Instant, timeout_at};

use crate::access::Caller;
use crate::{Options, lock};

/// Bytes a second. A body may fall behind this pace by `--stall-timeout`.
const SLOWEST_PACE: u64 = 16 * KIB;
/// The default of `--body-memory`, in bodies of the largest size.
const DEFAULT_BODIES: u64 = 16;

pub struct Bodies {
    limit: u64,
    patience: Duration,
    memory: Arc<Memory>,
}

struct Memory {
    size: u64,
    is_shared: bool,
    used: Mutex<HashMap<Arc<str>, u64>>,
}

/// A share of the memory for bodies. Keep it for as long as anything made from the body.
pub struct Held {
    memory: Arc<Memory>,
    caller: Arc<str>,
    bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadBody {
    /// Over this many bytes.
    TooLarge(u64),
    TooSlow,
    /// The bodies of other requests fill the memory for them.
    NoRoom,
    Broken,
}

impl Bodies {
    pub fn new(options: &Options) -> Result<Self, Refusal> {
        let limit = options.max_body;
        let size = options.body_memory.unwrap_or(limit.saturating_mul(DEFAULT_BODIES));
        if size / 2 < limit {
            return Err(Refusal::request(format!(
                "--body-memory must hold two bodies of --max-body: give at least {}",
                spell_size(limit.saturating_mul(2))
            )));
        }
        let memory = Memory { size, is_shared: !options.no_keys, used: Mutex::default() };
        Ok(Self { limit, patience: options.stall_timeout, memory: Arc::new(memory) })
    }

    pub async fn read(&self, caller: &Caller, body: Body) -> Result<(Vec<u8>, Held), BadBody> {
        let mut held = Held { memory: self.memory.clone(), caller: caller.name.clone(), bytes: 0 };
        let mut make_room = |size| {
            if size > self.limit { Err(BadBody::TooLarge(self.limit)) } else { held.grow_to(size) }
        };
        let announced = body.size_hint().lower();
        make_room(announced)?;
        let mut bytes = Vec::with_capacity(announced as usize);
        let mut chunks = body.into_data_stream();
        let mut deadline = Instant::now() + self.patience;
        while let Some(chunk) =
            timeout_at(deadline, chunks.next()).await.map_err(|_| BadBody::TooSlow)?
        {
            let chunk = chunk.map_err(|_| BadBody::Broken)?;
            make_room((bytes.len() + chunk.len()) as u64)?;
            bytes.extend_from_slice(&chunk);
            let earned = Duration::from_secs_f64(chunk.len() as f64 / SLOWEST_PACE as f64);
            deadline = (deadline + earned).min(Instant::now() + self.patience);
        }
        Ok((bytes, held))
    }

    /// The bytes of all bodies that are held now.
    pub fn used(&self) -> u64 {
        lock(&self.memory.used).values().sum()
    }
}

impl Held {
    /// A key gets at most half of what the other keys leave, so there is always some for one more.
    fn grow_to(&mut self, bytes: u64) -> Result<(), BadBody> {
        let more = bytes.saturating_sub(self.bytes);
        if more == 0 {
            return Ok(());
        }
        let mut used = lock(&self.memory.used);
        let own = used.get(&self.caller).copied().unwrap_or(0);
        let left = self.memory.size - (used.values().sum::<u64>() - own);
        if own + more > if self.memory.is_shared { left / 2 } else { left } {
            return Err(BadBody::NoRoom);
        }
        used.insert(self.caller.clone(), own + more);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut used = lock(&self.memory.used);
        if let Some(own) = used.remove(&self.caller).filter(|&own| own > self.bytes) {
            used.insert(self.caller.clone(), own - self.bytes);
        }
    }
}

impl BadBody {
    /// The cause, then the cure.
    pub fn message(self) -> String {
        match self {
            Self::TooLarge(limit) => format!(
                "the request's body is larger than {}: send less, or have --max-body raised",
                format_size(limit)
            ),
            Self::TooSlow => format!(
                "the request's body came too slowly: send at least {} a second",
                format_size(SLOWEST_PACE)
            ),
            Self::NoRoom => {
                "other requests fill the gateway's memory for bodies: send it again shortly".into()
            }
            Self::Broken => "the request's body was cut off or badly chunked: send it again".into(),
        }
    }
}
