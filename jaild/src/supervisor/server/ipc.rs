//! Waiting for the daemon's other processes, with deadlines and without blocking.

use std::future::Future;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use jaild::common::channel::{Channel, Received};
use jaild::common::error::{Context, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::sys;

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
    in_time(step, async { asked.await.map_err(|error| Error::new(step, error))? }).await
}

pub fn too_slow(step: &str) -> Error {
    Error::new(step, format_args!("it took over {}s", STEP_TIMEOUT.as_secs()))
        .hint("The host is overloaded or stuck: run the job again")
}

/// A [`Channel`] that is waited on without blocking.
pub struct AsyncChannel<Out, In>(AsyncFd<Channel<Out, In>>);

impl<Out: Serialize + 'static, In: DeserializeOwned + 'static> AsyncChannel<Out, In> {
    pub fn new(channel: Channel<Out, In>) -> Result<Self> {
        sys::watch(channel, Interest::READABLE).map(Self).context("watch a channel")
    }

    pub fn send(&self, message: &Out, descriptors: &[BorrowedFd]) -> Result<()> {
        send(self.0.get_ref(), message, descriptors)
    }

    /// None once the other end has closed.
    pub async fn recv(&self) -> Result<Option<Received<In>>> {
        self.0
            .async_io(Interest::READABLE, Channel::try_recv)
            .await
            .context("receive from another process of the daemon")
    }
}

/// Waits only where the peer has fallen hundreds of messages behind, and then for 10 s at most.
pub fn send<Out: Serialize, In: DeserializeOwned>(
    channel: &Channel<Out, In>,
    message: &Out,
    descriptors: &[BorrowedFd],
) -> Result<()> {
    channel
        .send(message, descriptors)
        .context("reach another process of the daemon")
        .map_err(|error| error.hint("Run the job again"))
}

/// Repeats `read` until it would not block. The socket is watched for no longer than that.
pub async fn once_readable<T>(
    socket: BorrowedFd<'_>,
    mut read: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let watched = sys::watch(socket.try_clone_to_owned()?, Interest::READABLE)?;
    watched.async_io(Interest::READABLE, |_| read()).await
}

/// Waits for ever where there is nothing to wait for.
pub async fn when_some<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
