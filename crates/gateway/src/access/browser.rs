//! Keeps web pages from using a gateway without keys through its operator's browser.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method};
use jaild_protocol::RefusalCode;
use jaild_protocol::text::quoted;

use crate::Gateway;
use crate::error::ApiError;

pub fn guard(gateway: &Gateway, request: &Request) -> Result<(), ApiError> {
    if gateway.access.has_keys() {
        return Ok(());
    }
    let headers = request.headers();
    let refuse = |code, what: String, cure: &str| {
        let message = format!("a gateway without keys does not serve {what}: {cure}");
        Err(ApiError::new(code, message))
    };
    let shown = |value: &HeaderValue| quoted(&String::from_utf8_lossy(value.as_bytes()));
    // After DNS rebinding a page is its own origin, and only `Host` gives it away.
    let named = &gateway.options.allow_host;
    if let Some(host) = headers.get_all(HOST).iter().find(|host| !is_own_host(host, named)) {
        let cure = "call it as localhost, or start it with --allow-host or --keys";
        return refuse(RefusalCode::ForeignHost, format!("the host name {}", shown(host)), cure);
    }
    if gateway.access.cors_origin(headers).is_some() {
        return Ok(());
    }
    let cure = "start it with --allow-origin or --keys";
    let is_foreign = |origin: &&HeaderValue| !is_origin_of(origin, headers.get(HOST));
    if let Some(origin) = headers.get_all(ORIGIN).iter().find(is_foreign) {
        return refuse(RefusalCode::ForeignOrigin, format!("pages from {}", shown(origin)), cure);
    }
    // An image, a script or a frame is fetched without `Origin`.
    let site = headers.get("sec-fetch-site");
    if site.is_some_and(|site| site != "same-origin" && site != "none") && !opens_page(request) {
        return refuse(RefusalCode::ForeignOrigin, "other sites' pages".into(), cure);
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

/// The name in `NAME` or `NAME:PORT`.
fn host_name(text: &str) -> Option<String> {
    let authority = text.parse::<Authority>().ok().filter(|_| !text.contains(['@', '*', ',']))?;
    Some(authority.host().trim_end_matches('.').to_ascii_lowercase())
}

pub fn parse_host(text: &str) -> Result<String, String> {
    host_name(text).ok_or("write one host name, like jail.example.edu".into())
}

/// The origin as a browser sends it: in lower case, without a default port.
pub fn parse_origin(text: &str) -> Result<String, String> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    let default_port = match origin.split_once("://") {
        Some(("http", rest)) if host_name(rest).is_some() => ":80",
        Some(("https", rest)) if host_name(rest).is_some() => ":443",
        _ => return Err("write one origin with no path, like https://moodle.example.edu".into()),
    };
    Ok(origin.strip_suffix(default_port).unwrap_or(&origin).into())
}
