//! A `J` frame: one job, whose frames are forwarded over a new connection to the daemon.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{Refusal, RefusalCode};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::time::timeout;

use super::client::Client;
use super::frame_io::{CloseReason, FrameReader, Inbox, Outbox, RequestError, encode, json_frame};
use crate::native::public_refusal;

/// A daemon that is silent for this long is asked for its status. It may only be waiting for files.
const SILENCE: Duration = Duration::from_secs(25);

/// Returns the job's `R` frame. Dropping the future kills the job.
pub async fn run(
    job: Frame,
    client: &Client,
    inbox: &mut Inbox,
    outbox: &Outbox,
) -> Result<Frame, RequestError> {
    let mut stream = client.gateway.daemon.stream().await?;
    let (replies, requests) = stream.split();
    tokio::select! {
        Err(reason) = to_daemon(job, client, inbox, requests) => Err(reason.into()),
        result = to_client(replies, client, outbox) => Ok(result?),
    }
}

async fn to_daemon(
    job: Frame,
    client: &Client,
    inbox: &mut Inbox,
    mut daemon: WriteHalf<'_>,
) -> Result<Infallible, CloseReason> {
    // If the daemon has hung up, `to_client` reads why.
    let mut send = async |frame| daemon.write_all(&encode(None, frame)).await.unwrap_or_default();
    if let Some(size) = inbox.window_size {
        send(json_frame(frame::WINDOW_SIZE, &size)).await;
    }
    send(job).await;
    while let Some(frame) = inbox.data().await? {
        send(frame).await;
    }
    if client.is_pair {
        // Frames behind the waiting request would hold up the other side.
        return Err(CloseReason::malformed(
            "a request came before the last job's answer: on /v1/pair, wait for R or X",
        ));
    }
    pending().await
}

async fn to_client(
    daemon: ReadHalf<'_>,
    client: &Client,
    outbox: &Outbox,
) -> Result<Frame, Refusal> {
    let mut frames = FrameReader::new(daemon, client.frame_memory());
    loop {
        match timeout(SILENCE, frames.next()).await {
            Ok(Ok(frame)) if frame.kind == frame::RESULT => return Ok(frame),
            Ok(Ok(frame)) if frame.kind == frame::REFUSAL => {
                let refusal = serde_json::from_slice(&frame.payload).map_err(lost)?;
                return Err(public_refusal(&client.info, refusal));
            }
            Ok(Ok(frame)) => outbox.send(frame).await,
            Ok(Err(CloseReason::Refused(busy))) if busy.code == RefusalCode::Busy => {
                return Err(busy);
            }
            Ok(Err(_)) => return Err(lost("its answer broke off")),
            Err(_) => drop(client.gateway.daemon.info().await?),
        }
    }
}

fn lost(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        RefusalCode::ConnectionLost,
        format!("the gateway lost jaild ({why}): see jaild's log, and send the job again"),
    )
}
