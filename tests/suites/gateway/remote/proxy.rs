//! Stands in front of a gateway, and spoils the connections that a test picks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use jaild_tests::Gateway;

#[derive(Clone)]
pub enum Action {
    Pass,
    /// Hangs up in place of the gateway's first message that holds this.
    CutAt(&'static str),
    /// Sends these bytes in the gateway's first message's place, and hangs up.
    Say(Vec<u8>),
    /// Sends these bytes, in messages, in place of the gateway's first message. Then passes that on.
    Insert(Vec<u8>),
    /// Answers the request itself, with this status.
    Answer(&'static str),
    Close,
    Hang,
}

/// Listens until the tests end.
pub struct Proxy {
    pub url: String,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// Spoils the first `count` connections to `path`.
    pub fn spoiling(path: &'static str, count: usize, action: Action) -> Self {
        Self::start(Gateway::shared(), move |asked, earlier| {
            if asked == path && earlier < count { action.clone() } else { Action::Pass }
        })
    }

    /// `choose` is given the path, and how many connections to it came before.
    pub fn start(
        gateway: &Gateway,
        choose: impl Fn(&str, usize) -> Action + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let paths = Arc::new(Mutex::new(Vec::new()));
        let (seen, behind) = (paths.clone(), gateway.address().to_owned());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(request) = head(&mut BufReader::new(&client)) else { continue };
                let path = request.split(' ').nth(1).unwrap_or_default().to_owned();
                let mut seen = seen.lock().unwrap();
                let action = choose(&path, seen.iter().filter(|other| **other == path).count());
                seen.push(path);
                let behind = behind.clone();
                thread::spawn(move || serve(client, &request, action, &behind));
            }
        });
        Self { url, paths }
    }

    pub fn count(&self, path: &str) -> usize {
        self.paths.lock().unwrap().iter().filter(|other| *other == path).count()
    }
}

fn head(from: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && from.read_line(&mut head)? > 0 {}
    Ok(head)
}

fn serve(mut client: TcpStream, request: &str, action: Action, behind: &str) -> io::Result<()> {
    match action {
        Action::Answer(status) => {
            return client.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes());
        }
        Action::Close => return Ok(()),
        Action::Hang => return io::copy(&mut client, &mut io::sink()).map(drop),
        _ => {}
    }
    let mut gateway = TcpStream::connect(behind)?;
    gateway.set_nodelay(true).and(client.set_nodelay(true))?;
    gateway.write_all(request.as_bytes())?;
    thread::scope(|scope| {
        let hang_up = || gateway.shutdown(Shutdown::Both).and(client.shutdown(Shutdown::Both));
        let (mut up, mut to) = (&client, &gateway);
        scope.spawn(move || (io::copy(&mut up, &mut to), hang_up()));
        pass_down(&gateway, &client, &action).and(hang_up())
    })
}

fn pass_down(gateway: &TcpStream, mut client: &TcpStream, action: &Action) -> io::Result<()> {
    let mut gateway = BufReader::new(gateway);
    client.write_all(head(&mut gateway)?.as_bytes())?;
    loop {
        let message = message(&mut gateway)?;
        match action {
            Action::CutAt(text) if String::from_utf8_lossy(&message).contains(text) => {
                return Ok(());
            }
            Action::Say(bytes) => {
                let length = u8::try_from(bytes.len()).ok().filter(|length| *length < 126);
                return client.write_all(&[&[0x82, length.unwrap()], &bytes[..]].concat());
            }
            Action::Insert(bytes) => {
                for piece in bytes.chunks(u16::MAX.into()) {
                    let [high, low] = (piece.len() as u16).to_be_bytes();
                    client.write_all(&[&[0x82, 126, high, low], piece].concat())?;
                }
                client.write_all(&message)?;
                return io::copy(&mut gateway, &mut client).map(drop);
            }
            _ => client.write_all(&message)?,
        }
    }
}

/// One WebSocket frame of a server's, with its header.
fn message(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut take = |count| {
        let mut bytes = vec![0; count];
        from.read_exact(&mut bytes).map(|()| bytes)
    };
    let start = take(2)?;
    let long = take(match start[1] {
        126 => 2,
        127 => 8,
        _ => 0,
    })?;
    let digits = if long.is_empty() { &start[1..] } else { &long };
    let payload = take(digits.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))?;
    Ok([start, long, payload].concat())
}
