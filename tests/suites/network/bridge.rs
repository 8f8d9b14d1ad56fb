//! What a job can do through the bridge.

use jaild_tests::*;

use crate::world::*;

const LOOK_UP: &str = "import socket
print(*sorted({found[4][0] for found in socket.getaddrinfo('example.test', 80)}))";
const FOUND: &str = "198.51.100.7 2001:db8:1::7\n";

#[test]
fn names_resolve_through_the_hosts_server_or_the_configured_one() {
    let world = World::new();
    for (dns, shown) in [
        ("", "198.19.255.3"),
        ("dns = '10.1.2.3'", "10.1.2.3"),
        ("dns = 'FD12::3'", "fd12::3"),
        ("dns = '::1'", "fd00::3"),
    ] {
        let daemon = world.daemon(&format!("{ON}\n{dns}"));
        let code = format!("{LOOK_UP}\nprint(open('/etc/resolv.conf').read(), end='')");
        bridged(python(&code), &daemon).run().ok().prints(format!("{FOUND}nameserver {shown}\n"));
        expect(&daemon, &[at(&[shown], 7000, REFUSED)]);
    }
}

#[test]
fn names_resolve_in_an_image() {
    let image = "mount -t tmpfs -o mode=755 none /mnt; export JAILD_IMAGE_DIR=/mnt
        mkdir -p /mnt/course/rootfs/etc /mnt/course/rootfs/usr; cd /mnt/course; touch env; cd rootfs
        mount --rbind /usr usr; ln -s usr/bin usr/lib usr/lib64 .
        cd etc; touch passwd group hostname hosts nsswitch.conf resolv.conf course; chmod -R a+rX . ../../env";
    let world = World::new();
    let daemon = world.daemon_after(&format!("umask 022; {image}"), ON);
    let code = format!("open('/etc/course')\n{LOOK_UP}");
    bridged(python(&code), &daemon).options("--image course").run().ok().prints(FOUND);
}

#[test]
fn https_trusts_the_hosts_certificates_and_shows_no_private_key() {
    let code = "import os, urllib.request as u
print(len(u.urlopen('https://example.test/').read()), sorted(os.listdir('/etc/ssl')))";
    let world = World::new();
    let trust = "mount --bind certificate.pem /etc/ssl/certs/ca-certificates.crt";
    let daemon = world.daemon_after(trust, ON);
    bridged(python(code), &daemon).run().ok().prints("3000000 ['certs', 'openssl.cnf']\n");
    bridged(python(code), &world.daemon(ON)).run().exits(1).complains("CERTIFICATE_VERIFY_FAILED");
}

#[test]
fn what_a_job_sends_last_still_arrives() {
    let world = World::new();
    let daemon = world.daemon(ON);
    let send = "printf last >/dev/tcp/198.51.100.7/7000";
    bridged(command(&["bash", "-c", send]), &daemon).run().ok();
    let recall = "exec 3<>/dev/tcp/198.51.100.7/7000; printf recall >&3; cat <&3";
    bridged(command(&["bash", "-c", recall]), &daemon).run().ok().prints("last");
}
