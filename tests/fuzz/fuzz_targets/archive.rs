//! No upload crashes the grader, passes the limit on its size, or is blamed on the host.

#![no_main]

use jaild_grader::intake::{Bulk, Listing, LoadError};

/// Gives a 7z's header the right checksums, which a fuzzer would not guess. It runs to the file's end.
fn seal(archive: &mut [u8]) -> Option<()> {
    let (signature, rest) =
        archive.split_at_mut_checked(32).filter(|it| it.0.starts_with(b"7z"))?;
    let offset = u64::from_le_bytes(signature[12..20].try_into().ok()?);
    let header = rest.get(offset as usize..)?;
    signature[20..28].copy_from_slice(&(header.len() as u64).to_le_bytes());
    signature[28..].copy_from_slice(&rawzip::crc32(header).to_le_bytes());
    let crc = rawzip::crc32(&signature[12..]);
    signature[8..12].copy_from_slice(&crc.to_le_bytes());
    Some(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut archive = input.to_vec();
    seal(&mut archive);
    // The first bytes decide the format, whatever the ending.
    let file = tempfile::NamedTempFile::with_suffix(".zip").unwrap();
    std::fs::write(&file, archive).unwrap();
    let submissions = &[file.path().into()];
    let class = Listing { submissions, bulk: Bulk::Never, ..Listing::default() }.list().unwrap();
    match class[0].load() {
        Ok(work) => {
            assert!(work.files.values().map(|it| it.bytes.len()).sum::<usize>() <= 16 << 20)
        }
        Err(error) => assert!(!matches!(error, LoadError::Unreadable(_)), "{error}"),
    }
});
