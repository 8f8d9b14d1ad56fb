//! Counts the answers that callers have not yet read, so that they can't pile up in memory.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use jaild_protocol::Refusal;
use jaild_protocol::units::format_size;

use crate::access::Caller;
use crate::quota::Quota;

/// How many answers of the largest size a caller may leave unread.
const MAX_UNREAD: u64 = 4;
const PIECE: usize = 64 << 10;

#[derive(Clone)]
pub struct Unsent {
    bytes: Quota,
    most: u64,
}

impl Unsent {
    pub fn new(max_answer: u64) -> Self {
        Self { bytes: Quota::default(), most: MAX_UNREAD * max_answer }
    }

    pub fn check_room(&self, caller: &Caller) -> Result<(), Refusal> {
        if self.bytes.used_by(caller) <= self.most {
            return Ok(());
        }
        Err(Refusal::busy(format!(
            "over {} of answers to this key are unread: read them, then send the job again",
            format_size(self.most)
        )))
    }

    /// A long answer is streamed in pieces, so that it counts until hyper has taken the last.
    pub fn response(&self, caller: &Caller, json: Vec<u8>) -> Response {
        let length = json.len();
        if length <= PIECE {
            return json_response(json);
        }
        let memory = self.bytes.reservation(caller);
        memory.resize_within(length as u64, |_| u64::MAX);
        let pieces = (0..length).step_by(PIECE).map(move |at| {
            let _held = &memory;
            Ok::<_, Infallible>(Bytes::copy_from_slice(&json[at..length.min(at + PIECE)]))
        });
        let mut response = json_response(Body::from_stream(futures_util::stream::iter(pieces)));
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        response
    }
}

pub fn json_response(json: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.into()).into_response()
}
