use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

#[test]
fn a_key_is_taken_from_three_headers_and_never_from_the_url() {
    let keys = Keys::default();
    let key = keys.add("site", "");
    let gateway = keyed(Daemon::shared(), &keys, "");
    let ask = |name, value: &str| gateway.http().header(name, value).get(STATUS);
    for (name, spell) in [
        ("X-API-KEY", str::to_owned as fn(&str) -> String),
        ("Authorization", |key| format!("bearer {key}")),
        ("Sec-WebSocket-Protocol", |key| format!("jaild.v1, key.{}", URL_SAFE_NO_PAD.encode(key))),
    ] {
        ask(name, &spell(&key)).json(200);
        refused(&ask(name, &spell(&key[1..])), 401, "unknown_key", "does not know");
        refused(&ask(name, &spell("")), 401, "missing_key", "no key");
    }
    let file = std::fs::read_to_string(keys.path()).unwrap();
    refused(&ask("X-API-KEY", file.split('"').nth(3).unwrap()), 401, "unknown_key", "");
    for path in [&format!("{STATUS}?key={key}"), "/metrics"] {
        refused(&gateway.http().get(path), 401, "missing_key", "no key");
    }
    assert_eq!(gateway.http().get("/healthz").status, 200);
    assert!(!gateway.log().contains(&key[1..]));
}

#[test]
fn a_reload_changes_the_keys_but_not_what_they_have_used() {
    let keys = Keys::default();
    let (slow, gone) = (keys.add("slow", "--runs-per-hour 2"), keys.add("gone", ""));
    let gateway = keyed(Daemon::shared(), &keys, "");
    let (slow, gone) = (with_key(&gateway, &slow), with_key(&gateway, &gone));
    for http in [&slow, &slow, &gone, &gone, &gone] {
        succeeds(&run(http, "true"));
    }
    let over = run(&slow, "true");
    refused(&over, 429, "rate_limited", "over its rate");
    assert!((1500..=1800).contains(&over.header("Retry-After").unwrap().parse().unwrap()));

    keys.run("remove gone").exits(0);
    let new = with_key(&gateway, &keys.add("new", ""));
    signal(&gateway, Signal::HUP, "read 2 keys");
    refused(&run(&gone, "true"), 401, "unknown_key", "");
    refused(&run(&slow, "true"), 429, "rate_limited", "");
    assert_eq!(metric(&slow, r#"jaild_gateway_rate_limited_total{key="slow"}"#), Some(2.0));
    assert!(!new.get("/metrics").text().contains("slow"));

    std::fs::write(keys.path(), "[[key").unwrap();
    signal(&gateway, Signal::HUP, "keeping the old keys");
    succeeds(&run(&new, "true"));
}

#[test]
fn a_second_key_overtakes_the_backlog_of_the_first() {
    let (daemon, keys) = (Daemon::start("slots = 1"), Keys::default());
    let names = [keys.add("bulk", ""), keys.add("quiz", "")];
    let gateway = keyed(&daemon, &keys, "");
    let [bulk, quiz] = names.map(|key| with_key(&gateway, &key));
    let _blocker = begin(&bulk, "sleep 300");
    daemon.wait_for_load("running", 1);
    let backlog: Vec<_> = (0..12).map(|_| begin(&bulk, "date +%s%N")).collect();
    wait_for_metric(&quiz, "jaild_gateway_waiting", 11.0);
    let newcomer = begin(&quiz, "date +%s%N");
    wait_for_metric(&quiz, "jaild_gateway_waiting", 12.0);
    wake(&daemon);
    let time = |stream| succeeds(&Response::read(stream))["stdout"]["text"].to_string();
    let own = time(newcomer);
    let earlier = backlog.into_iter().map(time).filter(|other| *other < own).count();
    assert!(earlier <= 3, "{earlier} of 12 went first");
}
