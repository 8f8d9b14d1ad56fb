//! The assignment's folder. Each of its files is read once, and held in memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;
use jaild_protocol::units::GIB;

use crate::SubmittedFile;
use crate::files::{BoundedReader, join_any_case};

pub struct Folder {
    pub root: PathBuf,
    /// By path and `keep_bytes`.
    cache: BTreeMap<(PathBuf, bool), SubmittedFile>,
    reader: BoundedReader,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        let reader = BoundedReader::new("the assignment", GIB);
        Self { root: root.into(), cache: BTreeMap::new(), reader }
    }

    /// The path of `name`, in any letter case and with either kind of slash.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
        let path = parts.fold(self.root.clone(), |folder, part| join_any_case(&folder, part));
        path.symlink_metadata().is_ok().then_some(path)
    }

    pub fn require(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.find(name).filter(|path| *path != self.root && !name.starts_with('/'));
        path.ok_or_else(|| {
            let (name, root) = (quoted(name), quoted_path(&self.root));
            format!("there is no {name} in {root}: add it, or give its path from that folder")
        })
    }

    pub fn read(&mut self, path: &Path, keep_bytes: bool) -> Result<SubmittedFile, String> {
        let key = (path.to_owned(), keep_bytes);
        if !self.cache.contains_key(&key) {
            let file = self.reader.read(path).map_err(|error| error.to_string())?;
            self.cache.insert(key.clone(), if keep_bytes { file } else { file.to_unix_text() });
        }
        Ok(self.cache[&key].clone())
    }
}
