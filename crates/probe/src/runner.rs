//! Runs probe jobs through a daemon, within what its administrator has set.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jaild_policy::Policy;
use jaild_protocol::client::{Captured, Connection, Engine, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Boundary, Job, Limit, ProfileInfo, Refusal, RefusalKind, Status, Verdict};

use crate::finding::{CheckError, Result, ensure, failed, not_checked};
use crate::probe_job::{Observation, PAYLOAD, PAYLOAD_NAME, ProbeJob, SCRIPT_NAME, syscall_of};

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

/// The profiles that the probe uses, and the boundary that their jobs get.
pub struct Scope {
    pub profiles: Vec<String>,
    pub boundary: Boundary,
}

impl Scope {
    /// The `named` profile, or all that have the caller's own boundary.
    pub fn new(status: &Status, named: Option<&str>) -> std::result::Result<Self, Refusal> {
        let all = || status.profiles.iter();
        let Some(name) = named else {
            let alike = all().filter(|it| it.boundary <= status.boundary);
            return Ok(Self {
                profiles: alike.map(|it| it.name.clone()).collect(),
                boundary: status.boundary,
            });
        };
        let profile = all().find(|it| it.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known: Vec<_> = all().map(|it| it.name.as_str()).collect();
            let (name, known) = (quoted(name), known.join(", "));
            Refusal::request(format!("unknown profile {name}: this host has {known}"))
        })?;
        Ok(Self {
            profiles: vec![profile.name.clone()],
            boundary: profile.boundary.max(status.boundary),
        })
    }
}

/// One connection's worth of the probe.
pub struct Runner<'a> {
    pub status: &'a Status,
    pub policy: &'a Policy,
    pub scope: &'a Scope,
    engine: &'a Engine,
    connection: Option<Connection>,
}

impl<'a> Runner<'a> {
    pub fn new(
        engine: &'a Engine,
        status: &'a Status,
        policy: &'a Policy,
        scope: &'a Scope,
    ) -> Self {
        Self { status, policy, scope, engine, connection: None }
    }

    /// Where the payload can't run at all, no check would mean anything.
    pub fn confirm_jobs_run(&mut self) -> std::result::Result<(), Refusal> {
        match self.run(ProbeJob::of(["pass"])).and_then(|mut seen| seen.succeeds()) {
            Ok(_) => Ok(()),
            Err(CheckError::Aborted(refusal)) => Err(refusal),
            Err(other) => {
                Err(Refusal::host(format!("the probe can't run here: {}", other.into_reason())))
            }
        }
    }

    pub fn run(&mut self, probe: ProbeJob) -> Result<Observation> {
        let mut request = Request::new(self.job(&probe)?);
        request.files.add_program(PAYLOAD_NAME, PAYLOAD).map_err(CheckError::Aborted)?;
        if let Some(script) = probe.python {
            request.files.add_bytes(SCRIPT_NAME, script.as_bytes()).map_err(CheckError::Aborted)?;
            request.job.imports.push("random".into());
        }
        let Captured { outcome, stdout, .. } = self.submit(&request)?;
        let (found, wanted) = (outcome.boundary.name(), self.scope.boundary.name());
        ensure(found == wanted, format_args!("the job's boundary was {found}, not {wanted}"))?;
        for (limit, verdict) in VERDICTS {
            let is_lowered = ProbeJob::generous_limits().get(limit) > Some(self.ceiling(limit));
            let is_tested = probe.limits.get(limit).is_some();
            if is_lowered && !is_tested && outcome.limits_hit.contains(&verdict) {
                return self.over_ceiling(limit);
            }
        }
        Ok(Observation::new(&probe, outcome, &stdout))
    }

    /// The profile that a probe job runs under: `default` where that will do, since most jobs use it.
    pub fn profile(&self, probe: &ProbeJob) -> Result<&'a ProfileInfo> {
        let offers = |profile: &&ProfileInfo| {
            let has = |name| profile.capabilities.contains(name) || profile.optional.contains(name);
            self.scope.profiles.contains(&profile.name)
                && probe.with.iter().all(has)
                && probe.profile.as_ref().is_none_or(|name| *name == profile.name)
        };
        let rank = |profile: &&ProfileInfo| {
            (profile.syscalls.len(), profile.name != Policy::DEFAULT_PROFILE)
        };
        match self.status.profiles.iter().filter(offers).min_by_key(rank) {
            Some(profile) => Ok(profile),
            None => not_checked(format_args!("no profile offers {}", probe.with.join(" with "))),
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

    fn job(&self, probe: &ProbeJob) -> Result<Job> {
        let profile = self.profile(probe)?;
        let mut called = probe.actions.iter().filter_map(|action| syscall_of(action));
        if let Some(name) = called.find(|name| profile.syscalls.iter().any(|own| own == name)) {
            return not_checked(format_args!(
                "the profile '{}' itself allows {name}",
                profile.name
            ));
        }
        let mut job = Job::new(probe.argv());
        job.profile = Some(profile.name.clone());
        job.allow.clone_from(&probe.with);
        job.deny = (profile.capabilities.iter())
            .filter(|name| self.is_withheld(probe, name))
            .cloned()
            .collect();
        job.on_output_limit = probe.on_output_limit;
        job.queue_key = Some("probe".into());
        for (limit, amount) in ProbeJob::generous_limits().iter() {
            job.limits.set(limit, amount.min(self.ceiling(limit)));
        }
        for (limit, amount) in probe.limits.iter() {
            if amount > self.ceiling(limit) {
                return self.over_ceiling(limit);
            }
            job.limits.set(limit, amount);
        }
        Ok(job)
    }

    /// A capability goes when one that it needs does.
    fn is_withheld(&self, probe: &ProbeJob, name: &String) -> bool {
        let entries = self.policy.table.capabilities.iter();
        let mut needs = entries.filter(|entry| entry.name == *name).flat_map(|entry| &entry.needs);
        probe.without.contains(name)
            || probe.is_bare && !probe.with.contains(name)
            || needs.any(|need| probe.without.contains(need))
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
                RefusalKind::Busy => return Err(CheckError::Aborted(refusal)),
                _ if self.connection().and_then(Connection::status).is_err() => {
                    return Err(CheckError::Aborted(refusal));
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
