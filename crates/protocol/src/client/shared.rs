//! The caller's folders that a job sees. The daemon gets their descriptors, never their paths.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use super::{file_refusal, quoted_path};
use crate::{FolderSource, Job, MountSpec, Refusal, WORKSPACE_PATH};

#[derive(Debug, Clone)]
pub(super) struct SharedFolder {
    pub fd: Arc<OwnedFd>,
    /// What the caller calls it.
    pub path: PathBuf,
    /// Where the job sees it.
    pub place: String,
    pub source: FolderSource,
}

#[derive(Debug, Clone, Default)]
pub(super) struct SharedFolders {
    pub workspace: Option<SharedFolder>,
    pub mounts: Vec<SharedFolder>,
}

impl SharedFolder {
    pub fn open(path: &Path, place: &str) -> Result<Self, Refusal> {
        let mut flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        // The protocol's mark for a folder that the daemon must never mount writable.
        flags.set(OFlags::DSYNC, place != WORKSPACE_PATH);
        let fd = rustix::fs::open(path, flags, Mode::empty()).map_err(|error| {
            file_refusal(&format!("open the folder {}", quoted_path(path)), error)
        })?;
        let source = FolderSource::Passed;
        Ok(Self { fd: fd.into(), path: path.into(), place: place.into(), source })
    }
}

impl SharedFolders {
    pub fn all(&self) -> impl Iterator<Item = &SharedFolder> {
        self.workspace.iter().chain(&self.mounts)
    }

    pub fn set_source(&mut self, place: &str, source: FolderSource) {
        let all = self.workspace.iter_mut().chain(&mut self.mounts);
        all.filter(|folder| folder.place == place).for_each(|folder| folder.source = source);
    }

    pub fn remove_workspace(&mut self) {
        self.workspace = None;
        self.mounts.retain(|mount| !Path::new(&mount.place).starts_with(WORKSPACE_PATH));
    }

    /// Names the folders in `job`, and gives the descriptors that go with its frame.
    pub fn announce(&self, job: &mut Job) -> Result<Vec<Arc<OwnedFd>>, Refusal> {
        job.workspace = self.workspace.as_ref().map(|folder| folder.source).or(job.workspace);
        job.mounts.extend(self.mounts.iter().map(|it| MountSpec::new(&it.place, it.source)));
        let passed = self.all().filter(|folder| folder.source == FolderSource::Passed);
        let mut descriptors: Vec<_> = passed.map(|folder| folder.fd.clone()).collect();
        if !descriptors.is_empty() {
            let namespace = std::fs::File::open("/proc/thread-self/ns/mnt").map_err(|error| {
                Refusal::host(format!("can't open this mount namespace: {error}: mount /proc"))
            })?;
            descriptors.push(Arc::new(namespace.into()));
        }
        Ok(descriptors)
    }
}

/// `a/b` for `/workspace/a/b`.
pub(super) fn in_workspace(path: &str) -> Option<&str> {
    path.strip_prefix(WORKSPACE_PATH)?.strip_prefix('/')
}
