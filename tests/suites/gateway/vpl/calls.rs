//! Keys, tickets, XML-RPC and bad calls.

use jaild_tests::*;

use super::moodle;
use crate::moodle::{Moodle, marked, running};

#[test]
fn the_key_is_in_the_path_and_never_in_the_log_or_the_metrics() {
    let keys = Keys::default();
    let (key, other) = (keys.add("site", "--runs-per-hour 1"), keys.add("other", ""));
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    let (moodle, other) = (Moodle::new(gateway.http(), &key), Moodle::new(gateway.http(), &other));
    for wrong in ["", "guess", &format!("{key}x"), &format!("{key}/more")] {
        assert_eq!(Moodle::new(gateway.http(), wrong).send("available", json!([])).status, 404);
    }
    assert_eq!(gateway.http().get(&moodle.path).status, 404);
    assert!(gateway.http().get("/oK").text().contains("OK"));
    assert_eq!(moodle.call("available", json!({"maxmemory": 1}))["status"], "ready");

    let task = moodle.start(running("echo mine", false));
    let mut monitor = task.monitor();
    monitor.until("retrieve:");
    assert_eq!(other.send("getresult", task.admin()).status, 500);
    assert_eq!(other.call("stop", task.admin()), json!({"stop": 1}));
    assert_eq!(moodle.call("getresult", task.admin())["execution"], "mine\n");

    assert_eq!(moodle.call("available", json!([]))["status"], "busy");
    assert_eq!(moodle.send("request", running("", false)).status, 429);
    let metrics = gateway.http().header("X-API-KEY", &key).get("/metrics").text();
    assert!(metrics.contains("/vpl/") && !(metrics + &gateway.log()).contains(&key));
}

#[test]
fn a_ticket_serves_one_purpose_once() {
    let moodle = moodle();
    let task = moodle.start(running("read", true));
    assert_eq!(task.open("adminticket", "monitor").err(), Some(500));
    assert_eq!(task.open("monitorticket", "execute").err(), Some(500));
    let path = format!("/{}/monitor", task.tickets["monitorticket"].as_str().unwrap());
    assert_eq!(moodle.http.get(&path).status, 404);
    let (mut monitor, _terminal) = task.terminal();
    assert_eq!(task.open("monitorticket", "monitor").err(), Some(500));
    assert_eq!(task.open("executionticket", "execute").err(), Some(500));
    assert_eq!(moodle.send("getresult", task.admin()).status, 500);
    assert!(task.is_running());

    assert_eq!(moodle.call("stop", task.admin()), json!({"stop": 1}));
    assert!(!task.is_running());
    assert_eq!(moodle.send("update", task.admin()).status, 500);
    drop(_terminal);
    assert!(monitor.rest().ends_with("close:"));
}

#[test]
fn bad_calls_are_400_with_their_cause() {
    let moodle = moodle();
    let refused = |response: Response, cause: &str| {
        assert!(response.status == 400 && response.text().contains(cause), "{}", response.text());
    };
    for body in ["", "{", "[1]", "<methodCall>", "<!DOCTYPE a [<!ENTITY b 'c'>]><methodCall/>"] {
        refused(moodle.http.send("POST", "/vpl", body.as_bytes()), "can't be read");
    }
    refused(moodle.send("dance", json!([])), "no method");
    refused(moodle.send("running", json!([])), "adminticket");
    refused(moodle.send("request", json!({"execute": "a.sh"})), "not in `files`");
    let with_file = |name: &str| {
        let mut request = running("", false);
        request["files"][name] = "".into();
        moodle.send("request", request)
    };
    for name in ["../a", "/a", "a//b", " a", "a`b", "a\nb", &"x".repeat(129)] {
        refused(with_file(name), "is not allowed");
    }
    refused(with_file("vpl_run.sh/a"), "same name");
    assert_eq!(with_file("año 1/-a $b.c").status, 200);
}

#[test]
fn xml_rpc_is_answered_in_kind() {
    let moodle = moodle();
    let ready = moodle.call_in_xml("available", &[("maxmemory", "<int>1</int>")]);
    assert!(ready.contains("<name>status</name><value><string>ready</string>"), "{ready}");
    let script = r"echo &#34;printf 'a&#195;&#177;o &lt;\e\r'&#34; &#62;vpl_execution&#13;&#10;chmod +x vpl_execution";
    let files = format!(
        "<struct><member><name>a.sh</name><value><string>{script}</string></value></member></struct>"
    );
    let answer = moodle.call_in_xml(
        "request",
        &[
            ("files", &files),
            ("filestodelete", "<array><data/></array>"),
            ("execute", "<string>a.sh</string>"),
            ("interactive", "<int>0</int>"),
            ("maxmemory", "<double>3000000000.000000</double>"),
            ("runscript", "<string/>"),
        ],
    );
    let member = |name: &str| {
        let rest = answer.split_once(&format!("{name}</name><value><string>")).unwrap().1;
        rest.split_once('<').unwrap().0
    };
    let mut monitor = moodle.task(json!({"monitorticket": member("monitorticket")})).monitor();
    monitor.until("retrieve:");
    let ticket = format!("<string>{}</string>", member("adminticket"));
    let result = moodle.call_in_xml("getresult", &[("adminticket", &ticket)]);
    assert!(result.contains("<string>año &lt;\u{fffd}&#13;</string>"), "{result}");
    assert!(result.contains("<name>executed</name><value><int>1</int>"), "{result}");
}

#[test]
fn a_stopping_gateway_is_offline_and_still_hands_over_its_marks() {
    let gateway = Gateway::start(Daemon::shared(), &["--no-keys", "--vpl-tls-port", "8443"]);
    let moodle = Moodle::new(gateway.http(), "");
    let task = moodle.start(marked(2));
    assert_eq!(task.tickets["secureport"], 8443);
    gateway.signal(Signal::TERM);
    eventually("it is offline", || moodle.call("available", json!([]))["status"] == "offline");
    assert_eq!(moodle.send("request", marked(2)).status, 503);
    assert_eq!(task.result(task.monitor())["execution"], "Grade :=>>2\n");
    gateway.wait().exits(0);
}
