//! `/healthz`, for a balancer. However often it is asked, the daemon gets one question at a time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use futures_util::future::{self, BoxFuture, FutureExt};
use jaild_protocol::{Job, RefusalKind, Status};

use crate::access::Caller;
use crate::{Gateway, Shared, lock, log};

pub const PATH: &str = "/healthz";
const LIFETIME: Duration = Duration::from_millis(250);
/// A balancer is told "broken" rather than kept waiting for longer.
const PATIENCE: Duration = Duration::from_secs(2);
/// A trial job that finds no slot in this time proves nothing.
const TRIAL_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Health {
    is_draining: AtomicBool,
    latest: Mutex<Option<(Instant, future::Shared<BoxFuture<'static, Finding>>)>>,
    /// The daemon's count of host faults when a trial job last showed nothing wrong.
    cleared_faults: AtomicU64,
}

#[derive(Clone)]
pub struct Finding {
    pub status: Option<Arc<Status>>,
    /// Anyone may read it, so the details go to the log.
    fault: Option<&'static str>,
}

pub fn routes() -> Router<Shared> {
    Router::new().route(PATH, get(answer).options(answer))
}

async fn answer(State(gateway): State<Shared>) -> (StatusCode, String) {
    let trouble = if gateway.health.is_draining() {
        Some("draining: the gateway is stopping")
    } else {
        examine(&gateway).await.trouble()
    };
    let status = trouble.map_or(StatusCode::OK, |_| StatusCode::SERVICE_UNAVAILABLE);
    (status, format!("{}\n", trouble.unwrap_or("ready")))
}

impl Health {
    pub fn start_draining(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }
}

impl Finding {
    pub fn trouble(&self) -> Option<&'static str> {
        let is_draining = self.status.as_ref().is_some_and(|status| status.load.draining);
        is_draining.then_some("draining: the daemon is stopping").or(self.fault)
    }
}

/// The check that is under way or has just ended, or else a new one.
pub async fn examine(gateway: &Shared) -> Finding {
    let check = {
        let mut latest = lock(&gateway.health.latest);
        latest.take_if(|(began, check)| check.peek().is_some() && began.elapsed() > LIFETIME);
        let begin = || {
            let check = check(gateway.clone()).boxed().shared();
            // It goes on when those who asked have left.
            tokio::spawn(check.clone());
            (Instant::now(), check)
        };
        latest.get_or_insert_with(begin).1.clone()
    };
    let hung = Finding { status: None, fault: Some("broken: the daemon does not answer") };
    tokio::time::timeout(PATIENCE, check).await.unwrap_or(hung)
}

async fn check(gateway: Shared) -> Finding {
    match gateway.daemon.status().await {
        Ok(status) => {
            let is_fit = runs_jobs(&gateway, &status).await;
            let fault = (!is_fit).then_some("broken: the daemon can't run jobs");
            Finding { status: Some(Arc::new(status)), fault }
        }
        Err(refusal) => {
            log::fault(&refusal.message);
            Finding { status: None, fault: Some("broken: the daemon can't be reached") }
        }
    }
}

/// After a fault of the host, a trial job tells a passing one from a host that builds no jails.
async fn runs_jobs(gateway: &Gateway, status: &Status) -> bool {
    let faults = status.totals.refusals.get("host").copied().unwrap_or(0);
    if faults != 0 && faults != gateway.health.cleared_faults.load(Relaxed) {
        // No key can have this name.
        let caller = Caller { name: "health.check".into(), cache_size: 0 };
        let trial = gateway.daemon.work(&caller, Some(TRIAL_PATIENCE), |work| {
            work.capture(work.request(Job::new(["true"]))).map(drop)
        });
        if let Some(refusal) = trial.await.err().filter(|why| why.kind == RefusalKind::Host) {
            log::fault(&refusal.message);
            return false;
        }
    }
    gateway.health.cleared_faults.store(faults, Relaxed);
    true
}
