//! Which cores each running job is pinned to, where the administrator has asked for that.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustix::thread::{CpuSet, sched_getaffinity};

use jaild::common::error::{Context, Result};

/// How many jobs are on each core that the daemon may use.
pub struct Cores(RefCell<BTreeMap<usize, usize>>);

/// Gives its cores back when dropped.
pub struct Pinned<'a> {
    all: &'a Cores,
    pub cores: Vec<usize>,
}

impl Cores {
    pub fn new() -> Result<Self> {
        let usable = sched_getaffinity(None).context("list the cores")?;
        Ok(Self(RefCell::new(
            (0..CpuSet::MAX_CPU)
                .filter(|core| usable.is_set(*core))
                .map(|core| (core, 0))
                .collect(),
        )))
    }

    /// The `count` cores with the fewest jobs.
    pub fn pin(&self, count: usize) -> Pinned<'_> {
        let mut jobs = self.0.borrow_mut();
        let mut cores: Vec<usize> = jobs.keys().copied().collect();
        cores.sort_by_key(|core| jobs[core]);
        cores.truncate(count);
        cores.iter().for_each(|core| *jobs.entry(*core).or_default() += 1);
        Pinned { all: self, cores }
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        let mut jobs = self.all.0.borrow_mut();
        self.cores.iter().for_each(|core| *jobs.entry(*core).or_default() -= 1);
    }
}
