//! Opening a WebSocket, and saying why that failed.

use std::io;
use std::time::Duration;

use crate::client::remote::Purpose;
use crate::frame::MAX_MESSAGE;
use crate::text::excerpt;
use crate::{Refusal, RefusalCode};
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::error::ProtocolError;
use tungstenite::http::{HeaderName, HeaderValue, Response};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, HandshakeError, WebSocket};

use super::address::Address;
use super::transport::{TlsSettings, Transport};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const READ_BUFFER: usize = 16 << 10;
/// How long a balancer may keep a job in its queue.
const JOB_TIMEOUT: Duration = Duration::from_secs(300);
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const NO_ANSWER: &str = "it did not answer";

/// All that it takes to open a WebSocket.
#[derive(Debug)]
pub struct Endpoint {
    pub address: Address,
    tls: Option<TlsSettings>,
    key: Option<HeaderValue>,
}

pub struct Opened {
    pub socket: WebSocket<Transport>,
    /// The id of the gateway that answered, and its daemon's slots.
    pub host: Option<(String, usize)>,
}

pub enum ConnectError {
    /// Nothing answered. The cause has no hint attached.
    NoAnswer(String),
    /// A balancer or a gateway has no host that takes jobs now.
    NoHost(String),
    /// To be reported as it is.
    Refused(Refusal),
}

impl Endpoint {
    pub fn new(url: &str, key: Option<&str>) -> Result<Self, Refusal> {
        let address = Address::parse(url)?;
        // A key that was read from a file may have a byte-order mark and a line ending.
        let key = key.map(|key| key.trim_start_matches('\u{feff}').trim());
        let key = key.filter(|key| !key.is_empty()).map(key_header).transpose()?;
        let tls = address.is_secure.then(|| TlsSettings::new(&address)).transpose()?;
        Ok(Self { address, tls, key })
    }

    pub fn open(&self, purpose: Purpose) -> Result<Opened, ConnectError> {
        let (path, limit) = match purpose {
            // The query lets a balancer route this request past its queue of jobs.
            Purpose::Status => ("/v1/socket?status", STATUS_TIMEOUT),
            Purpose::Job => ("/v1/socket", JOB_TIMEOUT),
            Purpose::Pair => ("/v1/pair", JOB_TIMEOUT),
        };
        let request = self.address.websocket(path).into_client_request();
        let mut request = request.map_err(|error| self.not_a_gateway(&error.to_string()))?;
        request.headers_mut().extend(self.key.clone().map(|key| (API_KEY, key)));
        let transport = Transport::connect(&self.address, self.tls.as_ref());
        let transport = transport.map_err(|error| self.unreachable(&error))?;
        transport.tcp().set_read_timeout(Some(limit)).map_err(|error| self.unreachable(&error))?;
        let config = WebSocketConfig::default()
            .write_buffer_size(0)
            // Pongs would pile up if a server sent Pings and read nothing.
            .max_write_buffer_size(MAX_MESSAGE)
            .read_buffer_size(READ_BUFFER)
            .max_message_size(Some(MAX_MESSAGE))
            .max_frame_size(Some(MAX_MESSAGE));
        match client_with_config(request, transport, Some(config)) {
            Ok((socket, answer)) => {
                let header = |name| answer.headers().get(name)?.to_str().ok();
                let slots = header("jaild-slots").and_then(|slots| slots.parse().ok());
                Ok(Opened { socket, host: header("jaild-host").map(Into::into).zip(slots) })
            }
            Err(HandshakeError::Failure(Error::Http(answer))) => Err(self.refused(&answer)),
            Err(HandshakeError::Failure(Error::Io(error))) => Err(self.unreachable(&error)),
            Err(HandshakeError::Failure(Error::Protocol(ProtocolError::HandshakeIncomplete))) => {
                Err(ConnectError::NoAnswer("it closed the connection without an answer".into()))
            }
            Err(HandshakeError::Failure(error)) => Err(self.not_a_gateway(&error.to_string())),
            Err(HandshakeError::Interrupted(_)) => Err(ConnectError::NoAnswer(NO_ANSWER.into())),
        }
    }

    fn unreachable(&self, error: &io::Error) -> ConnectError {
        let Some(tls) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>())
        else {
            let is_late = error.kind() == io::ErrorKind::WouldBlock;
            let cause = if is_late { NO_ANSWER.into() } else { error.to_string() };
            return ConnectError::NoAnswer(cause);
        };
        let hint = match tls {
            rustls::Error::InvalidCertificate(_) => {
                "check the host's name, or name its authority's PEM file in SSL_CERT_FILE"
            }
            _ => "check that this port speaks HTTPS",
        };
        ConnectError::Refused(Refusal::new(
            RefusalCode::BadServer,
            format!("can't trust {}: {tls}: {hint}", self.address.url()),
        ))
    }

    fn refused(&self, answer: &Response<Option<Vec<u8>>>) -> ConnectError {
        let (url, status) = (self.address.url(), answer.status());
        // tungstenite keeps only the part of the body that came with the headers.
        let body = serde_json::from_slice::<Refusal>(answer.body().as_deref().unwrap_or_default());
        let cause = match &body {
            Ok(refusal) => excerpt(&refusal.message, 400),
            Err(_) => format!("it answered {status}"),
        };
        let (code, message) = match (status.as_u16(), body) {
            (401, _) if self.key.is_none() => {
                (RefusalCode::MissingKey, format!("{url} needs a key: put it in JAILD_KEY"))
            }
            (401, _) => (
                RefusalCode::UnknownKey,
                format!("{url} does not know the key in JAILD_KEY: ask its administrator for one"),
            ),
            (429, _) => (RefusalCode::Busy, format!("{url}: {cause}")),
            (408 | 500 | 502..=504, _) => return ConnectError::NoHost(cause),
            (_, Ok(refusal)) => (refusal.code, format!("{url}: {cause}")),
            (_, Err(_)) => return self.not_a_gateway(&cause),
        };
        ConnectError::Refused(Refusal::new(code, message))
    }

    fn not_a_gateway(&self, cause: &str) -> ConnectError {
        ConnectError::Refused(Refusal::new(
            RefusalCode::BadServer,
            format!(
                "{} is no gateway of jaild: {}: check the URL, and that any proxy passes WebSockets on",
                self.address.url(),
                excerpt(cause, 200)
            ),
        ))
    }
}

fn key_header(key: &str) -> Result<HeaderValue, Refusal> {
    let mut header =
        HeaderValue::from_str(key).ok().filter(|_| key.is_ascii()).ok_or_else(|| {
            Refusal::request("JAILD_KEY holds a character that no key has: set it to the key alone")
        })?;
    header.set_sensitive(true);
    Ok(header)
}
