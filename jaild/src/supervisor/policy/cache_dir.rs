//! Finds the folder of toolchain caches. The daemon only shows it to jobs, and reads nothing in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use jaild_policy::paths;
use jaild_protocol::text::printable;

use super::trust::{Checked, Trust};
use crate::config::{CACHES_OFF, Config};
use crate::settings::Sources;
use jaild::common::error::{Error, Result};
use jaild::common::log;

const DEFAULT: &str = "/var/cache/jaild";
/// Takes the default's place, so that a private engine, which reads no config, can be told too.
const VARIABLE: &str = "JAILD_CACHE_DIR";

/// Creates and checks the folder. Only one that the config itself names must be usable.
pub fn prepare(
    config: &Config,
    trust: Trust,
    sources: &mut Sources,
    create: impl Fn(&Path) -> Checked,
) -> Result<()> {
    let named = config.cache_dir.as_ref().map(|path| path.get_ref().clone());
    let folder = named.unwrap_or_else(|| default(trust.daemon_uid != 0));
    if folder == Path::new(CACHES_OFF) {
        return Ok(());
    }
    let created = paths::check_shareable(&folder).and_then(|()| {
        create(&folder)
            .map_err(|why| format!("it can't be created: {why}. Create it, or name another"))
    });
    match created.and_then(|()| check(trust, &folder)) {
        Ok(()) => sources.cache_dir = Some(folder.to_string_lossy().into_owned()),
        Err(why) if config.cache_dir.is_some() => return point_at_key(config, sources, Err(why)),
        Err(why) => {
            let why = printable(&format!("{}: {why}", folder.display()));
            log::warn(format_args!("compilers get no caches, because of {why}"));
            sources.cache_error = Some(why);
        }
    }
    Ok(())
}

/// Checks the folder that the config names, as far as can be done without creating it.
pub fn check_named(config: &Config, trust: Trust, sources: &Sources) -> Result<()> {
    let checked = match config.cache_dir.as_ref().map(|path| path.get_ref()) {
        Some(folder) if folder.is_absolute() && folder.exists() => check(trust, folder),
        Some(folder) if folder.is_absolute() => paths::check_shareable(folder),
        _ => Ok(()),
    };
    point_at_key(config, sources, checked)
}

fn point_at_key(config: &Config, sources: &Sources, checked: Checked) -> Result<()> {
    let span = config.cache_dir.as_ref().map(|path| path.span()).unwrap_or_default();
    checked.map_err(|why| Error::explained(sources.config.error(span, &why)))
}

fn default(rootless: bool) -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || {
        let named = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
        named.or_else(|| Some(variable("HOME")?.join(".cache"))).filter(|_| rootless)
    };
    variable(VARIABLE).or_else(|| Some(users()?.join("jaild"))).unwrap_or(DEFAULT.into())
}

/// Its owner may be anyone whom the owner of the folder above has chosen, so that root need not build.
pub fn check(trust: Trust, folder: &Path) -> Checked {
    trust.check_path(folder)?;
    match fs::metadata(folder) {
        Ok(found) if found.is_dir() && found.mode() & 0o022 == 0 => Ok(()),
        _ => Err("whoever can write here decides what every program compiles to: name a folder, \
                  and run `chmod go-w` on it"
            .into()),
    }
}
