//! Counts the answers that callers have not yet read, so that they can't pile up in memory.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use jaild_protocol::Refusal;
use jaild_protocol::units::format_size;
use parking_lot::Mutex;

use crate::access::Caller;

/// How many answers of the largest size a caller may leave unread.
const MAX_UNREAD: u64 = 4;
const PIECE: usize = 64 << 10;

#[derive(Default)]
pub struct Unsent(Mutex<HashMap<Arc<str>, Account>>);

/// One caller's bytes.
#[derive(Clone, Default)]
pub struct Account(Arc<AtomicU64>);

struct Counted {
    json: Vec<u8>,
    account: Account,
}

impl Unsent {
    pub fn of(&self, caller: &Caller) -> Account {
        let mut accounts = self.0.lock();
        accounts.entry(caller.name.clone()).or_default().clone()
    }
}

impl Account {
    pub fn check_room(&self, max_answer: u64) -> Result<(), Refusal> {
        let most = MAX_UNREAD * max_answer;
        if self.0.load(Relaxed) <= most {
            return Ok(());
        }
        Err(Refusal::busy(format!(
            "over {} of answers to this key are unread: read them, then send the job again",
            format_size(most)
        )))
    }

    /// A long answer goes piece by piece, so that it counts until the socket has taken it.
    pub fn response(&self, json: Vec<u8>) -> Response {
        let length = json.len();
        if length <= PIECE {
            return json_response(json);
        }
        self.0.fetch_add(length as u64, Relaxed);
        let all = Bytes::from_owner(Counted { json, account: self.clone() });
        let piece = move |at: usize| Ok::<_, Infallible>(all.slice(at..length.min(at + PIECE)));
        let pieces = futures_util::stream::iter((0..length).step_by(PIECE).map(piece));
        let mut response = json_response(Body::from_stream(pieces));
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        response
    }
}

pub fn json_response(json: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.into()).into_response()
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.account.0.fetch_sub(self.json.len() as u64, Relaxed);
    }
}
