//! Looks after a client while its job uploads, waits or runs.

use std::fs::File;
use std::future::Future;
use std::io::Write;
use std::time::Duration;

use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{Refusal, RefusalCode};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::client::{Abort, Client, time_for};
use super::input::Input;
use super::spool::{Lease, new_file};
use super::updates::Updates;
use crate::settings::Settings;
use jaild::common::error::Context;

/// A `W` frame goes out after this long without another.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct ClientIo<'a> {
    pub client: &'a mut Client,
    pub input: Input,
    pub updates: Option<Updates<'a>>,
    pub is_cancelled: bool,
}

pub fn unexpected(frame: &Frame, wanted: &str) -> Abort {
    Abort::malformed(format!(
        "a frame of kind '{}' is out of place: {wanted}",
        char::from(frame.kind)
    ))
}

impl<'a> ClientIo<'a> {
    pub fn new(client: &'a mut Client, input: Input, updates: Option<Updates<'a>>) -> Self {
        client.last_sent = Instant::now();
        Self { client, input, updates, is_cancelled: false }
    }

    /// Takes `F` frames into one memfd for each of `sizes`. None where the client cancelled.
    pub async fn upload(
        &mut self,
        sizes: &[u64],
        lease: &mut Lease<'_>,
        settings: &Settings,
    ) -> Result<Option<Vec<File>>, Abort> {
        let mut files = sizes.iter().map(|_| new_file()).collect::<Result<Vec<_>, _>>()?;
        let (mut left, total) = (sizes.to_vec(), sizes.iter().sum::<u64>());
        let (started, mut last_arrival, mut received) = (Instant::now(), Instant::now(), 0);
        while received < total {
            let missing =
                || format!("only {received} of the {total} bytes that the job lists have arrived");
            let deadline = last_arrival.min(started + time_for(received)) + settings.idle_timeout;
            let stalled = |_| {
                let message = format!(
                    "{}, and the rest is overdue: send them in F frames straight after the job",
                    missing()
                );
                Abort::Protocol(Refusal::new(RefusalCode::TooSlow, message))
            };
            let Some(frame) =
                timeout_at(deadline, self.client.step(true)).await.map_err(stalled)??
            else {
                if self.client.has_ended() {
                    return Err(Abort::malformed(format!(
                        "{}, and the connection has ended: send them all first",
                        missing()
                    )));
                }
                continue;
            };
            match frame.kind {
                frame::FILE_BYTES if frame.payload.len() as u64 <= total - received => {
                    let mut bytes = frame.payload.as_slice();
                    lease.grow(bytes.len() as u64, settings.spool)?;
                    (received, last_arrival) = (received + bytes.len() as u64, Instant::now());
                    for (file, left) in files.iter_mut().zip(&mut left) {
                        let (own, rest) = bytes.split_at(bytes.len().min(*left as usize));
                        file.write_all(own).context("store the job's files")?;
                        (*left, bytes) = (*left - own.len() as u64, rest);
                    }
                }
                frame::FILE_BYTES => return Err(too_many_bytes()),
                frame::INPUT if !self.input.is_overfull() => self.input.accept(&frame.payload),
                frame::CANCEL => return Ok(None),
                _ => {
                    return Err(unexpected(&frame, &format!("{}, so send those first", missing())));
                }
            }
        }
        Ok(Some(files))
    }

    /// Runs `work` and attends to the client meanwhile. None where the client cancelled.
    pub async fn run_unless_cancelled<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>, Abort> {
        let mut work = std::pin::pin!(work);
        while !self.is_cancelled {
            tokio::select! {
                biased;
                done = &mut work => return Ok(Some(done)),
                served = self.step() => served?,
            }
        }
        Ok(None)
    }

    /// As [`Self::run_unless_cancelled`], for work that must reach its end even where the client cancels or leaves.
    pub async fn run_to_end<T>(&mut self, work: impl Future<Output = T>) -> (T, Result<(), Abort>) {
        let mut work = std::pin::pin!(work);
        match self.run_unless_cancelled(&mut work).await {
            Ok(Some(done)) => (done, Ok(())),
            interrupted => (work.await, interrupted.map(drop)),
        }
    }

    /// Does one thing for the client or its job's input. May be cancelled.
    pub async fn step(&mut self) -> Result<(), Abort> {
        // A frame that is held starts the next job, so this one's input is over.
        if self.client.has_ended() || self.client.is_holding() {
            self.input.accept(&[]);
        }
        // What follows an update waits for it, so that keys find the files that were sent before them.
        let is_updating = self.updates.as_ref().is_some_and(Updates::is_whole);
        let listening = self.input.wants_more() && !self.client.is_holding() && !is_updating;
        let heartbeat = (self.client.unsent() == 0).then_some(self.client.last_sent + HEARTBEAT);
        tokio::select! {
            frame = self.client.step(listening) => frame?.map_or(Ok(()), |frame| self.handle(frame)),
            fed = self.input.feed() => Ok(fed?),
            () = sleep_until(heartbeat.unwrap_or_else(Instant::now)), if heartbeat.is_some() => self.client.send(frame::WAITING, &[]),
        }
    }

    fn handle(&mut self, frame: Frame) -> Result<(), Abort> {
        match (frame.kind, &mut self.updates) {
            (frame::UPDATE, Some(updates)) => return updates.begin(&frame.payload),
            (frame::FILE_BYTES, Some(updates)) if updates.expects(frame.payload.len()) => {
                updates.store(&frame.payload);
                return Ok(());
            }
            _ => {}
        }
        match frame.kind {
            frame::INPUT => self.input.accept(&frame.payload),
            frame::CANCEL => self.is_cancelled = true,
            frame::JOB | frame::QUERY => self.client.hold(frame),
            frame::FILE_BYTES if frame.payload.is_empty() => {}
            frame::FILE_BYTES => return Err(too_many_bytes()),
            _ => return Err(unexpected(&frame, "while a job runs, send only I, T, A and K")),
        }
        Ok(())
    }
}

fn too_many_bytes() -> Abort {
    Abort::malformed(
        "the F frames hold more bytes than the job's files list: give each file its size in bytes"
            .into(),
    )
}
