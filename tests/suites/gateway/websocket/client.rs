//! A WebSocket client that checks that each message is one whole frame.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use jaild_tests::{Daemon, Gateway, Run, Value, frame, job_frame, json, patience};
use tungstenite::client::IntoClientRequest;
use tungstenite::http::HeaderMap;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

pub const CLOSED: char = '\0';

pub struct Socket {
    pub inner: WebSocket<TcpStream>,
    /// Those of the 101 answer.
    pub headers: HeaderMap,
    /// On `/v1/pair`, the side that is spoken to.
    side: Option<u8>,
    early: [VecDeque<Vec<u8>>; 2],
}

/// A daemon with this config, and a keyless gateway with these options.
pub fn host(config: &str, options: &[&str]) -> (Gateway, Daemon) {
    let daemon = Daemon::start(config);
    (Gateway::start(&daemon, &[&["--no-keys"], options].concat()), daemon)
}

pub fn shell(script: &str) -> Value {
    json!({"argv": ["sh", "-c", script]})
}

pub fn with(mut job: Value, key: &str, value: impl Into<Value>) -> Value {
    job[key] = value.into();
    job
}

impl Socket {
    pub fn open(gateway: &Gateway) -> Self {
        Self::try_open(gateway, "socket", &[]).unwrap()
    }

    pub fn with_key(gateway: &Gateway, key: &str) -> Self {
        Self::try_open(gateway, "socket", &[("x-api-key", key)]).unwrap()
    }

    /// The error is the status, and whether `Retry-After` came with it.
    pub fn try_open(
        gateway: &Gateway,
        route: &str,
        headers: &[(&'static str, &str)],
    ) -> Result<Self, (u16, bool)> {
        let address = format!("ws://{}/v1/{route}", gateway.address());
        let mut request = address.into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let stream = gateway.http().connect();
        stream.set_write_timeout(Some(patience())).unwrap();
        stream.set_nodelay(true).unwrap();
        let config = WebSocketConfig::default().read_buffer_size(8192);
        match tungstenite::client::client_with_config(request, stream, Some(config)) {
            Ok((inner, answer)) => Ok(Self {
                inner,
                headers: answer.headers().clone(),
                side: (route == "pair").then_some(0),
                early: Default::default(),
            }),
            Err(HandshakeError::Failure(Error::Http(answer))) => {
                Err((answer.status().as_u16(), answer.headers().contains_key("retry-after")))
            }
            Err(error) => panic!("the handshake failed: {error}"),
        }
    }

    pub fn side(&mut self, side: u8) -> &mut Self {
        self.side = Some(side);
        self
    }

    /// Sends one message.
    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) -> &mut Self {
        self.inner.send(Message::binary([self.side.as_slice(), bytes].concat())).unwrap();
        self
    }

    #[track_caller]
    pub fn send(&mut self, letter: char, payload: impl AsRef<[u8]>) -> &mut Self {
        self.write(&frame(letter, payload))
    }

    #[track_caller]
    pub fn submit(&mut self, job: Value) -> &mut Self {
        self.write(&job_frame(job))
    }

    /// Sends input until the gateway takes no more, and says how many MB that took.
    pub fn flood(&mut self) -> usize {
        self.flood_with(Message::binary(frame('I', vec![b'x'; 1 << 20])))
    }

    /// Sends `message` until the gateway takes no more, and says how often.
    pub fn flood_with(&mut self, message: Message) -> usize {
        self.inner.get_ref().set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        let is_stuck = |_: &usize| match self.inner.send(message.clone()) {
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => true,
            sent => sent.map(|()| false).unwrap(),
        };
        (0..200).find(is_stuck).expect("the gateway took 200 MB that nobody read")
    }

    /// The next frame but `W`. The end of a side is the letter [`CLOSED`].
    #[track_caller]
    pub fn receive(&mut self) -> (char, Vec<u8>) {
        let own = usize::from(self.side.unwrap_or(0));
        while self.early[own].is_empty() {
            match (self.inner.read().expect("no message came"), self.side) {
                (Message::Binary(bytes), None) => self.early[0].push_back(bytes.into()),
                (Message::Binary(bytes), _) => {
                    self.early[usize::from(bytes[0])].push_back(bytes[1..].into())
                }
                (Message::Pong(_), _) => {}
                (other, _) => panic!("expected a frame, got {other:?}"),
            }
        }
        match &self.early[own].pop_front().unwrap()[..] {
            [] => (CLOSED, Vec::new()),
            [b'W', ..] => self.receive(),
            whole => {
                assert!(whole == frame(whole[0].into(), &whole[5..]), "not one whole frame");
                (whole[0].into(), whole[5..].into())
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, letter: char, payload: &str) -> &mut Self {
        let (got, bytes) = self.receive();
        assert_eq!((got, &*String::from_utf8_lossy(&bytes)), (letter, payload));
        self
    }

    #[track_caller]
    pub fn json(&mut self, letter: char) -> Value {
        let (got, bytes) = self.receive();
        assert_eq!(got, letter, "{}", String::from_utf8_lossy(&bytes));
        serde_json::from_slice(&bytes).unwrap()
    }

    /// Reads up to the result or the refusal.
    #[track_caller]
    pub fn reply(&mut self) -> Run {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let result = loop {
            match self.receive() {
                ('O', bytes) => stdout.extend(bytes),
                ('E', bytes) => stderr.extend(bytes),
                ('R' | 'X', bytes) => break serde_json::from_slice(&bytes).unwrap(),
                (letter, _) => assert_eq!(letter, 'S'),
            }
        };
        Run { status: None, stdout, stderr, result }
    }

    #[track_caller]
    pub fn run(&mut self, job: Value) -> Run {
        self.submit(job).reply()
    }

    /// The code of the Close, which must come next.
    #[track_caller]
    pub fn close_code(&mut self) -> u16 {
        let Message::Close(Some(close)) = self.inner.read().unwrap() else { panic!("no Close") };
        self.inner.flush().unwrap_or_default();
        close.code.into()
    }
}
