//! HTTPS, with a private authority.

use jaild_tests::*;

use super::{at, run, url, with_result};

const CERTIFICATES: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=other -keyout other.key -out other.pem
$new -subj /CN=course -keyout ca.key -out ca.pem
$new -subj /CN=grader -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,DNS:grader.test";

/// TLS in front of a gateway, for the names `localhost` and `grader.test`.
pub struct Https {
    /// Holds `ca.pem`, which signed its certificate, and `other.pem`, which did not.
    pub folder: Folder,
    port: String,
    _server: Background,
}

impl Https {
    pub fn start(gateway: &Gateway) -> Self {
        let folder = Folder::made_by(CERTIFICATES);
        let mut python = under(&["setpriv", "--pdeathsig", "KILL"], "/usr/bin/python3");
        python.args(["-c", include_str!("tls.py"), gateway.address()]);
        let mut server = Background::start(python.current_dir(folder.root()));
        let port =
            wait_for("it listens", || server.so_far().out().strip_suffix('\n').map(Into::into));
        Self { folder, port, _server: server }
    }

    pub fn url(&self, host: &str) -> String {
        format!("https://{host}:{}", self.port)
    }

    fn run(&self, host: &str, authority: &str, line: &str) -> Run {
        let authority = self.folder.path(authority);
        with_result(execute(at(&self.url(host), line).env("SSL_CERT_FILE", authority)))
    }
}

#[test]
fn only_the_right_name_from_a_known_authority_is_trusted() {
    let (https, job) = (Https::start(Gateway::shared()), "jailctl run --json -- true");
    https.run("localhost", "ca.pem", job).ok();
    https.run("127.0.0.1", "ca.pem", job).refused("host").says("not valid for name");
    https.run("localhost", "other.pem", job).refused("host").says("UnknownIssuer");
    https.run("localhost", "absent.pem", job).refused("host").says("no certificate authority");
    run(&https.url("localhost"), job).refused("host").says("can't trust").says("SSL_CERT_FILE");
    let plain = url(Gateway::shared()).replace("http:", "https:");
    run(&plain, job).refused("host").says("speaks HTTPS");
}

#[test]
fn streams_that_outrun_the_network_arrive_whole() {
    let https = Https::start(Gateway::shared());
    let big = https.folder.path("big");
    let line = format!(
        "head -c 4M /dev/urandom >{big}
        cat {big} | jailctl run --wall 1m --file {big} --output 8M -- cat big - >{big}.out &&
        cat {big} {big} | cmp - {big}.out"
    );
    https.run("localhost", "ca.pem", &line).exits(0);
}

#[test]
fn jailctl_needs_only_a_name_an_authority_and_randomness() {
    let gateway = Gateway::start(Daemon::shared(), &["--no-keys", "--allow-host", "grader.test"]);
    let https = Https::start(&gateway);
    let root = Folder::made_by(&format!(
        "cp {} {} .; mkdir etc; echo 127.0.0.1 grader.test >etc/hosts; chmod -R a+rX .",
        binary("jailctl"),
        https.folder.path("ca.pem")
    ));
    let line = format!(
        "SSL_CERT_FILE=/ca.pem /usr/sbin/chroot --userspec 65534:65534 . /jailctl --server {} run -- echo hi",
        https.url("grader.test")
    );
    root.sh(&line).exits(71).complains("can't open /dev/random");
    // Bound, since the folder's file system may allow no devices.
    let devices = "for it in random urandom; do touch dev/$it; mount --bind /dev/$it dev/$it; done";
    let line = format!("mkdir -m 755 dev; unshare --mount sh -ec '{devices}; {line}'");
    root.sh(&line).exits(0).prints("hi\n");
}

#[test]
fn the_script_tells_a_static_program_from_others() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/static");
    let check = |file: &str| execute(std::process::Command::new(script).arg(file));
    check(&binary("jailctl")).exits(0).prints(binary("jailctl") + "\n");
    check(&binary("jaild")).exits(1).complains("needs shared libraries");
    check(script).exits(1).complains("is no program");
}
