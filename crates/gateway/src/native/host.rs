//! What the host offers, without the paths of its own files.

use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::Response;
use jaild_protocol::{Refusal, Status};
use jaild_toolchain::Survey;
use serde_json::{Value, json};

use crate::Shared;
use crate::access::Caller;
use crate::daemon::{CachedSurvey, DaemonInfo, Work};
use crate::error::ApiError;
use crate::unsent::json_response;

/// How soon a toolchain that was installed or upgraded is noticed.
const SURVEY_LIFETIME: Duration = Duration::from_secs(60);

pub async fn status(State(gateway): State<Shared>, _: Caller) -> Result<Response, ApiError> {
    let status = gateway.daemon.status().await;
    let mut status = public_status(&*status.map_err(ApiError::unreachable)?);
    status.load.waiting += gateway.daemon.queue.counts().1;
    Ok(answer(&json!(status)))
}

pub async fn profiles(State(gateway): State<Shared>, _: Caller) -> Result<Response, ApiError> {
    let (info, _) = gateway.daemon.info().await.map_err(ApiError::unreachable)?;
    let Status { profiles, capabilities, ceilings, .. } = &info.status;
    Ok(answer(&json!({"profiles": profiles, "capabilities": capabilities, "ceilings": ceilings})))
}

/// Each survey costs a jail, so callers share them.
pub async fn languages(
    State(gateway): State<Shared>,
    caller: Caller,
) -> Result<Response, ApiError> {
    let (info, _) = gateway.daemon.info().await.map_err(ApiError::unreachable)?;
    // An entry that is locked is being surveyed, which this thread must not wait for.
    let cached = info.surveys.iter().map(|(_, entry)| if_fresh(&*entry.try_lock()?));
    if let Some(all) = cached.collect::<Option<Vec<_>>>() {
        return Ok(answer(&json!({"languages": all})));
    }
    let mut all = Vec::new();
    let survey_next = move |work: &mut Work| {
        let Some((name, entry)) = work.info.surveys.get(all.len()) else {
            return Ok(Some(answer(&json!({"languages": all}))));
        };
        let mut entry = entry.lock();
        if if_fresh(&entry).is_none() {
            let survey = work.info.languages.survey(name, false, work.connection)?;
            *entry = Some((Instant::now(), public_survey(work.info, survey)));
        }
        all.extend(entry.clone().map(|(_, survey)| survey));
        Ok(None)
    };
    match gateway.daemon.work_in_turns(&caller, None, survey_next).await {
        Ok(response) => Ok(response),
        Err(refusal) => Err(gateway.job_error(refusal).await),
    }
}

fn if_fresh(entry: &CachedSurvey) -> Option<Value> {
    entry.clone().filter(|(at, _)| at.elapsed() < SURVEY_LIFETIME).map(|(_, survey)| survey)
}

/// The status as a caller of the gateway may see it.
pub fn public_status(status: &Status) -> Status {
    let mut status = status.clone();
    for file in &mut status.language_files {
        file.path = last_part(&file.path).into();
    }
    (status.image_dir, status.cache_dir, status.cache_error) = (None, None, None);
    status.runsc = None;
    Status { workspaces: false, mounts: false, ..status }
}

pub fn public_refusal(info: &DaemonInfo, refusal: Refusal) -> Refusal {
    Refusal { message: public_message(&info.status, refusal.message), ..refusal }
}

fn public_survey(info: &DaemonInfo, survey: Survey) -> Value {
    json!({
        "name": survey.name,
        "about": survey.about,
        "extensions": survey.extensions,
        "compiled": survey.compiled,
        "installed": survey.installed,
        "version": survey.version,
        "profile": survey.profile,
        "error": survey.error.map(|message| public_message(&info.status, message)),
    })
}

/// Shortens each of the host's paths in `message` to its last part.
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
