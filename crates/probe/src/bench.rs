//! Runs trials through a daemon, within what its administrator has set.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jaild_policy::Policy;
use jaild_protocol::client::{Captured, Connection, Engine, Request};
use jaild_protocol::{FileSpec, Job, Limit, ProfileInfo, Refusal, RefusalKind, Status, Verdict};

use crate::finding::{Result, Shortfall, failed, not_checked};
use crate::trial::{PAYLOAD, PAYLOAD_NAME, Seen, Trial, syscall_of};

/// How long one job is offered to a daemon that answers `busy`.
const BUSY_LIMIT: Duration = Duration::from_secs(30);
const BUSY_PAUSE: Duration = Duration::from_millis(10);

/// The limits that have a verdict of their own.
const VERDICTS: [(Limit, Verdict); 6] = [
    (Limit::Wall, Verdict::WallTime),
    (Limit::Cpu, Verdict::CpuTime),
    (Limit::Memory, Verdict::Memory),
    (Limit::Pids, Verdict::Pids),
    (Limit::Disk, Verdict::Disk),
    (Limit::Output, Verdict::Output),
];

/// One connection's worth of the probe.
pub struct Bench<'a> {
    pub status: &'a Status,
    pub policy: &'a Policy,
    engine: &'a Engine,
    connection: Option<Connection>,
}

impl<'a> Bench<'a> {
    pub fn new(engine: &'a Engine, status: &'a Status, policy: &'a Policy) -> Self {
        Self { status, policy, engine, connection: None }
    }

    /// Where the payload can't run at all, no check would mean anything.
    pub fn confirm_jobs_run(&mut self) -> std::result::Result<(), Refusal> {
        match self.run(Trial::of(["pass"])).and_then(|mut seen| seen.succeeds()) {
            Ok(_) => Ok(()),
            Err(Shortfall::Aborted(refusal)) => Err(refusal),
            Err(other) => {
                Err(Refusal::host(format!("the probe can't run here: {}", other.into_reason())))
            }
        }
    }

    pub fn run(&mut self, trial: Trial) -> Result<Seen> {
        let mut request = Request::new(self.job(&trial)?);
        let mut program = FileSpec::file(PAYLOAD_NAME, 0);
        program.program = true;
        request.files.add(program, PAYLOAD).map_err(Shortfall::Aborted)?;
        let Captured { outcome, stdout, .. } = self.submit(&request)?;
        for (limit, verdict) in VERDICTS {
            let is_lowered = Trial::roomy_limits().get(limit) > Some(self.ceiling(limit));
            let is_tested = trial.limits.get(limit).is_some();
            if is_lowered && !is_tested && outcome.limits_hit.contains(&verdict) {
                return self.over_ceiling(limit);
            }
        }
        Ok(Seen::new(&trial, outcome, &stdout))
    }

    /// The profile that a trial runs under: `default` where that will do, since most jobs use it.
    pub fn profile(&self, trial: &Trial) -> Result<&'a ProfileInfo> {
        let offers = |profile: &&ProfileInfo| {
            let has = |name| profile.capabilities.contains(name) || profile.optional.contains(name);
            trial.with.iter().all(has)
                && trial.profile.as_ref().is_none_or(|name| *name == profile.name)
        };
        let rank = |profile: &&ProfileInfo| {
            (profile.syscalls.len(), profile.name != Policy::DEFAULT_PROFILE)
        };
        match self.status.profiles.iter().filter(offers).min_by_key(rank) {
            Some(profile) => Ok(profile),
            None => not_checked(format_args!("no profile offers {}", trial.with.join(" with "))),
        }
    }

    /// The most that a job can have here.
    pub fn ceiling(&self, limit: Limit) -> u64 {
        let ceiling = self.status.ceilings.get(limit).unwrap_or(u64::MAX);
        if limit == Limit::Memory { ceiling.min(self.status.load.memory) } else { ceiling }
    }

    fn over_ceiling<T>(&self, limit: Limit) -> Result<T> {
        let (name, most) = (limit.name(), limit.spell(self.ceiling(limit)));
        not_checked(format_args!("it needs more than this host's {name} ceiling of {most}"))
    }

    fn job(&self, trial: &Trial) -> Result<Job> {
        let profile = self.profile(trial)?;
        let mut called = trial.actions.iter().filter_map(|action| syscall_of(action));
        if let Some(name) = called.find(|name| profile.syscalls.iter().any(|own| own == name)) {
            return not_checked(format_args!(
                "the profile '{}' itself allows {name}",
                profile.name
            ));
        }
        let mut job = Job::new(trial.argv());
        job.profile = Some(profile.name.clone());
        job.allow.clone_from(&trial.with);
        job.deny = (profile.capabilities.iter())
            .filter(|name| self.is_withheld(trial, name))
            .cloned()
            .collect();
        job.on_output_limit = trial.on_output_limit;
        job.queue_key = Some("probe".into());
        for (limit, amount) in Trial::roomy_limits().iter() {
            job.limits.set(limit, amount.min(self.ceiling(limit)));
        }
        for (limit, amount) in trial.limits.iter() {
            if amount > self.ceiling(limit) {
                return self.over_ceiling(limit);
            }
            job.limits.set(limit, amount);
        }
        Ok(job)
    }

    /// A capability goes when one that it needs does.
    fn is_withheld(&self, trial: &Trial, name: &String) -> bool {
        let entries = self.policy.table.capabilities.iter();
        let mut needs = entries.filter(|entry| entry.name == *name).flat_map(|entry| &entry.needs);
        trial.without.contains(name)
            || trial.is_bare && !trial.with.contains(name)
            || needs.any(|need| trial.without.contains(need))
    }

    /// A refusal from a daemon that still answers is a failed check, and not the probe's end.
    fn submit(&mut self, request: &Request) -> Result<Captured> {
        let deadline = Instant::now() + BUSY_LIMIT;
        loop {
            let refusal = match self.connection().and_then(|open| open.capture(request)) {
                Ok(captured) => return Ok(captured),
                Err(refusal) => refusal,
            };
            // The daemon may close a connection after a refusal.
            self.connection = None;
            match refusal.kind {
                RefusalKind::Busy if Instant::now() < deadline => sleep(BUSY_PAUSE),
                RefusalKind::Busy => return Err(Shortfall::Aborted(refusal)),
                _ if self.connection().and_then(Connection::status).is_err() => {
                    return Err(Shortfall::Aborted(refusal));
                }
                _ => return Err(failed(format_args!("the daemon refused the job: {refusal}"))),
            }
        }
    }

    fn connection(&mut self) -> std::result::Result<&mut Connection, Refusal> {
        let open = self.connection.take().filter(Connection::is_open);
        Ok(self.connection.insert(open.map_or_else(|| self.engine.connect(), Ok)?))
    }
}
