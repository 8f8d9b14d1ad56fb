//! `jailctl run --tty`: joins the user's terminal to the job's.

mod device;
mod screen;
mod watcher;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use jaild_protocol::Refusal;
use jaild_protocol::client::{Cancel, Channel, Connection, Input, Window};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio::{stdin, stdout};
use rustix::termios::isatty;

use self::device::Device;
use self::watcher::Watcher;
use crate::console::Console;

static DEVICE: OnceLock<Device> = OnceLock::new();

/// Dropping it restores the user's terminal.
pub struct Tty {
    device: &'static Device,
    /// What the user types, as the job's input.
    keys: Option<OwnedFd>,
    wake: OwnedFd,
}

impl Tty {
    /// Changes nothing on the terminal yet. None if the job neither reads one nor shows on one.
    pub fn open(
        input: Input,
        shows_output: bool,
        connection: &mut Connection,
        cancel: &Cancel,
    ) -> Result<Option<Self>, Refusal> {
        let keyboard = Some(stdin()).filter(|fd| matches!(input, Input::Stream(_)) && isatty(fd));
        let display = Some(stdout()).filter(|fd| shows_output && isatty(fd));
        if keyboard.or(display).is_none() {
            return Ok(None);
        }
        let device = DEVICE.get_or_init(|| Device::new(keyboard, display));
        let window = Window::new(device.size())?;
        connection.set_window(Some(window.clone()));
        let watch = || -> io::Result<Self> {
            let pipe = keyboard.map(|_| pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK));
            let (keys, typed) = pipe.transpose()?.unzip();
            Ok(Self { device, keys, wake: Watcher::spawn(device, window, cancel.clone(), typed)? })
        };
        let failure = |error| Refusal::host(format!("can't watch the terminal: {error}"));
        watch().map(Some).map_err(failure)
    }

    /// Replaces stdin, where that is the terminal.
    pub fn input(&self) -> Option<Input<'_>> {
        self.keys.as_ref().map(|keys| Input::Stream(keys.as_fd()))
    }

    /// Takes the terminal, before any of the job's output is shown.
    pub fn start(&self) {
        self.device.start();
        // A full pipe wakes the thread too.
        rustix::io::write(&self.wake, &[0]).unwrap_or_default();
    }

    pub fn show(&self, bytes: &[u8], console: &mut Console) -> Result<(), Refusal> {
        match self.device.display {
            Some(_) => self.device.draw(bytes, console),
            None => console.write(Channel::Stdout, bytes),
        }
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        restore();
    }
}

/// Restores the user's terminal, if a job has it. Any thread may call this, even in a panic.
pub fn restore() {
    DEVICE.get().inspect(|device| device.end());
}
