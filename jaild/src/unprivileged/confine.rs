//! The steps by which each of the daemon's programs confines itself once it has been started.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, OFlags};
use rustix::process::{self, DumpableBehavior, Signal};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::sys::{CANARIES, refused_canaries};
use crate::common::error::{Context, Error, Result, confirm};
use crate::common::layer::Layer;
use crate::common::{fsutil, sys};

/// Names this process, and returns the channel that the builder gave it as stdin. The builder's
/// first argument is its release, since a program of another one may have other messages.
pub fn start(name: &CStr) -> Result<OwnedFd> {
    if std::env::args_os().nth(1).is_none_or(|release| release != env!("CARGO_PKG_VERSION")) {
        return Err(Error::explained(concat!(
            "only jaild ",
            env!("CARGO_PKG_VERSION"),
            " can start this program: run jaild, and install all of its programs together"
        )));
    }
    thread::set_name(name).context("name a process")?;
    rustix::stdio::stdin().try_clone_to_owned().context("take the builder's channel")
}

/// The ambient set can hold only what is inheritable, so this empties it too.
pub fn keep_only(kept: CapabilitySet) -> Result<()> {
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets).context("drop capabilities")?;
    let found = thread::capabilities(None).context("read the capabilities")?;
    confirm("the capabilities", sets, found).map(drop)
}

/// Keeps only these capabilities for good, and dies with the builder. A change of any uid undoes
/// part of this, so it comes after the last one.
pub fn drop_privileges(kept: CapabilitySet) -> Result<()> {
    keep_only(kept)?;
    thread::set_no_new_privs(true).context("set no_new_privs")?;
    tie_to_builder()
}

pub fn tie_to_builder() -> Result<()> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .context("shield a process from tracing")?;
    // If the builder has died already, the channel to it shows that.
    process::set_parent_process_death_signal(Some(Signal::KILL))
        .context("tie a process to the builder")
}

/// Leaves the daemon's terminal and log.
pub fn detach_from_terminal() -> Result<()> {
    process::setsid().context("start a session")?;
    let null = fsutil::open(CWD, "/dev/null", OFlags::RDWR)?;
    connect_stdio([&null; 3]).context("close the daemon's stdio")
}

pub fn connect_stdio([stdin, stdout, stderr]: [impl AsFd; 3]) -> rustix::io::Result<()> {
    dup2_stdin(stdin).and_then(|()| dup2_stdout(stdout)).and_then(|()| dup2_stderr(stderr))
}

/// Installs one of the daemon's own allowlists, and returns the canary calls that it then refuses.
pub fn apply_filter(layer: Layer, filter: &[u64]) -> Result<Vec<String>> {
    if layer.applies() {
        sys::install_filter(filter, 0).context("install a seccomp filter")?;
    }
    let refused = refused_canaries();
    confirm("the daemon's own seccomp filter", CANARIES.len(), refused.len()).map(|_| refused)
}
