//! The thread that passes keys and sizes on, and answers signals, while the job's thread may be
//! stuck in a write.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use jaild_protocol::WindowSize;
use jaild_protocol::client::{Cancel, Window};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use signal_hook::consts::{
    SIGALRM, SIGCONT, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH, SIGXCPU,
};
use signal_hook::low_level::{emulate_default_handler, pipe};

use super::device::Device;
use crate::signals::is_ignored;

/// These end or stop jailctl as usual, once the terminal is restored.
const LEAVING: [c_int; 6] = [SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGTSTP];
/// A shell's `fg` sends no signal to a process that is running, so the thread also looks this often.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// After a stop, the job's terminal is one column narrower for this long, so that the job repaints.
const REPAINT_TIME: Duration = Duration::from_millis(200);
/// Ctrl-], three times in a row within two seconds, cancels the job.
const ESCAPE_KEY: u8 = 0x1d;
const ESCAPE_COUNT: usize = 3;
const ESCAPE_TIME: Duration = Duration::from_secs(2);
/// Keys beyond this many unread ones are dropped, so that the escape is always seen.
const MAX_UNREAD: usize = 16 << 20;

pub struct Watcher {
    device: &'static Device,
    window: Window,
    cancel: Cancel,
    /// The job's input, until the terminal hangs up. Writes to it don't block.
    input: Option<OwnedFd>,
    unread: VecDeque<u8>,
    /// When the escape key was pressed, since the last other key.
    escapes: VecDeque<Instant>,
    signals: Vec<(c_int, Arc<AtomicBool>)>,
    woken: OwnedFd,
}

impl Watcher {
    /// Starts the thread. Writing to the result makes it look at the device again.
    pub fn spawn(
        device: &'static Device,
        window: Window,
        cancel: Cancel,
        input: Option<OwnedFd>,
    ) -> io::Result<OwnedFd> {
        let (woken, wake) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let leaving = LEAVING.into_iter().filter(|signal| is_ignored(*signal) != Some(true));
        let mut signals = Vec::new();
        for signal in leaving.chain([SIGCONT, SIGWINCH]) {
            let has_arrived = Arc::<AtomicBool>::default();
            signal_hook::flag::register(signal, has_arrived.clone())?;
            pipe::register(signal, wake.try_clone()?)?;
            signals.push((signal, has_arrived));
        }
        let (unread, escapes) = Default::default();
        let watcher = Self { device, window, cancel, input, unread, escapes, signals, woken };
        std::thread::Builder::new().spawn(|| watcher.watch())?;
        Ok(wake)
    }

    fn watch(mut self) {
        let (mut needs_repaint, mut narrowed) = (false, None);
        loop {
            needs_repaint |= self.answer_signals();
            let (mut keys, mut size) = (Vec::new(), self.device.size());
            let is_taken = self.device.take();
            if is_taken && std::mem::take(&mut needs_repaint) {
                narrowed = self.device.shows_alternate_screen().then(Instant::now);
            }
            if narrowed.is_some_and(|since: Instant| since.elapsed() < REPAINT_TIME) {
                size = WindowSize { columns: size.columns.max(2) - 1, ..size };
            }
            self.window.resize(size);
            if self.input.is_some() && !self.device.read_keys(&mut keys) {
                self.input = None;
            }
            self.pass_on(&keys);
            self.wait(is_taken);
        }
    }

    /// True if jailctl has been stopped and continued.
    fn answer_signals(&self) -> bool {
        let mut was_stopped = false;
        for (signal, _) in self.signals.iter().filter(|(_, arrived)| arrived.swap(false, SeqCst)) {
            if LEAVING.contains(signal) {
                let _no_drawing = self.device.give_back();
                // It fails only for a signal that it does not know.
                emulate_default_handler(*signal).unwrap_or_default();
            } else if *signal == SIGCONT {
                self.device.lose();
                was_stopped = true;
            }
        }
        was_stopped
    }

    fn pass_on(&mut self, keys: &[u8]) {
        for &key in keys {
            self.escapes.retain(|time| key == ESCAPE_KEY && time.elapsed() < ESCAPE_TIME);
            self.escapes.extend((key == ESCAPE_KEY).then(Instant::now));
            if self.escapes.len() == ESCAPE_COUNT {
                self.escapes.clear();
                self.cancel.cancel();
            }
        }
        self.unread.extend(keys.iter().take(MAX_UNREAD - self.unread.len()));
        let Some(input) = self.input.as_ref().filter(|_| !self.unread.is_empty()) else { return };
        match rustix::io::write(input, self.unread.as_slices().0) {
            Ok(count) => drop(self.unread.drain(..count)),
            Err(rustix::io::Errno::AGAIN) => {}
            Err(_) => self.input = None,
        }
    }

    fn wait(&self, is_taken: bool) {
        let mut fds = vec![PollFd::new(&self.woken, PollFlags::IN)];
        if let (Some(input), Some(keyboard)) = (&self.input, &self.device.keyboard) {
            fds.extend(is_taken.then(|| PollFd::new(keyboard, PollFlags::IN)));
            fds.extend((!self.unread.is_empty()).then(|| PollFd::new(input, PollFlags::OUT)));
        }
        // An interrupted wait and an empty pipe both only lead to the next turn.
        poll(&mut fds, Some(&TICK)).unwrap_or_default();
        rustix::io::read(&self.woken, &mut [0; 64]).unwrap_or_default();
    }
}
