//! A job can't reach the host. The only targets are listeners that the probe opens on loopback.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, SystemTime};

use super::namespaces::LAYER;
use crate::check::Check;
use crate::finding::{Finding, Result, failed, not_checked};
use crate::probe_job::ProbeJob;

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A listener that the probe has already reached itself, as the control.
struct Target {
    /// What makes a job try it.
    action: String,
    /// Gives `WouldBlock` where nothing has arrived.
    take_arrival: Box<dyn Fn() -> io::Result<()>>,
}

type Opener = fn() -> io::Result<Target>;

pub fn checks() -> Vec<Check<'static>> {
    let closed: &[&str] = &["ip-sockets"];
    let looped: &[&str] = &["ip-sockets", "network"];
    let cases: [(&str, Opener, &[&str], i32); 5] = [
        ("the host's TCP is out of reach", tcp, closed, libc::ENETUNREACH),
        ("the host's UDP is out of reach", udp, closed, libc::ENETUNREACH),
        ("its loopback has none of the host's TCP", tcp, looped, libc::ECONNREFUSED),
        ("its loopback has none of the host's UDP", udp, looped, libc::ECONNREFUSED),
        // Landlock alone would answer EPERM.
        ("abstract sockets are out of reach", abstract_unix, &["unix-sockets"], libc::ECONNREFUSED),
    ];
    let check = |(name, open, capabilities, errno): (&str, Opener, &'static [&str], i32)| {
        Check::new(LAYER, name, move |runner| {
            let target = listen(open)?;
            let mut seen = runner.run(ProbeJob::of([&target.action]).with(capabilities).bare())?;
            target.is_untouched(seen.shows(errno)?)
        })
    };
    cases.map(check).into()
}

fn listen(open: Opener) -> Result<Target> {
    open().or_else(|error| not_checked(format_args!("the probe can't listen on loopback: {error}")))
}

impl Target {
    fn is_untouched(&self, refusal: String) -> Finding {
        match (self.take_arrival)() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Ok(format!("{refusal}, and only the probe reached its listener"))
            }
            Err(error) => Err(failed(format_args!("the probe's listener broke: {error}"))),
            Ok(()) => Err(failed("something reached the probe's listener")),
        }
    }
}

fn tcp() -> io::Result<Target> {
    let listener = TcpListener::bind(ANY_PORT)?;
    let address = listener.local_addr()?;
    let _control = TcpStream::connect_timeout(&address, Duration::from_secs(5))?;
    listener.accept()?;
    listener.set_nonblocking(true)?;
    let take_arrival = Box::new(move || listener.accept().map(drop));
    Ok(Target { action: format!("tcp {}", address.port()), take_arrival })
}

fn udp() -> io::Result<Target> {
    let socket = UdpSocket::bind(ANY_PORT)?;
    let address = socket.local_addr()?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    UdpSocket::bind(ANY_PORT)?.send_to(b"!", address)?;
    socket.recv(&mut [0])?;
    socket.set_nonblocking(true)?;
    let take_arrival = Box::new(move || socket.recv(&mut [0]).map(drop));
    Ok(Target { action: format!("udp {}", address.port()), take_arrival })
}

fn abstract_unix() -> io::Result<Target> {
    let nonce = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    let name = format!("jaild-probe-{}-{nonce}", std::process::id());
    let address = SocketAddr::from_abstract_name(&name)?;
    let listener = UnixListener::bind_addr(&address)?;
    let _control = UnixStream::connect_addr(&address)?;
    listener.accept()?;
    listener.set_nonblocking(true)?;
    let take_arrival = Box::new(move || listener.accept().map(drop));
    Ok(Target { action: format!("abstract {name}"), take_arrival })
}
