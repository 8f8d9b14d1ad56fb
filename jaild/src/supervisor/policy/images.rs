//! Finds an image in the administrator's store. A job's word is only compared with what is listed.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use jaild_protocol::image::{self, DIGEST, ENVIRONMENT, ROOT};
use jaild_protocol::text::{excerpt, quoted};
use nix::errno::Errno;
use rustix::fs::{CWD, Mode, OFlags, fstat};

use super::trust::Trust;
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::fsutil;

pub struct Image {
    pub root: PathBuf,
    /// Differs once the image has been imported anew.
    pub version: (u64, i64, u64),
    /// Locked, so that the image is not deleted while this is open.
    pub environment: OwnedFd,
}

impl Image {
    pub fn find(trust: Trust, store: &Path, wanted: &str) -> Result<Self> {
        let names = names(store)?;
        let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(wanted)) else {
            let known =
                if names.is_empty() { "none".into() } else { excerpt(&names.join(", "), 400) };
            return Err(Error::request(format!(
                "unknown image {}: this host has {known}. The administrator adds one with `jailctl image import`",
                quoted(wanted)
            )));
        };
        let (folder, step) = (store.join(name), format!("use the image {name}"));
        let root = folder.join(ROOT);
        trust.check_store(&root).map_err(|why| Error::new(&step, why).hint("Import it again"))?;
        let path = folder.join(ENVIRONMENT).to_string_lossy().into_owned();
        let environment =
            fsutil::open(CWD, &path, OFlags::RDONLY | OFlags::NONBLOCK).hint("Import it again")?;
        match fsutil::lock_range(&environment, libc::F_RDLCK, 0, 0) {
            Err(Errno::EAGAIN | Errno::EACCES) => {
                return Err(Error::new(step, "it is being removed").hint("Run the job again"));
            }
            other => other.context(&step)?,
        }
        let status = fstat(&environment).context(&step)?;
        Ok(Self {
            root,
            version: (status.st_ino, status.st_ctime, status.st_ctime_nsec),
            environment,
        })
    }
}

/// The digest of each image. An entry that is no image is left out, as no job can run in it.
pub fn digests(store: &Path) -> Result<BTreeMap<String, String>> {
    let entry = |name: String| Some((name.to_ascii_lowercase(), digest(&store.join(name))?));
    Ok(names(store)?.into_iter().filter_map(entry).collect())
}

/// An image that was imported without a digest gets one that holds for this import alone.
fn digest(image: &Path) -> Option<String> {
    let recorded = || {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = rustix::fs::open(image.join(DIGEST), flags, Mode::empty()).ok()?;
        let mut text = [0; 128];
        let length = rustix::io::read(file, &mut text).ok()?;
        // Every caller is told this, so no other file's text may pass for one.
        let hash = std::str::from_utf8(&text[..length]).ok()?.strip_prefix("sha256:")?;
        hash.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| format!("sha256:{hash}"))
    };
    recorded().or_else(|| {
        let found = rustix::fs::stat(image.join(ENVIRONMENT)).ok()?;
        Some(format!("local:{}-{}.{:09}", found.st_ino, found.st_ctime, found.st_ctime_nsec))
    })
}

fn names(store: &Path) -> Result<Vec<String>> {
    const STEP: &str = "list the images";
    let mut names = Vec::new();
    for entry in fsutil::optional(fs::read_dir(store).context(STEP))?.into_iter().flatten() {
        let name = entry.context(STEP)?.file_name().into_string().ok();
        names.extend(name.filter(|name| image::check_name(name).is_ok()));
    }
    names.sort();
    Ok(names)
}
