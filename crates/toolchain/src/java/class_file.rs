//! Reads a class file (JVM specification, chapter 4) for its `main` method and the name of its
//! source file. A compiler's output is untrusted, so whatever is malformed gives None.

const MAGIC: &[u8] = b"\xca\xfe\xba\xbe";
const POOL_COUNT_AT: usize = 8;
const UTF8_TAG: u8 = 1;
const PUBLIC_STATIC: u16 = 0x0009;

pub struct ClassFile<'a> {
    bytes: &'a [u8],
    /// The constant pool, by index. Only UTF-8 constants are filled in.
    pool: Vec<&'a [u8]>,
    pool_end: usize,
    /// The offset of the pool index of the source file's name.
    source_file_at: Option<usize>,
    /// If there is a `main`, whether it is `public static` and takes arguments. Newer JVMs start
    /// other kinds too, and older ones explain what is wrong with them.
    pub main: Option<bool>,
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> ClassFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader { bytes, at: POOL_COUNT_AT };
        let pool = bytes.starts_with(MAGIC).then(|| reader.pool())??;
        let pool_end = reader.at;
        let text = |index: u16| pool.get(usize::from(index)).copied();
        reader.take(6)?;
        let interfaces = reader.u16()?;
        reader.take(2 * usize::from(interfaces))?;
        let mut main = None;
        // Fields, then methods. Only a method can have the descriptors below.
        for _ in 0..2 {
            for _ in 0..reader.u16()? {
                let (flags, name, kind) = (reader.u16()?, reader.u16()?, reader.u16()?);
                let takes_arguments = text(kind)? == b"([Ljava/lang/String;)V";
                if text(name)? == b"main" && (takes_arguments || text(kind)? == b"()V") {
                    let is_public_static =
                        takes_arguments && flags & PUBLIC_STATIC == PUBLIC_STATIC;
                    main = main.max(Some(is_public_static));
                }
                reader.attributes()?;
            }
        }
        let mut attributes = reader.attributes()?.into_iter();
        let source_file = attributes.find(|&(name, _)| text(name) == Some(b"SourceFile"));
        Some(Self { bytes, pool, pool_end, source_file_at: source_file.map(|(_, at)| at), main })
    }

    pub fn source_file(&self) -> Option<&'a str> {
        let index = Reader { bytes: self.bytes, at: self.source_file_at? }.u16()?;
        std::str::from_utf8(self.pool.get(usize::from(index))?).ok()
    }

    /// The name gets a new constant, since a string in the program may share the old one.
    pub fn with_source_file(&self, name: &str) -> Option<Vec<u8>> {
        // The format has an encoding of its own for characters beyond 16 bits.
        let name = name.replace(|c| c > '\u{ffff}', "?");
        let (at, index) = (self.source_file_at?, u16::try_from(self.pool.len()).ok()?);
        let mut bytes = self.bytes.to_vec();
        bytes.get_mut(at..at + 2)?.copy_from_slice(&index.to_be_bytes());
        bytes[POOL_COUNT_AT..][..2].copy_from_slice(&index.checked_add(1)?.to_be_bytes());
        let length = u16::try_from(name.len()).ok()?.to_be_bytes();
        let constant = [&[UTF8_TAG], &length[..], name.as_bytes()].concat();
        bytes.splice(self.pool_end..self.pool_end, constant);
        Some(bytes)
    }
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..)?.get(..count)?;
        self.at += count;
        Some(taken)
    }

    fn u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn pool(&mut self) -> Option<Vec<&'a [u8]>> {
        let count = usize::from(self.u16()?);
        let mut pool = vec![&[][..]];
        while pool.len() < count {
            let tag = self.take(1)?[0];
            let (size, slots) = match tag {
                UTF8_TAG => (usize::from(self.u16()?), 1),
                7 | 8 | 16 | 19 | 20 => (2, 1),
                15 => (3, 1),
                3 | 4 | 9..=12 | 17 | 18 => (4, 1),
                5 | 6 => (8, 2),
                _ => return None,
            };
            let contents = self.take(size)?;
            pool.extend(std::iter::repeat_n(if tag == UTF8_TAG { contents } else { &[] }, slots));
        }
        Some(pool)
    }

    /// Each attribute's name, and the offset of its contents.
    fn attributes(&mut self) -> Option<Vec<(u16, usize)>> {
        let count = self.u16()?;
        let read = |_| {
            let name = self.u16()?;
            let length = u32::from_be_bytes(self.take(4)?.try_into().ok()?);
            let start = self.at;
            self.take(length as usize).map(|_| (name, start))
        };
        (0..count).map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CLASS: &[u8] = b"\xca\xfe\xba\xbe\0\0\0\x3d\0\x07\
        \x01\0\x04main\x01\0\x16([Ljava/lang/String;)V\x05longlong\x01\0\x0aSourceFile\x01\0\x06A.java\
        \0\0\0\0\0\0\0\0\0\0\0\x01\0\x09\0\x01\0\x02\0\0\0\x01\0\x05\0\0\0\x02\0\x06";

    #[test]
    fn the_source_file_can_be_renamed() {
        let class = ClassFile::parse(CLASS).unwrap();
        assert_eq!(class.source_file(), Some("A.java"));
        let renamed = class.with_source_file("é 1.JAVA").unwrap();
        let class = ClassFile::parse(&renamed).unwrap();
        assert_eq!(class.source_file(), Some("é 1.JAVA"));
        assert_eq!(class.main, Some(true));
    }

    proptest! {
        #[test]
        fn a_cut_file_is_no_class_and_a_damaged_one_does_no_harm(at in 0..CLASS.len(), byte: u8) {
            prop_assert!(ClassFile::parse(&CLASS[..at]).is_none());
            let mut damaged = CLASS.to_vec();
            damaged[at] = byte;
            let renamed = ClassFile::parse(&damaged).and_then(|class| class.with_source_file("B"));
            prop_assert!(renamed.is_none_or(|bytes| bytes.len() == CLASS.len() + 4));
        }
    }
}
