//! A caller's socket, with a timeout for stalled writes and a lingering close.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::socket::Stream;
use crate::connection_limiter::ConnectionPermit;

/// A lingering close ends once the caller has sent nothing for this long.
const LINGER_GAP: Duration = Duration::from_secs(2);

pub struct HttpStream {
    stream: Box<dyn Stream>,
    state: Arc<ConnectionState>,
    stall_timeout: Duration,
    /// Runs while a write makes no progress.
    stall: Option<Pin<Box<Sleep>>>,
    /// The deadline of a lingering close, and the timer for the gap between reads.
    linger: Option<(Instant, Pin<Box<Sleep>>)>,
}

/// What a connection's task and its socket share. An upgraded socket keeps it, and so its permit.
pub struct ConnectionState {
    pub permit: ConnectionPermit,
    pub has_request: AtomicBool,
    pub skips_linger: AtomicBool,
    hides_eof: AtomicBool,
    reader: AtomicWaker,
}

impl ConnectionState {
    pub fn new(permit: ConnectionPermit) -> Arc<Self> {
        let [has_request, skips_linger, hides_eof] = [false; 3].map(AtomicBool::new);
        Arc::new(Self { permit, has_request, skips_linger, hides_eof, reader: AtomicWaker::new() })
    }

    /// While this is on, the end of the caller's bytes is not taken for a hang-up.
    pub fn allow_half_close(&self, is_allowed: bool) {
        self.hides_eof.store(is_allowed, Relaxed);
        self.reader.wake();
    }
}

impl HttpStream {
    pub fn new(
        stream: Box<dyn Stream>,
        state: Arc<ConnectionState>,
        stall_timeout: Duration,
    ) -> Self {
        Self { stream, state, stall_timeout, stall: None, linger: None }
    }
}

impl AsyncRead for HttpStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if buffer.remaining() == room && self.state.hides_eof.load(Relaxed) {
            self.state.reader.register(context.waker());
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for HttpStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let stall_timeout = self.stall_timeout;
        let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(stall_timeout)));
        stall.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closing a socket with unread bytes resets it, and the caller would lose an early answer such
    /// as 413. So what still comes is read and dropped.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { stream, state, stall_timeout, linger, .. } = self.get_mut();
        if linger.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(context))?;
        }
        let (end, silence) = linger.get_or_insert_with(|| {
            (Instant::now() + *stall_timeout, Box::pin(sleep(LINGER_GAP.min(*stall_timeout))))
        });
        let mut discarded = [0; 16 * 1024];
        while !state.skips_linger.load(Relaxed) && Instant::now() < *end {
            let mut buffer = ReadBuf::new(&mut discarded);
            match Pin::new(&mut *stream).poll_read(context, &mut buffer)? {
                Poll::Pending => return silence.as_mut().poll(context).map(Ok),
                Poll::Ready(()) if buffer.filled().is_empty() => break,
                Poll::Ready(()) => silence.as_mut().reset((Instant::now() + LINGER_GAP).min(*end)),
            }
        }
        Poll::Ready(Ok(()))
    }
}
