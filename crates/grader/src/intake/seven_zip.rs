//! The entries of a 7z. Crates decompress its blocks.

mod header;

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bzip2::read::MultiBzDecoder;
use deflate64::Deflate64Decoder;
use flate2::read::DeflateDecoder;
use jaild_protocol::units::MIB;
use lzma_rust2::filter::bcj::BcjReader;
use lzma_rust2::{Lzma2Reader, LzmaReader};
use rawzip::RangeReader;
use rustix::fs::FileType;

use self::header::{Block, Coder, Header, Part, malformed};
use super::entry::{Entry, EntryList, Source};
use super::error::{Origin, damaged, unsupported};
use super::limits::{Budget, Deadline, MAX_WINDOW};
use super::read::{Bytes, read_exactly};
use super::solid::{self, Timed};
use super::{LoadError, names};

pub const MAGIC: &[u8] = b"7z\xbc\xaf\x27\x1c";
/// The length of the signature, after which all offsets start.
const START: u64 = 32;
const MAX_HEADER: u64 = 24 * MIB;
const IS_FOLDER: u32 = 0x10;
/// The upper half of the attributes is a Unix mode.
const HAS_MODE: u32 = 0x8000;

pub fn entries(
    archive: &Entry,
    bytes: &Bytes,
    budget: &mut Budget,
) -> Result<Vec<Entry>, LoadError> {
    let error_of = |error: io::Error| damaged(&archive.name, Origin::Student, &error);
    solid::begin(&archive.name, budget)?;
    let deadline = budget.deadline;
    let Header { blocks, parts, files } = read_header(bytes, deadline).map_err(error_of)?;
    let (mut listing, mut with_bytes) = (EntryList::default(), parts.iter().enumerate());
    for file in files {
        let mode = if file.attributes & HAS_MODE == 0 { 0 } else { file.attributes >> 16 };
        let kind = match FileType::from_raw_mode(mode) {
            _ if file.is_folder || file.attributes & IS_FOLDER != 0 => FileType::Directory,
            FileType::Unknown => FileType::RegularFile,
            kind => kind,
        };
        let (size, source) = match file.has_bytes.then(|| with_bytes.next()) {
            Some(Some((position, part))) => (part.size, Source::Packed(position)),
            Some(None) => return Err(error_of(malformed())),
            None => (0, Source::Memory(Arc::default())),
        };
        let slash = if kind == FileType::Directory { "/" } else { "" };
        let name = names::decode(format!("{}{slash}", file.name).as_bytes());
        listing.add(Entry { name, kind, executable: mode & 0o100 != 0, size, source }, budget)?;
    }
    let mut wanted = Vec::from_iter(solid::wanted(&mut listing.entries, budget)?);
    for files in wanted.chunk_by_mut(|one, next| parts[one.0].block == parts[next.0].block) {
        let last = &parts[files[files.len() - 1].0];
        let end = last.offset + last.size;
        budget.pass(&archive.name, end)?;
        let mut read = || {
            let (mut stream, mut at) = (decoder(bytes, &blocks[last.block], end, deadline)?, 0);
            for (position, entry) in &mut *files {
                let Part { offset, size, crc, .. } = parts[*position];
                io::copy(&mut stream.by_ref().take(offset - at), &mut io::sink())?;
                entry.source = Source::Memory(verified(&mut stream, size, crc)?);
                at = offset + size;
            }
            Ok(())
        };
        // Executables get a block and methods of their own, and may never be needed.
        if let Err(error) = read().map_err(error_of) {
            for (_, entry) in files {
                entry.source = Source::Failed(error.clone().into());
            }
        }
    }
    Ok(listing.entries)
}

fn read_header(bytes: &Bytes, deadline: Deadline) -> io::Result<Header> {
    let signature = read_exactly(RangeReader::new(bytes, 0..START), START)?;
    let (offset, size, crc) = header::place(&signature)?;
    let bounded = |size| match size {
        ..=MAX_HEADER => Ok(size),
        _ => Err(unsupported("its list of files is too long")),
    };
    let text = verified(&mut range(bytes, offset, size)?, bounded(size)?, Some(crc))?;
    let Some(block) = header::packed(&text)? else { return header::parse(&text) };
    drop(text);
    let size = bounded(block.size)?;
    let text = verified(&mut decoder(bytes, &block, size, deadline)?, size, block.crc)?;
    header::parse(&text)
}

fn range(bytes: &Bytes, offset: u64, size: u64) -> io::Result<impl Read> {
    let start = START.checked_add(offset).ok_or_else(malformed)?;
    let end = start.checked_add(size).ok_or_else(malformed)?;
    Ok(RangeReader::new(bytes, start..end))
}

fn verified(stream: &mut impl Read, size: u64, crc: Option<u32>) -> io::Result<Arc<[u8]>> {
    let bytes = read_exactly(stream.take(size), size)?;
    if crc.is_some_and(|crc| crc != rawzip::crc32(&bytes)) {
        return Err(io::Error::other("a checksum is wrong"));
    }
    Ok(bytes)
}

/// Decodes at least the first `needed` bytes of a block.
fn decoder<'a>(
    bytes: &'a Bytes,
    block: &Block,
    needed: u64,
    deadline: Deadline,
) -> io::Result<Box<dyn Read + 'a>> {
    let packed = Timed(range(bytes, block.offset, block.packed_size)?, deadline);
    let mut stream: Box<dyn Read> = Box::new(BufReader::new(packed));
    let other_method = || unsupported("it is compressed by an unusual method");
    let chain = block.chain.as_ref().ok_or_else(other_method)?;
    // A window need not be larger than all that passes through it. Filters read a little ahead.
    let window = |stated: u64| match stated.min(needed.saturating_add(MIB)).max(4096) {
        size @ ..=MAX_WINDOW => Ok(size as u32),
        _ => Err(unsupported("unpacking it takes too much memory")),
    };
    for (step, Coder { method, properties, size }) in chain.iter().enumerate() {
        stream = match (&method[..], &properties[..]) {
            ([6, 0xf1, 7, 1], _) => return Err(unsupported("it has a password")),
            ([0], _) => stream,
            ([3, 3, 1, 3], []) => Box::new(BcjReader::new_x86(stream, 0)),
            ([0xa], []) => Box::new(BcjReader::new_arm64(stream, 0)),
            // Only the first step may expand, or the work would have no bound.
            _ if step > 0 => return Err(other_method()),
            ([0x21], &[bits @ ..=40]) => {
                let stated = (2 | u64::from(bits & 1)) << (bits / 2 + 11);
                Box::new(Lzma2Reader::new(stream, window(stated)?, None))
            }
            ([3, 1, 1], &[model, a, b, c, d]) => {
                let window = window(u32::from_le_bytes([a, b, c, d]).into())?;
                Box::new(LzmaReader::new_with_props(stream, *size, model, window, None)?)
            }
            ([4, 1, 8], _) => Box::new(DeflateDecoder::new(stream)),
            ([4, 1, 9], _) => Box::new(Deflate64Decoder::new(stream)),
            ([4, 2, 2], _) => Box::new(MultiBzDecoder::new(stream)),
            _ => return Err(other_method()),
        };
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::limits::Limits;
    use super::*;

    /// One stored block of 5 bytes, with the files `a` and `b`.
    #[rustfmt::skip]
    const SOUND: &[u8] = &[
        1, 4, 6, 0, 1, 9, 5, 0, 7, 11, 1, 0, 1, 1, 0, 12, 5, 0, 8, 13, 2, 9, 2, 0, 0,
        5, 2, 17, 9, 0, b'a', 0, 0, 0, b'b', 0, 0, 0, 0, 0,
    ];

    /// Lists an archive of the bytes `hello` and this header, with the right checksums.
    fn list(header: &[u8], budget: &mut Budget) -> Result<Vec<Entry>, LoadError> {
        let (size, crc) = (header.len() as u64, rawzip::crc32(header));
        let place = [&5u64.to_le_bytes()[..], &size.to_le_bytes(), &crc.to_le_bytes()].concat();
        let crc = rawzip::crc32(&place).to_le_bytes();
        let bytes: Arc<[u8]> = [MAGIC, &[0, 4], &crc, &place, b"hello", header].concat().into();
        let (size, source) = (bytes.len() as u64, Source::Memory(bytes.clone()));
        let (name, kind) = ("hw.7z".into(), FileType::RegularFile);
        entries(
            &Entry { name, kind, executable: false, size, source },
            &Bytes::Memory(bytes),
            budget,
        )
    }

    fn budget() -> Budget {
        Budget::new(&Limits::SUBMISSION)
    }

    #[test]
    fn counts_names_and_time_have_limits() {
        let files = list(SOUND, &mut budget()).unwrap();
        assert_eq!(*files[1].read().unwrap(), *b"llo");

        let many = list(&[1, 5, 0xff, 0, 0, 0, 0, 0, 1, 0, 0], &mut budget()).unwrap_err();
        assert!(many.to_string().contains("too long"), "{many}");

        let names = [&[0][..], &b"a\0".repeat(10_000), b"\0\0b\0\0\0"].concat();
        let length = (names.len() as u64).to_le_bytes();
        let long = [&SOUND[..28], &[0xff], &length, &names, &[0, 0]].concat();
        let files = list(&long, &mut budget()).unwrap();
        assert_eq!((files[0].name.len(), &*files[1].name), (names::MAX_READ, "b"));

        let mut late = budget();
        late.deadline = Deadline::after(-1);
        let slow = list(SOUND, &mut late).unwrap_err();
        assert!(
            matches!(&slow, LoadError::NeedsReview(why) if why.contains("over 60 s")),
            "{slow}"
        );
        assert!(Timed(SOUND, late.deadline).read(&mut [0]).is_err());
    }

    /// A tag, any byte, or a number of nine bytes near where sums overflow.
    fn piece() -> impl Strategy<Value = Vec<u8>> {
        let huge = prop_oneof![any::<u64>(), u64::MAX - 40.., 199_990..200_010u64];
        prop_oneof![
            prop::collection::vec(prop_oneof![0..24u8, any::<u8>()], 0..3),
            huge.prop_map(|number| [&[0xff][..], &number.to_le_bytes()].concat()),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default()
        })]

        #[test]
        fn no_header_gives_more_than_the_archive_holds_or_blames_the_host(
            changes in prop::collection::vec((0..SOUND.len() - 2, piece()), 1..3),
        ) {
            let mut header = SOUND.to_vec();
            changes.into_iter().for_each(|(at, piece)| drop(header.splice(at..=at, piece)));
            let Header { blocks, parts, .. } = header::parse(&header).unwrap_or_default();
            for part in parts {
                prop_assert!(part.offset + part.size <= blocks[part.block].size);
            }
            let listed = list(&header, &mut budget());
            prop_assert!(!matches!(listed, Err(LoadError::Unreadable(_))));
            let files = listed.unwrap_or_default();
            let read: usize = files.iter().filter_map(|it| Some(it.read().ok()?.len())).sum();
            prop_assert!(read <= 5 + header.len());
        }
    }
}
