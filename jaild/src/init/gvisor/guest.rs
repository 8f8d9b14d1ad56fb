//! `jaild-init` inside gVisor: as its pid 1, and as the job's first process until `execve`.

use std::convert::Infallible;
use std::os::fd::{AsFd, RawFd};

use jaild::common::channel::{self, Channel};
use jaild::common::credentials::{JOB_ID, empty_bounding_set};
use jaild::common::error::{Context, Result, confirm};
use jaild::common::fsutil;
use jaild::common::layer::Layer;
use jaild::common::sys::{self, Filter};
use jaild::unprivileged::confine::keep_only;
use jaild::unprivileged::message::{FromJob, Launch};
use jaild::unprivileged::sys::ignore_children;
use jaild_protocol::EXIT_REFUSED;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::SigSet;
use rustix::fs::{CWD, OFlags};
use rustix::process::{Resource, getegid, geteuid};
use rustix::thread::CapabilitySet;

use super::peek;
use crate::job;

/// The argument that makes `jaild-init` the job's first process.
pub const AS_JOB: &str = "gvisor-job";
/// Descriptor 3 is the supervisor's channel.
const FILTER_FD: RawFd = 4;
/// How many user namespaces gVisor lets nest, counting its first. The job's process makes as many
/// calls for one before it parks.
pub const MAX_NESTING: usize = 32;

/// Lets orphans vanish, and answers whether the job can do nothing more without input.
pub fn init() -> Result<()> {
    const STEP: &str = "serve the jail's init";
    ignore_children().context(STEP)?;
    // The sentry passes the host's signals on to its pid 1, whose end would kill the job.
    SigSet::all().thread_block().context(STEP)?;
    let channel =
        Channel::<bool, ()>::from(std::io::stdin().as_fd().try_clone_to_owned().context(STEP)?);
    while channel.recv().context(STEP)?.is_some() {
        channel.send(&peek::is_waiting(), &[]).context(STEP)?;
    }
    Ok(())
}

pub fn job() -> u8 {
    // Without the channel, the supervisor sees it close with nothing started.
    let Ok(channel) = sys::adopt_first_inherited().map(Channel::from) else { return EXIT_REFUSED };
    let Err(error) = confine_and_park(&channel);
    job::report(&channel, error)
}

/// gVisor reports only calls that the filter lets through, so the filter can't refuse a user namespace.
/// One would give the job every capability in there. From the deepest, it can make none.
fn enter_deepest_user_namespace() -> Result<()> {
    let map = format!("{JOB_ID} {JOB_ID} 1");
    for _ in 1..MAX_NESTING {
        unshare(CloneFlags::CLONE_NEWUSER).context("nest a user namespace inside gVisor")?;
        fsutil::write(CWD, "/proc/self/uid_map", &map)?;
        fsutil::write(CWD, "/proc/self/gid_map", &map)?;
    }
    empty_bounding_set()?;
    keep_only(CapabilitySet::empty())?;
    let another = unshare(CloneFlags::CLONE_NEWUSER);
    confirm("gVisor's refusal of a user namespace", Err(Errno::EUSERS), another).map(drop)
}

/// The launcher has chosen this process's ids.
fn confine_and_park(channel: &Channel<FromJob, Launch>) -> Result<Infallible> {
    const STEP: &str = "install the seccomp filter inside gVisor";
    let file = fsutil::open(CWD, &format!("/proc/self/fd/{FILTER_FD}"), OFlags::RDONLY)?;
    let filter: Filter = channel::from_memfd(file).context(STEP)?;
    nix::unistd::close(FILTER_FD).context(STEP)?;
    enter_deepest_user_namespace()?;
    job::reset_signals()?;
    job::limit_at_most(Resource::Core, 1)?;
    rustix::thread::set_no_new_privs(true).context("set no_new_privs")?;
    if Layer::Seccomp.applies() {
        sys::install_filter(&filter, 0).context(STEP)?;
    }
    confirm("the job's ids", [JOB_ID; 2], [geteuid().as_raw(), getegid().as_raw()])?;
    let status = fsutil::read(CWD, "/proc/self/status")?;
    let none = "0000000000000000";
    for (key, wanted) in
        [("CapPrm:", none), ("CapEff:", none), ("CapBnd:", none), ("Seccomp:", "2")]
    {
        confirm(format_args!("the job's {key}"), Some(wanted), fsutil::field(&status, key))?;
    }
    job::park(channel)
}
