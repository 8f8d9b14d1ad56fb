//! Reads one file's bytes, from the disk or from a zip.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use flate2::read::DeflateDecoder;
use jaild_protocol::text::quoted;
use rawzip::{
    CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipFileHeaderRecord,
};
use rustix::fs::{Mode, OFlags};

use super::error::{LoadError, Origin, damaged};

#[derive(Debug)]
pub enum Bytes {
    Disk(File, u64),
    Memory(Arc<[u8]>),
}

impl ReaderAt for Bytes {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            // The kernel's error for a huge offset would look like a fault of the host.
            Self::Disk(_, size) if offset >= *size => Ok(0),
            Self::Disk(file, _) => FileExt::read_at(file, buffer, offset),
            Self::Memory(bytes) => bytes[..].read_at(buffer, offset),
        }
    }
}

/// A file in a zip, which any thread can read.
#[derive(Debug, Clone)]
pub struct Member {
    zip: Arc<ZipArchive<Bytes>>,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    origin: Origin,
}

impl Member {
    pub fn new(zip: Arc<ZipArchive<Bytes>>, record: &ZipFileHeaderRecord, origin: Origin) -> Self {
        let (method, is_encrypted) = (record.compression_method(), record.flags().is_encrypted());
        Self { zip, place: record.wayfinder(), method, is_encrypted, origin }
    }

    pub fn read(&self, name: &str) -> Result<Arc<[u8]>, LoadError> {
        let problem = match self.method {
            _ if self.is_encrypted => "is encrypted. Make the zip again without a password".into(),
            CompressionMethod::STORE | CompressionMethod::DEFLATE => {
                return self.inflate().map_err(|error| damaged(name, self.origin, &error));
            }
            other => format!(
                "is compressed with {}, which can't be read here. Make the zip again with Deflate, \
                 the usual method",
                other.name().unwrap_or("an unknown method")
            ),
        };
        let message = format!("{} {problem}.", quoted(name));
        Err(match self.origin {
            Origin::Student => LoadError::Invalid(message),
            Origin::Lms => LoadError::Unreadable(message),
        })
    }

    fn inflate(&self) -> io::Result<Arc<[u8]>> {
        let size = self.place.uncompressed_size_hint();
        let entry = self.zip.get_entry(self.place).map_err(io_error)?;
        if self.method == CompressionMethod::STORE || self.place.compressed_size_hint() == 0 {
            return read_exactly(entry.verifying_reader(entry.reader()), size);
        }
        // Bound the compressed size: empty blocks cost time, and no real compressor doubles a file.
        let stream = entry.reader().take(size.saturating_mul(2).saturating_add(1024));
        read_exactly(entry.verifying_reader(DeflateDecoder::new(stream)), size)
    }
}

pub fn io_error(error: rawzip::Error) -> io::Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error,
        rawzip::ErrorKind::MissingEndOfCentralDirectory => {
            io::Error::other("it is cut short, or is no zip")
        }
        kind => io::Error::other(kind.to_string()),
    }
}

/// Opens without following a symlink, or blocking on a FIFO that replaced the listed file.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Allocates once, and fails if the reader has more or fewer bytes.
pub fn read_exactly(mut reader: impl Read, size: u64) -> io::Result<Arc<[u8]>> {
    let size = usize::try_from(size).map_err(io::Error::other)?;
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, size).collect();
    reader.read_exact(Arc::make_mut(&mut bytes))?;
    match reader.read(&mut [0])? {
        0 => Ok(bytes),
        _ => Err(io::Error::other("it is larger than its stated size")),
    }
}
