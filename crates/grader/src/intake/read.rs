//! Reads one file's bytes, from the disk or from a zip.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bzip2::read::BzDecoder;
use deflate64::Deflate64Decoder;
use flate2::read::DeflateDecoder;
use jaild_protocol::text::quoted;
use rawzip::{
    CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipFileHeaderRecord,
};
use rustix::fs::{Mode, OFlags};

use super::error::{LoadError, Origin, damaged, unsupported};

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

    /// Gives `consume` the file's bytes, whose checksum is verified at their end.
    pub fn read<T>(
        &self,
        name: &str,
        consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T, LoadError> {
        if self.is_encrypted {
            let why =
                format!("{} is encrypted. Make the zip again without a password.", quoted(name));
            return Err(match self.origin {
                Origin::Student => LoadError::Invalid(why),
                Origin::Lms => LoadError::Unreadable(why),
            });
        }
        self.inflate(consume).map_err(|error| damaged(name, self.origin, &error))
    }

    fn inflate<T>(&self, consume: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> io::Result<T> {
        let size = self.place.uncompressed_size_hint();
        let entry = self.zip.get_entry(self.place).map_err(io_error)?;
        // Bound the compressed size: empty blocks cost time, and no real compressor doubles a file.
        let stream = entry.reader().take(size.saturating_mul(2).saturating_add(1024));
        let decoder: Box<dyn Read> = match self.method {
            _ if self.place.compressed_size_hint() == 0 => Box::new(stream),
            CompressionMethod::STORE => Box::new(stream),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(stream)),
            CompressionMethod::DEFLATE64 => Box::new(Deflate64Decoder::new(stream)),
            CompressionMethod::BZIP2 => Box::new(BzDecoder::new(stream)),
            other => {
                let method = other.name().unwrap_or("an unknown method");
                return Err(unsupported(format!("it is compressed with {method}")));
            }
        };
        consume(&mut entry.verifying_reader(decoder))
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
