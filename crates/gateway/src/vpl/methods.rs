//! The seven methods that Moodle calls.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::uri::Authority;
use jaild_protocol::text::quoted;
use jaild_protocol::{Limit, Refusal};
use serde_json::{Value, json};

use super::life::Vpl;
use super::phases::Report;
use super::rpc::Params;
use super::spec::{self, Spec};
use super::task::{Role, Task};
use crate::access::Caller;
use crate::error::ApiError;
use crate::quota::Reservation;

/// The balancer's name for this host. Tickets start with it, so that the balancer keeps no table.
const HOST_NAME: &str = "jaild-server";
/// Moodle stores 64 characters of a ticket.
const MAX_HOST_NAME: usize = 31;

/// `held` covers the memory of `params`.
pub async fn answer(
    vpl: &Arc<Vpl>,
    caller: &Caller,
    headers: &HeaderMap,
    method: &str,
    params: Params,
    held: Reservation,
) -> Result<Value, ApiError> {
    // Another key's task is as unknown as none.
    let find = || {
        let task = vpl.tasks.find(spec::text(&params, "adminticket")?, Role::Admin);
        Ok::<_, Refusal>(task.filter(|task| task.caller.name == caller.name))
    };
    let unknown = || Refusal::host("this ticket is unknown or spent: start the task again");
    match method {
        "available" => Ok(available(vpl, caller, headers).await),
        "request" => request(vpl, headers, params, true, held).await,
        "directrun" => request(vpl, headers, params, false, held).await,
        "running" => Ok(json!({"running": u8::from(find()?.is_some())})),
        "getresult" => Ok(result(&*find()?.ok_or_else(unknown)?)?),
        "update" => {
            let task = find()?.ok_or_else(unknown)?;
            Ok(json!({"update": u8::from(update(vpl, task, params, held).await?)}))
        }
        "stop" => {
            find()?.inspect(|task| task.end());
            Ok(json!({"stop": 1}))
        }
        _ => Err(Refusal::request(format!("VPL has no method {}", quoted(method))).into()),
    }
}

/// It is `ready` however long the queue is, since Moodle never tries again.
async fn available(vpl: &Vpl, caller: &Caller, headers: &HeaderMap) -> Value {
    let gateway = &vpl.gateway;
    let info = gateway.daemon.info().await.ok();
    let has_room = || vpl.tasks.reserve(caller, gateway.options.max_sockets).is_ok();
    let status = match &info {
        Some(_) if gateway.health.is_draining() => "offline",
        Some(_) if has_room() && gateway.access.may_run(caller) => "ready",
        Some(_) => "busy",
        None => "offline",
    };
    let most =
        |limit| info.as_ref().map_or(0, |(info, _)| info.status.lowered(limit, i64::MAX as u64));
    json!({
        "status": status,
        "load": vpl.tasks.count(),
        "maxtime": most(Limit::Wall) / 1000,
        "maxfilesize": most(Limit::Disk),
        "maxmemory": most(Limit::Memory),
        "maxprocesses": most(Limit::Pids),
        "secureport": ports(vpl, headers).1,
    })
}

async fn request(
    vpl: &Arc<Vpl>,
    headers: &HeaderMap,
    params: Params,
    has_monitor: bool,
    held: Reservation,
) -> Result<Value, ApiError> {
    let (gateway, caller) = (&vpl.gateway, &held.caller.clone());
    let (mut spec, held) = gateway.threads.run(caller, || Ok((Spec::parse(params)?, held))).await?;
    spec.settings.is_interactive |= !has_monitor;
    gateway.takes_work()?;
    let place = vpl.tasks.reserve(caller, gateway.options.max_sockets)?;
    gateway.access.charge(caller, 1)?;
    let is_plain = |name: &&str| {
        name.len() <= MAX_HOST_NAME
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
    };
    let prefix = header(headers, HOST_NAME)
        .filter(is_plain)
        .map_or(String::new(), |name| format!("{name}-"));
    let task = Task::new(spec.settings.is_interactive, held);
    let [admin, monitor, terminal] = vpl.tasks.add(&task, &prefix)?;
    vpl.start(task, spec, has_monitor, place);
    let (port, secure_port) = ports(vpl, headers);
    let (name, value) =
        if has_monitor { ("monitorticket", &*monitor) } else { ("homepath", "/work") };
    Ok(json!({
        "adminticket": admin,
        "executionticket": terminal,
        name: value,
        "port": port,
        "secureport": secure_port,
    }))
}

fn result(task: &Task) -> Result<Value, Refusal> {
    let none = || Refusal::host("this task has no result: wait for an evaluation's `retrieve:`");
    let Report { compilation, execution } = task.report.lock().take().ok_or_else(none)?;
    task.end();
    Ok(json!({
        "compilation": compilation,
        "executed": u8::from(execution.is_some()),
        "execution": execution.unwrap_or_default(),
        "interactive": 0,
    }))
}

/// An evaluation marks the files that it began with, so it takes no others.
async fn update(
    vpl: &Vpl,
    task: Arc<Task>,
    mut params: Params,
    held: Reservation,
) -> Result<bool, Refusal> {
    let decode = move || Ok((spec::files(&spec::contents(&mut params)?, "")?, held));
    let (files, held) = vpl.gateway.threads.run(&task.caller, decode).await?;
    Ok(task.is_interactive && task.saves.add(files, held, vpl.gateway.bodies.capacity).await)
}

/// The ports for `ws` and `wss`. Where one is 0, the browser uses the other.
fn ports(vpl: &Vpl, headers: &HeaderMap) -> (u16, u16) {
    let port = header(headers, "host").and_then(|host| host.parse::<Authority>().ok()?.port_u16());
    match header(headers, "x-forwarded-proto") {
        Some("https") => (0, port.unwrap_or(443)),
        _ => (port.unwrap_or(80), vpl.gateway.options.vpl_tls_port.unwrap_or(0)),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
