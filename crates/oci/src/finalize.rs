//! Checks the tree that the unpacker left, trusting none of it, and completes the image.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Error, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use jaild_protocol::image::{COVERED, DIGEST, ENVIRONMENT, ROOT};
use rustix::process::{getegid, geteuid};

use super::digest;
use super::limits::{check_depth, check_totals, public_mode};
use super::staging::StagingDir;
use super::store::{INFO_FILE, ImageInfo};

struct Walk {
    info: ImageInfo,
    max_size: u64,
    /// The inodes with several names that have been counted.
    linked: HashSet<u64>,
}

pub fn finalize(stage: &StagingDir, max_size: u64) -> io::Result<ImageInfo> {
    let (image, root) = (stage.image(), stage.image().join(ROOT));
    take_ownership(&stage.scratch())?;
    set_mode(&stage.scratch(), 0o700)?;
    let mut walk = Walk { info: ImageInfo::default(), max_size, linked: HashSet::new() };
    walk.visit(&image, 0)?;
    let is = |path: &Path, kind: fn(&fs::Metadata) -> bool| {
        fs::symlink_metadata(path).is_ok_and(|found| kind(&found))
    };
    if !is(&image, fs::Metadata::is_dir)
        || !is(&root, fs::Metadata::is_dir)
        || !is(&image.join(ENVIRONMENT), fs::Metadata::is_file)
    {
        return Err(Error::other("the unpacker left no root file system"));
    }
    if fs::read_dir(&root)?.next().is_none() {
        return Err(Error::other("it holds no files"));
    }
    match fs::create_dir(root.join("etc")) {
        Err(_) if is(&root.join("etc"), fs::Metadata::is_dir) => {}
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Error::other("its /etc is a link or a file: make it a folder"));
        }
        made => made?,
    }
    for path in COVERED.map(|name| root.join(name)) {
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_file() => continue,
            Ok(found) if found.is_dir() => fs::remove_dir_all(&path)?,
            Ok(_) => fs::remove_file(&path)?,
            Err(_) => {}
        }
        File::create_new(path)?;
    }
    let digest = digest::of_tree(&image)?;
    File::create_new(image.join(DIGEST))?.write_all(digest.as_bytes())?;
    let imported = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let info = ImageInfo { imported, ..walk.info };
    serde_json::to_writer(File::create_new(image.join(INFO_FILE))?, &info)?;
    Ok(info)
}

impl Walk {
    /// Takes ownership of a folder before listing it, so that no name in it can change meanwhile.
    fn visit(&mut self, path: &Path, level: usize) -> io::Result<()> {
        take_ownership(path)?;
        let found = fs::symlink_metadata(path)?;
        // The first two levels are the image's folder, and the root and variables in it.
        if let Some(depth) = level.checked_sub(1).filter(|depth| *depth > 0) {
            self.info.entries += 1;
            if found.is_file() && (found.nlink() == 1 || self.linked.insert(found.ino())) {
                self.info.size = self.info.size.saturating_add(found.len());
            }
            check_depth(depth)?;
            check_totals(self.info.size, self.info.entries, self.max_size)?;
        }
        if found.is_dir() {
            set_mode(path, 0o755)?;
            fs::read_dir(path)?.try_for_each(|entry| self.visit(&entry?.path(), level + 1))
        } else if found.is_file() {
            set_mode(path, public_mode(found.mode()))
        } else if found.is_symlink() {
            Ok(())
        } else {
            fs::remove_file(path)
        }
    }
}

fn take_ownership(path: &Path) -> io::Result<()> {
    lchown(path, Some(geteuid().as_raw()), Some(getegid().as_raw()))
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}
