//! Reading, writing and closing the WebSocket (RFC 6455). Neither direction waits for the other.
//!
//! tungstenite only parses and formats the headers. Its own reader would buffer each message whole
//! and keep that buffer, which costs megabytes for each socket.

use std::io::Cursor;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{join, join_all};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use jaild_protocol::frame::MAX_MESSAGE;
use jaild_protocol::units::format_size;
use tokio::io::{
    self, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, WriteHalf, duplex,
};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::client::Client;
use super::frame_io::{CloseReason, Inbox, Message, Outbox, PIECE};
use super::side;

/// What an idle socket costs. Larger reads bypass it.
const READ_BUFFER: usize = 4096;
const MAX_CONTROL_PAYLOAD: u64 = 125;
/// Bytes a second. A client may fall behind reading at this rate by `--stall-timeout`.
const SLOWEST_RATE: f64 = 65536.0;
/// How often to check for a hang-up while a job does not read its input.
const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// How long the client has to answer a Close. Hanging up at once could cost it the last frames.
const LINGER: Duration = Duration::from_secs(2);

type Stream = TokioIo<Upgraded>;

struct Reader<R> {
    stream: BufReader<R>,
    /// The input of each side. None once the client has closed that side.
    sides: Vec<Option<DuplexStream>>,
    /// The payload of the latest Ping. Each change sends a Pong.
    ping: watch::Sender<Vec<u8>>,
}

struct Writer {
    stream: WriteHalf<Stream>,
    stall_timeout: Duration,
    /// How long the next write may take.
    time_left: Duration,
}

pub async fn serve(stream: Stream, client: &Client) {
    let (messages, outgoing) = mpsc::channel(1);
    let (ping, pings) = watch::channel(Vec::new());
    let numbers: &[_] = if client.is_pair { &[Some(0), Some(1)] } else { &[None] };
    let outbox = |&side| Outbox::new(side, messages.clone(), client.frame_memory());
    let outboxes: Vec<_> = numbers.iter().map(outbox).collect();
    drop(messages);
    let (sides, serving): (Vec<_>, Vec<_>) = (outboxes.iter())
        .map(|outbox| {
            let (input, bytes) = duplex(PIECE);
            (Some(input), side::serve(client, Inbox::new(bytes, client.frame_memory()), outbox))
        })
        .unzip();
    let (read_half, stream) = io::split(stream);
    let mut reader =
        Reader { stream: BufReader::with_capacity(READ_BUFFER, read_half), sides, ping };
    let stall_timeout = client.gateway.options.stall_timeout;
    let writer = Writer { stream, stall_timeout, time_left: stall_timeout };
    let mut writing = pin!(writer.run(outgoing, pings));

    // Dropping the sides kills their jobs.
    let reason = tokio::select! {
        _ = &mut writing => return,
        reason = reader.run() => reason,
        mut reasons = join_all(serving) => reasons.swap_remove(0),
    };
    let close_sides = async {
        for outbox in outboxes {
            outbox.close(&reason).await;
        }
    };
    let closing = async { join(close_sides, writing).await.1?.close(&reason).await };
    // The client may be writing, and read only afterwards.
    let discarding = async {
        io::copy_buf(&mut reader.stream, &mut io::sink()).await.unwrap_or_default();
        std::future::pending().await
    };
    tokio::select! {
        _ = closing => {}
        () = discarding => {}
    }
}

impl<R: AsyncRead + Unpin> Reader<R> {
    async fn run(&mut self) -> CloseReason {
        loop {
            if let Err(reason) = self.message().await {
                return reason;
            }
        }
    }

    /// Passes one message on to its side, a piece at a time.
    async fn message(&mut self) -> Result<(), CloseReason> {
        let no_side =
            || CloseReason::malformed("a message names no side: start each with the byte 0 or 1");
        let is_pair = self.sides.len() > 1;
        let (mut side, mut size, mut expected) = ((!is_pair).then_some(0), 0u64, Data::Binary);
        loop {
            let (header, length) = self.data_header(expected).await?;
            (size, expected) = (size.saturating_add(length), Data::Continue);
            if size > MAX_MESSAGE as u64 {
                return Err(unreadable("it is too long"));
            }
            for start in (0..length as usize).step_by(PIECE) {
                let piece = self.payload(&header, PIECE.min(length as usize - start)).await?;
                let bytes = &piece[usize::from(side.is_none())..];
                let side = *side.get_or_insert(usize::from(piece[0]));
                let input = self.sides.get_mut(side).ok_or_else(no_side)?;
                if let Some(input) = input {
                    deliver(bytes, input, &self.ping).await;
                }
            }
            if header.is_final {
                // A side's byte alone closes that side.
                self.sides[side.ok_or_else(no_side)?].take_if(|_| is_pair && size == 1);
                return Ok(());
            }
        }
    }

    /// The header and length of the next data frame. Control frames before it are handled.
    async fn data_header(&mut self, expected: Data) -> Result<(FrameHeader, u64), CloseReason> {
        let mut bytes = Cursor::new(Vec::new());
        loop {
            bytes.get_mut().push(self.stream.read_u8().await.map_err(|_| CloseReason::ByPeer)?);
            let parsed = FrameHeader::parse(&mut bytes).map_err(unreadable)?;
            let Some((header, length)) = parsed else { continue };
            match header.opcode {
                _ if header.mask.is_none() || header.rsv1 || header.rsv2 || header.rsv3 => {
                    return Err(unreadable("it is unmasked, or uses an extension"));
                }
                OpCode::Data(kind) if kind == expected => return Ok((header, length)),
                OpCode::Control(Control::Close) => return Err(CloseReason::ByPeer),
                OpCode::Control(kind) if header.is_final && length <= MAX_CONTROL_PAYLOAD => {
                    let payload = self.payload(&header, length as usize).await?;
                    if kind == Control::Ping {
                        self.ping.send_replace(payload);
                    }
                }
                opcode => return Err(unreadable(format!("this {opcode} frame is not allowed"))),
            }
        }
    }

    /// Reads and unmasks `length` bytes, which must start at a multiple of 4 in the payload.
    async fn payload(
        &mut self,
        header: &FrameHeader,
        length: usize,
    ) -> Result<Vec<u8>, CloseReason> {
        let mut bytes = vec![0; length.next_multiple_of(4)];
        self.stream.read_exact(&mut bytes[..length]).await.map_err(|_| CloseReason::ByPeer)?;
        let mask = u32::from_ne_bytes(header.mask.unwrap_or_default());
        for word in bytes.chunks_exact_mut(4) {
            let masked = u32::from_ne_bytes([word[0], word[1], word[2], word[3]]);
            word.copy_from_slice(&(masked ^ mask).to_ne_bytes());
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}

fn unreadable(why: impl std::fmt::Display) -> CloseReason {
    let most = format_size(MAX_MESSAGE as u64);
    CloseReason::malformed(format!(
        "a message can't be read ({why}): send binary messages of at most {most}"
    ))
}

async fn deliver(bytes: &[u8], input: &mut DuplexStream, ping: &watch::Sender<Vec<u8>>) {
    // The write fails if the side has closed, and then its bytes are dropped.
    let mut writing = pin!(input.write_all(bytes));
    while timeout(PROBE_PERIOD, &mut writing).await.is_err() {
        // A hang-up is queued behind the unread input, so only a write reveals it. An unasked Pong
        // is allowed, and needs no answer.
        ping.send_modify(|_| {});
    }
}

/// Each method gives None once the client is gone, or reads too slowly.
impl Writer {
    /// Runs until all outboxes are dropped.
    async fn run(
        mut self,
        mut messages: mpsc::Receiver<Message>,
        mut pings: watch::Receiver<Vec<u8>>,
    ) -> Option<Self> {
        loop {
            let (opcode, (payload, _memory)) = tokio::select! {
                message = messages.recv() => match message {
                    Some(message) => (OpCode::Data(Data::Binary), message),
                    None => return Some(self),
                },
                Ok(()) = pings.changed() => {
                    (OpCode::Control(Control::Pong), (pings.borrow().clone(), None))
                }
            };
            self.write(opcode, payload).await?;
        }
    }

    async fn write(&mut self, opcode: OpCode, mut bytes: Vec<u8>) -> Option<()> {
        let mut header = Vec::new();
        FrameHeader { opcode, ..FrameHeader::default() }
            .format(bytes.len() as u64, &mut header)
            .ok()?;
        bytes.reserve_exact(header.len());
        bytes.splice(..0, header);
        let began = Instant::now();
        timeout(self.time_left, self.stream.write_all(&bytes)).await.ok()?.ok()?;
        // Each message also earns a millisecond, so that many small ones cost a fast reader nothing.
        let earned = Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_RATE + 0.001);
        self.time_left =
            (self.time_left + earned).saturating_sub(began.elapsed()).min(self.stall_timeout);
        Some(())
    }

    async fn close(mut self, reason: &CloseReason) -> Option<()> {
        let (code, text) = match reason {
            CloseReason::ByPeer => (CloseCode::Normal, ""),
            CloseReason::Idle => (CloseCode::Normal, "idle for too long"),
            CloseReason::Stopping => (CloseCode::Away, "the gateway is stopping"),
            CloseReason::Refused(_) => (CloseCode::Policy, "see the X frame"),
        };
        let payload = [&u16::from(code).to_be_bytes(), text.as_bytes()].concat();
        self.write(OpCode::Control(Control::Close), payload).await?;
        timeout(LINGER, self.stream.shutdown()).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use tungstenite::protocol::frame::Frame;

    use super::*;

    fn masked(opcode: OpCode, is_final: bool, mask: [u8; 4], payload: &[u8]) -> Vec<u8> {
        let header = FrameHeader { opcode, is_final, mask: Some(mask), ..FrameHeader::default() };
        let mut bytes = Vec::new();
        Frame::from_payload(header, payload.to_vec().into()).format(&mut bytes).unwrap();
        bytes
    }

    /// What each side of a pair receives, and why reading ends.
    fn read(wire: &[u8], buffer: usize) -> ([Vec<u8>; 2], CloseReason) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let [(first, mut left), (second, mut right)] = [(); 2].map(|()| duplex(wire.len()));
        let (stream, sides) =
            (BufReader::with_capacity(buffer, wire), vec![Some(first), Some(second)]);
        let mut reader = Reader { stream, sides, ping: watch::Sender::default() };
        runtime.block_on(async {
            let reason = reader.run().await;
            drop(reader);
            let mut received = [Vec::new(), Vec::new()];
            left.read_to_end(&mut received[0]).await.unwrap();
            right.read_to_end(&mut received[1]).await.unwrap();
            (received, reason)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn fragments_reach_their_side_unchanged_and_damage_causes_no_panic(
            // A message is a side and its fragments: a length, a mask, and perhaps a Ping before it.
            messages in vec((0..2usize, vec((
                prop_oneof![0..4usize, 120..130usize, 2 * PIECE - 4..2 * PIECE + 4],
                any::<[u8; 4]>(),
                prop::option::of(0..=125usize),
            ), 0..4)), 1..4),
            buffer in 1..READ_BUFFER,
            damage in vec((0..24usize, any::<u8>()), 1..4),
        ) {
            let (mut wire, mut sent) = (Vec::new(), [Vec::new(), Vec::new()]);
            for (side, fragments) in messages {
                let (start, more) = (OpCode::Data(Data::Binary), OpCode::Data(Data::Continue));
                wire.extend(masked(start, fragments.is_empty(), [1, 2, 3, 4], &[side as u8, 7]));
                sent[side].push(7);
                for (index, &(length, mask, ping)) in fragments.iter().enumerate() {
                    if let Some(length) = ping {
                        wire.extend(masked(OpCode::Control(Control::Ping), true, mask, &vec![9; length]));
                    }
                    let payload: Vec<_> = (0..length).map(|at| (at % 251) as u8).collect();
                    wire.extend(masked(more, index + 1 == fragments.len(), mask, &payload));
                    sent[side].extend(payload);
                }
            }
            let (received, reason) = read(&wire, buffer);
            prop_assert!(received == sent && matches!(reason, CloseReason::ByPeer));

            let length = wire.len();
            damage.into_iter().for_each(|(at, byte)| wire[at % length] = byte);
            prop_assert!(read(&wire, buffer).0.concat().len() < length);
        }
    }
}
