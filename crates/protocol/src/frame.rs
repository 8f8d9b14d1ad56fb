//! Framing: one ASCII letter, a 4-byte big-endian length, and that many bytes.

use serde::Serialize;

/// The longest payload.
pub const MAX_PAYLOAD: usize = 1 << 20;
/// The longest message on a gateway's WebSocket.
pub const MAX_MESSAGE: usize = 2 * MAX_PAYLOAD;
/// The letter and the length.
pub const HEADER_LEN: usize = 5;

/// Client: a job.
pub const JOB: u8 = b'J';
/// Both: the bytes of files.
pub const FILE_BYTES: u8 = b'F';
/// Client: input. An empty one ends it.
pub const INPUT: u8 = b'I';
/// Client: the size of the terminal, for the running job and for later ones.
pub const WINDOW_SIZE: u8 = b'T';
/// Both: files to add to the running job, whose bytes follow; and the answer.
pub const UPDATE: u8 = b'A';
/// Client: cancel the job.
pub const CANCEL: u8 = b'K';
/// Both: ask for the daemon's status, and the answer.
pub const QUERY: u8 = b'Q';
/// Daemon: still waiting or running.
pub const WAITING: u8 = b'W';
/// Daemon: the job left the queue and is about to run. Sent only where the job asks for it.
pub const STARTED: u8 = b'S';
/// Daemon: the job gave up its slot, or has one again. Sent only where the job asks for it.
pub const IDLE: u8 = b'Z';
/// Daemon: the job's stdout.
pub const STDOUT: u8 = b'O';
/// Daemon: the job's stderr.
pub const STDERR: u8 = b'E';
/// Daemon: a collected file, whose bytes follow.
pub const COLLECTED_FILE: u8 = b'N';
/// Daemon: a collected folder.
pub const COLLECTED_FOLDER: u8 = b'D';
/// Daemon: a link in a collected workspace.
pub const COLLECTED_LINK: u8 = b'L';
/// Daemon: the folders that can only be copied. A refusal follows.
pub const UNMAPPABLE: u8 = b'U';
/// Daemon: the result.
pub const RESULT: u8 = b'R';
/// Daemon: the refusal.
pub const REFUSAL: u8 = b'X';

/// One whole frame.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub kind: u8,
    pub payload: Vec<u8>,
}

/// Bytes that are no frame. The stream can't be read past them.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(
        "a frame starts with the byte 0x{0:02x}: send one ASCII letter, a 4-byte big-endian \
         length, then the payload"
    )]
    NotALetter(u8),
    #[error(
        "a frame of {0} bytes is over the limit of 1048576: split files and input into more \
         frames, and check that the length is big-endian"
    )]
    TooLong(usize),
    #[error("a frame's payload can't be written as JSON: {0}")]
    Json(#[from] serde_json::Error),
}

/// Appends one frame to `out`.
pub fn encode(kind: u8, payload: &[u8], out: &mut Vec<u8>) -> Result<(), FrameError> {
    if payload.len() > MAX_PAYLOAD {
        return Err(FrameError::TooLong(payload.len()));
    }
    append(kind, payload, out);
    Ok(())
}

/// Appends `bytes` as however many frames they need; none if there are no bytes.
pub fn encode_split(kind: u8, bytes: &[u8], out: &mut Vec<u8>) {
    bytes.chunks(MAX_PAYLOAD).for_each(|chunk| append(kind, chunk, out));
}

/// Appends one frame whose payload is `value` as JSON.
pub fn encode_json(kind: u8, value: &impl Serialize, out: &mut Vec<u8>) -> Result<(), FrameError> {
    encode(kind, &serde_json::to_vec(value)?, out)
}

fn append(kind: u8, payload: &[u8], out: &mut Vec<u8>) {
    out.push(kind);
    out.extend_from_slice(&(payload.len() as u32).to_be_bytes());
    out.extend_from_slice(payload);
}

/// Turns bytes, split anywhere, into frames. It never allocates on the word of a length field.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    /// Adds bytes from the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.buffer.extend_from_slice(bytes);
    }

    /// Whether no part of a frame is waiting, so that the stream may end here.
    pub fn is_empty(&self) -> bool {
        self.consumed == self.buffer.len()
    }

    /// The next frame, if all of it has arrived.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, FrameError> {
        let Some((&kind, rest)) = self.buffer[self.consumed..].split_first() else {
            return Ok(None);
        };
        if !kind.is_ascii_alphabetic() {
            return Err(FrameError::NotALetter(kind));
        }
        let Some((length, rest)) = rest.split_first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_PAYLOAD {
            return Err(FrameError::TooLong(length));
        }
        let Some(payload) = rest.get(..length).map(<[u8]>::to_vec) else { return Ok(None) };
        self.consumed += HEADER_LEN + length;
        if self.is_empty() {
            // An idle connection keeps no buffer.
            *self = Self::default();
        }
        Ok(Some(Frame { kind, payload }))
    }
}
