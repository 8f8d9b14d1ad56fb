//! The supervisor's ends of the channels to the other processes.

use std::collections::BTreeMap;
use std::future::Future;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use jaild_policy::Grant;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Mutex;

use crate::channel::{Channel, Descriptors, Message, Received};
use crate::failure::{Failure, Result, Step};
use crate::host_watch::Stamp;
use crate::message::{Answer, Built, Design, Generation, Order};
use crate::settings::Settings;
use crate::sys;

/// How long any step of the daemon's own may take: building, placing files, killing, collecting.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// Fails where `work` is not done within [`STEP_TIMEOUT`].
pub async fn in_time<T>(step: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(STEP_TIMEOUT, work).await.unwrap_or_else(|_| Err(too_slow(step)))
}

/// For a question to the builder. That must not be cancelled, so it gets a task of its own.
pub async fn ask_in_time<T: 'static>(
    step: &str,
    question: impl Future<Output = Result<T>> + 'static,
) -> Result<T> {
    let asked = tokio::task::spawn_local(question);
    in_time(step, async { asked.await.map_err(|error| Failure::new(step, error))? }).await
}

pub fn too_slow(step: &str) -> Failure {
    Failure::new(step, format_args!("it took over {}s", STEP_TIMEOUT.as_secs()))
        .cure("The host is overloaded or stuck: run the job again")
}

/// A [`Channel`] that is waited on without blocking.
pub struct Link<Out, In>(AsyncFd<Channel<Out, In>>);

impl<Out: Message, In: Message> Link<Out, In> {
    pub fn new(channel: Channel<Out, In>) -> Result<Self> {
        sys::watch(channel, Interest::READABLE).map(Self).step("watch a channel")
    }

    pub fn send(&self, message: &Out, descriptors: &[BorrowedFd]) -> Result<()> {
        send(self.0.get_ref(), message, descriptors)
    }

    /// None once the other end has closed.
    pub async fn receive(&self) -> Result<Option<Received<In>>> {
        self.0
            .async_io(Interest::READABLE, Channel::try_receive)
            .await
            .step("hear another process of the daemon")
    }
}

/// Never has to wait: each peer gets only a few messages before it answers.
pub fn send<Out: Message, In: Message>(
    channel: &Channel<Out, In>,
    message: &Out,
    descriptors: &[BorrowedFd],
) -> Result<()> {
    channel
        .send(message, descriptors)
        .step("reach another process of the daemon")
        .map_err(|failure| failure.cure("Run the job again"))
}

/// Repeats `read` until it would not block. The socket is watched for no longer than that.
pub async fn once_readable<T>(
    socket: BorrowedFd<'_>,
    mut read: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let watched = sys::watch(socket.try_clone_to_owned()?, Interest::READABLE)?;
    watched.async_io(Interest::READABLE, |_| read()).await
}

pub struct BuilderLink {
    link: Link<Order, Result<Answer>>,
    turn: Mutex<()>,
}

impl BuilderLink {
    pub fn new(channel: Channel<Order, Result<Answer>>) -> Result<Self> {
        Ok(Self { link: Link::new(channel)?, turn: Mutex::new(()) })
    }

    pub fn tell(&self, order: &Order) -> Result<()> {
        self.link.send(order, &[])
    }

    /// For destructors, which have nobody to return an error to.
    pub fn tell_or_log(&self, order: &Order) {
        if let Err(failure) = self.tell(order) {
            tracing::warn!("{failure}");
        }
    }

    pub async fn build(
        &self,
        generation: Generation,
        design: Design,
        passed: &[OwnedFd],
    ) -> Result<(Built, Descriptors)> {
        match self.ask(&Order::Build(generation, design), passed).await? {
            (Answer::Built(built), descriptors) => Ok((built, descriptors)),
            _ => Err(unexpected_answer()),
        }
    }

    pub async fn list_images(&self, generation: Generation) -> Result<BTreeMap<String, String>> {
        match self.ask(&Order::ListImages(generation), &[]).await? {
            (Answer::Images(images), _) => Ok(images),
            _ => Err(unexpected_answer()),
        }
    }

    pub async fn stamp(&self, generation: Generation, grant: Grant) -> Result<Stamp> {
        match self.ask(&Order::Stamp(generation, grant), &[]).await? {
            (Answer::Stamp(stamp), _) => Ok(stamp),
            _ => Err(unexpected_answer()),
        }
    }

    /// Must not be cancelled, or its answer would go to the next caller.
    async fn ask(&self, order: &Order, passed: &[OwnedFd]) -> Result<(Answer, Descriptors)> {
        let _turn = self.turn.lock().await;
        self.link.send(order, &passed.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        let answer = self.link.receive().await?;
        let answer = answer.ok_or_else(|| Failure::new("ask the builder", "it has gone"))?;
        Ok((answer.message?, answer.descriptors))
    }
}

fn unexpected_answer() -> Failure {
    Failure::new("ask the builder", "it answered another question")
}

/// One load of the config. The builder keeps its side of it for as long as this lives.
pub struct Loaded {
    pub settings: Settings,
    pub generation: Generation,
    pub builder: Rc<BuilderLink>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.builder.tell_or_log(&Order::Forget(self.generation));
    }
}
