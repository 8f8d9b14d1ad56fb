//! The page at `/`. It needs no key, since it is static: its script gets all data from `/v1`.

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::Shared;

const PAGE: &str = include_str!("page/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 7] = [
    ("/page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/run.js", SCRIPT, include_str!("page/run.js")),
    ("/screen.js", SCRIPT, include_str!("page/screen.js")),
    ("/starters.js", SCRIPT, include_str!("page/starters.js")),
    ("/words.js", SCRIPT, include_str!("page/words.js")),
];
/// Under trusted types, no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn routes() -> Router<Shared> {
    ASSETS.into_iter().fold(Router::new().route("/", get(page)), |routes, (path, kind, text)| {
        routes.route(path, get(async move || asset(kind, text)))
    })
}

async fn page(State(gateway): State<Shared>) -> Response {
    let page = PAGE.replace("{has_keys}", &gateway.access.has_keys().to_string());
    asset("text/html; charset=utf-8", page)
}

fn asset(kind: &'static str, body: impl IntoResponse) -> Response {
    let headers =
        [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin")];
    (headers, body).into_response()
}
