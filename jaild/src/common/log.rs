//! Log lines on stderr, for the builder and the policy process.

use std::fmt::Display;
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use rustix::stdio::stderr;

/// Unset in a private engine, whose stderr is for its one error message.
static TO_JOURNAL: OnceLock<bool> = OnceLock::new();

pub fn enable() {
    TO_JOURNAL.get_or_init(stderr_is_journal);
}

pub fn stderr_is_journal() -> bool {
    let stream = rustix::fs::fstat(stderr()).map(|it| format!("{}:{}", it.st_dev, it.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

pub fn error(message: impl Display) {
    log("<3>", "ERROR ", message);
}

pub fn warn(message: impl Display) {
    log("<4>", " WARN ", message);
}

fn log(priority: &str, level: &str, message: impl Display) {
    let Some(&to_journal) = TO_JOURNAL.get() else { return };
    write_line(format_args!("{}{message}", if to_journal { priority } else { level }));
}

/// The line is lost where the reader has stalled, since waiting would hold up every jail.
pub fn write_line(line: impl Display) {
    let line = format!("{line}\n");
    line.as_bytes().chunks(PIPE_BUF).all(|piece| try_write(piece).is_ok());
}

/// Writes up to `PIPE_BUF` bytes to stderr, or fails with EAGAIN. `O_NONBLOCK` would also change
/// the descriptor of whoever started the daemon.
pub fn try_write(bytes: &[u8]) -> Result<usize, Errno> {
    let mut watched = [PollFd::from_borrowed_fd(stderr(), PollFlags::OUT)];
    match poll(&mut watched, Some(&Timespec::default()))? {
        0 => Err(Errno::AGAIN),
        _ => rustix::io::write(stderr(), &bytes[..bytes.len().min(PIPE_BUF)]),
    }
}
