//! What the host offers, without the paths of its own files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use jaild_protocol::{Refusal, Status};
use jaild_toolchain::Survey;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Shared;
use crate::access::Caller;
use crate::daemon::{Offer, Work};
use crate::error::ApiError;
use crate::unsent::json_response;

/// How soon a toolchain that was installed or upgraded is noticed.
const SURVEY_LIFETIME: Duration = Duration::from_secs(60);

/// The languages as last surveyed. Each costs a jail, so callers share them.
#[derive(Default)]
pub struct LanguageCache(Mutex<Option<Surveyed>>);

struct Surveyed {
    offer: Arc<Offer>,
    begun: Instant,
    /// Requests that come together fill it together.
    entries: Arc<Entries>,
}

type Entries = Vec<(String, Mutex<Option<Value>>)>;

pub async fn status(State(gateway): State<Shared>, caller: Caller) -> Result<Response, ApiError> {
    let status = gateway.daemon.status_for(&caller).await;
    let mut status = public_status(status.map_err(ApiError::unreachable)?);
    status.load.waiting += gateway.daemon.queue.counts().1;
    Ok(answer(&json!(status)))
}

pub async fn profiles(State(gateway): State<Shared>, _: Caller) -> Result<Response, ApiError> {
    let (offer, _) = gateway.daemon.offer().await.map_err(ApiError::unreachable)?;
    let Status { profiles, capabilities, ceilings, .. } = &offer.status;
    Ok(answer(&json!({"profiles": profiles, "capabilities": capabilities, "ceilings": ceilings})))
}

pub async fn languages(
    State(gateway): State<Shared>,
    Extension(cache): Extension<Arc<LanguageCache>>,
    caller: Caller,
) -> Result<Response, ApiError> {
    let (offer, _) = gateway.daemon.offer().await.map_err(ApiError::unreachable)?;
    let entries = cache.entries(offer);
    // An entry that is locked is being surveyed, which this thread must not wait for.
    let known = entries.iter().map(|(_, entry)| entry.try_lock()?.clone());
    let known: Option<Vec<_>> = known.collect();
    let all = match known {
        Some(all) => all,
        None => match gateway.daemon.work_in_turns(&caller, None, surveyor(entries)).await {
            Ok(all) => all,
            Err(refusal) => return Err(gateway.job_error(refusal).await),
        },
    };
    Ok(answer(&json!({"languages": all})))
}

/// Surveys one language in each turn.
fn surveyor(entries: Arc<Entries>) -> impl FnMut(&mut Work) -> Result<Option<Vec<Value>>, Refusal> {
    let mut all = Vec::new();
    move |work| {
        let Some((name, entry)) = entries.get(all.len()) else {
            return Ok(Some(std::mem::take(&mut all)));
        };
        let mut entry = entry.lock();
        if entry.is_none() {
            let survey = work.offer.languages.survey(name, false, work.connection)?;
            *entry = Some(public_survey(work.offer, survey));
        }
        all.extend(entry.clone());
        Ok(None)
    }
}

impl LanguageCache {
    fn entries(&self, offer: Arc<Offer>) -> Arc<Entries> {
        let mut last = self.0.lock();
        last.take_if(|last| {
            !Arc::ptr_eq(&last.offer, &offer) || last.begun.elapsed() > SURVEY_LIFETIME
        });
        let blank = || {
            let names = offer.languages.names().into_iter();
            let entries = Arc::new(names.map(|name| (name.into(), Mutex::default())).collect());
            Surveyed { offer: offer.clone(), begun: Instant::now(), entries }
        };
        last.get_or_insert_with(blank).entries.clone()
    }
}

/// The status as a caller of the gateway may see it.
pub fn public_status(mut status: Status) -> Status {
    for file in &mut status.language_files {
        file.path = last_part(&file.path).into();
    }
    (status.image_dir, status.cache_dir, status.cache_error) = (None, None, None);
    Status { workspaces: false, mounts: false, ..status }
}

pub fn public_refusal(offer: &Offer, refusal: Refusal) -> Refusal {
    Refusal { message: public_message(&offer.status, refusal.message), ..refusal }
}

fn public_survey(offer: &Offer, survey: Survey) -> Value {
    json!({
        "name": survey.name,
        "about": survey.about,
        "extensions": survey.extensions,
        "compiled": survey.compiled,
        "installed": survey.installed,
        "version": survey.version,
        "profile": survey.profile,
        "error": survey.error.map(|message| public_message(&offer.status, message)),
    })
}

/// With only the last part of each of the host's paths.
fn public_message(status: &Status, message: String) -> String {
    let files = status.language_files.iter().map(|file| &file.path);
    let paths = files.chain(&status.image_dir).chain(&status.cache_dir);
    paths.fold(message, |message, path| message.replace(path, last_part(path)))
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}

fn answer(json: &Value) -> Response {
    json_response(format!("{json}\n"))
}
