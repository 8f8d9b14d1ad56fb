//! A TCP connection, with or without TLS.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use crate::Refusal;
use rustls::crypto::ring;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::address::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Replaces rustls's `StreamOwned`, which does not suit `poll`: its flush can read, and can succeed
/// with bytes unsent.
pub struct Transport {
    tcp: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

/// The authorities and the name that a server's certificate is checked against.
#[derive(Debug)]
pub struct TlsSettings {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl TlsSettings {
    /// Trusts the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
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
    pub fn connect(address: &Address, settings: Option<&TlsSettings>) -> io::Result<Self> {
        let mut tried = Err(io::Error::other("its name has no address"));
        for place in (address.host.as_str(), address.port).to_socket_addrs()? {
            tried = tried.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_TIMEOUT));
        }
        let mut tcp = tried?;
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        tcp.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        let Some(TlsSettings { config, name }) = settings else {
            return Ok(Self { tcp, tls: None });
        };
        let mut tls =
            ClientConnection::new(config.clone(), name.clone()).map_err(io::Error::other)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut tcp)?;
        }
        Ok(Self { tcp, tls: Some(tls.into()) })
    }

    pub fn tcp(&self) -> &TcpStream {
        &self.tcp
    }
}

impl Read for Transport {
    /// Never writes, and gives `WouldBlock` only once TLS holds nothing to read.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.tcp.read(buffer) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                done => return done,
            }
            tls.read_tls(&mut self.tcp)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.tcp.write(bytes),
        }
    }

    /// Never reads, and succeeds only once TLS holds nothing to send.
    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            if tls.write_tls(&mut self.tcp)? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }
}
