//! Runs a plan: the compiler in one jail, and the program in another.

use jaild_protocol::client::{Captured, Files, Input, Request};
use jaild_protocol::{FileSpec, Job, Limit, Refusal, Verdict};

use super::cache::Contents;
use super::language::Language;
use super::outcome::{self, RunResult};
use super::plan::{FOLDER, Host, PROFILE, Plan};
use super::spec::Spec;
use crate::daemon::Work;

pub fn run(
    work: &mut Work,
    host: &Host,
    spec: &Spec,
    support: Contents,
) -> Result<RunResult, Refusal> {
    if !host.status.profiles.iter().any(|profile| profile.name == PROFILE) {
        return Err(Refusal::host(format!("the daemon has no profile {PROFILE}: upgrade jaild")));
    }
    let (plan, roomier) = (Plan::new(spec, host), Plan::new(spec, &host.with_raised_memory_cap()));
    let mut files = starting_files(spec, support)?;
    if let Some((job, roomier)) = plan.compile.zip(roomier.compile) {
        let request = Request { files: files.clone(), ..work.request(job) };
        let compiled = capture(work, request, roomier)?;
        if let Some(failed) = outcome::of_compile(spec, &compiled)? {
            return Ok(failed);
        }
        add_made_files(&mut files, compiled)?;
    }
    let input = Input::SeekableBytes(spec.input.as_bytes());
    let request = Request { files, input, ..work.request(plan.run) };
    outcome::of_run(spec, &capture(work, request, roomier.run)?)
}

/// One slot's share of the memory is no limit of the question's. So a job that exceeds it runs
/// again as `roomier`, which has all that the question allows.
fn capture(work: &mut Work, request: Request, roomier: Job) -> Result<Captured, Refusal> {
    let has_more = roomier.limits.get(Limit::Memory) > request.job.limits.get(Limit::Memory);
    let first = work.capture(request.clone())?;
    if first.outcome.verdict != Verdict::Memory || !has_more {
        return Ok(first);
    }
    work.capture(Request { files: request.files, input: request.input, ..work.request(roomier) })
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
