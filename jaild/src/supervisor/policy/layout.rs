//! What a jail's root shows at each path, from the host or from an image.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jaild_policy::Profile;
use jaild_policy::paths::{self, PathRights, Rights};
use jaild_protocol::{CACHES_PATH, WORKSPACE_PATH};
use rustix::io::Errno;

use jaild::common::error::{Context, Error, Result};

/// Each costs every jail a mount and a Landlock rule.
const MAX_IMAGE_PATHS: usize = 512;

/// What the host has at the paths that a grant lists.
pub struct Layout {
    /// Those that exist and need a mount, and the jail's own.
    pub paths: PathRights,
    /// Those that are only links, and their targets.
    pub links: Vec<(String, String)>,
    /// Where a path comes from, if not from the same path of the host.
    pub sources: BTreeMap<String, String>,
}

impl Layout {
    /// A path of the table may be missing, as its toolchain may be. One of `profile`'s own may not.
    pub fn of(listed: &PathRights, profile: Option<&Profile>) -> Result<Self> {
        let mut layout = Self {
            paths: PathRights::from([("/etc".into(), Rights::default())]),
            links: Vec::new(),
            sources: BTreeMap::new(),
        };
        for (pattern, &rights) in listed {
            if paths::is_own(pattern) {
                layout.paths.insert(pattern.clone(), rights);
                continue;
            }
            for path in expand(pattern)? {
                let target = match fs::canonicalize(&path).context(format_args!("resolve {path}")) {
                    Err(error)
                        if error.is(Errno::NOENT)
                            && !profile.is_some_and(|it| lists(it, &path)) =>
                    {
                        continue;
                    }
                    other => other?,
                };
                let is_link = target != Path::new(&path);
                let target_path = target.to_string_lossy().into_owned();
                if shows_as_link(listed, &path, &target) {
                    layout.paths.entry(target_path).or_default().execute |= rights.execute;
                } else if is_link && target.starts_with("/usr") {
                    layout.links.push((path, target_path));
                } else {
                    let known = layout.paths.entry(path).or_default();
                    *known = Rights { execute: known.execute || rights.execute, ..rights };
                }
            }
        }
        // Landlock adds up the rights of a path's parents, so its mount must allow them too.
        let executable: Vec<String> = layout
            .paths
            .iter()
            .filter(|(_, rights)| rights.execute)
            .map(|(path, _)| path.clone())
            .collect();
        let is_covered = |path: &str| {
            executable.iter().any(|parent| path != parent && Path::new(path).starts_with(parent))
        };
        layout.paths.retain(|path, _| !is_covered(path));
        layout.links.retain(|(path, _)| !is_covered(path));
        Ok(layout)
    }

    /// Adds the toolchain caches, only to be read.
    pub fn with_caches(mut self, folder: Option<&str>) -> Self {
        if let Some(folder) = folder {
            self.sources.insert(CACHES_PATH.into(), folder.into());
            self.paths.insert(CACHES_PATH.into(), Rights::default());
        }
        self
    }

    /// The image's files take the place of the table's host paths. The profile's own stay.
    pub fn of_image(root: &Path, mut listed: PathRights, profile: &Profile) -> Result<Self> {
        listed.retain(|path, _| {
            paths::is_own(path)
                || path.starts_with("/dev/")
                || lists(profile, path) && !path.starts_with("/etc/")
        });
        let mut layout = Self::of(&listed, Some(profile))?;
        let kept: Vec<String> =
            layout.paths.keys().chain(layout.links.iter().map(|link| &link.0)).cloned().collect();
        layout.graft(root, "", &kept)?;
        layout.sources.insert("/etc".into(), format!("{}/etc", root.display()));
        Ok(layout)
    }

    /// Adds the entries of one folder of an image, except where something `kept` is.
    fn graft(&mut self, root: &Path, folder: &str, kept: &[String]) -> Result<()> {
        const STEP: &str = "list an image";
        for entry in fs::read_dir(format!("{}{folder}", root.display())).context(STEP)? {
            let entry = entry.context(STEP)?;
            // A lossy name could be that of another entry, such as a link.
            let Ok(name) = entry.file_name().into_string() else { continue };
            let (path, kind) = (format!("{folder}/{name}"), entry.file_type().context(STEP)?);
            if ["/dev", "/run", WORKSPACE_PATH].contains(&path.as_str()) || kept.contains(&path) {
                continue;
            } else if kept.iter().any(|kept| Path::new(kept).starts_with(&path)) {
                kind.is_dir().then(|| self.graft(root, &path, kept)).transpose()?;
            } else if kind.is_symlink() {
                self.links.push((
                    path,
                    fs::read_link(entry.path()).context(STEP)?.to_string_lossy().into_owned(),
                ));
            } else if kind.is_dir() || kind.is_file() {
                self.sources.insert(path.clone(), entry.path().to_string_lossy().into_owned());
                self.paths.insert(path, Rights { write: false, execute: true });
            }
            if self.paths.len() + self.links.len() > MAX_IMAGE_PATHS {
                return Err(Error::new(
                    STEP,
                    format_args!("its root has over {MAX_IMAGE_PATHS} entries"),
                )
                .hint("Move some into a folder, and import it again"));
            }
        }
        Ok(())
    }
}

fn lists(profile: &Profile, path: &str) -> bool {
    profile.read.iter().chain(&profile.execute).any(|own| own == path)
}

/// Whether a listed folder already shows `path` by way of a link, so that only its target is wanting.
fn shows_as_link(listed: &PathRights, path: &str, target: &Path) -> bool {
    listed.keys().any(|parent| {
        let below = Path::new(path).strip_prefix(parent).ok().filter(|_| parent != path);
        below.is_some_and(|below| {
            target.starts_with("/usr")
                || fs::canonicalize(parent).is_ok_and(|real| real.join(below) != target)
        })
    })
}

/// The host's paths that match a pattern with `*` at its end.
fn expand(pattern: &str) -> Result<Vec<String>> {
    let Some((folder, prefix)) = pattern.strip_suffix('*').and_then(|stem| stem.rsplit_once('/'))
    else {
        return Ok(vec![pattern.into()]);
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).context(format_args!("list {folder}"))? {
        let name = entry.context(format_args!("list {folder}"))?.file_name();
        found.extend(
            name.to_str()
                .filter(|name| name.starts_with(prefix))
                .map(|name| format!("{folder}/{name}")),
        );
    }
    Ok(found)
}
