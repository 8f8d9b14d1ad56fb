//! The WebSocket itself: reading, writing and closing. Neither direction waits for the other.

use std::pin::pin;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures_util::future::{join, join_all};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use jaild_protocol::frame::MAX_MESSAGE;
use jaild_protocol::text::excerpt;
use jaild_protocol::units::format_size;
use jaild_protocol::{Refusal, RefusalCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::client::Client;
use super::frame_io::{End, Inbox, Outbox};
use super::side;

/// A side gets a message in pieces of this size, so that it copies no more than it can use.
const PIECE: usize = 64 << 10;
/// Each second that a client may keep the gateway waiting costs it this many bytes read.
const SLOWEST_RATE: f64 = 65536.0;
/// How often a client whose messages are left unread is checked for signs of life.
const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// How long the client has to answer a Close. Hanging up at once could cost it the last frames.
const LINGER: Duration = Duration::from_secs(2);

pub async fn serve(socket: WebSocket, client: &Client) {
    let (sink, mut stream) = socket.split();
    let (messages, outgoing) = mpsc::channel(1);
    let sides: &[_] = if client.is_pair { &[Some(0), Some(1)] } else { &[None] };
    let outboxes: Vec<_> = sides.iter().map(|&side| Outbox::new(side, messages.clone())).collect();
    let (inlets, conversations): (Vec<_>, Vec<_>) = (outboxes.iter())
        .map(|outbox| {
            let (inlet, pieces) = mpsc::channel(1);
            (Some(inlet), side::converse(client, Inbox::new(pieces), outbox))
        })
        .unzip();
    let mut writing = pin!(write(sink, outgoing, client.gateway.options.stall_timeout));

    // Dropping the conversations kills their jobs.
    let end = tokio::select! {
        () = &mut writing => return,
        end = read(&mut stream, inlets, &messages) => end,
        mut ends = join_all(conversations) => ends.swap_remove(0),
    };
    let farewell = async {
        for outbox in &outboxes {
            outbox.close(&end).await;
        }
        messages.send(Message::Close(Some(close_frame(&end)))).await.unwrap_or_default();
    };
    let mut said = pin!(join(farewell, writing));
    let mut heard = pin!(stream.for_each(async |_| {}));
    tokio::select! {
        _ = &mut said => timeout(LINGER, heard).await.unwrap_or_default(),
        () = &mut heard => drop(said.await),
    }
}

async fn read(
    stream: &mut SplitStream<WebSocket>,
    mut inlets: Vec<Option<mpsc::Sender<Bytes>>>,
    messages: &mpsc::Sender<Message>,
) -> End {
    let junk = |cause: &str, cure: &str| {
        End::Expelled(Refusal::new(RefusalCode::Malformed, format!("{cause}: {cure}")))
    };
    loop {
        let mut bytes = match stream.next().await {
            Some(Ok(Message::Binary(bytes))) => bytes,
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
            Some(Ok(Message::Close(_))) | None => return End::Left,
            Some(Ok(Message::Text(_))) => {
                return junk("a message is text", "send frames in binary messages");
            }
            Some(Err(error)) => {
                let cause =
                    format!("a message can't be read ({})", excerpt(&error.to_string(), 200));
                let most = format_size(MAX_MESSAGE as u64);
                return junk(&cause, &format!("send binary messages of at most {most}"));
            }
        };
        let inlet = match (&mut inlets[..], bytes.first()) {
            ([only], _) => only,
            (both, Some(&side @ (0 | 1))) => {
                bytes = bytes.slice(1..);
                both[usize::from(side)].take_if(|_| bytes.is_empty());
                &mut both[usize::from(side)]
            }
            _ => return junk("a message names no side", "start each with the byte 0 or 1"),
        };
        if let Some(inlet) = inlet {
            deliver(bytes, inlet, messages).await;
        }
    }
}

async fn deliver(mut bytes: Bytes, inlet: &mpsc::Sender<Bytes>, messages: &mpsc::Sender<Message>) {
    while !bytes.is_empty() {
        match timeout(PROBE_PERIOD, inlet.reserve()).await {
            Ok(Ok(room)) => room.send(bytes.split_to(bytes.len().min(PIECE))),
            Ok(Err(_)) => return,
            // A hang-up is stuck behind what is unread, so only a write shows it. A Pong asks for
            // no answer, and where the queue is full another message does its work.
            Err(_) => messages.try_send(Message::Pong(Bytes::new())).unwrap_or_default(),
        }
    }
}

/// Ends after a Close, or once the client is gone or has read too little.
async fn write(
    mut sink: SplitSink<WebSocket, Message>,
    mut outgoing: mpsc::Receiver<Message>,
    stall: Duration,
) {
    let mut patience = stall;
    while let Some(message) = outgoing.recv().await {
        let is_last = matches!(message, Message::Close(_));
        let size = if let Message::Binary(bytes) = &message { bytes.len() } else { 0 };
        let began = Instant::now();
        if !matches!(timeout(patience, sink.send(message)).await, Ok(Ok(()))) || is_last {
            return;
        }
        // A millisecond for each message, so that many small ones, read at once, cost nothing.
        let earned = Duration::from_secs_f64(size as f64 / SLOWEST_RATE + 0.001);
        patience = (patience + earned).saturating_sub(began.elapsed()).min(stall);
    }
}

fn close_frame(end: &End) -> CloseFrame {
    let (code, reason) = match end {
        End::Left => (close_code::NORMAL, ""),
        End::Idle => (close_code::NORMAL, "idle for too long"),
        End::Stopping => (close_code::AWAY, "the gateway is stopping"),
        End::Expelled(_) => (close_code::POLICY, "see the X frame"),
    };
    CloseFrame { code, reason: reason.into() }
}
