//! The entries of zip and tar files.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use flate2::read::{DeflateDecoder, MultiGzDecoder};
use jaild_protocol::text::{excerpt, quoted};
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, RangeReader, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder};
use rawzip::{ZipFileHeaderRecord, ZipLocator};
use rustix::fs::FileType;
use tar::EntryType;

use super::entry::{Entry, Listing, Source, open_file, read_exactly, unreadable};
use super::limits::Budget;
use super::{Unfit, names};

const ENDINGS: &[&str] =
    &[".zip", ".tar", ".tar.gz", ".tgz", ".rar", ".7z", ".tar.xz", ".tar.bz2", ".tar.zst"];
/// The first bytes of the formats that are known, but not read.
const FOREIGN: &[&[u8]] = &[b"Rar!", b"7z\xbc\xaf", b"\xfd7zX", b"BZh", b"\x28\xb5\x2f\xfd"];
/// Holds a zip record's name, extra fields and comment at their longest.
const RECORD_BUFFER: usize = 3 << 16;

/// By name, since a `.jar` or a `.docx` is a zip that must stay whole.
pub fn is_archive(name: &str) -> bool {
    let name = name.to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whose fault it is if an archive is damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    Student,
    Lms,
}

#[derive(Debug)]
enum Bytes {
    Disk(File, u64),
    Memory(Arc<[u8]>),
}

impl ReaderAt for Bytes {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            // The kernel's error for an absurd offset would pass for a fault of the host.
            Self::Disk(_, size) if offset >= *size => Ok(0),
            Self::Disk(file, _) => FileExt::read_at(file, buffer, offset),
            Self::Memory(bytes) => bytes[..].read_at(buffer, offset),
        }
    }
}

/// What an archive holds. Its first bytes tell the format, since students rename files.
pub fn entries(archive: &Entry, maker: Maker, budget: &mut Budget) -> Result<Vec<Entry>, Unfit> {
    let bytes = if let Source::Disk(path) = &archive.source {
        Bytes::Disk(open_file(path).map_err(|error| unreadable(path, &error))?, archive.size)
    } else {
        budget.unpack(&archive.name, archive.size)?;
        Bytes::Memory(archive.read()?)
    };
    let mut start = Vec::new();
    let read = RangeReader::new(&bytes, 0..archive.size.min(262)).read_to_end(&mut start);
    read.map_err(|error| damaged(&archive.name, maker, &error))?;
    let stream = RangeReader::new(&bytes, 0..archive.size);
    if start.starts_with(b"\x1f\x8b") {
        tar_entries(&archive.name, MultiGzDecoder::new(stream), budget)
    } else if start.get(257..) == Some(b"ustar") && !start.starts_with(b"PK\x03\x04") {
        tar_entries(&archive.name, stream, budget)
    } else if FOREIGN.iter().any(|magic| start.starts_with(magic)) {
        Err(Unfit::Invalid(format!(
            "{} is a kind of archive that can't be read here. Submit a zip or a tar.gz.",
            quoted(&archive.name)
        )))
    } else {
        zip_entries(archive, bytes, maker, budget)
    }
}

/// The name in the local header that a zip starts with, if that much can be read.
pub fn first_zip_name(path: &Path) -> Option<String> {
    let (mut file, mut header) = (open_file(path).ok()?, [0; 30]);
    file.read_exact(&mut header).ok().filter(|()| header.starts_with(b"PK\x03\x04"))?;
    let mut name = vec![0; u16::from_le_bytes([header[26], header[27]]).into()];
    file.read_exact(&mut name).ok()?;
    Some(names::decode(&name))
}

fn damaged(name: &str, maker: Maker, error: &io::Error) -> Unfit {
    let (name, cause) = (quoted(name), excerpt(&error.to_string(), 200));
    match maker {
        _ if error.raw_os_error().is_some() => {
            Unfit::Unreadable(format!("{name} can't be read: {cause}."))
        }
        Maker::Lms => Unfit::Unreadable(format!(
            "The bulk download is damaged at {name} ({cause}). Download it again."
        )),
        Maker::Student => Unfit::Invalid(format!(
            "{name} is damaged ({cause}). Make the archive again, and check that it opens."
        )),
    }
}

fn io_error(error: rawzip::Error) -> io::Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error,
        rawzip::ErrorKind::MissingEndOfCentralDirectory => {
            io::Error::other("it is cut short, or is no zip")
        }
        kind => io::Error::other(kind.to_string()),
    }
}

fn zip_entries(
    archive: &Entry,
    bytes: Bytes,
    maker: Maker,
    budget: &mut Budget,
) -> Result<Vec<Entry>, Unfit> {
    let failed = |error| damaged(&archive.name, maker, &io_error(error));
    let mut buffer = vec![0; RECORD_BUFFER];
    let located = ZipLocator::new().locate_in_reader(bytes, &mut buffer, archive.size);
    let zip = Arc::new(located.map_err(|(_, error)| failed(error))?);
    let (mut listing, mut stored) = (Listing::default(), 0u64);
    let mut records = zip.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(failed)? {
        stored = stored.saturating_add(record.compressed_size_hint());
        if stored > archive.size {
            let error = io::Error::other("its files overlap, or claim more bytes than it has");
            return Err(damaged(&archive.name, maker, &error));
        }
        let (name, mode) = (zip_name(&record), record.mode().value());
        let kind = match FileType::from_raw_mode(mode) {
            _ if name.ends_with('/') || name.is_empty() => FileType::Directory,
            FileType::Unknown => FileType::RegularFile,
            kind => kind,
        };
        let source = Source::Zip(Member {
            zip: zip.clone(),
            place: record.wayfinder(),
            method: record.compression_method(),
            is_encrypted: record.flags().is_encrypted(),
            maker,
        });
        let size = record.uncompressed_size_hint();
        listing.add(Entry { name, kind, executable: mode & 0o100 != 0, size, source }, budget)?;
    }
    Ok(listing.entries)
}

/// Info-ZIP and WinRAR add the name in UTF-8, after a version and a checksum of the legacy one.
fn zip_name(record: &ZipFileHeaderRecord) -> String {
    let path = record.file_path();
    let legacy: &[u8] = path.as_ref();
    let unicode = record.extra_fields().find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH);
    let name = unicode.and_then(|(_, field)| {
        field.strip_prefix(&[1])?.strip_prefix(&rawzip::crc32(legacy).to_le_bytes())
    });
    names::decode(name.filter(|name| !name.is_empty()).unwrap_or(legacy))
}

/// A file in a zip, which any thread can read.
#[derive(Debug, Clone)]
pub struct Member {
    zip: Arc<ZipArchive<Bytes>>,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    maker: Maker,
}

impl Member {
    pub fn read(&self, name: &str) -> Result<Arc<[u8]>, Unfit> {
        let problem = match self.method {
            _ if self.is_encrypted => "is encrypted. Make the zip again without a password".into(),
            CompressionMethod::STORE | CompressionMethod::DEFLATE => {
                return self.inflate().map_err(|error| damaged(name, self.maker, &error));
            }
            other => format!(
                "is compressed with {}, which can't be read here. Make the zip again with Deflate, \
                 the usual method",
                other.name().unwrap_or("an unknown method")
            ),
        };
        let message = format!("{} {problem}.", quoted(name));
        Err(match self.maker {
            Maker::Student => Unfit::Invalid(message),
            Maker::Lms => Unfit::Unreadable(message),
        })
    }

    fn inflate(&self) -> io::Result<Arc<[u8]>> {
        let size = self.place.uncompressed_size_hint();
        let entry = self.zip.get_entry(self.place).map_err(io_error)?;
        if self.method == CompressionMethod::STORE || self.place.compressed_size_hint() == 0 {
            return read_exactly(entry.verifying_reader(entry.reader()), size);
        }
        // Empty blocks cost time and yield nothing. No real compressor doubles a file.
        let stream = entry.reader().take(size.saturating_mul(2).saturating_add(1024));
        read_exactly(entry.verifying_reader(DeflateDecoder::new(stream)), size)
    }
}

/// A tar has no index, so its files are read at once, and all of it counts.
fn tar_entries(name: &str, stream: impl Read, budget: &mut Budget) -> Result<Vec<Entry>, Unfit> {
    let most = budget.left_to_unpack();
    budget.take_turn();
    let mut stream = stream.take(most + 1);
    let entries = read_tar(name, &mut stream, budget);
    // Passing the limit looks like damage, so it is told first.
    budget.unpack(name, most + 1 - stream.limit())?;
    entries
}

fn read_tar(name: &str, stream: &mut impl Read, budget: &mut Budget) -> Result<Vec<Entry>, Unfit> {
    let failed = |error| damaged(name, Maker::Student, &error);
    let (mut tar, mut listing) = (tar::Archive::new(&mut *stream), Listing::default());
    let mut room = budget.left_to_unpack();
    for member in tar.entries().map_err(failed)? {
        let member = member.map_err(failed)?;
        let kind = match member.header().entry_type() {
            EntryType::XGlobalHeader => continue,
            EntryType::Regular | EntryType::Continuous => FileType::RegularFile,
            EntryType::Directory => FileType::Directory,
            EntryType::Link | EntryType::Symlink => FileType::Symlink,
            _ => FileType::Unknown,
        };
        let size = member.size();
        if size > room {
            budget.unpack(name, u64::MAX)?;
        }
        room -= size;
        // Whatever is cut off here is too long to be accepted anyway.
        let path = member.path_bytes();
        let name = names::decode(&path[..path.len().min(4096)]);
        let executable = member.header().mode().map_err(failed)? & 0o100 != 0;
        let source = Source::Memory(read_exactly(member, size).map_err(failed)?);
        listing.add(Entry { name, kind, executable, size, source }, budget)?;
    }
    // gzip's checksum comes last.
    io::copy(stream, &mut io::sink()).map_err(failed)?;
    Ok(listing.entries)
}
