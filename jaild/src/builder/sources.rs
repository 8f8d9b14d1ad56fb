//! Reads the config and the administrator's profiles, from files that nobody else can change.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jaild_policy::{Source, paths};
use jaild_protocol::text::{decode_file, printable};

use crate::config::Config;
use crate::failure::{Cure, Failure, Result, Step};
use crate::message::Sources;

/// Read where the config names no `profile_dirs`, if it exists.
const DEFAULT_PROFILE_DIR: &str = "/etc/jaild/profiles";
const MAX_FILE_SIZE: u64 = 64 << 10;
const MAX_PROFILES: usize = 256;

/// Where the config is, and who may own it.
pub struct Origin {
    /// None for the default place, where there need be no file.
    pub path: Option<PathBuf>,
    /// What root's files look like from the daemon's user namespace.
    pub root_uid: u32,
}

impl Origin {
    pub fn read(&self) -> Result<(Config, Sources)> {
        let default = Path::new(jaild_protocol::DEFAULT_CONFIG);
        let source = match &self.path {
            Some(path) => self.read_file(path)?,
            None if default.symlink_metadata().is_ok() => self.read_file(default)?,
            None => Source::default(),
        };
        let config = Config::parse(&source).map_err(Failure::explained)?;
        let mut files = Vec::new();
        match &config.profile_dirs {
            Some(folders) => {
                for folder in folders {
                    let point = |failure: Failure| {
                        Failure::explained(source.error(folder.span(), &failure.to_string()))
                    };
                    files.extend(self.list(folder.get_ref()).map_err(point)?);
                }
            }
            None if Path::new(DEFAULT_PROFILE_DIR).is_dir() => {
                files = self.list(Path::new(DEFAULT_PROFILE_DIR))?
            }
            None => {}
        }
        if files.len() > MAX_PROFILES {
            return Err(Failure::new(
                "read the profiles",
                format_args!("there are over {MAX_PROFILES}"),
            )
            .cure("Remove some"));
        }
        let profiles = files.iter().map(|path| self.read_file(path)).collect::<Result<_>>()?;
        Ok((config, Sources { config: source, profiles }))
    }

    /// The TOML files of a folder, without the hidden ones that editors leave.
    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let step = || format!("read the profiles in {}", shown(folder));
        let entries = fs::read_dir(folder)
            .step(step())
            .cure("Create the folder, or take it out of `profile_dirs`")?;
        self.check_trusted(folder, &fs::metadata(folder).step(step())?)?;
        let mut files = entries
            .map(|entry| entry.map(|entry| entry.path()))
            .collect::<std::io::Result<Vec<_>>>()
            .step(step())?;
        files.retain(|path| {
            let is_hidden =
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden
                && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        });
        files.sort();
        Ok(files)
    }

    fn read_file(&self, path: &Path) -> Result<Source> {
        let step = || format!("read {}", shown(path));
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = opened.step(step()).cure("Check the path, and that jaild's user may read it")?;
        let metadata = file.metadata().step(step())?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
            return Err(Failure::new(step(), "it is not a regular file of at most 64 KB")
                .cure("Name a TOML file"));
        }
        self.check_trusted(path, &metadata)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_SIZE).read_to_end(&mut bytes).step(step())?;
        Ok(Source::new(path.to_string_lossy(), decode_file(&bytes)))
    }

    /// Whoever can replace the file, or a folder above it, decides what root mounts for jobs.
    fn check_trusted(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        let check = |object: &Path, metadata: &Metadata, is_ancestor: bool| {
            // In a sticky folder such as /tmp, nobody can replace another user's file.
            let is_shared =
                metadata.mode() & 0o022 != 0 && !(is_ancestor && metadata.mode() & 0o1000 != 0);
            let object = shown(object);
            let (cause, cure) = if ![self.root_uid, rustix::process::geteuid().as_raw()]
                .contains(&metadata.uid())
            {
                (
                    format!("{object} belongs to uid {}, who could change it", metadata.uid()),
                    "chown root",
                )
            } else if is_shared {
                (format!("{object} is writable by its group or by others"), "chmod go-w")
            } else {
                return Ok(());
            };
            Err(Failure::new(format_args!("trust {}", shown(path)), cause)
                .cure(format_args!("Run `{cure}` on it, or move the file to /etc/jaild")))
        };
        check(path, metadata, false)?;
        let resolved = fs::canonicalize(path).step(format_args!("resolve {}", shown(path)))?;
        for folder in path.ancestors().skip(1).chain(resolved.ancestors().skip(1)) {
            check(
                folder,
                &fs::metadata(folder).step(format_args!("examine {}", shown(folder)))?,
                true,
            )?;
        }
        Ok(())
    }
}

/// Says what is wrong with a host path that a profile lists.
pub fn check_path(path: &Path) -> std::result::Result<(), String> {
    let resolved = fs::canonicalize(path).map_err(|error| {
        format!("this path can't be used: {error}. Create it, or remove it from the list")
    })?;
    paths::check_shareable(&resolved)?;
    if !resolved.is_dir() && !resolved.is_file() {
        return Err(
            "only a folder or a regular file can be shown to jobs: remove it from the list".into(),
        );
    }
    Ok(())
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
