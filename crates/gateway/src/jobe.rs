//! The API of a Jobe server, as Moodle CodeRunner speaks it. `docs/lms.md` has what differs.
//!
//! A body becomes a [`spec::Spec`], which [`plan`] turns into jobs. The toolchain runs them
//! through [`steps`], and [`outcome`] judges the result as Jobe would.

mod cache;
mod failure;
mod language;
mod middleware;
mod outcome;
mod parameters;
mod plan;
mod spec;
mod steps;
#[cfg(test)]
mod tests;
mod text;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post, put};
use axum::{Extension, Router};
use jaild_protocol::client::{Input, Request};
use jaild_protocol::units::MIB;
use jaild_protocol::{Job, Refusal, RefusalCode, RefusalKind};
use jaild_toolchain::{Discard, Submission};

use self::cache::{FileCache, FileId};
use self::failure::{Failure, json};
use self::outcome::RunResult;
use self::plan::Host;
use self::spec::Spec;
use self::steps::Steps;
use self::versions::{SHIPPED, VersionCache};
use crate::Shared;
use crate::access::Caller;
use crate::daemon::Work;
use crate::options::Options;

/// The second is what a client makes of a server's URL that ends in a slash.
const PREFIXES: [&str; 4] =
    ["/jobe/index.php/restapi", "//jobe/index.php/restapi", "/jobe/restapi", "/restapi"];
/// The most bytes in one run's `file_list`. They are held in memory so that no eviction can spoil the run.
const MAX_SUPPORT: u64 = 128 * MIB;
/// The source by which a client tests its handling of an overload.
const FORCED_OVERLOAD: &str = "!** TESTING OVERLOAD EXCEPTION **!";

struct Jobe {
    gateway: Shared,
    files: FileCache,
    versions: VersionCache,
}

pub fn routes(gateway: &Shared) -> Result<Router<Shared>, Refusal> {
    let files = FileCache::open(gateway.options.cache_dir.as_deref())?;
    let jobe = Jobe { gateway: gateway.clone(), files, versions: VersionCache::default() };
    let routes = [
        ("/languages", get(languages)),
        ("/languages/", get(languages)),
        ("/runs", post(runs)),
        ("/runs/", post(runs)),
        ("/files/{id}", put(put_file).head(has_file)),
        ("", any(no_route)),
        ("/", any(no_route)),
        ("/{*rest}", any(no_route)),
    ];
    let mut router = Router::new();
    for prefix in PREFIXES {
        for (path, handlers) in &routes {
            router = router.route(&format!("{prefix}{path}"), handlers.clone());
        }
    }
    Ok(router
        .method_not_allowed_fallback(async || Failure::wrong_method())
        .route_layer(from_fn_with_state(gateway.clone(), middleware::authorize))
        .with_state(Arc::new(jobe)))
}

/// Whether `path` is one of [`routes`].
pub fn serves(path: &str) -> bool {
    let mut rests = PREFIXES.iter().filter_map(|prefix| path.strip_prefix(prefix));
    rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The answer to a request that the gateway has no room for.
pub fn busy(method: &Method, refusal: Refusal) -> Response {
    match *method {
        Method::POST => json(StatusCode::OK, &RunResult::overload()),
        _ => Failure::unavailable(refusal).into_response(),
    }
}

async fn no_route() -> Failure {
    Failure::no_route()
}

async fn languages(
    State(jobe): State<Arc<Jobe>>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Failure> {
    let ask = jobe.gateway.daemon.work(&caller, jobe.slot_timeout(), versions::ask);
    Ok(json(StatusCode::OK, &jobe.versions.get(ask).await?))
}

async fn runs(
    State(jobe): State<Arc<Jobe>>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Result<Response, Failure> {
    let overload = || Ok(json(StatusCode::OK, &RunResult::overload()));
    let (body, held) = match jobe.gateway.bodies.read(&caller, body).await {
        Err(error) if error.refusal.kind == RefusalKind::Busy => return overload(),
        read => read?,
    };
    let (reader, owner) = (jobe.clone(), caller.clone());
    let accept = move || Ok((reader.accept(&owner, &body), held));
    let (spec, held) = jobe.gateway.threads.run(&caller, accept).await?;
    let spec = spec?;
    // Charge only now, so that a run that is sent again after uploading its files counts once.
    jobe.gateway.access.charge(&caller, 1)?;
    if spec.source == FORCED_OVERLOAD {
        return overload();
    }
    let runner = jobe.clone();
    let run = move |work: &mut Work| {
        let _held = held;
        runner.run(work, spec)
    };
    match jobe.gateway.daemon.work(&caller, jobe.slot_timeout(), run).await {
        Err(refusal) if refusal.kind == RefusalKind::Busy => overload(),
        Err(refusal) if refusal.code == RefusalCode::Starved => overload(),
        answer => Ok(answer?),
    }
}

async fn put_file(
    State(jobe): State<Arc<Jobe>>,
    Extension(caller): Extension<Caller>,
    id: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<StatusCode, Failure> {
    let id = id.ok().and_then(|id| FileId::new(&id));
    let id = id.ok_or_else(|| Failure::bad("A file id must be 1 to 255 letters and digits"))?;
    let (body, held) = jobe.gateway.bodies.read(&caller, body).await?;
    let (writer, owner) = (jobe.clone(), caller.clone());
    let store = move || {
        let _held = held;
        writer.files.store(&owner, &id, &spec::file_contents(&body)?)
    };
    jobe.gateway.threads.run(&caller, store).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn has_file(
    State(jobe): State<Arc<Jobe>>,
    Extension(caller): Extension<Caller>,
    id: Result<Path<String>, PathRejection>,
) -> Result<StatusCode, Failure> {
    let id = id.ok().and_then(|id| FileId::new(&id)).ok_or_else(Failure::missing_file)?;
    let (reader, owner) = (jobe.clone(), caller.clone());
    let is_cached =
        jobe.gateway.threads.run(&caller, move || reader.files.has(&owner, &id)).await?;
    is_cached.then_some(StatusCode::NO_CONTENT).ok_or_else(Failure::missing_file)
}

impl Jobe {
    fn options(&self) -> &Options {
        &self.gateway.options
    }

    fn slot_timeout(&self) -> Option<Duration> {
        Some(self.options().jobe_wait)
    }

    /// Parses a run, and makes every check that needs no slot.
    fn accept(&self, caller: &Caller, body: &[u8]) -> Result<Spec, Failure> {
        let mut spec = Spec::parse(body, self.options().jobe_max_cputime.as_millis() as u64)?;
        let stream_size = &mut spec.parameters.allowance.stream_size;
        *stream_size = (self.gateway.options.max_answer / 2).min(*stream_size);
        for (id, _) in &spec.files {
            if !self.files.has(caller, id)? {
                return Err(Failure::missing_file());
            }
        }
        Ok(spec)
    }

    fn run(&self, work: &mut Work, mut spec: Spec) -> Result<Response, Refusal> {
        self.gateway.unsent.check_room(work.caller)?;
        let host = Host::new(work.info, self.options().jobe_memory, spec.language);
        let most = work.info.status.max_upload.min(MAX_SUPPORT);
        let Some(support) = self.files.read(work.caller, &spec.files, most)? else {
            return Ok(Failure::missing_file().into_response());
        };
        let (files, input) = (plan::files(&spec, support)?, std::mem::take(&mut spec.input));
        let input = Input::SeekableBytes(input.as_bytes());
        let request = Request { files, input, ..work.request(Job::new([""; 0])) };
        let language = SHIPPED.named(spec.language.id)?;
        let steps = Steps { spec, host: &host, has_started: work.has_started };
        let prepared = Submission::Script(language, &steps).prepare(work.connection, &request)?;
        let result = RunResult::from(prepared.run_once(work.connection, &request, &mut Discard)?);
        let answer = serde_json::to_vec(&result)
            .map_err(|error| Refusal::host(format!("can't write the answer: {error}")))?;
        Ok(self.gateway.unsent.response(work.caller, answer))
    }
}
