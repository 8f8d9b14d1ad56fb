//! A TCP connection, with or without TLS.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use jaild_protocol::Refusal;
use rustls::crypto::ring;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::address::Address;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// How long a balancer may keep a request in its queue.
const ANSWER_LIMIT: Duration = Duration::from_secs(300);

pub enum Transport {
    Plain(TcpStream),
    Secure(Box<StreamOwned<ClientConnection, TcpStream>>),
}

/// How to tell that a server is the one that was named.
#[derive(Debug)]
pub struct Trust {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Trust {
    /// By the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    pub fn new(address: &Address) -> Result<Self, Refusal> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let why = found.errors.first().map_or(String::new(), |error| format!(" ({error})"));
            return Err(Refusal::host(format!(
                "no certificate authority is known here{why}: install ca-certificates, or name a \
                 PEM file in SSL_CERT_FILE"
            )));
        }
        // ring lacks post-quantum key exchange, but AWS-LC would add minutes to every build.
        #[allow(deprecated)]
        let provider = ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Refusal::host(format!("can't set TLS up: {error}")))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = ServerName::try_from(address.host.clone()).map_err(|_| {
            Refusal::request(format!("no certificate can name {}: check the URL", address.url()))
        })?;
        Ok(Self { config: config.into(), name })
    }
}

impl Transport {
    pub fn connect(address: &Address, trust: Option<&Trust>) -> io::Result<Self> {
        let mut tried = Err(io::Error::other("its name has no address"));
        for place in (address.host.as_str(), address.port).to_socket_addrs()? {
            tried = tried.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_LIMIT));
        }
        let mut tcp = tried?;
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(CONNECT_LIMIT))?;
        let transport = match trust {
            None => Self::Plain(tcp),
            Some(Trust { config, name }) => {
                let tls = ClientConnection::new(config.clone(), name.clone());
                let mut tls = tls.map_err(io::Error::other)?;
                tcp.set_read_timeout(Some(CONNECT_LIMIT))?;
                while tls.is_handshaking() {
                    tls.complete_io(&mut tcp)?;
                }
                Self::Secure(StreamOwned::new(tls, tcp).into())
            }
        };
        transport.tcp().set_read_timeout(Some(ANSWER_LIMIT))?;
        Ok(transport)
    }

    pub fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Secure(tls) => &tls.sock,
        }
    }
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.read(buffer),
            Self::Secure(tls) => tls.read(buffer),
        }
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.write(bytes),
            Self::Secure(tls) => tls.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(tcp) => tcp.flush(),
            Self::Secure(tls) => tls.flush(),
        }
    }
}
