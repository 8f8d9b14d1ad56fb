//! A process's mappings, as `/proc/self/maps` and `smaps` list them.

use std::io;
use std::ops::Range;

pub const READ: i32 = 1;
pub const WRITE: i32 = 2;
pub const EXECUTE: i32 = 4;

#[derive(Debug, Clone, PartialEq)]
pub struct Mapping<'a> {
    pub range: Range<usize>,
    pub protection: i32,
    pub is_shared: bool,
    pub offset: usize,
    pub inode: u64,
    /// A path, a name in brackets, or nothing.
    pub name: &'a str,
    /// A fork would get it empty. Generators of random numbers keep their state in such memory.
    pub is_wiped: bool,
}

pub fn parse(text: &str) -> io::Result<Vec<Mapping<'_>>> {
    let mut mappings: Vec<Mapping> = Vec::new();
    for line in text.lines() {
        if let (Some(flags), Some(last)) = (line.strip_prefix("VmFlags:"), mappings.last_mut()) {
            last.is_wiped = flags.split(' ').any(|flag| flag == "wf");
        } else if !line.starts_with(char::is_uppercase) {
            let unknown = || io::Error::other(format!("can't read the mapping {line:?}"));
            mappings.push(parse_line(line).ok_or_else(unknown)?);
        }
    }
    Ok(mappings)
}

fn parse_line(line: &str) -> Option<Mapping<'_>> {
    let hex = |text| usize::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let ((start, end), rights) = (fields.next()?.split_once('-')?, fields.next()?);
    let bits = [('r', READ), ('w', WRITE), ('x', EXECUTE)];
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        protection: bits.iter().filter(|(letter, _)| rights.contains(*letter)).map(|it| it.1).sum(),
        is_shared: rights.ends_with('s'),
        offset: hex(fields.next()?)?,
        inode: fields.nth(1)?.parse().ok()?,
        name: fields.next().unwrap_or_default().trim_start(),
        is_wiped: false,
    })
}

/// The parts of `range` that none of `holes` covers. Those are in order, and don't overlap.
pub fn without(
    range: Range<usize>,
    holes: impl Iterator<Item = Range<usize>>,
) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), range.start);
    for hole in holes.filter(|hole| !hole.is_empty() && overlap(hole, &range)) {
        parts.push(start..hole.start);
        start = hole.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| !part.is_empty());
    parts
}

pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn smaps_gives_each_mapping_with_its_flags() {
        let text = "1000-3000 r-xs 00002000 fe:00 77      /usr/a b.so\nSize:  8 kB\nVmFlags: rd ex \n\
                    f000-10000 rw-p 00000000 00:00 0 \nVmFlags: rd wr wf dp \n";
        let [file, wiped] = <[_; 2]>::try_from(parse(text).unwrap()).unwrap();
        assert_eq!((file.range, file.protection, file.offset), (0x1000..0x3000, 5, 0x2000));
        assert_eq!((file.name, file.inode, file.is_shared), ("/usr/a b.so", 77, true));
        assert_eq!((file.is_wiped, wiped.is_wiped, wiped.name), (false, true, ""));
        assert!(parse("1000 rw-p").is_err());
    }

    proptest! {
        #[test]
        fn holes_take_exactly_their_own_addresses(
            edges in prop::collection::btree_set(0..40usize, 0..9), start in 0..40usize, end in 0..40usize
        ) {
            let edges = Vec::from_iter(edges);
            let holes = || edges.chunks_exact(2).map(|pair| pair[0]..pair[1]);
            let left = (start..end).filter(|at| !holes().any(|hole| hole.contains(at)));
            prop_assert!(without(start..end, holes()).into_iter().flatten().eq(left));
        }
    }
}
