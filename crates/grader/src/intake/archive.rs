//! The entries of an archive in any format, and those of a zip.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use jaild_protocol::units::MIB;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{RangeReader, ZipFileHeaderRecord, ZipLocator};
use rustix::fs::FileType;

use super::entry::{Entry, EntryList, Source};
use super::error::{Origin, damaged, unreadable, unsupported};
use super::limits::Budget;
use super::read::{Bytes, Member, io_error, open_file};
use super::{LoadError, names, seven_zip, tarball};

#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".zip", ".zipx", ".7z", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tbz",
    ".tar.zst", ".tzst",
];
/// The endings of archives that only a person can open, unless they are misnamed.
#[rustfmt::skip]
const FOREIGN: &[&str] = &[
    ".rar", ".ace", ".alz", ".arj", ".cab", ".dmg", ".iso", ".lzh", ".sit", ".sitx", ".7z.001",
    ".zip.001", ".tar.lz", ".tar.lz4", ".tar.lzma", ".tar.z",
];
/// A larger archive inside a zip is copied to a temporary file, since it is read out of order.
const MAX_HELD: u64 = 2 * MIB;
/// What such a copy is charged at least, since it also takes a file descriptor.
const LEAST_COPY: u64 = 8 * MIB;
/// Enough of a file to tell its format. A tar's magic number ends here.
const MAGIC_BYTES: u64 = 262;
/// Holds a zip record's name, extra fields and comment at their longest.
const RECORD_BUFFER: usize = 3 << 16;

/// Decides by extension, since a `.jar` or a `.docx` is a zip that must stay whole.
pub fn is_archive(name: &str) -> bool {
    has_ending(name, ENDINGS) || has_ending(name, FOREIGN)
}

fn has_ending(name: &str, endings: &[&str]) -> bool {
    let name = name.to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Lists an archive. Its magic number decides the format, since students rename files.
pub fn entries(
    archive: &Entry,
    origin: Origin,
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let name = &archive.name;
    let bytes = match &archive.source {
        Source::Disk(path) => {
            Bytes::Disk(open_file(path).map_err(|error| unreadable(path, &error))?, archive.size)
        }
        Source::Zip(member) if archive.size > MAX_HELD.min(budget.left_to_unpack()) => {
            budget.pass(name, archive.size.max(LEAST_COPY))?;
            budget.lock_large_load();
            let file = member.read(name, |bytes| {
                let mut file = tempfile::tempfile()?;
                io::copy(&mut bytes.take(archive.size + 1), &mut file).map(|_| file)
            })?;
            Bytes::Disk(file, archive.size)
        }
        Source::Memory(bytes) => Bytes::Memory(bytes.clone()),
        _ => {
            budget.unpack(name, archive.size)?;
            Bytes::Memory(archive.read()?)
        }
    };
    let mut start = Vec::new();
    let read = RangeReader::new(&bytes, 0..archive.size.min(MAGIC_BYTES)).read_to_end(&mut start);
    read.map_err(|error| damaged(name, origin, &error))?;
    let is_foreign = start.starts_with(b"Rar!") || has_ending(name, FOREIGN);
    if start.starts_with(b"PK\x03\x04") {
        zip_entries(archive, bytes, origin, budget)
    } else if start.starts_with(seven_zip::MAGIC) && !name.ends_with(".001") {
        seven_zip::entries(archive, &bytes, budget)
    } else if tarball::is_tar(&start) {
        tarball::entries(archive, &bytes, &start, budget)
    } else if is_foreign {
        let error = unsupported("only zip, 7z and tar archives are read");
        Err(damaged(name, Origin::Student, &error))
    } else {
        zip_entries(archive, bytes, origin, budget)
    }
}

/// Whether the file is a tar or a 7z, by its first bytes.
pub fn is_solid(path: &Path) -> bool {
    let mut start = Vec::new();
    open_file(path).and_then(|file| file.take(MAGIC_BYTES).read_to_end(&mut start)).is_ok()
        && (start.starts_with(seven_zip::MAGIC) || tarball::is_tar(&start))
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
