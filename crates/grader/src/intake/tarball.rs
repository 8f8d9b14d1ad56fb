//! The entries of a tar, plain or compressed. One pass lists them, and a second reads those that stay.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use jaild_protocol::units::{KIB, MIB};
use lzma_rust2::XzReader;
use rawzip::RangeReader;
use rustix::fs::FileType;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use tar::EntryType;

use super::entry::{Entry, EntryList, Source};
use super::error::{Origin, damaged, unsupported};
use super::limits::{Budget, MAX_WINDOW};
use super::read::{Bytes, read_exactly};
use super::solid::{self, Timed};
use super::{LoadError, names};

const GZIP: &[u8] = b"\x1f\x8b";
const XZ: &[u8] = b"\xfd7zXZ\0";
const BZIP2: &[u8] = b"BZh";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// The limit on the headers of one entry, which the `tar` crate holds in memory.
const MAX_HEADERS: u64 = MIB;

pub fn is_tar(start: &[u8]) -> bool {
    is_plain(start) || [GZIP, XZ, BZIP2, ZSTD].iter().any(|magic| start.starts_with(magic))
}

fn is_plain(start: &[u8]) -> bool {
    start.get(257..) == Some(b"ustar")
}

pub fn entries(
    archive: &Entry,
    bytes: &Bytes,
    start: &[u8],
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let failed = |error| damaged(&archive.name, Origin::Student, &error);
    let deadline = budget.deadline;
    let packed = || Timed(RangeReader::new(bytes, 0..archive.size), deadline);
    let open = || decoder(packed(), start).map_err(failed);
    solid::begin(&archive.name, budget)?;
    let most = budget.left_to_pass() + 1;
    let mut stream = open()?.take(most);
    let listed = list(&archive.name, &mut stream, budget);
    // Exceeding the limit looks like a truncated tar, so report the limit first.
    budget.pass(&archive.name, most - stream.limit())?;
    drop(stream);
    let mut entries = listed?;
    let mut wanted = solid::wanted(&mut entries, budget)?;
    let mut tar = tar::Archive::new(open()?.take(most));
    let count = wanted.last_key_value().map_or(0, |(last, _)| last + 1);
    for (position, member) in tar.entries().map_err(failed)?.take(count).enumerate() {
        let member = member.map_err(failed)?;
        if let Some(entry) = wanted.remove(&position) {
            entry.source = Source::Memory(read_exactly(member, entry.size).map_err(failed)?);
        }
    }
    Ok(entries)
}

fn list(name: &str, stream: &mut impl Read, budget: &mut Budget) -> Result<Vec<Entry>, LoadError> {
    let failed = |error| damaged(name, Origin::Student, &error);
    let left = Cell::new(MAX_HEADERS);
    let mut tar = tar::Archive::new(Rationed { stream: &mut *stream, left: &left });
    let (mut listing, mut room) = (EntryList::default(), budget.left_to_pass());
    for (position, member) in tar.entries().map_err(failed)?.enumerate() {
        let mut member = member.map_err(failed)?;
        let size = member.size();
        if size > room {
            budget.pass(name, u64::MAX)?;
        }
        room -= size;
        left.set(size);
        io::copy(&mut member, &mut io::sink()).map_err(failed)?;
        left.set(MAX_HEADERS);
        let kind = match member.header().entry_type() {
            EntryType::XGlobalHeader => {
                budget.count_entry()?;
                continue;
            }
            EntryType::Regular | EntryType::Continuous => FileType::RegularFile,
            EntryType::Directory => FileType::Directory,
            EntryType::Link | EntryType::Symlink => FileType::Symlink,
            _ => FileType::Unknown,
        };
        let path = member.path_bytes();
        let name = names::decode(&path[..path.len().min(names::MAX_READ)]);
        let executable = member.header().mode().map_err(failed)? & 0o100 != 0;
        let source = Source::Packed(position);
        listing.add(Entry { name, kind, executable, size, source }, budget)?;
    }
    // The checksum comes last.
    io::copy(stream, &mut io::sink()).map_err(failed)?;
    Ok(listing.entries)
}

/// Fails once it has given as many bytes as `left` was last set to.
struct Rationed<'a, R> {
    stream: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left.get() == 0 && !buffer.is_empty() {
            return Err(io::Error::other("a file's header is too long"));
        }
        let count = self.stream.by_ref().take(self.left.get()).read(buffer)?;
        self.left.set(self.left.get() - count as u64);
        Ok(count)
    }
}

fn decoder<'a>(packed: impl Read + 'a, start: &[u8]) -> io::Result<Box<dyn Read + 'a>> {
    let packed = BufReader::new(packed);
    Ok(match start {
        _ if is_plain(start) => Box::new(packed),
        _ if start.starts_with(GZIP) => Box::new(MultiGzDecoder::new(packed)),
        _ if start.starts_with(BZIP2) => Box::new(MultiBzDecoder::new(packed)),
        _ if start.starts_with(XZ) => {
            let limit = (MAX_WINDOW + MIB) / KIB;
            Box::new(Xz(XzReader::new_mem_limit(packed, true, limit as u32)))
        }
        _ => {
            let frame = StreamingDecoder::new(packed).map_err(io::Error::other)?;
            // A frame in one segment is its own window. Any other states the window's exponent.
            let window = match start[ZSTD.len()..] {
                [flags, exponent, ..] if flags & 0x20 == 0 => 1 << (10 + (exponent >> 3)),
                _ => frame.decoder.content_size(),
            };
            // The decoder's buffer grows to several times the window.
            if window > MAX_WINDOW / 4 {
                return Err(needs_memory());
            }
            Box::new(Zstd(frame))
        }
    })
}

fn needs_memory() -> io::Error {
    unsupported("unpacking it takes too much memory")
}

struct Xz<R: Read>(XzReader<R>);

impl<R: Read> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => needs_memory(),
            _ => error,
        })
    }
}

/// One frame, whose checksum is verified at its end.
struct Zstd<R: Read>(StreamingDecoder<R, FrameDecoder>);

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            let stated = self.0.decoder.get_checksum_from_data();
            if stated.is_some() && stated != self.0.decoder.get_calculated_checksum() {
                return Err(io::Error::other("its checksum is wrong"));
            }
            if !self.0.get_mut().fill_buf()?.is_empty() {
                return Err(unsupported("it has several zstd frames"));
            }
        }
        Ok(count)
    }
}
