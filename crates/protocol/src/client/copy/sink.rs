//! Keeps what comes back of a copied workspace, and passes all else on to the caller's sink.

use super::tree::{Entry, Tree};
use crate::client::shared::in_workspace;
use crate::client::{Channel, Sink};
use crate::{CollectedFile, CollectedLink, Refusal};

pub struct WorkspaceSink<'a> {
    others: &'a mut dyn Sink,
    tree: Tree,
    /// The workspace file that is arriving. If it is cut short, it is not kept.
    arriving: Option<(CollectedFile, Vec<u8>)>,
}

impl<'a> WorkspaceSink<'a> {
    pub fn new(others: &'a mut dyn Sink) -> Self {
        Self { others, tree: Tree::new(), arriving: None }
    }

    pub fn into_tree(self) -> Tree {
        self.tree
    }
}

impl Sink for WorkspaceSink<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        self.others.output(channel, bytes)
    }

    fn started(&mut self) -> Result<(), Refusal> {
        self.others.started()
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        let Some(name) = in_workspace(name) else { return self.others.folder(name) };
        self.tree.insert(name.into(), Entry::Folder);
        Ok(())
    }

    fn link(&mut self, link: &CollectedLink) -> Result<(), Refusal> {
        let Some(name) = in_workspace(&link.name) else { return self.others.link(link) };
        self.tree.insert(name.into(), Entry::Link(link.target.clone()));
        Ok(())
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        let Some(name) = in_workspace(&file.name) else { return self.others.begin_file(file) };
        self.arriving = Some((CollectedFile { name: name.into(), ..*file }, Vec::new()));
        Ok(())
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let Some((_, so_far)) = &mut self.arriving else { return self.others.file_bytes(bytes) };
        so_far.extend_from_slice(bytes);
        Ok(())
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        let Some((file, bytes)) = self.arriving.take() else { return self.others.end_file() };
        let (executable, mtime) = (file.executable, file.mtime.unwrap_or(0.0));
        self.tree.insert(file.name, Entry::File { bytes: bytes.into(), executable, mtime });
        Ok(())
    }
}
