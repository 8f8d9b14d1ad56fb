//! What the probe runs inside a jail. Each argument is one action, such as `create /tmp/file`.
//!
//! It answers each on stdout with an errno or 0, a space, some text and a NUL, and judges nothing.
//! Every action ends by itself, so a missing fence fails a check and harms nothing.

mod sys;

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

/// How long the threads and processes that are only counted stay, unless the job ends first.
const LINGER: Duration = Duration::from_secs(60);
const PAGE: usize = 4096;
const ENOMEM: i32 = 12;

fn main() -> io::Result<()> {
    sys::die_of_segfaults();
    let actions: Vec<String> = env::args().skip(1).collect();
    for (index, action) in actions.iter().enumerate() {
        let words: Vec<&str> = action.split(' ').collect();
        let mut text = String::new();
        let errno = match act(&words, &actions[index + 1..], &mut text) {
            Ok(()) => 0,
            Err(error) => error.raw_os_error().ok_or(error)?,
        };
        write!(io::stdout(), "{errno} {text}\0")?;
        io::stdout().flush()?;
    }
    Ok(())
}

fn act(words: &[&str], later: &[String], text: &mut String) -> io::Result<()> {
    match *words {
        ["pass"] => {}
        ["call", syscall, ref args @ ..] => call(syscall, args)?,
        ["call-32-bit"] => sys::call_as_32_bit()?,
        ["environment"] => text.extend(env::vars().map(|(name, _)| name + "\n")),
        ["segment"] => sys::make_segment(false)?,
        ["keep-segment"] => sys::make_segment(true)?,
        ["queue"] => sys::make_queue()?,
        ["terminals", count] => repeat(count, text, |_| open_terminal().map(std::mem::forget))?,
        ["terminal-ioctl", request] => sys::ioctl_with_zeroes(&open_terminal()?, number(request)?)?,
        // Counts the bytes of the events that its own use of the file causes.
        ["watch", path] => {
            let mut events = sys::watch(path)?;
            drop(File::open(path)?);
            drop(File::options().write(true).open(path).and_then(|mut file| file.write(&[])));
            *text = match events.read(&mut [0; PAGE]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => "0".into(),
                other => other?.to_string(),
            };
        }
        ["change-loopback"] => sys::change_loopback()?,
        // The kernel's own splice would hold the lock of the stdout pipe all this time.
        ["splice-silence"] => {
            let (silent, _peer) = UnixStream::pair()?;
            silent.set_read_timeout(Some(Duration::from_secs(5)))?;
            sys::splice_to_stdout(&silent)?;
        }

        ["read", path] => *text = fs::read_to_string(path)?,
        ["link", path] => *text = fs::read_link(path)?.display().to_string(),
        ["list", path] => {
            for entry in fs::read_dir(path)? {
                *text += &format!("{}\n", entry?.file_name().to_string_lossy());
            }
        }
        ["peek", path] => *text = File::open(path)?.read(&mut [0])?.to_string(),
        ["exists", path] => fs::symlink_metadata(path).map(drop)?,
        ["open-to-write", path] => drop(File::options().write(true).open(path)?),
        ["create", path] => File::create_new(path).and_then(|_| fs::remove_file(path))?,
        ["map", path] => {
            fs::write(path, "code").and_then(|()| sys::map_as_code(&File::open(path)?))?
        }
        // The copy answers for this action, and carries on with the rest.
        ["run", path] => {
            fs::copy(env::current_exe()?, path)?;
            return Err(Command::new(path).arg("pass").args(later).exec());
        }

        ["socket-pair"] => drop(UnixStream::pair()?),
        ["tcp-to-self"] => {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            TcpStream::connect(listener.local_addr()?)?;
        }
        ["udp-to-self"] => {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
            socket.send_to(b"!", (Ipv4Addr::LOCALHOST, socket.local_addr()?.port()))?;
            socket.recv(&mut [0])?;
        }
        ["tcp", port] => drop(TcpStream::connect((Ipv4Addr::LOCALHOST, number::<u16>(port)?))?),
        ["udp", port] => {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
            socket.connect((Ipv4Addr::LOCALHOST, number::<u16>(port)?))?;
            socket.set_read_timeout(Some(Duration::from_secs(1)))?;
            socket.send(b"!").and_then(|_| socket.recv(&mut [0]))?;
        }
        ["abstract", name] => {
            drop(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?)
        }

        ["forks", count] => repeat(count, text, |_| sys::fork_sleeper(LINGER))?,
        ["threads", count] => repeat(count, text, |_| {
            thread::Builder::new().stack_size(16 * PAGE).spawn(|| thread::sleep(LINGER)).map(drop)
        })?,
        ["files", count] => repeat(count, text, |name| File::create(name.to_string()).map(drop))?,
        ["pages", path, count] => {
            let mut file = File::create(path)?;
            repeat(count, text, |_| file.write_all(&[1; PAGE]))?;
        }
        ["touch", bytes] => drop(black_box(vec![1u8; number(bytes)?])),
        ["reserve", bytes] => {
            let reserved = black_box(&mut Vec::<u8>::new()).try_reserve_exact(number(bytes)?);
            reserved.map_err(|_| io::Error::from_raw_os_error(ENOMEM))?;
        }
        ["recurse", bytes] => recurse(number::<usize>(bytes)? / PAGE),
        ["print", bytes] => io::stderr().write_all(&vec![b'.'; number(bytes)?])?,
        ["sleep", ms] => thread::sleep(Duration::from_millis(number(ms)?)),
        // Uses this much CPU time, and tells how many milliseconds that took.
        ["spin", ms] => {
            let (start, end) =
                (Instant::now(), sys::cpu_time() + Duration::from_millis(number(ms)?));
            while sys::cpu_time() < end {}
            *text = start.elapsed().as_millis().to_string();
        }
        _ => return Err(io::Error::other(format!("unknown action {words:?}"))),
    }
    Ok(())
}

fn open_terminal() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/ptmx")
}

fn number<T: std::str::FromStr>(word: &str) -> io::Result<T> {
    word.parse().map_err(|_| io::Error::other(format!("'{word}' is not a number")))
}

/// Arguments are numbers, or `text` for a string. Those left out are zero.
fn call(syscall: &str, words: &[&str]) -> io::Result<()> {
    let mut args = [0; 6];
    for (arg, word) in args.iter_mut().zip(words) {
        *arg = if *word == "text" { c"text".as_ptr() as i64 } else { number(word)? };
    }
    sys::call(number(syscall)?, args).map(drop)
}

/// Stops at the first error, and leaves in `done` how often it succeeded.
fn repeat(
    count: &str,
    done: &mut String,
    mut once: impl FnMut(usize) -> io::Result<()>,
) -> io::Result<()> {
    *done = "0".into();
    (1..=number(count)?).try_for_each(|nth| once(nth).map(|()| *done = nth.to_string()))
}

fn recurse(pages: usize) {
    let mut frame = [0u8; PAGE];
    black_box(&mut frame);
    if pages > 0 {
        recurse(pages - 1);
    }
    black_box(&mut frame);
}
