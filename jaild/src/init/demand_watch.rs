//! Measures for how long a job was runnable: for how long any of its threads ran, or waited to.
//!
//! The kernel counts that for each thread, in `schedstat`. But a thread's count goes with it, and
//! the counts of many threads overlap. So init also samples the threads' states, at moments that the
//! job can't foresee, and the counts bound that estimate. For a single thread the bounds meet.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use super::procfs::{self, FIRST_PROCESS, all_threads};
use jaild::unprivileged::message::{Demand, now};

/// The first thread's folder.
const FIRST_THREAD: &str = "/proc/2/task/2";
/// A search of this many threads is short enough to stand for one moment.
const FEW_THREADS: usize = 4;
/// One sample in this many also counts the runnable threads, which takes a look at them all.
const COUNT_EVERY: u32 = 8;
/// Long enough for a thread that only init kept from its core to do a brief piece of work.
const STEP_ASIDE: Duration = Duration::from_micros(300);
/// The fields of `stat` with a thread's core and its scheduling policy.
const CORE: usize = 39;
const POLICY: usize = 41;
/// Most jobs end sooner, and the first thread's count is all that they need.
const FIRST_SAMPLE: Duration = Duration::from_millis(16);
const MAX_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct DemandWatch {
    /// The most cores that the job may use at once.
    pub cores: u64,
    /// On gVisor, one thread's work passes among many of the host's at every syscall.
    pub is_on_gvisor: bool,
    /// The first thread's `schedstat`, held open to keep the end of a short job cheap.
    first: Option<File>,
    /// What each thread had counted before the job's launch.
    before: HashMap<PathBuf, Duration>,
    /// The time of the last sample. None until sampling starts.
    sampled_at: Option<Duration>,
    first_sample: Option<Duration>,
    /// The thread that the last sample found runnable.
    runnable: Option<PathBuf>,
    /// The time that samples found the job runnable: in all, without a break until now, and by thread.
    total: Duration,
    streak: Duration,
    by_thread: HashMap<PathBuf, Duration>,
    /// How many samples found it runnable.
    hits: u32,
    /// Of those that counted its runnable threads: how many, and the sum of 1 / threads.
    counts: (u32, f64),
    /// The most that has been reported.
    reported: Duration,
    /// A thread has asked to come last, as with `SCHED_IDLE`, so its waits are the job's own doing.
    has_given_way: bool,
}

impl DemandWatch {
    /// For a job process that has parked.
    pub fn note_parked(&mut self) {
        self.first = File::open(Path::new(FIRST_PROCESS).join("schedstat")).ok();
        let counted = self.first.as_ref().and_then(counted);
        // On a busy host the job may have started by now, and its first waits must not be lost.
        let counted = counted.filter(|_| procfs::is_before_exec(FIRST_PROCESS));
        self.before.extend(counted.map(|time| (FIRST_THREAD.into(), time)));
    }

    /// For a warm runtime that has started, and waits for its program.
    pub fn note_runtime(&mut self) {
        self.before = counts().collect();
    }

    pub fn start(&mut self, launched: Duration) {
        (self.sampled_at, self.first_sample) = (Some(launched), Some(launched + FIRST_SAMPLE));
    }

    /// Leaves out the time since the last sample.
    pub fn skip(&mut self) {
        self.runnable = None;
        self.extend_to(now());
    }

    /// Samples a job that is old enough. Returns whether that found it runnable.
    pub fn look(&mut self) -> bool {
        self.first_sample.is_some_and(|due| now() >= due) && self.sample()
    }

    fn sample(&mut self) -> bool {
        self.runnable = match self.runnable.take() {
            Some(last) if is_runnable(&last) => Some(last),
            // Twice, since the work may pass from one thread to another behind the search's back.
            Some(_) => self.search().or_else(|| self.search()),
            None => self.search(),
        };
        self.extend_to(now());
        if let Some(thread) = &self.runnable {
            // A short job is spared this look, and `measure` takes it for every thread.
            self.has_given_way |= self.hits % COUNT_EVERY == COUNT_EVERY / 2 && gives_way(thread);
            if self.cores > 1 && self.hits % COUNT_EVERY == 0 {
                let threads = parallel_threads(self.cores).max(1);
                self.counts = (self.counts.0 + 1, self.counts.1 + 1.0 / threads as f64);
            }
            self.hits += 1;
        }
        self.runnable.is_some()
    }

    /// A thread that is runnable.
    fn search(&self) -> Option<PathBuf> {
        let first = || all_threads().enumerate().find(|(_, thread)| is_runnable(thread));
        let (passed, thread) = first()?;
        // A long search would meet every brief wake-up of many threads, and a thread that wakes on init's
        // core waits for the search itself. So the work must still be there once init has made room.
        if passed <= FEW_THREADS && procfs::stat_field(&thread, CORE) != Some(sched_getcpu()) {
            return Some(thread);
        }
        std::thread::sleep(STEP_ASIDE);
        match is_runnable(&thread) {
            true => Some(thread),
            false => self.is_on_gvisor.then(first).flatten().map(|(_, successor)| successor),
        }
    }

    /// For a job that is running.
    pub fn measure(&mut self) -> Demand {
        self.sample();
        let at = self.sampled_at.unwrap_or_else(now);
        let counts: Vec<_> = counts().collect();
        self.has_given_way |= counts.iter().any(|(thread, _)| gives_way(thread));
        // A wait is counted only when it ends, so one that is under way comes from the samples.
        self.demand(at, counts, self.streak)
    }

    /// For a job whose first process has ended, and is not yet reaped.
    pub fn finish(&mut self, at: Duration) -> Demand {
        self.extend_to(at);
        let first = self.first.as_ref().and_then(counted).map(|time| (FIRST_THREAD.into(), time));
        self.demand(at, first.into_iter().collect(), Duration::ZERO)
    }

    /// Takes the last sample for all the time since the one before.
    fn extend_to(&mut self, at: Duration) {
        let Some(last) = &mut self.sampled_at else { return };
        let elapsed = at.saturating_sub(std::mem::replace(last, at));
        let Some(thread) = &self.runnable else {
            self.streak = Duration::ZERO;
            return;
        };
        self.total += elapsed;
        self.streak += elapsed;
        // Forgetting a thread only loosens the upper bound.
        if self.by_thread.len() >= MAX_REMEMBERED {
            self.by_thread.clear();
        }
        *self.by_thread.entry(thread.clone()).or_default() += elapsed;
    }

    /// Where a thread has no count, as after its exit, the samples stand in for it.
    fn demand(
        &mut self,
        at: Duration,
        counts: Vec<(PathBuf, Duration)>,
        slack: Duration,
    ) -> Demand {
        let (mut longest, mut sum, mut uncounted) = (Duration::ZERO, slack, self.total);
        for (thread, time) in &counts {
            let of = |times: &HashMap<_, Duration>| times.get(thread).copied().unwrap_or_default();
            let time = time.saturating_sub(of(&self.before));
            (longest, sum) = (longest.max(time), sum + time);
            uncounted = uncounted.saturating_sub(of(&self.by_thread));
        }
        self.reported = self.reported.max(self.total.clamp(longest, sum + uncounted));
        if self.has_given_way {
            self.reported = Duration::ZERO;
        }
        let (samples, shares) = self.counts;
        let threads = if samples == 0 { 1.0 } else { f64::from(samples) / shares };
        Demand { at, runnable: self.reported, threads }
    }
}

fn is_runnable(thread: &Path) -> bool {
    procfs::stat_field(thread, 3) == Some('R')
}

/// Whether its scheduling policy is another than the one that it inherited, which is init's.
fn gives_way(thread: &Path) -> bool {
    static INHERITED: LazyLock<Option<u32>> =
        LazyLock::new(|| procfs::stat_field("/proc/1", POLICY));
    procfs::stat_field(thread, POLICY)
        .zip(*INHERITED)
        .is_some_and(|(own, usual): (u32, _)| own != usual)
}

/// How many runnable threads could each have a core, up to `most`. A job may have pinned them to one.
fn parallel_threads(most: u64) -> usize {
    let mut taken = CpuSet::new();
    let finds_core = |thread: &PathBuf| {
        let id = thread.file_name().and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
        let Some(allowed) = id.and_then(|id| sched_getaffinity(Some(id)).ok()) else {
            return false;
        };
        let free = (0..CpuSet::MAX_CPU).find(|&core| allowed.is_set(core) && !taken.is_set(core));
        free.map(|core| taken.set(core)).is_some()
    };
    all_threads().filter(|it| is_runnable(it)).filter(finds_core).take(most as usize).count()
}

/// Each thread's time on a core and in a run queue.
fn counts() -> impl Iterator<Item = (PathBuf, Duration)> {
    all_threads().filter_map(|thread| {
        let time = counted(&File::open(thread.join("schedstat")).ok()?)?;
        Some((thread, time))
    })
}

/// A thread's time on a core and in a run queue. None where the kernel keeps no such count.
fn counted(schedstat: &File) -> Option<Duration> {
    let mut text = [0; 64];
    let length = schedstat.read_at(&mut text, 0).ok()?;
    let mut numbers = std::str::from_utf8(&text[..length]).ok()?.split(' ').map(str::parse::<u64>);
    let time = numbers.next()?.ok()? + numbers.next()?.ok()?;
    (time > 0).then(|| Duration::from_nanos(time))
}
