//! What a page on another site can make the operator's browser send.

use super::*;

const LMS: &str = "https://lms.test";
const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";

#[test]
fn a_rebound_name_is_refused_on_every_route_but_the_health_check() {
    let called = |host| Gateway::shared().http().header("Host", host);
    for host in ["evil.test:4000", "localhost.evil.test", "127.0.0.1.evil.test", "0.0.0.0", ""] {
        for path in ["/", STATUS, "/metrics", "/jobe/index.php/restapi/languages", "/nothing"] {
            refused(&called(host).get(path), 403, "foreign_host", "--allow-host");
        }
        assert_eq!(called(host).get("/healthz").status, 200);
    }
    for host in ["localhost", "LOCALHOST.:8080", "127.0.0.2:1", "[::1]:4000"] {
        called(host).get(STATUS).json(200);
    }
}

#[test]
fn another_origin_can_not_post_or_open_a_websocket() {
    let gateway = Gateway::shared();
    let from = |origin: &str| gateway.http().header("Origin", origin);
    for origin in ["https://evil.test", "null", "http://127.0.0.1:1"] {
        let form = from(origin).header("Content-Type", "text/plain");
        let socket = from(origin).header("Upgrade", "websocket");
        for answer in
            [run(&form, "true"), form.send("OPTIONS", RUNS, b""), socket.get("/v1/socket")]
        {
            refused(&answer, 403, "foreign_origin", "--allow-origin");
            assert_eq!(answer.header(ALLOW_ORIGIN), None);
        }
    }
    succeeds(&run(&from(&format!("http://{}", gateway.address())), "true"));
}

#[test]
fn another_site_can_link_to_the_page_but_fetch_nothing() {
    let fetch = |site, kind| {
        Gateway::shared().http().header("Sec-Fetch-Site", site).header("Sec-Fetch-Dest", kind)
    };
    for (site, kind, path) in [
        ("cross-site", "iframe", "/"),
        ("same-site", "script", STATUS),
        ("cross-site", "document", STATUS),
    ] {
        refused(&fetch(site, kind).get(path), 403, "foreign_origin", "other sites");
    }
    assert_eq!(fetch("cross-site", "document").get("/").status, 200);
    let own = fetch("same-origin", "empty").get(STATUS);
    assert_eq!(own.status, 200);
    assert_eq!(own.header("X-Content-Type-Options"), Some("nosniff"));
    assert_eq!(own.header("Cache-Control"), Some("no-store"));
}

#[test]
fn named_hosts_and_origins_are_let_in() {
    let options = "--allow-host Jail.test --allow-origin HTTPS://LMS.test:443/";
    let gateway = keyless(Daemon::shared(), options);
    let page =
        gateway.http().header("Host", "jail.test:8443").header("Sec-Fetch-Site", "cross-site");
    let page = page.header("Origin", LMS);
    let answer = run(&page, "true");
    succeeds(&answer);
    assert_eq!(answer.header(ALLOW_ORIGIN), Some(LMS));
    refused(&run(&page.header("Origin", "http://lms.test"), "true"), 403, "foreign_origin", "");
}

#[test]
fn with_keys_only_a_named_origin_passes_the_preflight() {
    let keys = Keys::default();
    let key = keys.add("site", "");
    let gateway = keyed(Daemon::shared(), &keys, &format!("--allow-origin {LMS}"));
    let preflight = |origin| gateway.http().header("Origin", origin).send("OPTIONS", RUNS, b"");
    let named = preflight(LMS);
    assert_eq!((named.status, named.header(ALLOW_ORIGIN)), (204, Some(LMS)));
    assert!(named.header("Access-Control-Allow-Headers").unwrap().contains("Authorization"));
    assert_eq!(preflight("https://evil.test").header(ALLOW_ORIGIN), None);
    with_key(&gateway, &key).header("Host", "any.test").get(STATUS).json(200);
}
