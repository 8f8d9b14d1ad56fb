//! Hosts and their balancer, and what the tests do to them.

use std::net::TcpStream;
use std::process::Command;
use std::sync::{OnceLock, mpsc};
use std::thread;

use jaild_tests::*;
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

/// Runs until [`Host::wake`].
pub const ASLEEP: &str = "sleep 300; echo woken";
/// The checks take up to a second to notice a drain.
const LAME_DUCK: &str = "2s";

pub struct Fleet {
    pub balancer: Balancer,
    pub hosts: Vec<Host>,
    pub key: String,
}

pub struct Host {
    /// As the balancer calls it.
    pub name: String,
    pub gateway: Gateway,
    pub daemon: Daemon,
    keys: Keys,
}

impl Fleet {
    /// One host for each number of slots.
    pub fn start(slots: &[usize]) -> Self {
        Self::edited(slots, &[], &[])
    }

    /// With texts of the balancer's config replaced, and more options for the gateways.
    pub fn edited(slots: &[usize], edits: &[(&str, &str)], options: &[&str]) -> Self {
        let first = Keys::default();
        let key = first.add("site", "");
        let start = |(index, slots)| {
            let (keys, address) = (Keys::default(), spare_address().to_string());
            std::fs::copy(first.path(), keys.path()).unwrap();
            let daemon = Daemon::start(&format!("slots = {slots}\nparked = 1\nwarm = 0"));
            let gateway = serve(&daemon, &keys, &[&["--listen", &address], options].concat());
            Host { name: format!("host{}", index + 1), gateway, daemon, keys }
        };
        let hosts: Vec<_> = slots.iter().enumerate().map(start).collect();
        let addresses = hosts.iter().map(|host| host.gateway.address());
        let servers: Vec<_> = addresses.zip(slots.iter().copied()).collect();
        Self { balancer: Balancer::start(&servers, edits), hosts, key }
    }

    /// For tests that do it no harm.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Fleet> = OnceLock::new();
        SHARED.get_or_init(|| {
            let (send, started) = mpsc::channel();
            // Its processes end with the thread that started them.
            thread::spawn(move || {
                assert!(send.send(Self::start(&[4, 4, 4])).is_ok());
                loop {
                    thread::park();
                }
            });
            started.recv().expect("the shared fleet did not start")
        })
    }

    pub fn http(&self) -> Http {
        self.balancer.http().header("X-API-KEY", &self.key)
    }

    /// A client of one host, past the balancer.
    pub fn direct(&self, host: &Host) -> Http {
        host.gateway.http().header("X-API-KEY", &self.key)
    }

    /// `jailctl --server URL`, ready for more arguments.
    pub fn jailctl(&self, url: &str) -> Command {
        let mut jailctl = Command::new(binary("jailctl"));
        jailctl.args(["--server", url]).env("JAILD_KEY", &self.key);
        jailctl
    }

    /// Posts a script to `/v1/runs`, and leaves its answer to [`printed`].
    pub fn begin(&self, script: &str) -> TcpStream {
        self.http().begin("POST", "/v1/runs", job(script).to_string().as_bytes())
    }

    pub fn socket(&self, route: &str) -> WebSocket<TcpStream> {
        let address = self.balancer.url().replace("http", "ws") + route;
        let mut request = address.into_client_request().unwrap();
        request.headers_mut().insert("x-api-key", self.key.parse().unwrap());
        tungstenite::client(request, self.http().connect()).unwrap().0
    }

    /// The index of a host where a job is [`ASLEEP`].
    pub fn sleeper(&self) -> usize {
        wait_for("a job sleeps", || self.hosts.iter().position(|it| !it.sleepers().is_empty()))
    }
}

impl Host {
    pub fn sleepers(&self) -> Vec<Process> {
        self.daemon.builder().tree_named("sleep")
    }

    /// Waits until so many jobs are [`ASLEEP`], and lets them go on.
    pub fn wake(&self, count: usize) {
        eventually("the jobs sleep", || self.sleepers().len() == count);
        for sleeper in self.sleepers() {
            sleeper.signal(Signal::KILL);
            sleeper.wait_until_gone();
        }
    }

    pub fn jobs_done(&self) -> u64 {
        let verdicts = &self.daemon.status()["totals"]["verdicts"];
        verdicts.as_object().unwrap().values().filter_map(Value::as_u64).sum()
    }

    pub fn kill(&self) {
        self.gateway.signal(Signal::KILL);
        self.daemon.signal(Signal::KILL);
        self.gateway.wait();
    }

    /// Once its gateway has drained, stops its daemon and starts both anew.
    pub fn restart(&mut self) {
        self.gateway.wait().exits(0);
        self.daemon.signal(Signal::TERM);
        self.daemon.restart();
        self.gateway = serve(&self.daemon, &self.keys, &["--listen", self.gateway.address()]);
    }
}

fn serve(daemon: &Daemon, keys: &Keys, options: &[&str]) -> Gateway {
    Gateway::start(daemon, &[&["--keys", &keys.path(), "--lame-duck", LAME_DUCK], options].concat())
}

pub fn job(script: &str) -> Value {
    json!({"argv": ["sh", "-c", script], "limits": {"wall_ms": 300_000}})
}

#[track_caller]
pub fn printed(request: TcpStream) -> Value {
    Response::read(request).json(200)["stdout"]["text"].take()
}

pub fn submit(socket: &mut WebSocket<TcpStream>, script: &str) {
    socket.send(Message::binary(job_frame(job(script)))).unwrap();
}

/// The verdict of the job on this socket.
#[track_caller]
pub fn verdict(socket: &mut WebSocket<TcpStream>) -> Value {
    loop {
        if let [b'R' | b'X', _, _, _, _, result @ ..] = &*socket.read().unwrap().into_data() {
            return serde_json::from_slice::<Value>(result).unwrap()["verdict"].take();
        }
    }
}

/// A Jobe run that is [`ASLEEP`].
pub fn begin_jobe(fleet: &Fleet) -> TcpStream {
    let source = format!("import os; os.system('exec 2>&-; {ASLEEP}')");
    let limits = json!({"cputime": 100});
    let spec = json!({"language_id": "python3", "sourcecode": source, "parameters": limits});
    let client = crate::jobe::CodeRunner::new(fleet.http());
    let path = format!("{}/runs", crate::jobe::PREFIX);
    client.http.begin("POST", &path, json!({ "run_spec": spec }).to_string().as_bytes())
}

/// Each API is told to come back later, in its own form.
#[track_caller]
pub fn assert_turned_away(native: TcpStream, jobe: TcpStream) {
    let native = Response::read(native);
    let error = &native.json(503)["error"];
    assert_eq!((&error["kind"], &error["code"]), (&json!("busy"), &json!("busy")));
    assert_eq!(native.header("Retry-After"), Some("5"));
    crate::jobe::RunResult::of(&Response::read(jobe)).is(21, "");
}
