//! The assignment's files, found in any letter case and read however they were saved.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::name;
use jaild_protocol::text::quoted;
use jaild_protocol::units::{GIB, format_size};

use crate::{SubmittedFile, ungradable};

/// All that is read is held in memory.
const MAX_BYTES: u64 = GIB;
const MAX_FILES: usize = 100_000;

pub struct Folder {
    pub root: PathBuf,
    /// By path, and whether the bytes were kept as they are.
    read: BTreeMap<(PathBuf, bool), SubmittedFile>,
    room: u64,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), read: BTreeMap::new(), room: MAX_BYTES }
    }

    /// The path of `name`, where an exact spelling goes before any other.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
        parts.into_iter().try_fold(self.root.clone(), |folder, part| {
            let is_alike = |path: &PathBuf| {
                let own = path.file_name().unwrap_or_default().to_string_lossy();
                own.to_lowercase() == part.to_lowercase()
            };
            Some(folder.join(part)).filter(|exact| exact.symlink_metadata().is_ok()).or_else(|| {
                fs::read_dir(&folder).ok()?.flatten().map(|it| it.path()).filter(is_alike).min()
            })
        })
    }

    pub fn need(&self, name: &str) -> Result<PathBuf, String> {
        self.find(name).filter(|path| *path != self.root && !name.starts_with('/')).ok_or_else(
            || {
                let (name, root) = (quoted(name), quoted_path(&self.root));
                format!("there is no {name} in {root}: add it, or give its path from that folder")
            },
        )
    }

    pub fn read(&mut self, path: &Path, keep_bytes: bool) -> Result<SubmittedFile, String> {
        let key = (path.to_owned(), keep_bytes);
        if let Some(known) = self.read.get(&key) {
            return Ok(known.clone());
        }
        let found = path.metadata().map_err(|error| unreadable(path, error))?;
        if !found.is_file() {
            return Err(format!("{} is not a regular file: name a file", quoted_path(path)));
        }
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(self.room + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(path, error))?;
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(|| {
            let (path, most) = (quoted_path(path), format_size(MAX_BYTES));
            format!("with {path}, the assignment is larger than {most}: use smaller cases")
        })?;
        let executable = found.permissions().mode() & 0o111 != 0;
        let file = SubmittedFile { bytes: bytes.into(), executable };
        let file = if keep_bytes { file } else { file.as_on_unix() };
        self.read.insert(key, file.clone());
        Ok(file)
    }
}

/// The files at or below `path`, each with the rest of its path, which is empty or starts with `/`.
/// What an editor or a file manager leaves behind is skipped.
pub fn files_below(path: &Path) -> Result<Vec<(String, PathBuf)>, String> {
    let (mut files, mut waiting, mut seen) =
        (Vec::new(), vec![(String::new(), path.to_owned())], 0);
    while let Some((rest, place)) = waiting.pop() {
        seen += 1;
        if seen > MAX_FILES || rest.matches('/').count() > name::MAX_DEPTH {
            return Err(format!(
                "{} has more than {MAX_FILES} files or {} levels: look for a link that loops",
                quoted_path(path),
                name::MAX_DEPTH
            ));
        }
        if !place.is_dir() {
            files.push((rest, place));
            continue;
        }
        for entry in fs::read_dir(&place).map_err(|error| unreadable(&place, error))? {
            let entry = entry.map_err(|error| unreadable(&place, error))?;
            let own = entry.file_name().to_string_lossy().into_owned();
            if !is_litter(&own) {
                waiting.push((format!("{rest}/{own}"), entry.path()));
            }
        }
    }
    files.sort();
    Ok(files)
}

pub fn is_litter(name: &str) -> bool {
    const FOLDERS: [&str; 5] =
        ["__MACOSX", "__pycache__", ".git", ".pytest_cache", ".ipynb_checkpoints"];
    FOLDERS.contains(&name)
        || matches!(name, ".DS_Store" | "Thumbs.db" | "desktop.ini")
        || name.starts_with("._")
        || name.starts_with(".#")
        || name.ends_with('~')
}

pub fn unreadable(path: &Path, error: std::io::Error) -> String {
    ungradable::unreadable(path)(error).message
}
