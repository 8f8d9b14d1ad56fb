//! The digest of an image's contents. Times and inodes are left out, so two hosts agree on it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jaild_protocol::text::hex;
use sha2::{Digest, Sha256};

/// Covers the names, modes, bytes and link targets in a tree that nobody else can change.
pub fn of_tree(root: &Path) -> io::Result<String> {
    Ok(format!("sha256:{}", hex(&hash(root)?)))
}

fn hash(path: &Path) -> io::Result<[u8; 32]> {
    let found = fs::symlink_metadata(path)?;
    let mut hasher = Sha256::new_with_prefix((found.mode() & !0o7000).to_le_bytes());
    if found.is_dir() {
        let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        for name in names {
            hasher.update([name.as_encoded_bytes(), b"\0", &hash(&path.join(&name))?].concat());
        }
    } else if found.is_symlink() {
        hasher.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
    } else {
        let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
        while !file.fill_buf()?.is_empty() {
            hasher.update(file.buffer());
            file.consume(file.buffer().len());
        }
    }
    Ok(hasher.finalize().into())
}
