//! Reads an assignment's `tests` folder.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::units::format_size;
use jaild_toolchain::SourceFile;
use jaild_toolchain::source::{extension, split_extension, split_folder};

const MAX_DEPTH: usize = 16;
const MAX_ENTRIES: usize = 100_000;

pub fn is_test(name: &str) -> bool {
    split_folder(name).1.to_lowercase().starts_with("test_") && extension(name) == "py"
}

/// Each file with its name in the jail, in order. Python's own caches and dot files are left out.
pub fn list(tests: &Path) -> Result<Vec<(String, PathBuf)>, String> {
    let (mut files, mut folders) = (Vec::new(), vec![("tests".to_owned(), tests.to_owned())]);
    while let Some((name, folder)) = folders.pop().filter(|_| tests.is_dir()) {
        let unreadable = |error| format!("can't read {}: {error}", quoted_path(&folder));
        if name.matches('/').count() > MAX_DEPTH || files.len() + folders.len() > MAX_ENTRIES {
            let tests = quoted_path(tests);
            return Err(format!("{tests} has over {MAX_DEPTH} levels or {MAX_ENTRIES} files"));
        }
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let own = entry.file_name().to_string_lossy().into_owned();
            if own.starts_with('.') || own == "__pycache__" || own == "__MACOSX" {
                continue;
            }
            let own = match extension(&own).as_str() {
                "py" => format!("{}.py", split_extension(&own).0),
                _ => own,
            };
            let list = if entry.path().is_dir() { &mut folders } else { &mut files };
            list.push((format!("{name}/{own}"), entry.path()));
        }
    }
    files.sort();
    Ok(files)
}

/// The file of a module, whose extension may be in capitals.
pub fn in_any_case(folder: &Path, module: &str) -> PathBuf {
    let spellings = ["py", "PY", "Py"].map(|kind| folder.join(format!("{module}.{kind}")));
    spellings.iter().find(|path| path.exists()).unwrap_or(&spellings[0]).clone()
}

/// Takes its size from `room`.
pub fn read(path: &Path, room: &mut u64) -> Result<Vec<u8>, String> {
    let (mut bytes, shown) = (Vec::new(), quoted_path(path));
    if path.exists() && !path.is_file() {
        return Err(format!("{shown} is not a regular file"));
    }
    File::open(path)
        .and_then(|file| file.take(*room + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("can't read {shown}: {error}"))?;
    *room = room.checked_sub(bytes.len() as u64).ok_or_else(|| {
        format!("with {shown}, the tests are larger than {}", format_size(SourceFile::MAX_TOTAL))
    })?;
    Ok(bytes)
}
