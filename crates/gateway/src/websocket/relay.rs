//! A side's connection to the daemon, which is made when it is first needed.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, ErrorKind, IoSlice};
use std::time::Duration;

use jaild_protocol::frame::{self, Decoder, Frame};
use jaild_protocol::{Refusal, RefusalCode};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::client::Client;
use super::frame_io::{End, Failure, Inbox, Outbox, header, json_frame};
use crate::native::{public_refusal, public_status};

/// A daemon that is silent for this long is asked whether it lives. It may be waiting for files.
const SILENCE: Duration = Duration::from_secs(25);

/// Holds a connection only between requests. Dropping one kills its job.
#[derive(Default)]
pub struct Relay(Option<UnixStream>);

struct Replies<'a> {
    client: &'a Client,
    stream: &'a UnixStream,
    decoder: Decoder,
}

impl Relay {
    pub async fn status(&mut self, client: &Client) -> Result<Frame, Refusal> {
        let stream = self.connect(client).await?;
        send(&stream, Frame { kind: frame::QUERY, payload: b"{}".into() }).await;
        let answer = Replies::new(client, &stream).next().await?;
        if answer.kind == frame::REFUSAL {
            return Ok(answer);
        }
        let status = serde_json::from_slice(&answer.payload).map_err(lost)?;
        self.0 = Some(stream);
        Ok(json_frame(frame::QUERY, &public_status(status)))
    }

    /// Carries a job's frames both ways, and returns its `R`.
    pub async fn job(
        &mut self,
        request: Frame,
        client: &Client,
        inbox: &mut Inbox,
        outbox: &Outbox,
    ) -> Result<Frame, Failure> {
        let stream = self.connect(client).await?;
        let mut is_between_frames = false;
        let up = async {
            let mut next = Some(request);
            while let Some(frame) = next {
                is_between_frames = false;
                is_between_frames = send(&stream, frame).await;
                next = inbox.data().await?;
            }
            if client.is_pair {
                // Whatever came behind it would hold up the other side.
                let message = "a request came before the last job's answer: on /v1/pair, wait for \
                               R or X";
                return Err(End::Expelled(Refusal::new(RefusalCode::Malformed, message)));
            }
            pending::<Result<Infallible, End>>().await
        };
        let down = async {
            let mut replies = Replies::new(client, &stream);
            loop {
                let frame = replies.next().await?;
                if [frame::RESULT, frame::REFUSAL].contains(&frame.kind) {
                    return Ok::<_, Refusal>(frame);
                }
                outbox.send(frame).await;
            }
        };
        let last = tokio::select! {
            Err(end) = up => return Err(end.into()),
            last = down => last?,
        };
        if last.kind == frame::REFUSAL {
            let refusal = serde_json::from_slice(&last.payload).map_err(lost)?;
            return Err(public_refusal(&client.offer, refusal).into());
        }
        self.0 = is_between_frames.then_some(stream);
        Ok(last)
    }

    async fn connect(&mut self, client: &Client) -> Result<UnixStream, Refusal> {
        let is_open = |stream: &UnixStream| {
            stream.try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        match self.0.take().filter(is_open) {
            Some(stream) => Ok(stream),
            None => client.gateway.daemon.stream().await,
        }
    }
}

impl<'a> Replies<'a> {
    fn new(client: &'a Client, stream: &'a UnixStream) -> Self {
        Self { client, stream, decoder: Decoder::default() }
    }

    async fn next(&mut self) -> Result<Frame, Refusal> {
        loop {
            if let Some(frame) = self.decoder.next_frame().map_err(lost)? {
                return Ok(frame);
            }
            match timeout(SILENCE, self.stream.readable()).await {
                Ok(ready) => ready.and_then(|()| self.read()).map_err(lost)?,
                Err(_) => drop(self.client.gateway.daemon.offer().await?),
            }
        }
    }

    /// Not `async`, so that a side that waits holds no buffer.
    fn read(&mut self) -> io::Result<()> {
        let mut buffer = [0; 64 << 10];
        match self.stream.try_read(&mut buffer) {
            Ok(0) => return Err(io::Error::other("it closed the connection")),
            Ok(length) => self.decoder.push(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Whether all of it went. Where not, reading tells why.
async fn send(stream: &UnixStream, frame: Frame) -> bool {
    let header = header(&frame);
    let mut parts = [IoSlice::new(&header), IoSlice::new(&frame.payload)];
    let mut rest = &mut parts[..];
    while !rest.is_empty() {
        match stream.writable().await.and_then(|()| stream.try_write_vectored(rest)) {
            Ok(length) => IoSlice::advance_slices(&mut rest, length),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return false,
        }
    }
    true
}

fn lost(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        RefusalCode::ConnectionLost,
        format!("the gateway lost jaild ({why}): see jaild's log, and send the job again"),
    )
}
