//! A package's files on disk, wherever they came from and however they were saved.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::units::{KIB, MIB};

use crate::scratch::Scratch;
use crate::ungradable::unreadable;
use crate::validator::open;
use crate::{Ungradable, intake};

pub const MANIFEST: &str = "problem.yaml";
const MAX_SETTINGS: u64 = MIB;
/// How much of a data file tells how it was saved.
const HEAD: u64 = 64 * KIB;

#[derive(Debug)]
pub struct Package {
    root: PathBuf,
    /// That of its folder or archive.
    pub name: String,
    /// Holds an archive's contents, and the data files that had to be converted.
    scratch: Scratch,
}

pub fn is_package(path: &Path) -> bool {
    let is_archive =
        |end: &std::ffi::OsStr| ["zip", "kpp"].iter().any(|known| end.eq_ignore_ascii_case(known));
    find_root(path).is_some() || path.is_file() && path.extension().is_some_and(is_archive)
}

/// The folder with the manifest: this one, or the one that it wraps.
fn find_root(folder: &Path) -> Option<PathBuf> {
    let has_manifest = |folder: &PathBuf| in_any_case(folder, MANIFEST).is_file();
    let wrapped = || match names_in(folder).ok()?.as_slice() {
        [only] => Some(folder.join(only)).filter(has_manifest),
        _ => None,
    };
    Some(folder.to_owned()).filter(has_manifest).or_else(wrapped)
}

fn in_any_case(folder: &Path, name: &str) -> PathBuf {
    let exact = folder.join(name);
    if exact.exists() {
        return exact;
    }
    let mut names = names_in(folder).into_iter().flatten();
    names.find(|found| found.eq_ignore_ascii_case(name)).map_or(exact, |found| folder.join(found))
}

/// Sorted, and without those that the format ignores.
fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let mut names: Vec<_> =
        fs::read_dir(folder)?.map(|it| it.map(name)).collect::<Result<_, _>>()?;
    names.retain(|name| !name.starts_with(['.', '-']) && name != "__MACOSX");
    names.sort();
    Ok(names)
}

fn unwritable(error: std::io::Error) -> Ungradable {
    file_refusal("write the package's data to the temporary folder", error).into()
}

impl Package {
    pub fn open(path: &Path) -> Result<Self, Ungradable> {
        let scratch = Scratch::new("jailctl-package-").map_err(unwritable)?;
        let whole = fs::canonicalize(path).map_err(unreadable(path))?;
        let mut folder = whole.clone();
        if whole.is_file() {
            folder = scratch.path().join("unpacked");
            for (name, file) in intake::unpack_package(path).map_err(Ungradable::Assignment)?.files
            {
                scratch.change(|| write(&folder.join(name), &file.bytes, file.executable))?;
            }
        }
        let root = find_root(&folder).ok_or_else(|| {
            let path = quoted_path(path);
            Ungradable::Assignment(format!(
                "{path} has no {MANIFEST}: give an ICPC problem package"
            ))
        })?;
        let name = whole.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { root, name, scratch })
    }

    /// The temporary files, which last as long as this does.
    pub fn into_scratch(self) -> Scratch {
        self.scratch
    }

    /// Where `name` is, in any letter case.
    pub fn path(&self, name: &str) -> PathBuf {
        name.split('/').fold(self.root.clone(), |folder, part| in_any_case(&folder, part))
    }

    /// The names in a folder. One that is absent has none.
    pub fn list(&self, folder: &str) -> Result<Vec<String>, Ungradable> {
        let path = self.path(folder);
        if path.is_dir() { Ok(names_in(&path).map_err(unreadable(&path))?) } else { Ok(Vec::new()) }
    }

    /// A file of settings, if it is there.
    pub fn text(&self, name: &str) -> Result<Option<String>, Ungradable> {
        let path = self.path(name);
        if !path.is_file() {
            return Ok(None);
        }
        match head(&path, MAX_SETTINGS + 1)? {
            bytes if bytes.len() as u64 <= MAX_SETTINGS => Ok(Some(decode_file(&bytes))),
            _ => Err(Ungradable::Assignment(format!(
                "{} is too large: keep it within 1 MB",
                quoted(name)
            ))),
        }
    }

    /// An input or answer file, or else a plain copy of it if it was saved on Windows.
    pub fn data_file(&self, name: &str) -> Result<PathBuf, Ungradable> {
        let path = self.path(name);
        let head = head(&path, HEAD)?;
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

fn head(path: &Path, size: u64) -> Result<Vec<u8>, Ungradable> {
    let mut bytes = Vec::new();
    open(path)?.take(size).read_to_end(&mut bytes).map_err(unreadable(path))?;
    Ok(bytes)
}

fn write(path: &Path, bytes: &[u8], executable: bool) -> Result<(), Ungradable> {
    let mode = Permissions::from_mode(if executable { 0o700 } else { 0o600 });
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, bytes))
        .and_then(|()| fs::set_permissions(path, mode))
        .map_err(unwritable)
}
