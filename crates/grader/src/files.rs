//! Finds and reads the files of an assignment or a problem package.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::units::format_size;
use jaild_protocol::{Job, Refusal, name};
use jaild_toolchain::SourceFile;

use crate::{Result, Submission, SubmittedFile, Ungradable};

const MAX_FILES: usize = 100_000;

/// Reads whole files into memory, up to a total size.
pub struct BoundedReader {
    /// What an error calls the files, such as "the assignment".
    subject: &'static str,
    limit: u64,
    used: u64,
}

impl BoundedReader {
    pub fn new(subject: &'static str, limit: u64) -> Self {
        Self { subject, limit, used: 0 }
    }

    pub fn read(&mut self, path: &Path) -> Result<SubmittedFile> {
        let (metadata, shown) = (path.metadata().map_err(unreadable(path))?, quoted_path(path));
        if !metadata.is_file() {
            let cause = format!("{shown} is not a regular file: name a file");
            return Err(Ungradable::Assignment(cause));
        }
        let bytes = read_start(path, self.limit.saturating_sub(self.used) + 1)?;
        self.count(path, bytes.len() as u64)?;
        let executable = metadata.permissions().mode() & 0o111 != 0;
        Ok(SubmittedFile { bytes: bytes.into(), executable })
    }

    /// Counts a file against the limit.
    pub fn count(&mut self, path: &Path, size: u64) -> Result<()> {
        self.used += size;
        if self.used > self.limit {
            let (subject, limit) = (self.subject, format_size(self.limit));
            let shown = quoted_path(path);
            let cause =
                format!("with {shown}, {subject} is larger than {limit}: use smaller files");
            return Err(Ungradable::Assignment(cause));
        }
        Ok(())
    }
}

/// Reads one of the instructor's programs: a file, or a folder without its dot files.
pub fn read_program(path: &Path) -> Result<Submission> {
    let paths = files_below(path, |name| name.starts_with('.'))?;
    if paths.len() > Job::MAX_FILES {
        let (path, limit) = (quoted_path(path), Job::MAX_FILES);
        let cause = format!("{path} is too large for a program: keep it within {limit} files");
        return Err(Ungradable::Assignment(cause));
    }
    let mut reader = BoundedReader::new("the program", SourceFile::MAX_TOTAL);
    let read = |(suffix, path): (String, PathBuf)| {
        let name = suffix.strip_prefix('/').map_or_else(|| file_name(&path), String::from);
        reader.read(&path).map(|file| (name, file))
    };
    Ok(Submission { files: paths.into_iter().map(read).collect::<Result<_, _>>()? })
}

/// The first `size` bytes of a file, or all of a shorter one.
pub fn read_start(path: &Path, size: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(size).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(unreadable(path))
}

/// The files at or below `path`, sorted. Each comes with the rest of its path, which is empty or
/// starts with `/`.
pub fn files_below(path: &Path, is_skipped: fn(&str) -> bool) -> Result<Vec<(String, PathBuf)>> {
    let (mut files, mut stack) = (Vec::new(), vec![(String::new(), path.to_owned())]);
    for count in 1.. {
        let Some((suffix, next)) = stack.pop() else { break };
        if count > MAX_FILES || suffix.matches('/').count() > name::MAX_DEPTH {
            return Err(Ungradable::Assignment(format!(
                "{} has more than {MAX_FILES} files or {} levels: look for a link that loops",
                quoted_path(path),
                name::MAX_DEPTH
            )));
        }
        if next.is_dir() {
            let names = names_in(&next, is_skipped)?.into_iter();
            stack.extend(names.map(|(name, path)| (format!("{suffix}/{name}"), path)));
        } else {
            files.push((suffix, next));
        }
    }
    files.sort();
    Ok(files)
}

/// The entries of one folder, each with its path, sorted.
pub fn names_in(
    folder: &Path,
    is_skipped: fn(&str) -> bool,
) -> Result<Vec<(String, PathBuf)>, Refusal> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let paths = entries.map_err(unreadable(folder))?.into_iter().map(|entry| entry.path());
    let mut names = Vec::from_iter(paths.map(|path| (file_name(&path), path)));
    names.retain(|(name, _)| !is_skipped(name));
    names.sort();
    Ok(names)
}

/// Joins `name` to `root`. A part that does not exist as spelt is looked up in any letter case.
pub fn join_any_case(root: &Path, name: &str) -> PathBuf {
    name.split('/').fold(root.into(), |folder, part| {
        let exact = folder.join(part);
        if exact.symlink_metadata().is_ok() {
            return exact;
        }
        let wanted = part.to_lowercase();
        let names = fs::read_dir(&folder).into_iter().flatten().flatten().map(|it| it.file_name());
        let alike = names.filter(|name| name.to_string_lossy().to_lowercase() == wanted);
        alike.min().map_or(exact, |name| folder.join(name))
    })
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// For `map_err`, when reading one of the assignment's files.
pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> Refusal {
    move |error| file_refusal(&format!("read {}", quoted_path(path)), error)
}

/// Whether an editor, a file manager or a tool left this file behind.
pub fn is_junk(name: &str) -> bool {
    const FOLDERS: [&str; 5] =
        ["__MACOSX", "__pycache__", ".git", ".pytest_cache", ".ipynb_checkpoints"];
    FOLDERS.contains(&name)
        || matches!(name, ".DS_Store" | "Thumbs.db" | "desktop.ini")
        || name.starts_with("._")
        || name.starts_with(".#")
        || name.ends_with('~')
}
