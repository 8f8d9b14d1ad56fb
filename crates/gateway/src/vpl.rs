//! The execution server of Moodle's Virtual Programming Lab. `docs/vpl.md` has what differs.
//!
//! Moodle's call ([`rpc`]) becomes a [`spec::Spec`], and is answered at once with the tickets of a
//! [`task`]. Its [`life`] runs two jobs ([`phases`]), and tells the student's browser through the
//! [`monitor`] and the [`terminal`].

mod life;
mod methods;
mod monitor;
mod phases;
mod plan;
mod rpc;
mod saves;
mod socket;
mod spec;
mod task;
mod terminal;
mod tester;
mod text;
mod xml;

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Extension, Router};
use jaild_protocol::Refusal;
use percent_encoding::percent_decode_str;

use self::life::Vpl;
use self::rpc::Call;
use self::task::Role;
use crate::Shared;
use crate::error::ApiError;
use crate::listen::ConnectionState;

/// A browser opens this to accept a certificate.
const OK_PATHS: [&str; 4] = ["/OK", "/ok", "/Ok", "/oK"];
/// `getresult` and `stop` fit in this. They free memory, so they must work when it is full.
const SMALL_CALL: u64 = 4 << 10;
const OK_PAGE: &str = "<!doctype html><html lang=en><title>OK</title><p>OK. Go back to Moodle.\n";
const WRONG_URL: &str =
    "give Moodle's VPL the URL /vpl/KEY, with a key of this gateway, or /vpl if it has no keys\n";

pub fn routes(gateway: &Shared) -> Router<Shared> {
    let mut router = Router::new()
        .route("/vpl", any(call))
        .route("/vpl/", any(call))
        .route("/vpl/{*key}", any(call))
        .route("/{ticket}/monitor", get(open))
        .route("/{ticket}/execute", get(open));
    for path in OK_PATHS {
        router = router.route(path, get(async || Html(OK_PAGE)));
    }
    router.with_state(Arc::new(Vpl::new(gateway.clone())))
}

/// The key, perhaps empty, if `path` is one that Moodle calls.
pub fn key_in(path: &str) -> Option<Cow<'_, [u8]>> {
    let rest = path.strip_prefix("/vpl").filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(percent_decode_str(rest.trim_matches('/')).into())
}

pub fn is_for_browsers(path: &str) -> bool {
    OK_PATHS.contains(&path) || ticket_in(path).is_some()
}

fn ticket_in(path: &str) -> Option<(&str, Role)> {
    match path.strip_prefix('/')?.split_once('/')? {
        ("vpl" | "v1" | "restapi", _) => None,
        (ticket, "monitor") => Some((ticket, Role::Monitor)),
        (ticket, "execute") => Some((ticket, Role::Terminal)),
        _ => None,
    }
}

async fn call(State(vpl): State<Arc<Vpl>>, request: Request) -> Result<Response, ApiError> {
    let (gateway, (head, body)) = (&vpl.gateway, request.into_parts());
    let caller = key_in(head.uri.path()).and_then(|key| gateway.access.identify_key(&key).ok());
    let Some(caller) = caller.filter(|_| head.method == Method::POST) else {
        return Ok((StatusCode::NOT_FOUND, WRONG_URL).into_response());
    };
    let (body, held) = gateway.bodies.read_with_spare(&caller, body, SMALL_CALL).await?;
    let parse = move || Ok((Call::parse(&body)?, held));
    let (Call { method, params, form }, held) = gateway.threads.run(&caller, parse).await?;
    let result = methods::answer(&vpl, &caller, &head.headers, &method, params, held).await?;
    let (content_type, answer) = form.answer(&result);
    let mut response = gateway.unsent.response(&caller, answer.into_bytes());
    response.headers_mut().insert("content-type", content_type);
    Ok(response)
}

/// Opens one of a task's two WebSockets.
async fn open(
    State(vpl): State<Arc<Vpl>>,
    Extension(connection): Extension<Arc<ConnectionState>>,
    mut request: Request,
) -> Result<Response, ApiError> {
    let path = request.uri().path().to_owned();
    // A request that is no handshake must not spend the ticket.
    let Some(((ticket, role), response)) = ticket_in(&path).zip(socket::accept(&request)) else {
        return Ok(StatusCode::NOT_FOUND.into_response());
    };
    let spent = || Refusal::host("this ticket is unknown or spent: start the task again");
    let task = vpl.tasks.find(ticket, role).ok_or_else(spent)?;
    vpl.gateway.access.recheck(&task.caller).map_err(|_| spent())?;
    connection.permit.begin_request(Some(&task.caller))?;
    task.connect(role, hyper::upgrade::on(&mut request)).then_some(()).ok_or_else(spent)?;
    Ok(response)
}
