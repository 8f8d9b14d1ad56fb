//! Keeps web pages from using a gateway without keys through its operator's browser.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderValue, Method};
use jaild_protocol::RefusalCode;
use jaild_protocol::text::quoted;

use crate::Gateway;
use crate::error::ApiError;
use crate::options::host_name;

pub fn guard(gateway: &Gateway, request: &Request) -> Result<(), ApiError> {
    if gateway.access.has_keys() {
        return Ok(());
    }
    let headers = request.headers();
    let refuse = |code, what: String, hint: &str| {
        let message = format!("a gateway without keys does not serve {what}: {hint}");
        Err(ApiError::new(code, message))
    };
    let shown = |value: &HeaderValue| quoted(&String::from_utf8_lossy(value.as_bytes()));
    // After DNS rebinding, a foreign page's requests are same-origin. Only `Host` reveals them.
    let named = &gateway.options.allow_host;
    if let Some(host) = headers.get_all(HOST).iter().find(|host| !is_own_host(host, named)) {
        let hint = "call it as localhost, or start it with --allow-host or --keys";
        return refuse(RefusalCode::ForeignHost, format!("the host name {}", shown(host)), hint);
    }
    if gateway.access.cors_origin(headers).is_some() {
        return Ok(());
    }
    let hint = "start it with --allow-origin or --keys";
    let is_foreign = |origin: &&HeaderValue| !is_origin_of(origin, headers.get(HOST));
    if let Some(origin) = headers.get_all(ORIGIN).iter().find(is_foreign) {
        return refuse(RefusalCode::ForeignOrigin, format!("pages from {}", shown(origin)), hint);
    }
    // An image, a script or a frame is fetched without `Origin`.
    let site = headers.get("sec-fetch-site");
    if site.is_some_and(|site| site != "same-origin" && site != "none") && !opens_page(request) {
        return refuse(RefusalCode::ForeignOrigin, "other sites' pages".into(), hint);
    }
    Ok(())
}

fn is_own_host(host: &HeaderValue, named: &[String]) -> bool {
    let Some(name) = host.to_str().ok().and_then(host_name) else { return false };
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name == "localhost"
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
        || named.contains(&name)
}

fn is_origin_of(origin: &HeaderValue, host: Option<&HeaderValue>) -> bool {
    let origin = origin.as_bytes();
    let authority = origin.strip_prefix(b"http://").or_else(|| origin.strip_prefix(b"https://"));
    authority.zip(host).is_some_and(|(own, host)| own.eq_ignore_ascii_case(host.as_bytes()))
}

/// Whether someone followed a link to the gateway's page.
fn opens_page(request: &Request) -> bool {
    let is_document = request.headers().get("sec-fetch-dest").is_some_and(|to| to == "document");
    is_document && request.method() == Method::GET && request.uri().path() == "/"
}
