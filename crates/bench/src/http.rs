//! A gateway of the benchmark's own, and a client that keeps its connection.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use crate::daemon::{Daemon, stop, wait_for};
use crate::error::Result;
use crate::process::run_checked;
use crate::runners::{Run, Runner};

pub const KEY: &str = "a-key-that-only-the-benchmark-uses";

pub struct Gateway {
    pub process: Child,
    pub address: String,
    _folder: TempDir,
}

impl Gateway {
    /// The gateway requires a key, so that the figures include checking it.
    pub fn start(daemon: &Daemon) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [key, keys, log] = ["key", "keys.toml", "log"].map(|name| folder.path().join(name));
        fs::write(&key, KEY)?;
        let mut add = daemon.jailctl();
        add.args(["key", "add", "bench", "--stdin", "--keys"]).arg(&keys).stdin(File::open(key)?);
        run_checked(&mut add)?;
        let mut serve = daemon.jailctl();
        serve.args(["serve", "--listen", "127.0.0.1:0", "--keys"]).arg(keys);
        serve.env("CACHE_DIRECTORY", folder.path()).stderr(File::create(&log)?);
        let mut gateway = Self { process: serve.spawn()?, address: String::new(), _folder: folder };
        gateway.address = wait_for("the gateway to listen", || {
            let log = fs::read_to_string(&log)?;
            let line = log.split_once("listening on http://").and_then(|it| it.1.split_once('\n'));
            Ok(line.map(|(address, _)| address.to_owned()))
        })?;
        Ok(gateway)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        stop("the gateway", &mut self.process);
    }
}

/// Posts one body again and again.
pub struct HttpClient {
    stream: BufReader<TcpStream>,
    request: Vec<u8>,
}

impl HttpClient {
    pub fn new(address: &str, path: &str, body: &Value) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let (body, headers) = (body.to_string(), "Content-Type: application/json");
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: {address}\r\nX-API-KEY: {KEY}\r\n{headers}\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        Ok(Self { stream: BufReader::new(stream), request: request.into() })
    }

    pub fn many(
        count: usize,
        address: &str,
        path: &str,
        body: &Value,
    ) -> Result<Vec<Box<dyn Runner>>> {
        (0..count).map(|_| Ok(Box::new(Self::new(address, path, body)?) as _)).collect()
    }

    pub fn send(&mut self) -> Result<()> {
        Ok(self.stream.get_mut().write_all(&self.request)?)
    }

    /// The stdout of a run that succeeded, by either API.
    pub fn receive(&mut self) -> Result<String> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if self.stream.read_until(b'\n', &mut head)? == 0 {
                return Err("the gateway closed the connection".into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        response.parse(&head)?;
        let length =
            response.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
        let length =
            std::str::from_utf8(length.ok_or("an answer has no length")?.value)?.parse()?;
        let mut body = vec![0; length];
        self.stream.read_exact(&mut body)?;
        let answer: Value = serde_json::from_slice(&body)?;
        let stdout = answer["stdout"].as_str().or(answer["stdout"]["text"].as_str());
        match stdout.filter(|_| answer["verdict"] == "ok" || answer["outcome"] == 15) {
            Some(stdout) => Ok(stdout.into()),
            None => Err(format!("a run failed: {answer}").into()),
        }
    }
}

impl Runner for HttpClient {
    fn run(&mut self) -> Result<Run> {
        let began = Instant::now();
        self.send()?;
        let stdout = self.receive()?.into();
        Ok(Run { took: began.elapsed(), stdout, is_warm: None })
    }
}
