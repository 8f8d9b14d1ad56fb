//! Reads the config and the administrator's profiles, from files that nobody else can change.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jaild::common::error::{Context, Error, Hint, Result};
use jaild_policy::Source;
use jaild_protocol::text::decode_file;

use super::trust::{Trust, shown};
use crate::config::Config;
use crate::settings::Sources;

/// Read where the config names no `profile_dirs`, if it exists.
const DEFAULT_PROFILE_DIR: &str = "/etc/jaild/profiles";
const MAX_FILE_SIZE: u64 = 64 << 10;
const MAX_PROFILES: usize = 256;

pub struct ConfigReader {
    /// None for the default place, where there need be no file.
    pub path: Option<PathBuf>,
    pub trust: Trust,
}

impl ConfigReader {
    pub fn read(&self) -> Result<(Config, Sources)> {
        let default = Path::new(jaild_protocol::DEFAULT_CONFIG);
        let source = match &self.path {
            Some(path) => self.read_file(path)?,
            None if default.symlink_metadata().is_ok() => self.read_file(default)?,
            None => Source::default(),
        };
        let config = Config::parse(&source).map_err(Error::explained)?;
        let mut files = Vec::new();
        match &config.profile_dirs {
            Some(folders) => {
                for folder in folders {
                    let point = |error: Error| {
                        Error::explained(source.error(folder.span(), &error.to_string()))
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
            return Err(Error::new(
                "read the profiles",
                format_args!("there are over {MAX_PROFILES}"),
            )
            .hint("Remove some"));
        }
        let profiles = files.iter().map(|path| self.read_file(path)).collect::<Result<_>>()?;
        Ok((config, Sources { config: source, profiles, ..Sources::default() }))
    }

    /// The TOML files of a folder, without the hidden ones that editors leave.
    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let step = || format!("read the profiles in {}", shown(folder));
        let entries = fs::read_dir(folder)
            .context(step())
            .hint("Create the folder, or take it out of `profile_dirs`")?;
        self.check_trusted(folder, &fs::metadata(folder).context(step())?)?;
        let mut files = entries
            .map(|entry| entry.map(|entry| entry.path()))
            .collect::<std::io::Result<Vec<_>>>()
            .context(step())?;
        files.retain(|path| {
            let is_hidden =
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden
                && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        });
        let lower_case = |path: &PathBuf| path.as_os_str().to_ascii_lowercase();
        files.sort_by_key(lower_case);
        match files.windows(2).find(|pair| lower_case(&pair[0]) == lower_case(&pair[1])) {
            Some([one, other]) => {
                let cause = format!("{} and {} name the same profile", shown(one), shown(other));
                Err(Error::new(step(), cause).hint("Remove or rename one"))
            }
            _ => Ok(files),
        }
    }

    fn read_file(&self, path: &Path) -> Result<Source> {
        let step = || format!("read {}", shown(path));
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file =
            opened.context(step()).hint("Check the path, and that jaild's user may read it")?;
        let metadata = file.metadata().context(step())?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
            return Err(Error::new(step(), "it is not a regular file of at most 64 KB")
                .hint("Name a TOML file"));
        }
        self.check_trusted(path, &metadata)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_SIZE).read_to_end(&mut bytes).context(step())?;
        Ok(Source::new(path.to_string_lossy(), decode_file(&bytes)))
    }

    /// Whoever can change the file, or the way to it, decides what root mounts for jobs.
    fn check_trusted(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        self.trust.check(path, metadata).map_err(|why| {
            let path = shown(path);
            Error::explained(format!(
                "could not trust {path}: {why}, or move the file to /etc/jaild"
            ))
        })
    }
}
