//! The file of `--result`. It may lie in the job's workspace, where the job could put a link, a
//! folder or a file of its own in its way.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use jaild_protocol::Refusal;
use jaild_protocol::client::{Draft, Output, quoted_path};
use rustix::fs::{
    Access, AtFlags, FileType, Mode, OFlags, Stat, accessat, chmodat, fchmod, mkdirat, openat,
    renameat, statat, unlinkat,
};
use rustix::io::Errno;
use serde_json::Value;

use crate::workspace::{Anchored, refusal, within_reach};

/// The limit on an earlier result that is read. No result without its output is larger.
const MAX_RESULT: u64 = 16 << 20;
/// The space that is reserved for the result. A usual one needs less.
const RESERVE: usize = 16 << 10;
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

pub struct ResultFile {
    named: PathBuf,
    place: Place,
}

enum Place {
    Outside(Output),
    Inside(Inside),
}

struct Inside {
    /// The workspace, and the path below it.
    root: PathBuf,
    below: PathBuf,
    /// The regular file that was there before the job.
    earlier: Option<Stat>,
    /// A nameless file that holds room for the result, since the job may fill the disk.
    reserve: Cell<Option<File>>,
}

impl ResultFile {
    /// Checks that the file can be written, without changing it.
    pub fn open(named: &Path, workspace: Option<&Path>) -> Result<Self, Refusal> {
        let place = || {
            let Anchored { base: root, below } = Anchored::new(named, workspace)?;
            if below.as_os_str().is_empty() {
                return Output::open(&root).map(Place::Outside);
            }
            let path = root.join(&below);
            match path.symlink_metadata() {
                Ok(found) if found.is_symlink() => drop(Draft::beside(&path, None)?),
                Ok(found) if !found.is_file() && !found.is_dir() => {
                    return Err(within_reach("a pipe or a device"));
                }
                _ => drop(Output::open(&path)?),
            }
            let earlier = rustix::fs::lstat(&path)
                .ok()
                .filter(|it| FileType::from_raw_mode(it.st_mode).is_file());
            // If the space can't be reserved, the job still runs.
            let reserve = Cell::new(reserve(&path).ok());
            Ok(Place::Inside(Inside { root, below, earlier, reserve }))
        };
        Ok(Self { named: named.into(), place: place().map_err(|error| unwritable(named, error))? })
    }

    /// Call it only once the job has ended.
    pub fn write(&self, line: &str) -> Result<(), Refusal> {
        let fill = |out: &mut dyn Write| writeln!(out, "{line}");
        let written = match &self.place {
            Place::Outside(output) => output.write(fill),
            Place::Inside(inside) => draft_below(inside).and_then(|it| it.write(fill)),
        };
        written.map_err(|error| unwritable(&self.named, error))
    }
}

/// Whether the regular file at `path` holds the result or the refusal of an earlier run.
pub fn is_earlier_result(path: &Path) -> bool {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    let parse =
        |file: File| serde_json::from_reader(io::BufReader::new(file.take(MAX_RESULT))).ok();
    file.and_then(parse).is_some_and(|json: Value| {
        ["verdict", "limits_hit"].iter().all(|key| json.get(key).is_some())
            || ["/error/kind", "/error/message"].iter().all(|key| json.pointer(key).is_some())
    })
}

/// Repairs what the job did to the folders on the result's path. Otherwise the job could turn its
/// verdict into a refusal, and leave a forged result for the caller to read.
fn draft_below(Inside { root, below, earlier, reserve }: &Inside) -> io::Result<Draft> {
    drop(reserve.take());
    let (folders, name) = below.parent().zip(below.file_name()).ok_or(Errno::ISDIR)?;
    let mut folder = enter(rustix::fs::CWD, root.as_os_str())?;
    for part in folders {
        if kind_of(&folder, part)?.is_some_and(|kind| !kind.is_dir()) {
            move_aside(&folder, part)?;
        }
        if kind_of(&folder, part)?.is_none() {
            mkdirat(&folder, part, Mode::from(0o777))?;
        }
        folder = enter(&folder, part)?;
    }
    if kind_of(&folder, name)?.is_some_and(FileType::is_dir) {
        move_aside(&folder, name)?;
    }
    // Unlink a file that the job wrote: it must not survive a failed write, or pass on its mode.
    let version = |it: &Stat| (it.st_ino, it.st_ctime, it.st_ctime_nsec);
    match statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => {}
        found if Some(version(&found?)) == earlier.as_ref().map(version) => {}
        _ => unlinkat(&folder, name, AtFlags::empty())?,
    }
    let draft = Draft::create(folder, name, Some(false))?;
    match earlier.map(|it| fchmod(draft.file(), Mode::from(it.st_mode & 0o666))) {
        // A file system without modes answers EPERM.
        None | Some(Ok(()) | Err(Errno::PERM)) => Ok(draft),
        Some(Err(errno)) => Err(errno.into()),
    }
}

fn reserve(path: &Path) -> io::Result<File> {
    let draft = Draft::beside(path, None)?;
    draft.file().write_all(&[b'\n'; RESERVE])?;
    draft.file().try_clone()
}

/// Opens a folder without following a symlink, and restores the owner's permissions if the job
/// removed them.
fn enter(parent: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let folder = openat(&parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    let found = rustix::fs::fstat(&folder)?;
    let is_own = found.st_uid == rustix::process::geteuid().as_raw();
    let rights = Access::WRITE_OK | Access::EXEC_OK;
    if is_own && accessat(&parent, name, rights, AtFlags::empty()) == Err(Errno::ACCESS) {
        chmodat(&parent, name, Mode::from(found.st_mode) | Mode::RWXU, AtFlags::empty())?;
    }
    Ok(folder)
}

fn kind_of(folder: &OwnedFd, name: &OsStr) -> io::Result<Option<FileType>> {
    match statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        found => Ok(Some(FileType::from_raw_mode(found?.st_mode))),
    }
}

fn move_aside(folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let aside = format!("moved-by-jailctl-{:016x}", RandomState::new().hash_one(name));
    Ok(renameat(folder, name, folder, aside)?)
}

fn unwritable(path: &Path, error: io::Error) -> Refusal {
    refusal(&format!("write the result to {}", quoted_path(path)), error)
}
