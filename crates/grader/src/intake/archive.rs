//! The entries of zip and tar files.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use jaild_protocol::text::quoted;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{RangeReader, ZipFileHeaderRecord, ZipLocator};
use rustix::fs::FileType;
use tar::EntryType;

use super::entry::{Entry, EntryList, Source};
use super::error::{Origin, damaged, unreadable};
use super::limits::Budget;
use super::read::{Bytes, Member, io_error, open_file, read_exactly};
use super::{LoadError, names};

const ENDINGS: &[&str] =
    &[".zip", ".tar", ".tar.gz", ".tgz", ".rar", ".7z", ".tar.xz", ".tar.bz2", ".tar.zst"];
/// The magic numbers of archive formats that are recognised but not supported.
const UNSUPPORTED: &[&[u8]] = &[b"Rar!", b"7z\xbc\xaf", b"\xfd7zX", b"BZh", b"\x28\xb5\x2f\xfd"];
/// Holds a zip record's name, extra fields and comment at their longest.
const RECORD_BUFFER: usize = 3 << 16;

/// Decides by extension, since a `.jar` or a `.docx` is a zip that must stay whole.
pub fn is_archive(name: &str) -> bool {
    let name = name.to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Lists an archive. Its magic number decides the format, since students rename files.
pub fn entries(
    archive: &Entry,
    origin: Origin,
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let bytes = if let Source::Disk(path) = &archive.source {
        Bytes::Disk(open_file(path).map_err(|error| unreadable(path, &error))?, archive.size)
    } else {
        budget.unpack(&archive.name, archive.size)?;
        Bytes::Memory(archive.read()?)
    };
    let mut start = Vec::new();
    let read = RangeReader::new(&bytes, 0..archive.size.min(262)).read_to_end(&mut start);
    read.map_err(|error| damaged(&archive.name, origin, &error))?;
    let stream = RangeReader::new(&bytes, 0..archive.size);
    if start.starts_with(b"\x1f\x8b") {
        tar_entries(&archive.name, MultiGzDecoder::new(stream), budget)
    } else if start.get(257..) == Some(b"ustar") && !start.starts_with(b"PK\x03\x04") {
        tar_entries(&archive.name, stream, budget)
    } else if UNSUPPORTED.iter().any(|magic| start.starts_with(magic)) {
        Err(LoadError::Invalid(format!(
            "{} is a kind of archive that can't be read here. Submit a zip or a tar.gz.",
            quoted(&archive.name)
        )))
    } else {
        zip_entries(archive, bytes, origin, budget)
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

fn zip_entries(
    archive: &Entry,
    bytes: Bytes,
    origin: Origin,
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let failed = |error| damaged(&archive.name, origin, &io_error(error));
    let mut buffer = vec![0; RECORD_BUFFER];
    let located = ZipLocator::new().locate_in_reader(bytes, &mut buffer, archive.size);
    let zip = Arc::new(located.map_err(|(_, error)| failed(error))?);
    let (mut listing, mut stored) = (EntryList::default(), 0u64);
    let mut records = zip.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(failed)? {
        stored = stored.saturating_add(record.compressed_size_hint());
        if stored > archive.size {
            let error = io::Error::other("its files overlap, or claim more bytes than it has");
            return Err(damaged(&archive.name, origin, &error));
        }
        let (name, mode) = (zip_name(&record), record.mode().value());
        let kind = match FileType::from_raw_mode(mode) {
            _ if name.ends_with('/') || name.is_empty() => FileType::Directory,
            FileType::Unknown => FileType::RegularFile,
            kind => kind,
        };
        let source = Source::Zip(Member::new(zip.clone(), &record, origin));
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

/// A tar has no index, so its files are read at once, and the whole stream counts against the
/// budget.
fn tar_entries(
    name: &str,
    stream: impl Read,
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let most = budget.left_to_unpack();
    budget.lock_large_load();
    let mut stream = stream.take(most + 1);
    let entries = read_tar(name, &mut stream, budget);
    // Exceeding the limit looks like a truncated tar, so report the limit first.
    budget.unpack(name, most + 1 - stream.limit())?;
    entries
}

fn read_tar(
    name: &str,
    stream: &mut impl Read,
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let failed = |error| damaged(name, Origin::Student, &error);
    let (mut tar, mut listing) = (tar::Archive::new(&mut *stream), EntryList::default());
    let mut left = budget.left_to_unpack();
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
        if size > left {
            budget.unpack(name, u64::MAX)?;
        }
        left -= size;
        // A name that is cut here is too long to be accepted anyway.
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
