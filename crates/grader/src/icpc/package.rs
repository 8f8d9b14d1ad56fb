//! A package's files on disk, wherever they came from and however they were saved.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::units::{KIB, MIB};

use crate::files::{join_any_case, names_in, read_start, unreadable};
use crate::scratch::Scratch;
use crate::{Result, Ungradable, intake};

pub const MANIFEST: &str = "problem.yaml";
const MAX_SETTINGS: u64 = MIB;
/// How much of a data file tells how it was saved.
const HEAD: u64 = 64 * KIB;

#[derive(Debug)]
pub struct Package {
    root: PathBuf,
    /// The name of the package's folder or archive.
    pub name: String,
    /// Holds an archive's contents, and the data files that had to be converted.
    pub scratch: Scratch,
}

pub fn is_package(path: &Path) -> bool {
    let is_archive =
        |end: &std::ffi::OsStr| ["zip", "kpp"].iter().any(|known| end.eq_ignore_ascii_case(known));
    find_root(path).is_some() || path.is_file() && path.extension().is_some_and(is_archive)
}

/// The folder that holds the manifest: `folder` itself, or its only entry.
fn find_root(folder: &Path) -> Option<PathBuf> {
    let has_manifest = |folder: &PathBuf| join_any_case(folder, MANIFEST).is_file();
    let wrapped = || match names_in(folder, is_ignored).ok()?.as_slice() {
        [(_, only)] => Some(only.clone()).filter(has_manifest),
        _ => None,
    };
    Some(folder.to_owned()).filter(has_manifest).or_else(wrapped)
}

/// The names that the format ignores.
fn is_ignored(name: &str) -> bool {
    name.starts_with(['.', '-']) || name == "__MACOSX"
}

fn unwritable(error: std::io::Error) -> Ungradable {
    file_refusal("write the package's data to the temporary folder", error).into()
}

impl Package {
    pub fn open(path: &Path) -> Result<Self> {
        let scratch = Scratch::new("jailctl-package-").map_err(unwritable)?;
        let whole = fs::canonicalize(path).map_err(unreadable(path))?;
        let mut folder = whole.clone();
        if whole.is_file() {
            folder = scratch.path().join("unpacked");
            let unpacked = intake::unpack_package(path).map_err(Ungradable::Assignment)?;
            for (name, file) in unpacked.files {
                scratch.change(|| write(&folder.join(name), &file.bytes, file.executable))?;
            }
        }
        let root = find_root(&folder).ok_or_else(|| {
            let cause =
                format!("{} has no {MANIFEST}: give an ICPC problem package", quoted_path(path));
            Ungradable::Assignment(cause)
        })?;
        let name = whole.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { root, name, scratch })
    }

    /// Where `name` is, in any letter case.
    pub fn path(&self, name: &str) -> PathBuf {
        join_any_case(&self.root, name)
    }

    /// The names in a folder, sorted. A missing folder has none.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.path(folder);
        let names = if path.is_dir() { names_in(&path, is_ignored)? } else { Vec::new() };
        Ok(names.into_iter().map(|(name, _)| name).collect())
    }

    /// A file of settings, if it is there.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let path = self.path(name);
        if !path.is_file() {
            return Ok(None);
        }
        let bytes = read_start(&path, MAX_SETTINGS + 1)?;
        if bytes.len() as u64 > MAX_SETTINGS {
            let cause = format!("{} is too large: keep it within 1 MB", quoted(name));
            return Err(Ungradable::Assignment(cause));
        }
        Ok(Some(decode_file(&bytes)))
    }

    /// An input or answer file, or else a plain copy of it if it was saved on Windows.
    pub fn data_file(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        let head = read_start(&path, HEAD)?;
        let marks: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
        let is_marked = marks.iter().any(|mark| head.starts_with(mark));
        let first_line = head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        if !is_marked && !first_line.ends_with(b"\r\n") {
            return Ok(path);
        }
        let text = decode_file(&fs::read(&path).map_err(unreadable(&path))?);
        if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Ok(path);
        }
        let copy = self.scratch.path().join("plain").join(name);
        self.scratch.change(|| write(&copy, text.replace("\r\n", "\n").as_bytes(), false))?;
        Ok(copy)
    }
}

fn write(path: &Path, bytes: &[u8], executable: bool) -> Result<()> {
    let mode = Permissions::from_mode(if executable { 0o700 } else { 0o600 });
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, bytes))
        .and_then(|()| fs::set_permissions(path, mode))
        .map_err(unwritable)
}
