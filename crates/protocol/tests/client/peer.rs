//! The daemon's end of a connection, driven by a test.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use jaild_protocol::client::{Captured, Connection, Request};
use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{Job, Outcome, Refusal, RefusalKind, Verdict};

pub struct Peer(pub UnixStream);

impl Peer {
    /// None once the client has hung up.
    pub fn read(&mut self) -> Option<Frame> {
        let mut header = [0; frame::HEADER_LEN];
        self.0.read_exact(&mut header).ok()?;
        let [kind, length @ ..] = header;
        let mut payload = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut payload).ok()?;
        Some(Frame { kind, payload })
    }

    /// The next job and its uploaded bytes. What the last job left over is dropped.
    pub fn job(&mut self) -> (Job, Vec<u8>) {
        let mut frames = std::iter::from_fn(|| self.read());
        let first = frames.find(|frame| ![frame::INPUT, frame::CANCEL].contains(&frame.kind));
        let job = Job::parse(&first.unwrap().payload).unwrap();
        let mut upload = Vec::new();
        while (upload.len() as u64) < job.upload_size() {
            let frame = frames.next().unwrap();
            assert_eq!(frame.kind, frame::FILE_BYTES);
            upload.extend(frame.payload);
        }
        (job, upload)
    }

    pub fn send(&mut self, kind: u8, payload: impl AsRef<[u8]>) {
        let mut bytes = Vec::new();
        frame::encode(kind, payload.as_ref(), &mut bytes).unwrap();
        self.0.write_all(&bytes).unwrap();
    }

    /// Sends a result, with a key that the client does not know.
    pub fn finish(&mut self, verdict: Verdict) {
        let mut result = serde_json::to_value(Outcome::default()).unwrap();
        result["verdict"] = verdict.name().into();
        result["message"] = "from the peer".into();
        result["newer"] = true.into();
        self.send(frame::RESULT, result.to_string());
    }

    /// Waits for the client to hang up, and reads nothing.
    pub fn await_hang_up(&self) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let limit = Timespec { tv_sec: 60, tv_nsec: 0 };
        assert_eq!(poll(&mut [PollFd::new(&self.0, PollFlags::HUP)], Some(&limit)), Ok(1));
    }
}

pub fn converse<T>(peer: impl FnOnce(Peer) + Send, client: impl FnOnce(Connection) -> T) -> T {
    let (ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| peer(Peer(theirs)));
        client(ours.into())
    })
}

pub fn run(request: &Request, peer: impl FnOnce(Peer) + Send) -> Result<Captured, Refusal> {
    converse(peer, |mut connection| connection.capture(request))
}

pub fn request<'a>() -> Request<'a> {
    Request::new(Job::new(["true"]))
}

/// Far more than a socket's buffers hold.
pub fn eight_megabytes() -> Vec<u8> {
    (0..251).collect::<Vec<u8>>().repeat((8 << 20) / 251)
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(
    result: Result<T, Refusal>,
    kind: RefusalKind,
    words: &str,
) {
    let refusal = result.unwrap_err();
    assert!(refusal.kind == kind && refusal.message.contains(words), "{refusal:?}");
}
