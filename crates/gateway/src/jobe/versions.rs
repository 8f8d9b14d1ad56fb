//! The installed languages and their versions, for `GET languages`.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use jaild_protocol::{Job, Refusal, RefusalCode, RefusalKind};
use jaild_toolchain::Languages;

use super::language;
use super::plan::PROFILE;
use crate::daemon::Work;

/// Jobe's commands are fixed, so an administrator's language files must not change its hellos or
/// its version commands.
pub static SHIPPED: LazyLock<Languages> = LazyLock::new(Languages::shipped);

/// How soon a toolchain that was installed or removed is noticed.
const LIFETIME: Duration = Duration::from_secs(60);

/// Ids and versions.
type Versions = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct VersionCache(tokio::sync::Mutex<Option<(Instant, Versions)>>);

impl VersionCache {
    /// Awaits `ask` only if the cached list has expired. A busy host keeps the expired list in use.
    pub async fn get(
        &self,
        ask: impl Future<Output = Result<Versions, Refusal>>,
    ) -> Result<Versions, Refusal> {
        let mut known = self.0.lock().await;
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

/// Runs each language's version command.
pub fn ask(work: &mut Work) -> Result<Versions, Refusal> {
    let mut versions = Vec::new();
    for id in language::ALL.map(|language| language.id) {
        let mut request = work.request(Job::new([""; 0]));
        request.job.profile = Some(PROFILE.into());
        let version = match SHIPPED.named(id)?.version_with(work.connection, request) {
            Err(broken) if broken.code == RefusalCode::ToolchainBroken => Some("Unknown".into()),
            answer => answer?,
        };
        work.has_started.store(true, SeqCst);
        versions.extend(version.map(|version| (id, version)));
    }
    Ok(versions)
}
