//! Rewrites a tar or a folder as a tar of plain files, folders and links, within the limits.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Error, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use jaild_protocol::text::quoted;
use rustix::fs::{Mode, OFlags};
use tar::{Builder, EntryType, Header};

use super::stream::{ReadLimit, damaged};
use crate::limits::{check_depth, check_totals, public_mode};
use crate::options::ImportOptions;

/// Every jail mounts over these, so an image's files in them are never visible.
const MOUNT_POINTS: [&str; 5] = ["dev", "proc", "run", "sys", "tmp"];
const MAX_PATH: usize = 3500;

enum Content<'a> {
    Folder,
    File(u64, &'a mut dyn Read),
    Symlink(PathBuf),
    HardLink(PathBuf),
    Special,
}

pub struct Cleaner<'a> {
    options: &'a ImportOptions,
    has_layers: bool,
    size: u64,
    entries: u64,
    /// The folders on the way to the last entry, which have been counted.
    last_folder: PathBuf,
    /// The first name of each file that has several, by device and inode.
    first_names: HashMap<(u64, u64), PathBuf>,
    special: HashSet<PathBuf>,
    made_public: Vec<PathBuf>,
    private: Vec<PathBuf>,
}

impl<'a> Cleaner<'a> {
    pub fn new(options: &'a ImportOptions, has_layers: bool) -> Self {
        Self {
            options,
            has_layers,
            size: 0,
            entries: 0,
            last_folder: PathBuf::new(),
            first_names: HashMap::new(),
            special: HashSet::new(),
            made_public: Vec::new(),
            private: Vec::new(),
        }
    }

    pub fn copy_tar(&mut self, input: impl Read, to: &mut Builder<impl Write>) -> io::Result<()> {
        let limit = ReadLimit::default();
        for entry in limit.archive(input).entries()? {
            let mut entry = entry.map_err(damaged)?;
            let (header, size) = (entry.header().clone(), entry.size());
            limit.allow(size);
            // An entry of any kind counts, since its bytes must be read to get past it.
            self.count(size, 1)?;
            let kind = header.entry_type();
            if kind.is_pax_global_extensions() || kind.as_byte() == b'V' {
                continue;
            }
            let name = entry.path_bytes().into_owned();
            let path = relative_path(Path::new(OsStr::from_bytes(&name)))?;
            let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
            if extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
                return Err(Error::other("it has PAX sparse files: pack it without --sparse"));
            }
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let content = match kind {
                EntryType::Directory => Content::Folder,
                EntryType::Regular if name.ends_with(b"/") => Content::Folder,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    Content::File(size, &mut entry)
                }
                EntryType::Symlink => Content::Symlink(target),
                EntryType::Link => Content::HardLink(relative_path(&target)?),
                _ => Content::Special,
            };
            let is_read = matches!(content, Content::File(..));
            let mode = header.mode().map_err(damaged)?;
            self.add(&path, content, mode, header.mtime().unwrap_or(0), to)?;
            limit.allow(if is_read { 0 } else { size });
        }
        Ok(())
    }

    /// Copies what is in `top/folder`. No link is followed.
    pub fn copy_folder(
        &mut self,
        top: &Path,
        folder: &Path,
        to: &mut Builder<impl Write>,
    ) -> io::Result<()> {
        let unreadable =
            |path: &Path, error| Error::other(format!("can't read {}: {error}", shown(path)));
        let names = fs::read_dir(top.join(folder)).map_err(|error| unreadable(folder, error))?;
        let mut names = names.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        for path in names.into_iter().map(|name| folder.join(name)) {
            let whole = top.join(&path);
            let found = fs::symlink_metadata(&whole).map_err(|error| unreadable(&path, error))?;
            self.count(0, 1)?;
            if is_under_mount_point(&path) {
                continue;
            }
            if is_private(found.mode(), found.is_dir()) && !self.options.include_private {
                self.private.push(path);
                continue;
            }
            let (inode, mut file) = ((found.dev(), found.ino()), None);
            let content = if found.is_dir() {
                Content::Folder
            } else if found.is_symlink() {
                Content::Symlink(fs::read_link(&whole)?)
            } else if !found.is_file() {
                Content::Special
            } else if let Some(first) = self.first_names.get(&inode) {
                Content::HardLink(first.clone())
            } else {
                self.count(found.len(), 0)?;
                self.first_names.extend((found.nlink() > 1).then(|| (inode, path.clone())));
                let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                let opened = rustix::fs::open(&whole, flags, Mode::empty());
                let opened = File::from(opened.map_err(|errno| unreadable(&path, errno.into()))?);
                Content::File(found.len(), file.insert(opened))
            };
            self.add(&path, content, found.mode(), found.mtime().try_into().unwrap_or(0), to)?;
            if found.is_dir() {
                self.copy_folder(top, &path, to)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, size: u64, entries: u64) -> io::Result<()> {
        self.size = self.size.saturating_add(size);
        self.entries += entries;
        check_totals(self.size, self.entries, self.options.max_size)
    }

    fn add(
        &mut self,
        path: &Path,
        content: Content,
        mode: u32,
        mtime: u64,
        to: &mut Builder<impl Write>,
    ) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        check_depth(path.iter().count())?;
        let is_folder = matches!(content, Content::Folder);
        // A tar need not list the folders that its entries make.
        let known = parent.iter().zip(&self.last_folder).take_while(|(a, b)| a == b).count();
        self.count(0, (parent.iter().count() - known) as u64)?;
        self.last_folder = if is_folder { path } else { parent }.into();
        let whiteout = name.as_bytes().strip_prefix(b".wh.").filter(|_| self.has_layers);
        if matches!(whiteout, Some(b"" | b"." | b"..")) {
            return Err(Error::other(format!("the whiteout {} names no file", shown(path))));
        }
        let has_mode = is_folder || matches!(content, Content::File(..));
        if has_mode
            && whiteout.is_none()
            && is_private(mode, is_folder)
            && !is_under_mount_point(path)
        {
            self.made_public.push(path.into());
        }
        let mut header = Header::new_gnu();
        header.set_mode(if is_folder { 0o755 } else { public_mode(mode) });
        header.set_mtime(mtime.min(u32::MAX.into()));
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(0);
        header.set_entry_type(match content {
            Content::Folder => EntryType::Directory,
            Content::Symlink(_) => EntryType::Symlink,
            Content::HardLink(_) => EntryType::Link,
            Content::File(..) | Content::Special => EntryType::Regular,
        });
        match content {
            Content::Folder => to.append_data(&mut header, path, io::empty()),
            Content::File(size, data) => {
                self.special.remove(path);
                header.set_size(size);
                let mut data = data.take(size);
                to.append_data(&mut header, path, &mut data)?;
                match data.limit() {
                    0 => Ok(()),
                    _ => Err(damaged(format!("{} is cut short", shown(path)))),
                }
            }
            Content::HardLink(target) if self.special.contains(&target) => {
                self.add(path, Content::Special, mode, mtime, to)
            }
            Content::Symlink(target) | Content::HardLink(target) => {
                if !(1..=MAX_PATH).contains(&target.as_os_str().len()) {
                    return Err(damaged(format!("the link {} has no usable target", shown(path))));
                }
                to.append_link(&mut header, path, target)
            }
            Content::Special => {
                self.special.insert(path.into());
                if !self.has_layers {
                    return Ok(());
                }
                // The special file is dropped, but must still hide what a lower layer has at its
                // path.
                let whiteout = [b".wh.", name.as_bytes()].concat();
                to.append_data(&mut header, parent.join(OsStr::from_bytes(&whiteout)), io::empty())
            }
        }
    }

    pub fn print_notes(self) -> io::Result<()> {
        if self.size == 0 && !self.private.is_empty() {
            return Err(Error::other("all its files are private: add --include-private"));
        }
        let special = self.special.into_iter().filter(|path| !is_under_mount_point(path)).collect();
        let mut stdout = io::stdout().lock();
        for (mut paths, what) in [
            (special, "left out, as devices, sockets or FIFOs"),
            (self.private, "left out as private (--include-private takes them)"),
            (self.made_public, "private in the source, but every job can read them"),
        ] {
            paths.sort();
            paths.dedup();
            let mut names = Vec::from_iter(paths.iter().take(5).map(|path| shown(path)));
            names.extend((paths.len() > 5).then(|| format!("and {} more", paths.len() - 5)));
            if !names.is_empty() {
                writeln!(stdout, "{what}: {}", names.join(", "))?;
            }
        }
        stdout.flush()
    }
}

fn is_private(mode: u32, is_folder: bool) -> bool {
    let needed = if is_folder { 0o005 } else { 0o004 };
    mode & needed != needed
}

fn is_under_mount_point(path: &Path) -> bool {
    MOUNT_POINTS.iter().any(|name| path.starts_with(name))
}

fn shown(path: &Path) -> String {
    quoted(&Path::new("/").join(path).to_string_lossy())
}

/// An entry's path from the root. A leading `/` means that root too.
fn relative_path(path: &Path) -> io::Result<PathBuf> {
    let name = || quoted(&path.to_string_lossy());
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(Error::other(format!("the name {} leads out of the image", name())));
    }
    if path.as_os_str().len() > MAX_PATH {
        return Err(Error::other(format!("the name {} exceeds {MAX_PATH} bytes", name())));
    }
    Ok(path.components().filter(|part| matches!(part, Component::Normal(_))).collect())
}
