//! Which languages are installed, and whether they work.

use std::time::{Duration, Instant};

use jaild_protocol::text::excerpt;
use jaild_protocol::{Job, Refusal, RefusalCode, RefusalKind, Verdict};

use super::language::Language;
use super::outcome::{RunResult, SUCCESS};
use super::plan::{Host, PROFILE};
use super::run::run;
use super::spec::Spec;
use crate::daemon::Work;

/// How soon a toolchain that was installed or removed is listed so.
const LIFETIME: Duration = Duration::from_secs(60);

/// Ids and versions.
type Versions = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Toolchains {
    versions: tokio::sync::Mutex<Option<(Instant, Versions)>>,
}

impl Toolchains {
    /// Awaits `ask` only if the last answer is old. That still serves while the host is busy.
    pub async fn installed(
        &self,
        ask: impl Future<Output = Result<Versions, Refusal>>,
    ) -> Result<Versions, Refusal> {
        let mut known = self.versions.lock().await;
        let versions = match &*known {
            Some((asked, versions)) if asked.elapsed() < LIFETIME => return Ok(versions.clone()),
            Some((_, earlier)) => match ask.await {
                Err(refusal) if refusal.kind == RefusalKind::Busy => earlier.clone(),
                answer => answer?,
            },
            None => ask.await?,
        };
        *known = Some((Instant::now(), versions.clone()));
        Ok(versions)
    }
}

/// A failure is the program's own only if its toolchain can still run a correct one. No earlier
/// run tells that, since an upgrade can break a toolchain at any time.
pub fn vouch_for(
    work: &mut Work,
    host: &Host,
    language: Language,
    result: &RunResult,
) -> Result<(), Refusal> {
    let has_worked = |result: &RunResult| result.outcome == SUCCESS && !result.stdout.is_empty();
    if has_worked(result) {
        return Ok(());
    }
    let hello = run(work, host, &Spec::hello(language), Vec::new())?;
    if has_worked(&hello) {
        return Ok(());
    }
    let message = format!(
        "{} can't run a correct program here (outcome {}: {}): mend its installation",
        language.facts().id,
        hello.outcome,
        excerpt(&(hello.cmpinfo + &hello.stderr), 300)
    );
    Err(Refusal::new(RefusalCode::ToolchainBroken, message))
}

/// Asks each toolchain that a jail can see.
pub fn versions(work: &mut Work) -> Result<Versions, Refusal> {
    let mut versions = Vec::new();
    for facts in Language::ALL.map(Language::facts) {
        let mut job = Job::new([facts.tool, facts.version_option]);
        job.profile = Some(PROFILE.into());
        let asked = work.capture(work.request(job))?;
        if asked.outcome.verdict == Verdict::Cancelled {
            return Err(Refusal::busy(asked.outcome.message));
        }
        if asked.outcome.not_started.is_none() {
            let said = String::from_utf8_lossy(&asked.stdout);
            versions.push((facts.id, version_in(&said).unwrap_or("Unknown").into()));
        }
    }
    Ok(versions)
}

fn version_in(said: &str) -> Option<&str> {
    let from = &said[said.find(|c: char| c.is_ascii_digit())?..];
    let version = from.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    Some(version.trim_end_matches('.'))
}
