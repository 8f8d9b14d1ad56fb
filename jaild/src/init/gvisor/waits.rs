//! How a job on gVisor waits for typed input.
//!
//! The host shows only that gVisor watches the input. That also holds just after a read, and all the
//! while that the input is in an epoll set, and it hides time-outs. So the launcher follows the job's
//! waits in gVisor's trace, and keeps a summary in a file that init reads.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};

use super::trace::{Syscall, WAITS};
use crate::input_watch::{ThreadState, Timeout, state_in_call};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Waiting {
    /// The trace does not tell, so the job waits only if it is at rest.
    #[default]
    Unknown,
    /// An event loop has the input, and is doing something else.
    No,
    WithShortTimeout,
    Yes,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    pub waiting: Waiting,
    /// How many waits have ended that may have taken input.
    pub ended: u32,
    /// Whether two threads have read their descriptor 0 at once.
    pub is_pipeline: bool,
}

/// Init and the launcher each hold it. A launcher that is taken over can only mistime the job's input.
pub struct SummaryFile(pub File);

impl SummaryFile {
    pub fn pair() -> io::Result<[Self; 2]> {
        let file = Self(memfd_create("waits", MemfdFlags::CLOEXEC)?.into());
        file.write(Summary::default())?;
        Ok([Self(file.0.try_clone()?), file])
    }

    pub fn write(&self, Summary { waiting, ended, is_pipeline }: Summary) -> io::Result<()> {
        let [a, b, c, d] = ended.to_ne_bytes();
        self.0.write_all_at(&[waiting as u8, is_pipeline.into(), a, b, c, d], 0)
    }

    pub fn read(&self) -> Option<Summary> {
        let mut bytes = [0; 6];
        self.0.read_exact_at(&mut bytes, 0).ok()?;
        let [waiting, is_pipeline, ended @ ..] = bytes;
        let all = [Waiting::Unknown, Waiting::No, Waiting::WithShortTimeout, Waiting::Yes];
        Some(Summary {
            waiting: *all.get(usize::from(waiting))?,
            ended: u32::from_ne_bytes(ended),
            is_pipeline: is_pipeline != 0,
        })
    }
}

/// The waits that are under way. The trace names descriptors only by number, so any read may be of the input.
#[derive(Default)]
pub struct Waits {
    by_thread: HashMap<i32, Wait>,
    /// The epoll sets that hold descriptor 0, and whether each has been waited for under that number.
    epolls: HashMap<u32, bool>,
    /// Once the job has read descriptor 0, the end of another wait says nothing of the input.
    has_read_stdin: bool,
    ended: u32,
    is_pipeline: bool,
}

struct Wait {
    reads_stdin: bool,
    epoll: Option<u32>,
    timeout: Option<Timeout>,
}

impl Waits {
    /// Returns the summary, if this is one of [`WAITS`].
    pub fn note(&mut self, call: &Syscall) -> Option<Summary> {
        let name = call.name().filter(|name| WAITS.split(' ').any(|it| it == *name))?;
        let thread = call.context.as_ref()?.thread;
        let args @ [first, second, third, ..] = call.args();
        if name == "epoll_ctl" {
            if call.errno() == Some(0) && third as i32 == libc::STDIN_FILENO {
                match second as i32 {
                    libc::EPOLL_CTL_DEL => _ = self.epolls.remove(&(first as u32)),
                    _ => _ = self.epolls.entry(first as u32).or_default(),
                }
            }
        } else if call.errno().is_some() {
            let wait = self.by_thread.remove(&thread);
            let took_input = wait.is_some_and(|it| it.reads_stdin || !self.has_read_stdin);
            self.ended = self.ended.wrapping_add(took_input.into());
        } else {
            let timeout = match state_in_call(call.number as usize, args, |_| true) {
                Some(ThreadState::WaitingWithTimeout { timeout, .. }) => Some(timeout),
                _ => None,
            };
            let epoll = name.starts_with("epoll").then_some(first as u32);
            if let Some(is_waited_for) = epoll.and_then(|it| self.epolls.get_mut(&it)) {
                *is_waited_for = true;
            }
            let only_polls = epoll.is_some() && timeout == Some(Timeout::Millis(0));
            let reads_stdin = name == "read" && first as i32 == libc::STDIN_FILENO;
            self.has_read_stdin |= reads_stdin;
            self.is_pipeline |= reads_stdin && self.by_thread.values().any(|it| it.reads_stdin);
            if !only_polls {
                self.by_thread.insert(thread, Wait { reads_stdin, epoll, timeout });
            }
        }
        Some(Summary { waiting: self.waiting(), ended: self.ended, is_pipeline: self.is_pipeline })
    }

    fn waiting(&self) -> Waiting {
        let among = |is_meant: &dyn Fn(Option<u32>) -> bool| {
            let waits = self.by_thread.values().filter(|wait| is_meant(wait.epoll));
            let all_time_out = waits.clone().map(|wait| wait.timeout.is_some()).min()?;
            let is_soon = waits.filter_map(|wait| wait.timeout).any(|it| it.is_short(None));
            Some(if all_time_out && is_soon { Waiting::WithShortTimeout } else { Waiting::Yes })
        };
        let in_loop = among(&|epoll| epoll.is_some_and(|it| self.epolls.contains_key(&it)));
        let has_event_loop = self.epolls.values().any(|is_waited_for| *is_waited_for);
        match (has_event_loop, among(&|epoll| epoll.is_none())) {
            (false, plain) => plain.unwrap_or(Waiting::Unknown),
            (true, None) => in_loop.unwrap_or(Waiting::No),
            // That is the loop's own read, or the loop is over.
            (true, Some(_)) => in_loop.unwrap_or(Waiting::Unknown),
        }
    }
}
