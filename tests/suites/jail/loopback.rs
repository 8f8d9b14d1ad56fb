//! The jail's own loopback, which a job has by default.

use jaild_tests::*;

#[test]
fn localhost_is_as_on_a_laptop() {
    let code = "from socket import *
print(if_nameindex())
for family, name in (AF_INET, '127.0.0.1'), (AF_INET6, '::1'):
    print(getaddrinfo('localhost', 80, family, SOCK_STREAM, 0, AI_ADDRCONFIG)[0][4][0])
    server = create_server((name, 0), family=family)
    create_connection(server.getsockname()[:2]).send(b'tcp'); print(server.accept()[0].recv(9))
udp = socket(AF_INET, SOCK_DGRAM); udp.bind(('', 5000)); udp.setsockopt(SOL_SOCKET, SO_BROADCAST, 1)
udp.setsockopt(IPPROTO_IP, IP_ADD_MEMBERSHIP, inet_aton('239.1.1.1') + bytes(4))
for group in '239.1.1.1', '<broadcast>':
    udp.sendto(b'udp', (group, 5000)); print(udp.recv(9))";
    let run = python(code).run();
    run.ok().prints("[(1, 'lo')]\n127.0.0.1\nb'tcp'\n::1\nb'tcp'\nb'udp'\nb'udp'\n");
    run.has("denied", json!([]));
}

/// The jail's namespace has no route, so nothing is sent.
#[test]
fn a_job_that_fails_on_the_closed_network_is_told_the_setting() {
    for host in ["example.org", "192.0.2.1"] {
        let code = format!("import socket; socket.create_connection(('{host}', 80))");
        let run = python(&code).run();
        run.verdict("exit").denied("connect", Some("network")).says("`network`").says("bridge");
    }
}

#[test]
fn strict_has_no_network_and_debug_has_its_loopback() {
    program("connect 9").options("--profile debug").run().prints("ECONNREFUSED\n");
    let run = program("connect 9").options("--profile strict").run();
    run.verdict("exit").denied("socket", Some("ip-sockets"));
}

#[test]
fn netlink_sockets_are_limited_since_no_cgroup_counts_their_memory() {
    let code = "import socket
held = []
try:
    for _ in range(40): held.append(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW))
except OSError as error: print(len(held), error.strerror, held[0].get_inheritable())
held.pop().close(); print(socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK).type.name)";
    python(code).run().ok().prints("16 No buffer space available False\nSOCK_DGRAM\n");
}

#[test]
fn a_socket_can_reset_on_close_but_never_lingers() {
    let code = "from socket import *; from struct import *
server = create_server(('127.0.0.1', 0)); client = create_connection(server.getsockname())
for seconds in 600, -1, 0:
    client.setsockopt(SOL_SOCKET, SO_LINGER, pack('ii', 1, seconds))
    print(unpack('ii', client.getsockopt(SOL_SOCKET, SO_LINGER, 8)))
peer = server.accept()[0]; client.close(); peer.recv(1)";
    python(code).run().prints("(0, 0)\n(0, 0)\n(1, 0)\n").complains("ConnectionResetError");
}
