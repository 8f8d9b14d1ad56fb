//! Reads the SOURCE arguments.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use jaild_protocol::Refusal;
use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::units::format_size;
use jaild_toolchain::SourceFile;

/// Each file is named by its path from the deepest folder that holds them all.
pub fn read(paths: &[PathBuf]) -> Result<Vec<SourceFile>, Refusal> {
    let absolutes: Vec<_> = paths.iter().map(|path| absolute(path)).collect::<Result<_, _>>()?;
    let holds_all = |folder: &&Path| absolutes.iter().all(|absolute| absolute.starts_with(folder));
    let Some(root) = absolutes.first().and_then(|first| first.ancestors().skip(1).find(holds_all))
    else {
        return Ok(Vec::new());
    };
    let mut sources: Vec<SourceFile> = Vec::new();
    let mut room = SourceFile::MAX_TOTAL;
    for (path, absolute) in paths.iter().zip(&absolutes) {
        let name = absolute.strip_prefix(root).unwrap_or(absolute).to_string_lossy();
        // As in `jailctl run main.c *.c`.
        if sources.iter().all(|earlier| earlier.name != name) {
            let bytes = contents(path, room)?;
            room -= bytes.len() as u64;
            sources.push(SourceFile::new(name, bytes));
        }
    }
    Ok(sources)
}

/// The absolute path, with no `..` in it. A link keeps the name that the caller knows it by.
fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    let found = path.metadata().map_err(|error| match path.extension() {
        None => Refusal::request(format!(
            "there is no source file {}: to run a command, put `--` before it, as in \
             `jailctl run -- python3 main.py`",
            quoted_path(path)
        )),
        Some(_) => unreadable(path, error),
    })?;
    if found.is_dir() {
        return Err(Refusal::request(format!(
            "{} is a folder: name the sources in it, the main one first, or send it with --file",
            quoted_path(path)
        )));
    }
    let mut absolute = PathBuf::new();
    for part in std::path::absolute(path).map_err(|error| unreadable(path, error))?.components() {
        match part {
            Component::ParentDir => drop(absolute.pop()),
            _ => absolute.push(part),
        }
    }
    Ok(absolute)
}

fn contents(path: &Path, room: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(room + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unreadable(path, error))? as u64 > room {
        return Err(Refusal::request(format!(
            "with {}, the sources are larger than {}: send data with --file",
            quoted_path(path),
            format_size(SourceFile::MAX_TOTAL)
        )));
    }
    Ok(bytes)
}

fn unreadable(path: &Path, error: std::io::Error) -> Refusal {
    file_refusal(&format!("read {}", quoted_path(path)), error)
}
