//! Runs a plan: the compiler in one jail, and the program in another.

use jaild_protocol::client::{Captured, Files, Input, Request};
use jaild_protocol::{FileSpec, Job, Limit, Outcome, Refusal, Verdict};

use super::cache::Contents;
use super::language::Language;
use super::outcome::{self, RunResult};
use super::plan::{FOLDER, Host, PROFILE, Plan};
use super::spec::Spec;
use crate::daemon::Work;

/// With this share of a core, a busy program uses up its `cputime` before its wall time.
const FAIR_SHARE: f64 = 0.5;
const PROBE_MS: u64 = 250;

pub fn run(
    work: &mut Work,
    host: &Host,
    spec: &Spec,
    support: Contents,
) -> Result<RunResult, Refusal> {
    if !host.status.profiles.iter().any(|profile| profile.name == PROFILE) {
        return Err(Refusal::host(format!("the daemon has no profile {PROFILE}: upgrade jaild")));
    }
    let plan = Plan::new(spec, host);
    let mut files = starting_files(spec, support)?;
    if let Some(job) = plan.compile {
        let compiled = run_fairly(work, Request { files: files.clone(), ..work.request(job) })?;
        if let Some(failed) = outcome::of_compile(spec, &compiled)? {
            return Ok(failed);
        }
        add_made_files(&mut files, compiled)?;
    }
    let input = Input::SeekableBytes(spec.input.as_bytes());
    let ran = run_fairly(work, Request { files, input, ..work.request(plan.run) })?;
    outcome::of_run(spec, &ran)
}

fn starting_files(spec: &Spec, support: Contents) -> Result<Files, Refusal> {
    let (mut files, name) = (Files::default(), &spec.file_name);
    files.add_bytes(&format!("{FOLDER}/{name}"), spec.source.as_bytes())?;
    if spec.language == Language::Octave {
        files.add_bytes(&format!("{FOLDER}/{name}.m"), spec.source.as_bytes())?;
    }
    for (name, bytes) in support {
        files.add_bytes(&format!("{FOLDER}/{name}"), bytes)?;
    }
    Ok(files)
}

fn add_made_files(files: &mut Files, compiled: Captured) -> Result<(), Refusal> {
    if let Some((_, why)) = compiled.outcome.not_collected_reasons.first_key_value() {
        return Err(Refusal::host(format!("can't carry the compiler's files to the run: {why}")));
    }
    for (name, file) in compiled.files {
        let mut spec = FileSpec::file(name, 0);
        (spec.executable, spec.mtime) = (file.executable, file.mtime);
        files.add(spec, file.bytes)?;
    }
    Ok(())
}

/// Runs a job, and is `busy` if its wall time ran out because the host gave it too little CPU.
fn run_fairly(work: &mut Work, request: Request) -> Result<Captured, Refusal> {
    let mut may_repeat = true;
    loop {
        let job = work.capture(request.clone())?;
        let used = share(&job.outcome);
        if job.outcome.verdict != Verdict::WallTime || used >= FAIR_SHARE {
            return Ok(job);
        }
        if was_starved(used, share_on_offer(work)?) {
            return Err(Refusal::busy("the host is too loaded to time a program fairly"));
        }
        // The load may have passed just now, or a disk may have stalled.
        if !std::mem::take(&mut may_repeat) {
            return Ok(job);
        }
    }
}

/// A busy program can't get its `cputime` now, and this one took much of what it could get.
fn was_starved(used: f64, on_offer: f64) -> bool {
    // The margin is for the error of so short a measurement.
    on_offer < FAIR_SHARE * 1.2 && used >= on_offer / 3.0
}

/// The share of a core that an endless loop gets now.
fn share_on_offer(work: &mut Work) -> Result<f64, Refusal> {
    let mut job = Job::new(["sh", "-c", "while :; do :; done"]);
    job.profile = Some(PROFILE.into());
    job.limits.set(Limit::Wall, work.offer.status.lowered(Limit::Wall, PROBE_MS));
    Ok(share(&work.capture(work.request(job))?.outcome))
}

fn share(outcome: &Outcome) -> f64 {
    outcome.cpu_ms / outcome.wall_ms.max(1.0)
}

#[cfg(test)]
mod tests {
    use super::was_starved;

    #[test]
    fn only_a_busy_program_on_a_loaded_host_was_starved() {
        assert!(was_starved(0.3, 0.35));
        assert!(was_starved(0.02, 0.02));
        assert!(!was_starved(0.01, 0.35), "it slept");
        assert!(!was_starved(0.3, 0.95), "it could have had more");
    }
}
