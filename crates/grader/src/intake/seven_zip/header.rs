//! A 7z's list of blocks and files, as 7-Zip's `7zFormat.txt` describes it.
//!
//! The 7z crates that build on our Rust allocate whatever a header claims, so one upload could end
//! a class's run. Here every count has a limit.

use std::io::{self, Result};

use crate::intake::error::unsupported;
use crate::intake::names::MAX_READ;

const MAX_FILES: u64 = 200_000;
const MAX_BLOCKS: u64 = 50_000;
/// The most coders of a block, and the most inputs of a coder.
const MAX_CODERS: u64 = 4;

const END: u8 = 0;
const HEADER: u8 = 1;
const STREAMS: u8 = 4;
const FILES: u8 = 5;
const PACK_INFO: u8 = 6;
const UNPACK_INFO: u8 = 7;
const PARTS_INFO: u8 = 8;
const SIZES: u8 = 9;
const CRCS: u8 = 10;
const BLOCKS: u8 = 11;
const UNPACKED_SIZES: u8 = 12;
const PART_COUNTS: u8 = 13;
const EMPTY_STREAMS: u8 = 14;
const EMPTY_FILES: u8 = 15;
const NAMES: u8 = 17;
const ATTRIBUTES: u8 = 21;
const PACKED_HEADER: u8 = 23;

#[derive(Default)]
pub struct Header {
    pub blocks: Vec<Block>,
    /// One for each file that has bytes, in their order.
    pub parts: Vec<Part>,
    pub files: Vec<File>,
}

/// Files that are compressed together.
#[derive(Default)]
pub struct Block {
    pub offset: u64,
    pub packed_size: u64,
    pub size: u64,
    pub crc: Option<u32>,
    /// The steps from the packed bytes to the files. None if a step has several inputs.
    pub chain: Option<Vec<Coder>>,
}

#[derive(Clone)]
pub struct Coder {
    pub method: Vec<u8>,
    pub properties: Vec<u8>,
    pub size: u64,
}

pub struct Part {
    pub block: usize,
    pub offset: u64,
    pub size: u64,
    pub crc: Option<u32>,
}

#[derive(Clone, Default)]
pub struct File {
    pub name: String,
    pub has_bytes: bool,
    pub is_folder: bool,
    pub attributes: u32,
}

/// A block's coders, and how they are joined.
struct Wiring {
    coders: Vec<Coder>,
    /// Each input that another coder's output feeds, with that coder.
    joints: Vec<(usize, usize)>,
    packed_streams: usize,
}

pub fn malformed() -> io::Error {
    io::Error::other("its list of files is malformed")
}

/// The offset, size and checksum of the header.
pub fn place(signature: &[u8]) -> Result<(u64, u64, u32)> {
    let mut input = Input(signature);
    input.bytes(8)?;
    if u32::from_le_bytes(input.array()?) != rawzip::crc32(input.0) {
        return Err(malformed());
    }
    let (offset, size) = (u64::from_le_bytes(input.array()?), u64::from_le_bytes(input.array()?));
    Ok((offset, size, u32::from_le_bytes(input.array()?)))
}

/// The block that holds the real header, if this one only points to it.
pub fn packed(header: &[u8]) -> Result<Option<Block>> {
    let mut input = Input(header);
    if !input.has(PACKED_HEADER) {
        return Ok(None);
    }
    input.streams()?.blocks.into_iter().next().map(Some).ok_or_else(malformed)
}

pub fn parse(header: &[u8]) -> Result<Header> {
    let mut input = Input(header);
    if header.is_empty() {
        return Ok(Header::default());
    }
    input.expect(HEADER)?;
    let streams = if input.has(STREAMS) { input.streams()? } else { Header::default() };
    let files = if input.has(FILES) { input.files()? } else { Vec::new() };
    input.expect(END).map(|()| Header { files, ..streams })
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        let (bytes, rest) = self.0.split_at_checked(count).ok_or_else(malformed)?;
        self.0 = rest;
        Ok(bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| malformed())
    }

    fn has(&mut self, tag: u8) -> bool {
        self.0.first() == Some(&tag) && self.bytes(1).is_ok()
    }

    fn expect(&mut self, tag: u8) -> Result<()> {
        self.has(tag).then_some(()).ok_or_else(malformed)
    }

    /// The first byte's leading ones count the bytes that follow, and its other bits come on top.
    fn number(&mut self) -> Result<u64> {
        let [first] = self.array()?;
        let extra = first.leading_ones();
        let top = u64::from(first) & (0x7f >> extra);
        Ok(self.bytes(extra as usize)?.iter().rfold(top, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    fn count(&mut self, most: u64) -> Result<usize> {
        match self.number()? {
            count if count <= most => Ok(count as usize),
            _ => Err(unsupported("its list of files is too long")),
        }
    }

    fn bits(&mut self, count: usize) -> Result<Vec<bool>> {
        let bytes = self.bytes(count.div_ceil(8))?;
        Ok((0..count).map(|at| bytes[at / 8] & (0x80 >> (at % 8)) != 0).collect())
    }

    fn defined(&mut self, count: usize) -> Result<Vec<bool>> {
        if self.array()? == [0] { self.bits(count) } else { Ok(vec![true; count]) }
    }

    fn words(&mut self, defined: Vec<bool>) -> Result<Vec<Option<u32>>> {
        let word = |is_there: bool| is_there.then(|| self.array().map(u32::from_le_bytes));
        defined.into_iter().map(word).map(Option::transpose).collect()
    }

    fn crcs(&mut self, count: usize) -> Result<Vec<Option<u32>>> {
        let defined = if self.has(CRCS) { self.defined(count)? } else { vec![false; count] };
        self.words(defined)
    }

    fn streams(&mut self) -> Result<Header> {
        if self.has(END) {
            return Ok(Header::default());
        }
        self.expect(PACK_INFO)?;
        let (mut offset, count) = (self.number()?, self.count(MAX_BLOCKS)?);
        self.expect(SIZES)?;
        let sizes = (0..count).map(|_| self.number()).collect::<Result<Vec<_>>>()?;
        self.crcs(count)?;
        [END, UNPACK_INFO, BLOCKS].into_iter().try_for_each(|tag| self.expect(tag))?;
        let count = self.count(MAX_BLOCKS)?;
        self.expect(0)?;
        let wirings = (0..count).map(|_| self.wiring()).collect::<Result<Vec<_>>>()?;
        self.expect(UNPACKED_SIZES)?;
        let (mut blocks, mut sizes) = (Vec::new(), sizes.into_iter());
        for mut wiring in wirings {
            for coder in &mut wiring.coders {
                coder.size = self.number()?;
            }
            let own = sizes.by_ref().take(wiring.packed_streams);
            let packed_size = own.fold(0, u64::saturating_add);
            blocks.push(Block { offset, packed_size, ..wiring.block()? });
            offset = offset.saturating_add(packed_size);
        }
        for (block, crc) in blocks.iter_mut().zip(self.crcs(count)?) {
            block.crc = crc;
        }
        self.expect(END)?;
        let parts =
            if self.has(PARTS_INFO) { self.parts(&blocks) } else { Input(&[END]).parts(&blocks) }?;
        self.expect(END).map(|()| Header { blocks, parts, files: Vec::new() })
    }

    fn wiring(&mut self) -> Result<Wiring> {
        let (mut coders, mut inputs) = (Vec::new(), 0);
        for _ in 0..self.count(MAX_CODERS)? {
            let [flags] = self.array()?;
            let method = self.bytes(usize::from(flags & 0xf))?.into();
            if flags & 0x10 == 0 {
                inputs += 1;
            } else {
                inputs += self.count(MAX_CODERS)?;
                self.expect(1)?;
            }
            let length = if flags & 0x20 == 0 { 0 } else { self.count(64)? };
            coders.push(Coder { method, properties: self.bytes(length)?.into(), size: 0 });
        }
        let joint = |_| Ok((self.count(64)?, self.count(64)?));
        let joints = (1..coders.len()).map(joint).collect::<Result<Vec<_>>>()?;
        let packed_streams = inputs.checked_sub(joints.len()).ok_or_else(malformed)?;
        if packed_streams > 1 {
            (0..packed_streams).try_for_each(|_| self.number().map(drop))?;
        }
        Ok(Wiring { coders, joints, packed_streams })
    }

    fn parts(&mut self, blocks: &[Block]) -> Result<Vec<Part>> {
        let (mut counts, mut room) = (vec![1; blocks.len()], MAX_FILES);
        if self.has(PART_COUNTS) {
            for count in &mut counts {
                *count = self.count(room)?;
                room -= *count as u64;
            }
        }
        self.has(SIZES);
        let mut parts = Vec::new();
        for (index, (block, count)) in blocks.iter().zip(counts).enumerate() {
            let mut offset = 0;
            for left in (0..count).rev() {
                let rest = block.size - offset;
                let size = if left == 0 { rest } else { self.number()? };
                if size > rest {
                    return Err(malformed());
                }
                parts.push(Part {
                    block: index,
                    offset,
                    size,
                    crc: block.crc.filter(|_| count == 1),
                });
                offset += size;
            }
        }
        let crcs = self.crcs(parts.iter().filter(|part| part.crc.is_none()).count())?;
        for (part, crc) in parts.iter_mut().filter(|part| part.crc.is_none()).zip(crcs) {
            part.crc = crc;
        }
        self.expect(END).map(|()| parts)
    }

    fn files(&mut self) -> Result<Vec<File>> {
        let count = self.count(MAX_FILES)?;
        let (mut files, mut seen) =
            (vec![File { has_bytes: true, ..File::default() }; count], Vec::new());
        while !self.has(END) {
            let ([tag], length) = (self.array()?, self.count(u32::MAX.into())?);
            let mut field = Input(self.bytes(length)?);
            // A repeated field would cost a pass over all files each time.
            if seen.contains(&tag) {
                continue;
            }
            seen.push(tag);
            match tag {
                EMPTY_STREAMS => {
                    for (file, is_empty) in files.iter_mut().zip(field.bits(count)?) {
                        (file.has_bytes, file.is_folder) = (!is_empty, is_empty);
                    }
                }
                EMPTY_FILES => {
                    let empty = Vec::from_iter(files.iter_mut().filter(|file| !file.has_bytes));
                    for (is_file, file) in field.bits(empty.len())?.into_iter().zip(empty) {
                        file.is_folder = !is_file;
                    }
                }
                NAMES => {
                    field.expect(0)?;
                    let mut units =
                        field.0.chunks_exact(2).map(|it| u16::from_le_bytes([it[0], it[1]]));
                    for file in &mut files {
                        let mut name = units.by_ref().take_while(|unit| *unit != 0);
                        let start = char::decode_utf16(name.by_ref().take(MAX_READ));
                        file.name = start.map(|it| it.unwrap_or('\u{fffd}')).collect();
                        name.for_each(drop);
                    }
                }
                ATTRIBUTES => {
                    let defined = field.defined(count)?;
                    field.expect(0)?;
                    for (file, attributes) in files.iter_mut().zip(field.words(defined)?) {
                        file.attributes = attributes.unwrap_or(0);
                    }
                }
                _ => {}
            }
        }
        Ok(files)
    }
}

impl Wiring {
    fn block(&self) -> Result<Block> {
        let is_last = |coder: &usize| self.joints.iter().all(|(_, from)| from != coder);
        let last = (0..self.coders.len()).find(is_last).ok_or_else(malformed)?;
        let before = |coder: &usize| Some(self.joints.iter().find(|(to, _)| to == coder)?.1);
        let steps = std::iter::successors(Some(last), before).take(self.coders.len());
        let chain: Option<Vec<_>> = steps.map(|step| self.coders.get(step).cloned()).collect();
        let chain = chain.filter(|_| self.packed_streams == 1);
        let chain = chain.map(|coders| coders.into_iter().rev().collect());
        Ok(Block { size: self.coders[last].size, chain, ..Block::default() })
    }
}
