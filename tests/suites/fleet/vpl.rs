//! VPL's tasks, whose calls and sockets must all reach the host that has them.

use std::collections::BTreeSet;
use std::process::Command;

use jaild_tests::*;

use crate::fleet::Fleet;
use crate::moodle::{Moodle, marked, running};

/// An evaluation as Moodle and its page make it, over https and wss.
const OVER_TLS: &str = r#"
import json, ssl, sys, urllib.request, websocket
url, key, certificate, request = sys.argv[1:]
context = ssl.create_default_context(cafile=certificate)
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
def call(method, params):
    body = json.dumps({"method": method, "params": params, "id": 1}).encode()
    return json.load(opener.open(f"{url}/vpl/{key}", body, 30))["result"]
task = call("request", json.loads(request))
host = url.split("/")[2].split(":")[0]
address = f"wss://{host}:{task['secureport']}/{task['monitorticket']}/monitor"
monitor = websocket.create_connection(address, 30, sslopt={"context": context}, http_no_proxy=["*"])
while monitor.recv() != "retrieve:":
    pass
print(task["port"], call("getresult", {"adminticket": task["adminticket"]})["execution"], end="")
"#;

#[test]
fn every_call_and_socket_finds_its_host_even_while_that_drains() {
    let fleet = Fleet::start(&[2, 2]);
    let moodle = Moodle::new(fleet.balancer.http(), &fleet.key);
    let tasks = [(); 4].map(|()| moodle.start(running("echo up; read; wc -c <a", true)));
    let ticket = |index: usize| tasks[index].tickets["adminticket"].as_str().unwrap();
    let hosts: BTreeSet<_> = (0..4).map(|index| &ticket(index)[..5]).collect();
    assert_eq!(hosts, ["host1", "host2"].into());
    fleet.hosts[0].gateway.signal(Signal::TERM);
    fleet.balancer.wait_for_stat("host1", "status", "DOWN");

    for (index, (mut monitor, mut terminal)) in
        tasks.each_ref().map(|it| it.terminal()).into_iter().enumerate()
    {
        terminal.until("up\r\n");
        assert!(tasks[index].is_running());
        let in_xml = moodle.call_in_xml(
            "running",
            &[("adminticket", &format!("<string>{}</string>", ticket(index)))],
        );
        assert!(in_xml.contains("<int>1</int>"), "{in_xml}");
        assert!(tasks[index].update(json!({"a": "x".repeat(50_000)})));
        terminal.press("\r");
        assert_eq!(terminal.rest(), "\r\n50000\r\n");
        assert!(monitor.rest().ends_with("close:"));
    }
    fleet.hosts[0].gateway.wait().exits(0);
    let log = fleet.balancer.log();
    assert!(log.contains("POST /vpl/KEY ") && log.contains("-SECRET/monitor"), "{log}");
    assert!(!log.contains(&fleet.key));
}

#[test]
fn an_https_site_gets_wss() {
    let Fleet { balancer, key, .. } = Fleet::shared();
    for mark in 0..3 {
        let arguments =
            [&balancer.secure_url(), key, &balancer.certificate(), &marked(mark).to_string()];
        let run = execute(Command::new("/usr/bin/python3").args(["-c", OVER_TLS]).args(arguments));
        assert_eq!(run.exits(0).out(), format!("0 Grade :=>>{mark}\n"));
    }
}
