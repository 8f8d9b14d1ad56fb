//! Forks of init, for work in which the job could make it wait. They have init's uid and filter, and
//! are killed with the job, which also ends any such wait.

use std::os::fd::RawFd;

use jaild::common::error::{Context, Error, Result};
use jaild::common::sys;
use nix::sched::CloneFlags;
use rustix::process::{Pid, WaitStatus};

#[derive(Default)]
pub struct Helpers(Vec<Pid>);

impl Helpers {
    /// `work` may use only the descriptors in `keep`.
    pub fn start(&mut self, keep: &[RawFd], work: impl FnOnce() -> Result<()>) -> Result<Pid> {
        let helper = sys::fork(CloneFlags::empty(), keep, || work().is_err().into())
            .context("start a helper in the jail")?;
        self.0.push(helper);
        Ok(helper)
    }

    pub fn pids(&self) -> &[Pid] {
        &self.0
    }

    /// For when the job is being killed, and they with it.
    pub fn dismiss(&mut self) {
        self.0.clear();
    }

    /// Fails if `child` was a helper that did not finish its work, so that the job is not blamed.
    pub fn note_exit(&mut self, child: Pid, status: WaitStatus) -> Result<()> {
        let Some(index) = self.0.iter().position(|helper| *helper == child) else { return Ok(()) };
        self.0.swap_remove(index);
        if status.exit_status() == Some(0) {
            return Ok(());
        }
        Err(Error::new("keep the jail alive", "a helper of its init was killed or failed")
            .hint("The host may be short of memory: run the job again"))
    }
}
