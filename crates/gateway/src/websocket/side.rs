//! One conversation: its requests, one after another.

use std::convert::Infallible;
use std::time::Duration;

use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{Job, Refusal, RefusalCode, RefusalKind};
use tokio::time::{Instant, sleep_until};

use super::client::Client;
use super::frame_io::{End, Failure, Inbox, Outbox, PROGRAM, fits, json_frame};
use super::live;
use super::relay::Relay;
use crate::blocking::blocking;
use crate::error::ApiError;
use crate::native::Run;

/// How long a side stays open once the gateway is stopping, so that a job on its way is answered.
const LAST_CALL: Duration = Duration::from_millis(500);
/// A longer payload is parsed away from the thread that speaks HTTP.
const SHORT_PAYLOAD: usize = 16 << 10;

struct Side<'a> {
    client: &'a Client,
    inbox: Inbox,
    outbox: &'a Outbox,
    relay: Relay,
    closes_at: Option<Instant>,
}

pub async fn converse(client: &Client, inbox: Inbox, outbox: &Outbox) -> End {
    let Err(end) =
        Side { client, inbox, outbox, relay: Relay::default(), closes_at: None }.serve().await;
    outbox.close(&end).await;
    end
}

impl Side<'_> {
    async fn serve(mut self) -> Result<Infallible, End> {
        loop {
            let request = self.next_request().await?;
            let _busy = self.client.busy();
            // Boxed, so that an idle side stays small.
            let last = match Box::pin(self.answer(request)).await {
                Ok(last) => last,
                Err(Failure::Refused(refusal)) => {
                    if refusal.kind == RefusalKind::Host {
                        crate::log::fault(&refusal.message);
                    }
                    json_frame(frame::REFUSAL, &refusal)
                }
                Err(Failure::Ended(end)) => return Err(end),
            };
            tokio::select! {
                biased;
                () = self.outbox.send(last) => {}
                Err(end) = self.inbox.discard() => return Err(end),
            }
        }
    }

    async fn next_request(&mut self) -> Result<Frame, End> {
        let mut stopping = self.client.gateway.stopping.subscribe();
        let last_call = async {
            drop(stopping.wait_for(|is_stopping| *is_stopping).await);
            sleep_until(*self.closes_at.get_or_insert(Instant::now() + LAST_CALL)).await;
        };
        tokio::select! {
            biased;
            () = last_call => Err(End::Stopping),
            () = self.client.idle_timeout() => Err(End::Idle),
            request = self.inbox.request() => request,
        }
    }

    /// Sends all of the answer but its last frame, which it returns.
    async fn answer(&mut self, request: Frame) -> Result<Frame, Failure> {
        let Self { client, inbox, outbox, relay, .. } = self;
        client.check_key().map_err(End::Expelled)?;
        match request.kind {
            frame::QUERY => Ok(relay.status(client).await?),
            PROGRAM => {
                client.allow_streamed_input()?;
                // The gateway keeps it while it waits, as it does a request's body.
                let body = client.gateway.bodies.read(&client.caller, request.payload.into()).await;
                let (body, _held) = body.map_err(|bad| Refusal::from(ApiError::from(bad)))?;
                let run = parse(body, |body| Ok(Run::parse(body)?)).await?;
                client.gateway.options.check_network(run.network())?;
                client.admit(false)?;
                live::run(run, client, inbox, outbox).await
            }
            _ => {
                let job = client.confine(parse(request.payload, Job::parse).await?).await?;
                let request = json_frame(frame::JOB, &job);
                let is_half = job.pair.is_some();
                drop(job);
                if !fits(&request) {
                    let message = "the job's JSON takes more than 1 MB once its queue is named: \
                                   send long data as input or a file";
                    return Err(Refusal::new(RefusalCode::TooLarge, message).into());
                }
                client.admit(is_half)?;
                relay.job(request, client, inbox, outbox).await
            }
        }
    }
}

async fn parse<T: Send + 'static>(
    payload: Vec<u8>,
    parser: fn(&[u8]) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    if payload.len() <= SHORT_PAYLOAD {
        return parser(&payload);
    }
    blocking(move || parser(&payload)).await
}
