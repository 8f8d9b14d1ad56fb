//! `/healthz`, for a balancer. However often it is asked, the daemon gets one status request at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use jaild_protocol::{Job, RefusalKind, Status};
use tokio::sync::Mutex;

use crate::access::Caller;
use crate::daemon::Daemon;
use crate::log;

pub const PATH: &str = "/healthz";
const REPORT_LIFETIME: Duration = Duration::from_millis(250);
/// A balancer is told "broken" rather than kept waiting for longer.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// A trial job that finds no slot in this time proves nothing.
const TRIAL_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Health {
    daemon: Arc<Daemon>,
    is_draining: AtomicBool,
    /// Locked while a check runs.
    latest: Arc<Mutex<Option<(Instant, Report)>>>,
    /// The daemon's count of host faults when a trial job last showed nothing wrong.
    cleared_faults: AtomicU64,
}

#[derive(Clone)]
pub struct Report {
    pub status: Option<Arc<Status>>,
    /// A fixed text, since `/healthz` needs no key. The details go to the log.
    fault: Option<&'static str>,
}

pub fn routes<S>(health: Arc<Health>) -> Router<S> {
    Router::new().route(PATH, get(answer).options(answer)).with_state(health)
}

async fn answer(State(health): State<Arc<Health>>) -> (StatusCode, String) {
    let problem = if health.is_draining() {
        Some("draining: the gateway is stopping")
    } else {
        health.report().await.problem()
    };
    let status = problem.map_or(StatusCode::OK, |_| StatusCode::SERVICE_UNAVAILABLE);
    (status, format!("{}\n", problem.unwrap_or("ready")))
}

impl Health {
    pub fn new(daemon: Arc<Daemon>) -> Arc<Self> {
        let (is_draining, latest, cleared_faults) = Default::default();
        Arc::new(Self { daemon, is_draining, latest, cleared_faults })
    }

    pub fn start_draining(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// The result of the check that is under way or has just ended, or else of a new one.
    pub async fn report(self: &Arc<Self>) -> Report {
        let report = async {
            let mut latest = self.latest.clone().lock_owned().await;
            if let Some((_, report)) =
                latest.as_ref().filter(|(at, _)| at.elapsed() < REPORT_LIFETIME)
            {
                return Some(report.clone());
            }
            // Spawned, so that the check goes on if this caller hangs up.
            let check = self.clone().check();
            let store = async move {
                let report = check.await;
                latest.insert((Instant::now(), report)).1.clone()
            };
            tokio::spawn(store).await.ok()
        };
        let report = tokio::time::timeout(CHECK_TIMEOUT, report).await.ok().flatten();
        report.unwrap_or(Report::broken("broken: the daemon does not answer"))
    }

    async fn check(self: Arc<Self>) -> Report {
        match self.daemon.status().await {
            Ok(status) => {
                let runs_jobs = self.runs_jobs(&status).await;
                let fault = (!runs_jobs).then_some("broken: the daemon can't run jobs");
                Report { status: Some(status), fault }
            }
            Err(refusal) => {
                log::fault(&refusal.message);
                Report::broken("broken: the daemon can't be reached")
            }
        }
    }

    /// After a host fault, a trial job tells a transient fault from a host that builds no jails.
    async fn runs_jobs(&self, status: &Status) -> bool {
        let faults = status.totals.refusals.get("host").copied().unwrap_or(0);
        if faults != 0 && faults != self.cleared_faults.load(Relaxed) {
            // No key can have this name.
            let caller = Caller::among_others("health.check");
            let trial = self.daemon.work(&caller, Some(TRIAL_TIMEOUT), |work| {
                let request = work.request(Job::new(["true"]));
                work.connection.capture(&request).map(drop)
            });
            if let Some(refusal) = trial.await.err().filter(|why| why.kind == RefusalKind::Host) {
                log::fault(&refusal.message);
                return false;
            }
        }
        self.cleared_faults.store(faults, Relaxed);
        true
    }
}

impl Report {
    fn broken(fault: &'static str) -> Self {
        Self { status: None, fault: Some(fault) }
    }

    pub fn problem(&self) -> Option<&'static str> {
        let is_draining = self.status.as_ref().is_some_and(|status| status.load.draining);
        is_draining.then_some("draining: the daemon is stopping").or(self.fault)
    }
}
