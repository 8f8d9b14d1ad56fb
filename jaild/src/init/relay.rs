//! Relays a stream between the job's pipe and a new one, before the job may splice.
//!
//! A splice can sleep while it holds a pipe's lock. Whoever then reads, writes or closes the other end
//! waits too, and no signal ends that wait. So neither the supervisor nor init may keep such an end.

use std::os::fd::{AsRawFd, OwnedFd};

use jaild::common::channel::Descriptors;
use jaild::common::error::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};

use crate::helpers::Helpers;

const MAX_PIECE: usize = 1 << 20;

/// Starts the helper for one stream. It also holds `outputs`, the writing ends of the job's pipes,
/// so that those never end.
pub fn start(fds: &mut Descriptors, outputs: &[OwnedFd], helpers: &mut Helpers) -> Result<()> {
    let ends = [fds.take()?, fds.take()?, fds.take()?, fds.take()?];
    let keep: Vec<_> = ends.iter().chain(outputs).map(AsRawFd::as_raw_fd).collect();
    helpers.start(&keep, || relay(&ends).context("relay a stream")).map(drop)
}

/// A splice locks both of its pipes, so the data goes by way of a third. Every byte is then always in
/// a pipe, where the supervisor finds it once this process has been killed.
fn relay([source, from_middle, to_middle, sink]: &[OwnedFd; 4]) -> rustix::io::Result<()> {
    loop {
        let mut held = transfer(source, to_middle, PollFd::new(source, PollFlags::IN))?;
        if held == 0 {
            return Ok(());
        }
        while held > 0 {
            match transfer(from_middle, sink, PollFd::new(sink, PollFlags::OUT)) {
                // The job has closed its input.
                Err(Errno::PIPE) => return Ok(()),
                moved => held -= moved?,
            }
        }
    }
}

fn transfer(from: &OwnedFd, to: &OwnedFd, ready: PollFd) -> rustix::io::Result<usize> {
    let mut ready = [ready];
    loop {
        match splice(from, None, to, None, MAX_PIECE, SpliceFlags::NONBLOCK) {
            Err(Errno::AGAIN) => drop(poll(&mut ready, None)?),
            other => return other,
        }
    }
}
