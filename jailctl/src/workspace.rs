//! Finds where an output's path leads, given that a job can make links in its workspace.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use jaild_protocol::Refusal;
use jaild_protocol::client::{MAX_LINKS, file_refusal, quoted_path, read_trusted_link};
use rustix::io::Errno;

/// A path in two parts: one that no job can change, and the rest.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Anchored {
    pub base: PathBuf,
    /// Empty unless `base` is the workspace. No link in it may be followed.
    pub below: PathBuf,
}

impl Anchored {
    /// Follows only the links outside the workspace, since one inside may be an earlier job's.
    pub fn new(named: &Path, workspace: Option<&Path>) -> io::Result<Self> {
        let outside = |base: PathBuf| Ok(Self { base, below: PathBuf::new() });
        // A missing workspace is refused later, with its own message.
        let Some(workspace) = workspace.and_then(|folder| folder.canonicalize().ok()) else {
            return outside(named.into());
        };
        let parts = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let mut rest = parts(&std::path::absolute(named)?);
        let (mut real, mut links) = (PathBuf::new(), 0);
        while let Some(part) = rest.pop() {
            if part == ".." {
                real.pop();
                continue;
            }
            let next = real.join(part);
            // The caller's own descriptors are written through, whatever they lead to.
            if real.starts_with("/proc") && real.ends_with("fd") && rest.is_empty() {
                return outside(next);
            }
            match next.read_link() {
                Ok(_) if real.starts_with(&workspace) && !rest.is_empty() => {
                    return Err(within_reach(&format!("behind the link {}", quoted_path(&next))));
                }
                Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Ok(_) if !real.starts_with(&workspace) => {
                    rest.extend(parts(&read_trusted_link(&next)?));
                    links += 1;
                }
                _ => real = next,
            }
        }
        match real.strip_prefix(&workspace) {
            Ok(below) => Ok(Self { below: below.into(), base: workspace }),
            Err(_) => outside(real),
        }
    }
}

/// The error for a path that is `what`, such as a pipe, in the workspace.
pub fn within_reach(what: &str) -> io::Error {
    let why = format!(
        "it is {what} in the workspace, which a job can tamper with: name a plain file, or a place \
         outside"
    );
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

/// The refusal for an error of `action`, which may be one from [`within_reach`].
pub fn refusal(action: &str, error: io::Error) -> Refusal {
    match error.get_ref().filter(|_| error.kind() == io::ErrorKind::InvalidInput) {
        Some(why) => Refusal::request(format!("can't {action}: {why}")),
        None => file_refusal(action, error),
    }
}
