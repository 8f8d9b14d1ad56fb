//! The user's terminal: taking it for a job, and giving it back as it was.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use jaild_protocol::{Refusal, WindowSize};
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

use super::screen::Screen;
use crate::console::Console;

/// The longest wait for a terminal that takes no output or keeps typing, and for a lock.
const PATIENCE: Duration = Duration::from_secs(2);
/// The pause that ends a paste, and the time that a mouse's report may be on its way.
const PASTE_GAP: Duration = Duration::from_millis(50);
const REPORT_DELAY: Duration = Duration::from_millis(200);
const CTRL_D: u8 = 0x04;

pub struct Device {
    /// Stdin, if it is a terminal and the job's input.
    pub keyboard: Option<BorrowedFd<'static>>,
    /// Stdout, if it is a terminal and shows the job's output.
    pub display: Option<BorrowedFd<'static>>,
    has_started: AtomicBool,
    has_ended: AtomicBool,
    /// Held while writing to the display. Lock it before `modes`.
    screen: Mutex<Screen>,
    modes: Mutex<Modes>,
}

#[derive(Default)]
struct Modes {
    /// The keyboard's own settings, until they are put back.
    saved: Option<Termios>,
    is_taken: bool,
    last_key: Option<Instant>,
    /// What was typed before the terminal was taken.
    typed_ahead: Vec<u8>,
}

impl Device {
    pub fn new(
        keyboard: Option<BorrowedFd<'static>>,
        display: Option<BorrowedFd<'static>>,
    ) -> Self {
        let (has_started, has_ended, screen, modes) = Default::default();
        Self { keyboard, display, has_started, has_ended, screen, modes }
    }

    /// A serial line has no size, and gets the default.
    pub fn size(&self) -> WindowSize {
        let found = self.display.or(self.keyboard).and_then(|fd| termios::tcgetwinsize(fd).ok());
        let size = found.map(|it| WindowSize { rows: it.ws_row, columns: it.ws_col });
        size.filter(|size| size.rows > 0 && size.columns > 0).unwrap_or_default()
    }

    pub fn draw(&self, bytes: &[u8], console: &mut Console) -> Result<(), Refusal> {
        let mut screen = self.screen.lock();
        let text = screen.filter(bytes);
        console.draw(&text, screen.is_mid_line())
    }

    pub fn shows_alternate_screen(&self) -> bool {
        self.screen.try_lock_for(PATIENCE).is_some_and(|screen| screen.is_alternate())
    }

    pub fn start(&self) {
        self.has_started.store(true, SeqCst);
        self.take();
    }

    /// Takes the terminal if the job is running and jailctl is in the foreground, and tells whether
    /// it has it.
    pub fn take(&self) -> bool {
        if !self.has_started.load(SeqCst) || !self.is_foreground() {
            self.lose();
            return false;
        }
        if self.modes.lock().is_taken {
            return true;
        }
        let (screen, mut modes) = (self.screen.try_lock_for(PATIENCE), self.modes.lock());
        if modes.is_taken || self.has_ended.load(SeqCst) {
            return modes.is_taken;
        }
        let is_raw = self.keyboard.is_some_and(|fd| modes.make_raw(fd).is_ok());
        if let Some(mut screen) = screen {
            self.write(&screen.redo(is_raw));
        }
        modes.is_taken = true;
        true
    }

    /// After a stop, the user's shell may have changed the terminal.
    pub fn lose(&self) {
        self.modes.lock().is_taken = false;
    }

    /// Adds what has been typed to `keys`. False once the terminal has hung up.
    pub fn read_keys(&self, keys: &mut Vec<u8>) -> bool {
        let Some(keyboard) = self.keyboard.filter(|_| self.is_foreground()) else { return true };
        let mut modes = self.modes.lock();
        keys.append(&mut modes.typed_ahead);
        if !modes.is_taken || !is_ready(keyboard, PollFlags::IN, Duration::ZERO) {
            return true;
        }
        modes.last_key = Some(Instant::now());
        // The read blocks if another process has taken the keys meanwhile.
        drop(modes);
        matches!(read(keyboard, keys), Ok(1..) | Err(rustix::io::Errno::AGAIN))
    }

    /// Gives the terminal back for good.
    pub fn end(&self) {
        if !self.has_ended.swap(true, SeqCst) {
            drop(self.give_back());
        }
    }

    /// Nothing is drawn while the result is held. The locks have a time limit, since a thread that
    /// has panicked or is stuck in a write may hold them.
    pub fn give_back(&self) -> Option<MutexGuard<'_, Screen>> {
        let mut screen = self.screen.try_lock_for(PATIENCE);
        let may_report = screen.as_ref().is_none_or(|screen| screen.may_report_mouse());
        let mut pause = if may_report { REPORT_DELAY } else { Duration::ZERO };
        self.write(&screen.as_mut().map_or_else(Screen::undo_unknown, |screen| screen.undo()));
        let modes = self.modes.try_lock_for(PATIENCE).map(|mut it| std::mem::take(&mut *it));
        let Modes { saved, last_key, .. } = modes.unwrap_or_default();
        let Some(keyboard) = self.keyboard.filter(|_| self.is_foreground()) else { return screen };
        // What was meant for the job must not reach the user's shell.
        if last_key.is_some_and(|time| time.elapsed() < PASTE_GAP) {
            pause = pause.max(PASTE_GAP);
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            let has_more = is_ready(keyboard, PollFlags::IN, pause);
            let is_flushed = termios::tcflush(keyboard, QueueSelector::IFlush).is_ok();
            if !(has_more && is_flushed && Instant::now() < deadline) {
                break;
            }
            pause = pause.max(PASTE_GAP);
        }
        if let Some(saved) = saved {
            // This fails only on a terminal that has hung up.
            termios::tcsetattr(keyboard, OptionalActions::Now, &saved).unwrap_or_default();
        }
        screen
    }

    /// In the background, touching the keyboard would stop jailctl.
    fn is_foreground(&self) -> bool {
        let group = self.keyboard.or(self.display).and_then(|fd| termios::tcgetpgrp(fd).ok());
        group.is_none_or(|group| group == rustix::process::getpgrp())
    }

    fn write(&self, text: &str) {
        let (Some(display), mut rest) = (self.display, text.as_bytes()) else { return };
        while !rest.is_empty() && is_ready(display, PollFlags::OUT, PATIENCE) {
            let Ok(count) = retry_on_intr(|| rustix::io::write(display, rest)) else { return };
            rest = &rest[count..];
        }
    }
}

impl Modes {
    fn make_raw(&mut self, keyboard: BorrowedFd) -> rustix::io::Result<()> {
        let (mut modes, keys) = (termios::tcgetattr(keyboard)?, &mut self.typed_ahead);
        self.saved.get_or_insert(modes.clone());
        // The switch would turn a Ctrl-D that was typed ahead into a NUL.
        let is_canonical = modes.local_modes.contains(LocalModes::ICANON);
        while is_canonical && is_ready(keyboard, PollFlags::IN, Duration::ZERO) {
            let count = read(keyboard, keys)?;
            if count == 0 || keys.last() != Some(&b'\n') {
                keys.push(CTRL_D);
                break;
            }
        }
        modes.make_raw();
        termios::tcsetattr(keyboard, OptionalActions::Now, &modes)
    }
}

fn read(keyboard: BorrowedFd, keys: &mut Vec<u8>) -> rustix::io::Result<usize> {
    let mut piece = [0; 4096];
    let count = retry_on_intr(|| rustix::io::read(keyboard, &mut piece))?;
    keys.extend(&piece[..count]);
    Ok(count)
}

fn is_ready(fd: BorrowedFd, wanted: PollFlags, limit: Duration) -> bool {
    let (mut fds, limit) = ([PollFd::new(&fd, wanted)], Timespec::try_from(limit).ok());
    retry_on_intr(|| poll(&mut fds, limit.as_ref())).is_ok_and(|count| count > 0)
}
