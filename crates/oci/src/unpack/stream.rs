//! Readers and writers that decompress, hash and limit.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Error, Read, Seek, SeekFrom, Write};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use sha2::{Digest, Sha256};

const BUFFER: usize = 1 << 16;
/// The limit on the headers of one tar entry, which the `tar` crate holds in memory.
const MAX_HEADERS: u64 = 1 << 20;

/// What `input` holds, and whether it was compressed. Only its first bytes decide.
pub fn decompress<'a>(mut input: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, bool)> {
    let mut start = Vec::new();
    input.by_ref().take(6).read_to_end(&mut start)?;
    let whole = BufReader::with_capacity(BUFFER, io::Cursor::new(start.clone()).chain(input));
    let decoder: Box<dyn Read> = match start[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => Box::new(XzReader::new(whole, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Zstd { input: whole, frame: None })
        }
        _ => return Ok((Box::new(whole), false)),
    };
    Ok((Box::new(BufReader::with_capacity(BUFFER, Decompressed(decoder))), true))
}

struct Decompressed<R>(R);

impl<R: Read> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| damaged(format!("can't decompress it: {error}")))
    }
}

pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::other(format!("it is damaged ({why}): make or copy it again"))
}

/// ruzstd's own reader stops after one frame, and podman writes one for each file.
struct Zstd<R> {
    input: R,
    frame: Option<FrameDecoder>,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.frame {
                Some(frame) if frame.can_collect() > 0 => return frame.read(buffer),
                Some(frame) if !frame.is_finished() => {
                    let step = BlockDecodingStrategy::UptoBlocks(1);
                    frame.decode_blocks(&mut self.input, step).map_err(Error::other)?;
                }
                Some(frame) => {
                    let stated = frame.get_checksum_from_data();
                    if stated.is_some() && stated != frame.get_calculated_checksum() {
                        return Err(Error::other("wrong checksum"));
                    }
                    self.frame = None;
                }
                None if self.input.fill_buf()?.is_empty() => return Ok(0),
                None => self.start_frame()?,
            }
        }
    }
}

impl<R: BufRead> Zstd<R> {
    fn start_frame(&mut self) -> io::Result<()> {
        use FrameDecoderError::ReadFrameHeaderError as Header;
        use ReadFrameHeaderError::SkipFrame;
        let mut frame = FrameDecoder::new();
        match frame.init(&mut self.input) {
            Ok(()) => self.frame = Some(frame),
            Err(Header(SkipFrame { length, .. })) => {
                io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink())?;
            }
            Err(error) => return Err(Error::other(error)),
        }
        Ok(())
    }
}

/// Hashes all that is read or written through it.
pub struct Hashed<T> {
    inner: T,
    hash: Sha256,
}

impl<T> Hashed<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, hash: Sha256::new() }
    }

    pub fn digest(&self) -> String {
        let bytes = self.hash.clone().finalize();
        format!("sha256:{}", jaild_protocol::text::hex(&bytes))
    }
}

impl<T: Read> Read for Hashed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|length| self.hash.update(&buffer[..*length]))
    }
}

impl<T: Write> Write for Hashed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|length| self.hash.update(&bytes[..*length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// How much more of a tar may be read, and whether its end was hit.
#[derive(Default)]
pub struct ReadLimit {
    left: Cell<u64>,
    pub is_exceeded: Cell<bool>,
    pub hit_eof: Cell<bool>,
}

impl ReadLimit {
    pub fn archive<R: Read>(&self, input: R) -> tar::Archive<LimitedReader<'_, R>> {
        self.allow(0);
        tar::Archive::new(LimitedReader { input, limit: self })
    }

    /// Allows `size` bytes of an entry's data, and the headers of the next entry.
    pub fn allow(&self, size: u64) {
        self.left.set(size.saturating_add(MAX_HEADERS));
    }
}

pub struct LimitedReader<'a, R> {
    input: R,
    limit: &'a ReadLimit,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if length == 0 && !buffer.is_empty() {
            self.limit.hit_eof.set(true);
        }
        let left = self.limit.left.get().checked_sub(length as u64);
        self.limit.is_exceeded.set(left.is_none());
        self.limit.left.set(left.ok_or_else(|| Error::other("an entry's headers exceed 1 MB"))?);
        Ok(length)
    }
}

impl<R: Seek> Seek for LimitedReader<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.input.seek(position)
    }
}
