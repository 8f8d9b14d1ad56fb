//! Starts the daemon's other two programs, none of which ever has root's rights.

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild::common::credentials::{empty_bounding_set, switch_user};
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::{fsutil, sys};
use jaild_protocol::cures;
use nix::sched::CloneFlags;
use rustix::fs::{CWD, OFlags};
use rustix::process::Pid;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

pub const SUPERVISOR: &str = "jaild-supervisor";
pub const INIT: &str = "jaild-init";

const RELEASE: &CStr =
    match CStr::from_bytes_until_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(release) => release,
        Err(_) => unreachable!(),
    };
/// Where they are, from the folder of `jaild`: beside it as cargo puts them, or as the package does.
const FOLDERS: [&str; 2] = [".", "../libexec/jaild"];
/// All of the environment that is passed on.
const VARIABLES: &[&str] = &[
    "HOME",
    "JAILD_CACHE_DIR",
    "JAILD_IMAGE_DIR",
    "JOURNAL_STREAM",
    "XDG_CACHE_HOME",
    #[cfg(feature = "sabotage")]
    "JAILD_SELF_TEST",
    #[cfg(feature = "sabotage")]
    "JAILD_WITHOUT",
];

/// Held open, so that an upgrade can't change it under a running daemon.
pub struct Program {
    name: &'static str,
    file: OwnedFd,
    environment: Vec<CString>,
}

impl Program {
    pub fn open(name: &'static str) -> Result<Self> {
        let own = std::env::current_exe().context("find jaild's own folder")?;
        let paths = FOLDERS.map(|folder| own.with_file_name(folder).join(name));
        let path = paths.iter().find(|path| path.exists()).ok_or_else(|| {
            let cause = format!("it is neither beside {} nor in {}", own.display(), FOLDERS[1]);
            Error::new(format_args!("find {name}"), cause).hint("Install all of jaild's programs")
        })?;
        let variable = |name| CString::new(format!("{name}={}", std::env::var(name).ok()?)).ok();
        Ok(Self {
            name,
            file: fsutil::open(CWD, &path.to_string_lossy(), OFlags::PATH)?,
            environment: VARIABLES.iter().filter_map(variable).collect(),
        })
    }

    /// Starts it in new `namespaces`, after `prepare` has run there. Both errors mean that it did
    /// not start: the outer one, that no process could be made.
    pub fn spawn(
        &self,
        role: &CStr,
        namespaces: CloneFlags,
        channel: BorrowedFd,
        prepare: impl Fn() -> Result<()>,
    ) -> std::io::Result<Result<Pid>> {
        sys::vfork(namespaces, || {
            let Err(error) = prepare().and_then(|()| self.exec(role, channel));
            error
        })
    }

    /// `role` becomes `argv[0]`, and `channel` stdin. No other descriptor is passed on but the log's.
    pub fn exec(&self, role: &CStr, channel: BorrowedFd) -> Result<Infallible> {
        rustix::stdio::dup2_stdin(channel)
            .map_err(Into::into)
            .and_then(|()| sys::close_all_on_exec())
            .and_then(|()| sys::exec(self.file.as_fd(), [role, RELEASE], &self.environment))
            .context(format_args!("run {}", self.name))
            .hint("Make it readable and executable for all users")
    }
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Makes `kept` the only capabilities that survive `execve` in a process that is not root.
pub fn keep_across_exec(kept: CapabilitySet) -> Result<()> {
    let keep = || {
        let sets = CapabilitySets { inheritable: kept, ..thread::capabilities(None)? };
        thread::set_capabilities(None, sets)?;
        kept.iter().try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))
    };
    keep().context("choose the capabilities to pass on")
}

/// For a child that is about to exec. It then has `uid`, and can't gain more than `kept`.
pub fn drop_root(uid: Option<u32>, kept: CapabilitySet) -> Result<()> {
    keep_across_exec(kept)?;
    empty_bounding_set()?;
    uid.map_or(Ok(()), |uid| switch_user(uid, 0)).hint(cures::UIDS)
}
