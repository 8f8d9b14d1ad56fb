//! The size of a job's terminal, which may change while the job runs.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use crate::{Refusal, WindowSize, frame};

/// A size that any thread can change through a clone. See [`super::Connection::set_window`].
#[derive(Debug, Clone)]
pub struct Window {
    size: Arc<Mutex<WindowSize>>,
    /// Readable after a change.
    changed: Arc<OwnedFd>,
}

impl Window {
    pub fn new(size: WindowSize) -> Result<Self, Refusal> {
        let changed = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|error| Refusal::host(format!("can't make an eventfd: {error}")))?;
        Ok(Self { size: Arc::new(size.into()), changed: changed.into() })
    }

    pub fn resize(&self, size: WindowSize) {
        if std::mem::replace(&mut *self.size.lock(), size) != size {
            // A write fails only when earlier ones have filled the counter.
            rustix::io::write(&self.changed, &1u64.to_ne_bytes()).unwrap_or_default();
        }
    }
}

/// Turns a window's changes into one job's `T` frames.
pub(super) struct SizeSender {
    window: Option<Window>,
    sent: Option<WindowSize>,
}

impl SizeSender {
    pub fn new(window: Option<Window>) -> Self {
        Self { window, sent: None }
    }

    /// The descriptor to wait on.
    pub fn changed(&self) -> Option<BorrowedFd<'_>> {
        self.window.as_ref().map(|window| window.changed.as_fd())
    }

    /// Queues the size if it is new. The first is always sent, since an earlier job's would hold.
    pub fn fill(&mut self, outbox: &mut Vec<u8>) {
        let size = self.window.as_ref().map_or_else(WindowSize::default, |window| {
            // A read fails when there has been no change.
            rustix::io::read(&window.changed, &mut [0; 8]).unwrap_or_default();
            *window.size.lock()
        });
        if self.sent.replace(size) != Some(size) {
            frame::encode_json(frame::WINDOW_SIZE, &size, outbox).expect("two numbers fit a frame");
        }
    }
}
