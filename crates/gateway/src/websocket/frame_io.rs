//! One side's frames, in and out. Each queue holds one item, so a slow reader slows the writer.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::Bytes;
use axum::extract::ws::Message;
use jaild_protocol::frame::{self, Decoder, Frame};
use jaild_protocol::{Refusal, RefusalCode};
use serde::Serialize;
use tokio::sync::mpsc;

/// Client, to the gateway only: the body of `POST /v1/runs`.
pub const PROGRAM: u8 = b'P';

/// Why a side is over.
#[derive(Debug)]
pub enum End {
    /// The client has closed it.
    Left,
    Idle,
    Stopping,
    /// The client has broken the protocol, or lost its key, and is told so.
    Expelled(Refusal),
}

/// Why a request got no answer.
pub enum Failure {
    /// The side takes another request.
    Refused(Refusal),
    Ended(End),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<End> for Failure {
    fn from(end: End) -> Self {
        Self::Ended(end)
    }
}

pub struct Inbox {
    pieces: mpsc::Receiver<Bytes>,
    decoder: Decoder,
    /// A request that came before the last was answered.
    held: Option<Frame>,
}

pub struct Outbox {
    /// The first byte of each message, on a socket with two sides.
    side: Option<u8>,
    messages: mpsc::Sender<Message>,
    is_closed: AtomicBool,
}

impl Inbox {
    pub fn new(pieces: mpsc::Receiver<Bytes>) -> Self {
        Self { pieces, decoder: Decoder::default(), held: None }
    }

    /// The next `J`, `P` or `Q`. What is left over from an earlier job is dropped.
    pub async fn request(&mut self) -> Result<Frame, End> {
        loop {
            if let Some(request) = self.held.take() {
                return Ok(request);
            }
            self.data().await?;
        }
    }

    /// The next `F`, `I` or `K`, or None where a request is next.
    pub async fn data(&mut self) -> Result<Option<Frame>, End> {
        if self.held.is_some() {
            return Ok(None);
        }
        let frame = self.next().await?;
        match frame.kind {
            frame::FILE_BYTES | frame::INPUT | frame::CANCEL => return Ok(Some(frame)),
            frame::JOB | frame::QUERY | PROGRAM => self.held = Some(frame),
            kind => {
                let kind = char::from(kind);
                let message =
                    format!("a frame of kind '{kind}' is unknown: send J, P, Q, F, I or K");
                return Err(End::Expelled(Refusal::new(RefusalCode::Malformed, message)));
            }
        }
        Ok(None)
    }

    /// Drops frames up to the next request, for a client that writes everything before it reads.
    pub async fn discard(&mut self) -> Result<Infallible, End> {
        while self.data().await?.is_some() {}
        pending().await
    }

    async fn next(&mut self) -> Result<Frame, End> {
        let junk = |error: frame::FrameError| {
            End::Expelled(Refusal::new(RefusalCode::Malformed, error.to_string()))
        };
        // A message of many tiny frames must not keep the thread to itself.
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(frame) = self.decoder.next_frame().map_err(junk)? {
                return Ok(frame);
            }
            self.decoder.push(&self.pieces.recv().await.ok_or(End::Left)?);
        }
    }
}

impl Outbox {
    pub fn new(side: Option<u8>, messages: mpsc::Sender<Message>) -> Self {
        Self { side, messages, is_closed: AtomicBool::new(false) }
    }

    pub async fn send(&self, frame: Frame) {
        self.post([&header(&frame)[..], &frame.payload]).await;
    }

    /// Tells the client once why the side is over, where frames can.
    pub async fn close(&self, end: &End) {
        if self.is_closed.swap(true, Relaxed) {
            return;
        }
        if let End::Expelled(refusal) = end {
            self.send(json_frame(frame::REFUSAL, refusal)).await;
        }
        if self.side.is_some() {
            self.post([&[], &[]]).await;
        }
    }

    async fn post(&self, [header, payload]: [&[u8]; 2]) {
        // The queue closes only with the socket, which ends every side.
        if let Ok(room) = self.messages.reserve().await {
            room.send(Message::binary([self.side.as_slice(), header, payload].concat()));
        }
    }
}

pub fn header(frame: &Frame) -> [u8; frame::HEADER_LEN] {
    let [a, b, c, d] = (frame.payload.len() as u32).to_be_bytes();
    [frame.kind, a, b, c, d]
}

/// It may be too long to send: see [`fits`].
pub fn json_frame(kind: u8, value: &impl Serialize) -> Frame {
    Frame { kind, payload: serde_json::to_vec(value).expect("the protocol's types are JSON") }
}

pub fn fits(frame: &Frame) -> bool {
    frame.payload.len() <= frame::MAX_PAYLOAD
}
