//! Runs a plan: the compiler in one jail, and the program in another.

use jaild_protocol::client::{Captured, Files, Input, Request};
use jaild_protocol::{FileSpec, Refusal};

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
    let plan = Plan::new(spec, host);
    let mut files = starting_files(spec, support)?;
    if let Some(job) = plan.compile {
        let compiled = work.capture(Request { files: files.clone(), ..work.request(job) })?;
        if let Some(failed) = outcome::of_compile(spec, &compiled)? {
            return Ok(failed);
        }
        add_made_files(&mut files, compiled)?;
    }
    let input = Input::SeekableBytes(spec.input.as_bytes());
    let ran = work.capture(Request { files, input, ..work.request(plan.run) })?;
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
