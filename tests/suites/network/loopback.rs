//! Socket coursework.

use jaild_tests::*;

use crate::world::*;

#[test]
fn a_c_server_and_client_meet_by_every_name_of_the_loopback() {
    let script = "gcc -xc - -o echo && ./echo localhost && ./echo localhost 6 && ./echo ::1 && ./echo $(hostname)";
    let run = sh(script).input(include_str!("echo.c")).run();
    run.ok().prints("hello over IPv4\nhello over IPv6\nhello over IPv6\nhello over IPv4\n");
    run.has("denied", json!([]));
}

#[test]
fn a_python_web_server_answers_its_client_unless_the_network_is_off() {
    let code = "import http.server as h, threading, urllib.request as u
server = h.HTTPServer(('', 8000), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(u.urlopen('http://localhost:8000/').status)";
    python(code).run().ok().prints("200\n").has("denied", json!([]));
    python(code).options("--network none").run().exits(1).complains("Permission denied");
}

#[test]
fn two_jobs_have_one_port_and_do_not_meet() {
    let world = World::new();
    let daemon = world.daemon(ON);
    let serve = "import socket, sys
server = socket.create_server(('', 7002))
socket.create_connection(('localhost', 7002))
print('ready', flush=True); sys.stdin.read()";
    for (network, own) in
        [("--network loopback", "127.0.0.1"), ("--network bridge", "198.19.255.100")]
    {
        let servers = [(); 2].map(|()| python(serve).options(network).on(&daemon).start().ready());
        expect_with(&daemon, network, &[], &[at(&[own], 7002, "ECONNREFUSED")]);
        for server in servers {
            server.finish().ok();
        }
    }
}

#[test]
fn loopback_reaches_nothing_else_even_where_the_bridge_is_on() {
    let world = World::new();
    let daemon = world.daemon(ON);
    let elsewhere = at(&[PUBLIC[0], HOST[0], GATEWAY[0]], 7000, "ENETUNREACH");
    let hosts_loopback = at(&["127.0.0.1", "::1"], 7000, "ECONNREFUSED");
    expect_with(&daemon, "--network loopback", &[], &[elsewhere, hosts_loopback]);
    expect(&daemon, &[at(&PUBLIC, 7000, "beyond")]);
}
