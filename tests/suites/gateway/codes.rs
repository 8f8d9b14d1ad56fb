//! A refusal's code, by each way that leads to the daemon.

use std::process::Command;

use jaild_tests::*;

use crate::websocket::client::{Socket, host};

fn printed_code(mut jailctl: Command, options: &str) -> Value {
    jailctl.args(["run", "--json", "-n"]).args(options.split_whitespace()).args(["--", "true"]);
    let refusal: Value = serde_json::from_slice(&execute(&mut jailctl).exits(71).stdout).unwrap();
    refusal["error"]["code"].clone()
}

fn through(gateway: &Gateway) -> Command {
    let mut jailctl = Command::new(binary("jailctl"));
    jailctl.args(["--server", &format!("http://{}", gateway.address()), "--retry-for", "10ms"]);
    jailctl.env_remove("JAILD_KEY");
    jailctl
}

#[test]
fn frames_keep_the_daemons_code_and_http_gives_that_of_its_kind() {
    let (gateway, daemon) = host("slots = 1\nqueue = 0\nmemory = '1G'", &[]);
    let check = |options: &str, mut job: Value, code: &str, (status, http_code): (u16, &str)| {
        job["argv"] = json!(["true"]);
        daemon.connect().run(job.clone()).has("error.code", code);
        for route in ["socket", "pair"] {
            Socket::try_open(&gateway, route, &[])
                .unwrap()
                .run(job.clone())
                .has("error.code", code);
        }
        let mut live = Socket::open(&gateway);
        live.send('P', job.to_string()).reply().has("error.code", code);
        assert_eq!(printed_code(daemon.jailctl(), options), code);
        assert_eq!(printed_code(through(&gateway), options), code);
        assert_eq!(gateway.http().post("/v1/runs", &job).json(status)["error"]["code"], http_code);
    };
    check("--profile absent", json!({"profile": "absent"}), "invalid", (400, "invalid"));
    let greedy = json!({"limits": {"memory": 2048 * MIB}});
    check("--memory 2G", greedy, "memory_limit", (500, "host_fault"));
    let running = held("").on(&daemon).start().ready();
    check("", json!({}), "queue_full", (503, "busy"));
    running.finish().ok();
}

#[test]
fn a_refused_handshake_keeps_its_code() {
    let keys = Keys::default();
    keys.add("course", "");
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    assert_eq!(printed_code(through(&gateway), ""), "missing_key");
    let mut stranger = through(&gateway);
    stranger.env("JAILD_KEY", "mistyped");
    assert_eq!(printed_code(stranger, ""), "unknown_key");
}
