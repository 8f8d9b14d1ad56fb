//! The assignment's folder. Each of its files is read once, and held in memory or in the store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;
use jaild_protocol::units::{GIB, KIB, MIB};

use super::store::Store;
use crate::SubmittedFile;
use crate::files::{BoundedReader, join_any_case};
use crate::validator::CaseData;

/// A larger file of data goes to the store.
const MAX_HELD_FILE: u64 = MIB;
/// Once this much data is in memory, all but the tiniest files go there.
const MAX_HELD: u64 = 8 * MIB;
const TINY: u64 = KIB;

pub struct Folder {
    pub root: PathBuf,
    /// By path and `keep_bytes`.
    cache: BTreeMap<(PathBuf, bool), SubmittedFile>,
    reader: BoundedReader,
    pub store: Store,
    stored: BTreeMap<(PathBuf, bool), PathBuf>,
    /// The bytes of data that were not stored.
    held: u64,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        let reader = BoundedReader::new("the assignment", GIB);
        let (cache, store, stored, held) = Default::default();
        Self { root: root.into(), cache, reader, store, stored, held }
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

    /// The store's copy of a file of data. None for one that is to be [read](Self::read).
    pub fn stored(&mut self, path: &Path, keep_bytes: bool) -> Result<Option<PathBuf>, String> {
        let key = (path.to_owned(), keep_bytes);
        if !self.stored.contains_key(&key) && !self.cache.contains_key(&key) {
            let size = path.metadata().ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
            if size <= if self.held < MAX_HELD { MAX_HELD_FILE } else { TINY } {
                self.held += size;
                return Ok(None);
            }
            self.reader.count(path, size).map_err(|error| error.to_string())?;
            self.stored.insert(key.clone(), self.store.keep(path, keep_bytes)?);
        }
        Ok(self.stored.get(&key).cloned())
    }

    /// A case's input or answer.
    pub fn case_data(&mut self, path: &Path, keep_bytes: bool) -> Result<CaseData, String> {
        match self.stored(path, keep_bytes)? {
            Some(copy) => Ok(CaseData::Disk(copy)),
            None => Ok(CaseData::Memory(self.read(path, keep_bytes)?.bytes)),
        }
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
