//! Data that is too large to copy into each jail.

use jaild_protocol::client::Files;

/// A program can tell a link from a copy, as by writing to it. So whatever fails with the links is
/// tried again with the copies, and sharing never costs a mark.
#[derive(Debug, Clone, Default)]
pub struct LargeFiles {
    /// They are read from disk as they are sent.
    pub copies: Files,
    /// Links of the same names into a read-only mount, where the host can share one.
    pub links: Option<Files>,
}

impl LargeFiles {
    /// For a job that only reads them.
    pub fn cheapest(&self) -> &Files {
        self.links.as_ref().unwrap_or(&self.copies)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.copies.specs().map(|spec| &spec.name)
    }
}
