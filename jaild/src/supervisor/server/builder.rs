//! The supervisor's requests to the builder.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;

use jaild::common::channel::{Channel, Descriptors};
use jaild::common::error::{Error, Result};
use jaild::common::request::{Built, Generation, JailSpec, PassedId, Reply, Request, Stamp};
use jaild_policy::Grant;
use tokio::sync::Mutex;

use super::ipc::AsyncChannel;
use crate::settings::Settings;

pub struct BuilderClient {
    channel: AsyncChannel<Request, Result<Reply>>,
    turn: Mutex<()>,
}

impl BuilderClient {
    pub fn new(channel: Channel<Request, Result<Reply>>) -> Result<Self> {
        Ok(Self { channel: AsyncChannel::new(channel)?, turn: Mutex::new(()) })
    }

    pub fn send(&self, request: &Request) -> Result<()> {
        self.channel.send(request, &[])
    }

    /// For destructors, which have nobody to return an error to.
    pub fn send_or_log(&self, request: &Request) {
        if let Err(error) = self.send(request) {
            tracing::warn!("{error}");
        }
    }

    pub async fn build(
        &self,
        generation: Generation,
        spec: JailSpec,
        passed: Option<PassedId>,
    ) -> Result<(Built, Descriptors)> {
        match self.ask(&Request::Build(generation, spec, passed), &[]).await? {
            (Reply::Built(built), descriptors) => Ok((built, descriptors)),
            _ => Err(unexpected_answer()),
        }
    }

    pub async fn list_images(&self, generation: Generation) -> Result<BTreeMap<String, String>> {
        match self.ask(&Request::ListImages(generation), &[]).await? {
            (Reply::Images(images), _) => Ok(images),
            _ => Err(unexpected_answer()),
        }
    }

    pub async fn stamp(&self, generation: Generation, grant: Grant) -> Result<Stamp> {
        match self.ask(&Request::Stamp(generation, grant), &[]).await? {
            (Reply::Stamp(stamp), _) => Ok(stamp),
            _ => Err(unexpected_answer()),
        }
    }

    /// Returns the channel on which the builder's helper reports.
    pub async fn take_passed(
        &self,
        socket: BorrowedFd<'_>,
        length: usize,
    ) -> Result<(PassedId, OwnedFd)> {
        match self.ask(&Request::TakePassed(length), &[socket]).await? {
            (Reply::Taking(id), mut fds) => Ok((id, fds.take()?)),
            _ => Err(unexpected_answer()),
        }
    }

    /// Must not be cancelled, or its answer would go to the next caller.
    async fn ask(&self, request: &Request, fds: &[BorrowedFd<'_>]) -> Result<(Reply, Descriptors)> {
        let _turn = self.turn.lock().await;
        self.channel.send(request, fds)?;
        let answer = self.channel.recv().await?;
        let answer = answer.ok_or_else(|| Error::new("ask the builder", "it has gone"))?;
        Ok((answer.message?, answer.descriptors))
    }
}

fn unexpected_answer() -> Error {
    Error::new("ask the builder", "it answered another question")
}

/// One load of the config. The builder keeps its side of it for as long as this lives.
pub struct Loaded {
    pub settings: Settings,
    pub generation: Generation,
    pub builder: Rc<BuilderClient>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.builder.send_or_log(&Request::Forget(self.generation));
    }
}
