//! Reading and writing one side's frames in bounded memory.
//!
//! Files, input and output pass through in pieces, however large their frames are. Any other frame
//! that is larger than a piece counts against its key's share of [`LARGE_FRAME_MEMORY`].

use std::convert::Infallible;
use std::future::pending;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jaild_protocol::frame::{self, Decoder, Frame, HEADER_LEN};
use jaild_protocol::units::MIB;
use jaild_protocol::{Refusal, RefusalCode, WindowSize};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, DuplexStream};
use tokio::sync::mpsc;

use crate::quota::Reservation;

/// From the client, to the gateway only: the body of `POST /v1/runs`.
pub const PROGRAM: u8 = b'P';
/// The size of each of a socket's buffers.
pub const PIECE: usize = 32 << 10;
/// For all WebSockets together.
const LARGE_FRAME_MEMORY: u64 = 256 * MIB;
/// The frames whose payload means the same when it is split.
const SPLITTABLE: [u8; 4] = [frame::FILE_BYTES, frame::INPUT, frame::STDOUT, frame::STDERR];

/// Why a side is closed.
#[derive(Debug)]
pub enum CloseReason {
    ByPeer,
    Idle,
    Stopping,
    /// The client broke the protocol or a limit, or lost its key. It is sent this refusal.
    Refused(Refusal),
}

/// Why a request got no answer.
pub enum RequestError {
    /// The side takes another request.
    Refused(Refusal),
    Closed(CloseReason),
}

impl CloseReason {
    pub fn malformed(message: impl Into<String>) -> Self {
        Self::Refused(Refusal::new(RefusalCode::Malformed, message))
    }
}

impl From<Refusal> for RequestError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<CloseReason> for RequestError {
    fn from(reason: CloseReason) -> Self {
        Self::Closed(reason)
    }
}

pub struct FrameReader<R> {
    source: R,
    header: Vec<u8>,
    payload: Vec<u8>,
    /// The bytes of the current frame that have not been returned yet.
    remaining: usize,
    /// Covers a large frame from its header until the call after the one that returns it.
    memory: Reservation,
}

/// The client's frames.
pub struct Inbox {
    frames: FrameReader<DuplexStream>,
    /// A request that came before the previous one was answered.
    next_request: Option<Frame>,
    /// From the last `T` frame. It holds for later jobs, which each get a new connection.
    pub window_size: Option<WindowSize>,
}

/// Frames for the client. The queue holds one message, so a slow reader slows the job's output.
pub struct Outbox {
    /// The first byte of each message, on a socket with two sides.
    side: Option<u8>,
    messages: mpsc::Sender<Message>,
    memory: Reservation,
    is_closed: AtomicBool,
}

/// The payload of a binary WebSocket message, and the reservation for it.
pub type Message = (Vec<u8>, Option<Reservation>);

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R, memory: Reservation) -> Self {
        Self { source, header: Vec::new(), payload: Vec::new(), remaining: 0, memory }
    }

    /// The next frame, or the next piece of a splittable one. Cancelling this loses no bytes.
    pub async fn next(&mut self) -> Result<Frame, CloseReason> {
        while self.header.len() < HEADER_LEN {
            self.memory.release();
            read_up_to(HEADER_LEN, &mut self.source, &mut self.header).await?;
            // Only checks the header, as far as it has come.
            let mut decoder = Decoder::default();
            decoder.push(&self.header);
            decoder.next_frame().map_err(|error| CloseReason::malformed(error.to_string()))?;
            if let [_, a, b, c, d] = self.header[..] {
                self.remaining = u32::from_be_bytes([a, b, c, d]) as usize;
            }
        }
        let kind = self.header[0];
        let is_splittable = SPLITTABLE.contains(&kind);
        let wanted = if is_splittable { self.remaining.min(PIECE) } else { self.remaining };
        reserve(&self.memory, wanted).map_err(CloseReason::Refused)?;
        while self.payload.len() < if is_splittable { wanted.min(1) } else { wanted } {
            read_up_to(wanted, &mut self.source, &mut self.payload).await?;
        }
        self.remaining -= self.payload.len();
        if self.remaining == 0 {
            self.header.clear();
        }
        Ok(Frame { kind, payload: take(&mut self.payload) })
    }
}

/// Reads at least one more byte, and stops where `buffer` has `length`.
async fn read_up_to(
    length: usize,
    source: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
) -> Result<(), CloseReason> {
    let missing = length - buffer.len();
    buffer.reserve_exact(missing);
    match source.take(missing as u64).read_buf(buffer).await {
        Ok(0) | Err(_) => Err(CloseReason::ByPeer),
        Ok(_) => Ok(()),
    }
}

fn reserve(memory: &Reservation, payload: usize) -> Result<(), Refusal> {
    if payload <= PIECE || memory.resize(payload as u64, LARGE_FRAME_MEMORY) {
        return Ok(());
    }
    Err(Refusal::busy(
        "this key's large frames fill its share of the gateway's memory: finish sending them, \
         read its results, and send the job again",
    ))
}

impl Inbox {
    pub fn new(bytes: DuplexStream, memory: Reservation) -> Self {
        Self { frames: FrameReader::new(bytes, memory), next_request: None, window_size: None }
    }

    /// The next `J`, `P` or `Q`. What is left over from an earlier job is dropped.
    pub async fn request(&mut self) -> Result<Frame, CloseReason> {
        loop {
            if let Some(request) = self.next_request.take() {
                return Ok(request);
            }
            self.data().await?;
        }
    }

    /// The next `F`, `I`, `T` or `K`, or None where a request is next.
    pub async fn data(&mut self) -> Result<Option<Frame>, CloseReason> {
        if self.next_request.is_some() {
            return Ok(None);
        }
        let frame = self.frames.next().await?;
        match frame.kind {
            frame::FILE_BYTES | frame::INPUT | frame::CANCEL => return Ok(Some(frame)),
            frame::WINDOW_SIZE => {
                let size = WindowSize::parse(&frame.payload).map_err(CloseReason::Refused)?;
                self.window_size = Some(size);
                return Ok(Some(json_frame(frame.kind, &size)));
            }
            frame::JOB | frame::QUERY | PROGRAM => self.next_request = Some(frame),
            kind => {
                return Err(CloseReason::malformed(format!(
                    "a frame of kind '{}' is unknown: send J, P, Q, F, I, T or K",
                    char::from(kind)
                )));
            }
        }
        Ok(None)
    }

    /// Drops frames up to the next request, for a client that writes everything before it reads.
    pub async fn discard(&mut self) -> Result<Infallible, CloseReason> {
        while self.data().await?.is_some() {}
        pending().await
    }
}

impl Outbox {
    pub fn new(side: Option<u8>, messages: mpsc::Sender<Message>, memory: Reservation) -> Self {
        Self { side, messages, memory, is_closed: AtomicBool::new(false) }
    }

    /// Only an answer's last frame can be large, so a refusal may take the place of one.
    pub async fn send(&self, mut frame: Frame) {
        let memory = self.memory.sibling();
        if let Err(busy) = reserve(&memory, frame.payload.len()) {
            frame = json_frame(frame::REFUSAL, &busy);
        }
        self.queue((encode(self.side, frame), Some(memory))).await;
    }

    /// Whether the client has yet to read the last messages.
    pub fn is_full(&self) -> bool {
        self.messages.capacity() == 0
    }

    /// Sends the refusal, if there is one, and on a pair the message that closes this side.
    pub async fn close(&self, reason: &CloseReason) {
        if self.is_closed.swap(true, Relaxed) {
            return;
        }
        if let CloseReason::Refused(refusal) = reason {
            self.send(json_frame(frame::REFUSAL, refusal)).await;
        }
        if let Some(side) = self.side {
            self.queue((vec![side], None)).await;
        }
    }

    async fn queue(&self, message: Message) {
        // The queue closes only with the socket, which ends every side.
        self.messages.send(message).await.unwrap_or_default();
    }
}

/// The frame's bytes, after the byte for its `side`.
pub fn encode(side: Option<u8>, Frame { kind, payload }: Frame) -> Vec<u8> {
    [side.as_slice(), &[kind], &(payload.len() as u32).to_be_bytes(), &payload].concat()
}

/// It may be too long to send: see [`fits`].
pub fn json_frame(kind: u8, value: &impl Serialize) -> Frame {
    Frame { kind, payload: serde_json::to_vec(value).expect("the protocol's types are JSON") }
}

pub fn fits(frame: &Frame) -> bool {
    frame.payload.len() <= frame::MAX_PAYLOAD
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;
    use crate::access::Caller;
    use crate::quota::Quota;

    proptest! {
        #[test]
        fn cancelled_reads_lose_no_bytes_and_keep_no_memory(
            lengths in vec(prop_oneof![0..9usize, PIECE - 1..PIECE + 2], 1..5),
            chunk in prop_oneof![3..9usize, 9..2 * PIECE],
        ) {
            let (quota, (mut input, bytes)) = (Quota::default(), duplex(2 * PIECE));
            let mut reader = FrameReader::new(bytes, quota.reservation(&Caller::among_others("a")));
            let job = |length| Frame { kind: frame::JOB, payload: (0..length).map(|at| at as u8).collect() };
            let sent: Vec<_> = lengths.into_iter().map(job).collect();
            let wire: Vec<_> = sent.iter().flat_map(|frame| encode(None, frame.clone())).collect();
            let mut received = Vec::new();
            for chunk in wire.chunks(chunk) {
                input.write_all(chunk).now_or_never().unwrap().unwrap();
                while let Some(frame) = reader.next().now_or_never() {
                    received.push(frame.unwrap());
                }
            }
            prop_assert!(received == sent && quota.used() == 0);
        }
    }
}
