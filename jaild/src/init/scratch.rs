//! The jail's one tmpfs, which is behind every place that a job can write but a live workspace.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild::common::credentials::JOB_ID;
use jaild::common::error::{Context, Result, confirm};
use jaild::common::fsutil;
use jaild::common::layer::Layer;
use jaild::common::mount::{NOSUID_NODEV, attach, clone_mount, mount_flags, new_filesystem};
use jaild::unprivileged::sandbox::SandboxConfig;
use jaild_policy::paths::{PROGRAM, SHM, SYS, TMP, WORK};
use rustix::fs::{AtFlags, CWD, Gid, Mode, StatVfs, Uid, chmodat, chownat, fstatvfs, mkdirat};
use rustix::mount::{FsPickFlags, fsconfig_reconfigure, fsconfig_set_string, fspick};

use crate::machine;
use crate::tree::make_folder;

/// The folders of the one tmpfs, where each is mounted, and its mode. `/work` comes last, since
/// it covers the tmpfs's own root.
const PLACES: [(&str, &str, u32); 5] = [
    ("tmp", TMP, 0o1777),
    ("shm", SHM, 0o1777),
    ("program", PROGRAM, 0o755),
    ("sys", SYS, 0o755),
    ("work", WORK, 0o755),
];
const MIN_INODES: u64 = 1024;

/// Init's handle on the jail's tmpfs. Through it, init can write where the job can't.
pub struct Scratch {
    pub root: OwnedFd,
    /// Blocks that are in use before the job starts, and don't count against it.
    blocks_given: u64,
    /// The folders that hold copies of the caller's, by their paths in the jail.
    copies: Vec<(String, OwnedFd)>,
}

impl Scratch {
    /// Mounts the tmpfs behind every place that a job can write. Until [`Self::cap`] it has no room.
    pub fn mount(sandbox: &SandboxConfig) -> Result<Self> {
        let root = new_filesystem(
            "tmpfs",
            &[("size", "1"), ("nr_inodes", "64"), ("mode", "0755")],
            NOSUID_NODEV,
        )?;
        attach(&root, CWD, WORK)?;
        for (name, path, mode) in PLACES {
            let mode = Mode::from_raw_mode(mode);
            mkdirat(&root, name, mode)
                .and_then(|()| chmodat(&root, name, mode, AtFlags::empty()))
                .context(format_args!("create {path}"))?;
            attach(clone_mount(&root, name, mount_flags(sandbox.rights(path)))?, CWD, path)?;
        }
        let (uid, gid) = (Uid::from_raw(JOB_ID), Gid::from_raw(JOB_ID));
        chownat(&root, "work", Some(uid), Some(gid), AtFlags::empty())
            .context("give /work to the job")?;
        machine::prepare(&root)?;
        Ok(Self { root, blocks_given: 0, copies: Vec::new() })
    }

    /// Makes room for whatever init is about to write. The supervisor has bounded that.
    pub fn uncap(&self) -> Result<()> {
        self.resize(1 << 50, u32::MAX.into())
    }

    /// Leaves `disk` bytes free, in whole pages, and returns the free bytes as read back.
    pub fn cap(&mut self, disk: u64) -> Result<u64> {
        let before = self.statistics()?;
        let disk = if Layer::DiskLimit.applies() { disk } else { 1 << 32 };
        // Where a page is larger than the limit, a disk of none would be full from the start.
        let free_blocks = (disk / before.f_frsize).max(1);
        let free_inodes = free_blocks.max(MIN_INODES);
        self.blocks_given = before.f_blocks - before.f_bfree;
        let size = (self.blocks_given + free_blocks) * before.f_frsize;
        self.resize(size, before.f_files - before.f_ffree + free_inodes)?;
        let after = self.statistics()?;
        confirm("the limit on files", free_inodes, after.f_ffree)?;
        confirm("the disk limit", free_blocks * before.f_frsize, after.f_bfree * after.f_frsize)
    }

    /// Whether it is out of blocks or inodes, and how many bytes the job has added.
    pub fn fill(&self) -> Result<(bool, u64)> {
        let now = self.statistics()?;
        let written = (now.f_blocks - now.f_bfree).saturating_sub(self.blocks_given) * now.f_frsize;
        Ok((now.f_bfree == 0 || now.f_ffree == 0, written))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.statistics().map(|now| now.f_bfree * now.f_frsize)
    }

    /// What the blocks beyond the job's first files take, and a page for each inode.
    pub fn gained_bytes(&self) -> Result<u64> {
        let now = self.statistics()?;
        let blocks = (now.f_blocks - now.f_bfree).saturating_sub(self.blocks_given);
        Ok((blocks + now.f_files - now.f_ffree) * now.f_frsize)
    }

    pub fn capacity(&self) -> Result<u64> {
        self.statistics().map(|now| now.f_blocks * now.f_frsize)
    }

    pub fn folder(&self, name: &str) -> Result<OwnedFd> {
        fsutil::open_folder(&self.root, name)
    }

    /// Makes the folder that will hold a copy of the caller's.
    pub fn add_copy(&mut self, path: &str) -> Result<BorrowedFd<'_>> {
        let (index, name) = (self.copies.len(), format!("copy-{}", self.copies.len()));
        make_folder(self.root.as_fd(), &name).context("make room for a folder's copy")?;
        self.copies.push((path.into(), self.folder(&name)?));
        Ok(self.copies[index].1.as_fd())
    }

    pub fn copy(&self, path: &str) -> Option<BorrowedFd<'_>> {
        self.copies.iter().find(|(known, _)| known == path).map(|(_, folder)| folder.as_fd())
    }

    fn statistics(&self) -> Result<StatVfs> {
        fstatvfs(&self.root).context("measure the jail's tmpfs")
    }

    fn resize(&self, bytes: u64, inodes: u64) -> Result<()> {
        let resize = |root: BorrowedFd| {
            let context =
                fspick(root, "", FsPickFlags::FSPICK_CLOEXEC | FsPickFlags::FSPICK_EMPTY_PATH)?;
            fsconfig_set_string(&context, "size", bytes.to_string())?;
            fsconfig_set_string(&context, "nr_inodes", inodes.to_string())?;
            fsconfig_reconfigure(&context)
        };
        resize(self.root.as_fd()).context("size the jail's tmpfs")
    }
}
