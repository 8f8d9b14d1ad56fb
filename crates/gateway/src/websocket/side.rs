//! One side of a socket: its requests, one after another.

use std::convert::Infallible;
use std::time::Duration;

use jaild_protocol::client::{ReplyLimit, UploadLimit};
use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{Job, Refusal, RefusalCode};
use tokio::time::{Instant, sleep_until};

use super::client::{Client, confine, streamed_input_on_pair};
use super::frame_io::{CloseReason, Inbox, Outbox, PROGRAM, RequestError, fits, json_frame};
use super::{live, relay, slow_reader};
use crate::native::{public_status, read_run};
use crate::spool::SpoolShare;

/// How long a side stays open once the gateway is stopping, so that a job on its way is answered.
const STOP_GRACE: Duration = Duration::from_millis(500);

struct Side<'a> {
    client: &'a Client,
    inbox: Inbox,
    outbox: &'a Outbox,
    closes_at: Option<Instant>,
}

pub async fn serve(client: &Client, inbox: Inbox, outbox: &Outbox) -> CloseReason {
    let Err(reason) = Side { client, inbox, outbox, closes_at: None }.serve().await;
    outbox.close(&reason).await;
    reason
}

impl Side<'_> {
    async fn serve(mut self) -> Result<Infallible, CloseReason> {
        loop {
            let request = self.next_request().await?;
            let _busy = self.client.busy();
            // Boxed, so that an idle side stays small.
            let last = match Box::pin(self.answer(request)).await {
                Ok(last) => last,
                Err(RequestError::Refused(refusal)) => {
                    crate::log::if_host_fault(&refusal);
                    json_frame(frame::REFUSAL, &refusal)
                }
                Err(RequestError::Closed(reason)) => return Err(reason),
            };
            tokio::select! {
                biased;
                () = self.outbox.send(last) => {}
                Err(reason) = self.inbox.discard() => return Err(reason),
            }
        }
    }

    async fn next_request(&mut self) -> Result<Frame, CloseReason> {
        let mut stopping = self.client.gateway.stopping.subscribe();
        let stopped = async {
            drop(stopping.wait_for(|is_stopping| *is_stopping).await);
            sleep_until(*self.closes_at.get_or_insert(Instant::now() + STOP_GRACE)).await;
        };
        tokio::select! {
            biased;
            () = stopped => Err(CloseReason::Stopping),
            () = self.client.idle_timeout() => Err(CloseReason::Idle),
            request = self.inbox.request() => request,
        }
    }

    /// Sends all of the answer but its last frame, which it returns.
    async fn answer(&mut self, Frame { kind, payload }: Frame) -> Result<Frame, RequestError> {
        let Client { gateway, caller, .. } = self.client;
        // A socket can outlive its key.
        gateway.access.recheck(caller).map_err(|error| CloseReason::Refused(error.refusal))?;
        match kind {
            frame::JOB => self.job(payload).await,
            PROGRAM if self.client.is_pair => Err(streamed_input_on_pair().into()),
            PROGRAM => self.program(payload).await,
            _ => {
                let mut status = public_status(&*gateway.daemon.status().await?);
                status.boundary = status.boundary.max(caller.boundary);
                Ok(json_frame(kind, &status))
            }
        }
    }

    async fn program(&mut self, payload: Vec<u8>) -> Result<Frame, RequestError> {
        let Self { client, inbox, outbox, .. } = self;
        let read = read_run(&client.gateway, &client.caller, payload.into()).await;
        let (run, _memory) = read.map_err(Refusal::from)?;
        client.admit(false)?;
        let max_reply = ReplyLimit::new(run.job(), &client.info.status.ceilings).bytes();
        tokio::select! {
            result = live::run(run, client, inbox, outbox) => result,
            refusal = slow_reader::watch(client, outbox, max_reply, true) => Err(refusal.into()),
        }
    }

    async fn job(&mut self, payload: Vec<u8>) -> Result<Frame, RequestError> {
        let Self { client, inbox, outbox, .. } = self;
        let Client { gateway, caller, info, is_pair, .. } = client;
        let owned = (gateway.clone(), caller.clone(), info.clone(), *is_pair);
        // A parsed job takes many times the memory of its JSON, so none leaves the key's threads.
        let rewrite = move || {
            let (gateway, caller, info, is_pair) = owned;
            let job = confine(Job::parse(&payload)?, &gateway, &caller, &info)?;
            if job.stdin && is_pair {
                return Err(streamed_input_on_pair());
            }
            let max_reply = ReplyLimit::new(&job, &info.status.ceilings).bytes();
            Ok((json_frame(frame::JOB, &job), job.upload_size(), max_reply, job.pair.is_some()))
        };
        let (job, upload, max_reply, is_half) = gateway.threads.run(caller, rewrite).await?;
        if !fits(&job) {
            let message = "the job's JSON takes more than 1 MB once its queue is named: send long \
                           data as input or a file";
            return Err(Refusal::new(RefusalCode::TooLarge, message).into());
        }
        let spool = SpoolShare::new(&gateway.daemon.spool, caller, &info.status.load);
        spool.reserve(upload.saturating_add(job.payload.len() as u64))?;
        client.admit(is_half)?;
        tokio::select! {
            result = relay::run(job, client, inbox, outbox) => result,
            refusal = slow_reader::watch(client, outbox, max_reply, false) => Err(refusal.into()),
        }
    }
}
