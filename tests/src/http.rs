//! An HTTP client that sends exactly what a test gives it, on a new connection each time.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::{Value, patience};

#[derive(Debug, Clone)]
pub struct Http {
    address: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Http {
    pub fn new(address: &str) -> Self {
        Self { address: address.into(), headers: Vec::new() }
            .header("Host", address)
            .header("Content-Type", "application/json")
    }

    /// With this header in place of any of the same name.
    #[must_use]
    pub fn header(self, name: &str, value: &str) -> Self {
        let mut http = self.without(name);
        http.headers.push((name.into(), value.into()));
        http
    }

    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, b"")
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send("POST", path, body.to_string().as_bytes())
    }

    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Response {
        Response::read(self.begin(method, path, body))
    }

    /// Sends a request, and leaves its answer to [`Response::read`].
    pub fn begin(&self, method: &str, path: &str, body: &[u8]) -> TcpStream {
        let mut stream = self.connect();
        stream.write_all(&[self.head(method, path, body.len()).as_bytes(), body].concat()).unwrap();
        stream
    }

    /// All that goes before a body of this length.
    pub fn head(&self, method: &str, path: &str, length: usize) -> String {
        let lines = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let headers = lines.collect::<String>();
        format!(
            "{method} {path} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n"
        )
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(patience())).unwrap();
        stream
    }
}

impl Response {
    /// Reads until the server closes the connection.
    pub fn read(mut stream: impl Read) -> Self {
        let mut bytes = Vec::new();
        let ended = stream.read_to_end(&mut bytes);
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Response::new(&mut headers);
        let Ok(httparse::Status::Complete(length)) = head.parse(&bytes) else {
            panic!("no HTTP answer ({ended:?}): {:?}", String::from_utf8_lossy(&bytes));
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers = head.headers.iter().map(|header| (header.name.into(), text(header.value)));
        let status = head.code.unwrap();
        Self { status, headers: headers.collect(), body: bytes[length..].into() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Its body, which must be JSON and come with this status.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }
}
