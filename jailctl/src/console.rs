//! jailctl's own stdout and stderr. They are inherited, so their flags are never changed.

use std::os::fd::BorrowedFd;

use jaild_protocol::Refusal;
use jaild_protocol::client::{Cancel, Channel, file_refusal};
use jaild_protocol::text::printable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::terminal::Sanitizer;

pub struct Console<'a> {
    streams: [Stream; 2],
    /// Triggered when a reader goes away. After that, no write blocks for long.
    cancel: Option<&'a Cancel>,
    reader_left: bool,
}

struct Stream {
    fd: BorrowedFd<'static>,
    /// Present only if the stream is a terminal.
    sanitizer: Option<Sanitizer>,
    mid_line: bool,
    /// The reader left or stalled, so further output is dropped.
    is_abandoned: bool,
}

impl<'a> Console<'a> {
    pub fn new(cancel: Option<&'a Cancel>) -> Self {
        let streams = [rustix::stdio::stdout(), rustix::stdio::stderr()].map(|fd| {
            let sanitizer = rustix::termios::isatty(fd).then(Sanitizer::default);
            Stream { fd, sanitizer, mid_line: false, is_abandoned: false }
        });
        Self { streams, cancel, reader_left: false }
    }

    /// Whether a reader went away before it had everything.
    pub fn is_closed(&self) -> bool {
        self.reader_left
    }

    /// Writes the bytes unchanged, except that a terminal gets them sanitized.
    pub fn write(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        match &mut self.streams[channel as usize].sanitizer {
            Some(sanitizer) => {
                let text = sanitizer.filter(bytes);
                self.write_raw(channel, text.as_bytes())
            }
            None => self.write_raw(channel, bytes),
        }
    }

    /// Writes escape sequences to stdout, which the caller has made safe.
    pub fn draw(&mut self, text: &str, mid_line: bool) -> Result<(), Refusal> {
        self.write_ending(Channel::Stdout, text.as_bytes(), mid_line)
    }

    /// Writes `text` on a line of its own.
    pub fn line(&mut self, channel: Channel, text: &str) -> Result<(), Refusal> {
        self.flush()?;
        let mid_line = self.streams[channel as usize].mid_line;
        let start = if mid_line { "\n" } else { "" };
        self.write(channel, format!("{start}{text}\n").as_bytes())
    }

    /// Prints a note from jailctl itself, on one line of stderr.
    pub fn note(&mut self, text: &str) -> Result<(), Refusal> {
        self.line(Channel::Stderr, &format!("jailctl: {}", printable(text)))
    }

    /// Writes out any incomplete UTF-8 sequence that the sanitizer held back.
    pub fn flush(&mut self) -> Result<(), Refusal> {
        for channel in [Channel::Stdout, Channel::Stderr] {
            let sanitizer = self.streams[channel as usize].sanitizer.as_mut();
            let rest = sanitizer.map_or("", Sanitizer::finish);
            self.write_raw(channel, rest.as_bytes())?;
        }
        Ok(())
    }

    fn write_raw(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        self.write_ending(channel, bytes, bytes.last() != Some(&b'\n'))
    }

    fn write_ending(
        &mut self,
        channel: Channel,
        bytes: &[u8],
        mid_line: bool,
    ) -> Result<(), Refusal> {
        let stream = &mut self.streams[channel as usize];
        if bytes.is_empty() || stream.is_abandoned {
            return Ok(());
        }
        match write_all(stream.fd, bytes, self.cancel) {
            Ok(()) => {}
            Err(Errno::PIPE | Errno::CONNRESET) => {
                (stream.is_abandoned, self.reader_left) = (true, true);
                self.cancel.inspect(|cancel| cancel.cancel());
            }
            Err(Errno::TIMEDOUT) => stream.is_abandoned = true,
            Err(error) => return Err(file_refusal("write the output", error)),
        }
        if stream.mid_line != mid_line {
            stream.mid_line = mid_line;
            if self.streams_are_joined() {
                self.streams.iter_mut().for_each(|stream| stream.mid_line = mid_line);
            }
        }
        Ok(())
    }

    /// Whether stdout and stderr are the same file, as on a terminal or after `2>&1`.
    fn streams_are_joined(&self) -> bool {
        let [out, err] = self.streams.each_ref().map(|stream| {
            rustix::fs::fstat(stream.fd).ok().map(|found| (found.st_dev, found.st_ino))
        });
        out.is_some() && out == err
    }
}

/// Waits in `poll` first, since a write that has taken no byte is restarted after a signal.
/// After a cancellation, a stalled reader gives `TIMEDOUT`.
fn write_all(fd: BorrowedFd, mut bytes: &[u8], cancel: Option<&Cancel>) -> Result<(), Errno> {
    while !bytes.is_empty() {
        let mut fds = vec![PollFd::new(&fd, PollFlags::OUT)];
        fds.extend(cancel.map(|cancel| PollFd::new(cancel, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        let cancelled = fds.get(1).is_some_and(|switch| !switch.revents().is_empty());
        if fds[0].revents().is_empty() && !becomes_writable(fd)? {
            return Err(Errno::TIMEDOUT);
        }
        // After a cancellation no signal will interrupt a write, so write only what can't block.
        let most = if cancelled { rustix::pipe::PIPE_BUF } else { bytes.len() };
        match rustix::io::write(fd, &bytes[..most.min(bytes.len())]) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn becomes_writable(fd: BorrowedFd) -> Result<bool, Errno> {
    let grace = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
    let mut fds = [PollFd::new(&fd, PollFlags::OUT)];
    Ok(rustix::io::retry_on_intr(|| poll(&mut fds, Some(&grace)))? > 0)
}
