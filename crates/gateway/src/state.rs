//! What all requests share.

use std::path::Path;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use jaild_protocol::client::Engine;
use jaild_protocol::{Refusal, RefusalKind};
use tokio::sync::watch;

use crate::access::{Access, Caller};
use crate::body::Bodies;
use crate::connection_limiter::ConnectionLimiter;
use crate::daemon::Daemon;
use crate::error::{ApiError, restarting};
use crate::health::Health;
use crate::options::Options;
use crate::per_key::PerKeyLimiter;
use crate::request_stats::RequestStats;
use crate::unsent::Unsent;

pub type Shared = Arc<Gateway>;

pub struct Gateway {
    pub options: Options,
    pub daemon: Arc<Daemon>,
    pub access: Access,
    pub bodies: Bodies,
    /// Threads for parsing, and for the file cache.
    pub threads: PerKeyLimiter,
    pub unsent: Unsent,
    pub connections: Arc<ConnectionLimiter>,
    pub health: Arc<Health>,
    pub requests: RequestStats,
    /// True once the gateway takes no new work. It exits when the last receiver is dropped.
    pub stopping: watch::Sender<bool>,
}

impl Gateway {
    pub fn new(socket: Option<&Path>, options: Options) -> Result<Shared, Refusal> {
        let (access, bodies) = (Access::new(&options)?, Bodies::new(&options)?);
        let connections = ConnectionLimiter::new(options.max_connections)?;
        let daemon = Arc::new(Daemon::new(Engine::select(socket)?));
        Ok(Arc::new(Self {
            health: Health::new(daemon.clone()),
            threads: PerKeyLimiter::default(),
            unsent: Unsent::new(options.max_answer),
            requests: RequestStats::default(),
            stopping: watch::Sender::new(false),
            options,
            daemon,
            access,
            bodies,
            connections,
        }))
    }

    pub fn takes_work(&self) -> Result<(), Refusal> {
        if *self.stopping.borrow() { Err(restarting("gateway")) } else { Ok(()) }
    }

    /// Gives 503 and not 500 if the daemon is gone, so that the caller tries another host.
    pub async fn job_error(&self, refusal: Refusal) -> ApiError {
        if refusal.kind == RefusalKind::Host && self.daemon.status().await.is_err() {
            return ApiError::unreachable(refusal);
        }
        refusal.into()
    }
}

/// A handler that takes a `Caller` runs only for a request with a valid key.
impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Result<Self, ApiError> {
        gateway.access.identify(&parts.headers)
    }
}
