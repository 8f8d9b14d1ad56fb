//! The builder's end of the policy process.

use std::os::fd::{AsFd, OwnedFd};

use jaild::common::channel::{self, Channel, Descriptors, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::common::query::{Answer, DaemonConfig, Environment, Invocation, Offers, Query};
use jaild::common::request::Generation;
use nix::sched::CloneFlags;
use rustix::process::{Pid, geteuid};
use rustix::thread::CapabilitySet;

use crate::child;
use crate::host::keep_capabilities_on_setuid;
use crate::program::{Program, drop_root, keep_across_exec};

/// `first_uid` is in the config, which this process has yet to read. Debian reserves this uid.
const UID: u32 = 65533;
const STEP: &str = "ask the policy process";

pub struct PolicyProcess {
    pub pid: Pid,
    channel: Channel<Query, Result<Answer>>,
}

impl PolicyProcess {
    pub fn start(program: &Program) -> Result<Self> {
        let (channel, theirs) = channel::pair()?;
        // It must see the files that root does. Its filter and Landlock leave it only reading.
        let prepare = || match geteuid().is_root() {
            true => keep_capabilities_on_setuid()
                .and_then(|()| drop_root(Some(UID), CapabilitySet::DAC_OVERRIDE)),
            false => keep_across_exec(CapabilitySet::empty()),
        };
        let pid = program.spawn(c"jaild-policy", CloneFlags::empty(), theirs.as_fd(), prepare);
        Ok(Self { pid: pid.context("start the policy process")??, channel })
    }

    /// Returns the names of the profiles.
    pub fn check(&mut self, invocation: Invocation) -> Result<Vec<String>> {
        match self.ask(&Query::Check(invocation))? {
            (Answer::Valid(profiles), _) => Ok(profiles),
            _ => Err(unexpected_answer()),
        }
    }

    /// The descriptor holds the supervisor's settings.
    pub fn load(
        &mut self,
        invocation: Invocation,
        environment: Environment,
    ) -> Result<(DaemonConfig, Offers, OwnedFd)> {
        match self.ask(&Query::Start(invocation, environment))? {
            (Answer::Started(config, offers), mut fds) => Ok((config, offers, fds.take()?)),
            _ => Err(unexpected_answer()),
        }
    }

    pub fn reload(&mut self, generation: Generation) -> Result<(Offers, OwnedFd)> {
        match self.ask(&Query::Reload(generation))? {
            (Answer::Reloaded(offers), mut fds) => Ok((offers, fds.take()?)),
            _ => Err(unexpected_answer()),
        }
    }

    pub fn send(&mut self, query: &Query) -> Result<()> {
        self.channel.send(query, &[]).context(STEP)
    }

    pub fn ask(&mut self, query: &Query) -> Result<(Answer, Descriptors)> {
        self.send(query)?;
        loop {
            let received = self.channel.recv().context(STEP)?;
            let Received { message, descriptors } =
                received.ok_or_else(|| Error::new(STEP, "it has exited"))?;
            match message? {
                Answer::CreateFolder(path) => {
                    let created = std::fs::create_dir_all(path).map_err(|error| error.to_string());
                    self.send(&Query::Created(created))?;
                }
                answer => return Ok((answer, descriptors)),
            }
        }
    }
}

pub fn unexpected_answer() -> Error {
    Error::new(STEP, "it answered another question")
}

impl Drop for PolicyProcess {
    fn drop(&mut self) {
        child::kill_and_reap([self.pid]);
    }
}
