//! Three hosts against one, behind HAProxy with the shipped config. The jobs sleep, so that the
//! hosts can share this machine's cores.

#[path = "../../../tests/src/balancer/config.rs"]
mod config;

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::burst::{Length, burst};
use crate::daemon::{Daemon, stop, wait_for};
use crate::error::Result;
use crate::grading::class::Class;
use crate::grading::kinds::{Course, PYTHON};
use crate::http::{Gateway, HttpClient, KEY};
use crate::machine::process_cpu;
use crate::options::Options;
use crate::summary::{Bound::AtLeast, Summary};
use crate::table::{Table, milliseconds};

const SLOTS: usize = 4;
const SLEEP: Duration = Duration::from_millis(250);
const CASES: usize = 4;
const SECONDS: u64 = 8;

struct Fleet {
    haproxy: Child,
    _gateways: Vec<Gateway>,
    daemons: Vec<Daemon>,
    address: String,
    _folder: TempDir,
}

struct Figures {
    rate: f64,
    /// HAProxy's CPU time for each job.
    balancer_ms: f64,
    sender_ms: f64,
}

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let seconds = options.seconds.map_or(SECONDS, |seconds| seconds.get());
    let figures = |hosts: usize| -> Result<[Figures; 2]> {
        let fleet = Fleet::start(options, hosts)?;
        let jobs = hosts * SLOTS * (seconds as f64 / SLEEP.as_secs_f64()) as usize;
        Ok([fleet.measure(jobs, Fleet::post)?, fleet.measure(jobs, Fleet::grade)?])
    };
    let (one, three) = (figures(1)?, figures(3)?);
    let title = format!("Jobs that sleep for {SLEEP:?}, through HAProxy: {SLOTS} slots a host");
    let header = &[
        "sent by",
        "1 host, jobs/s",
        "3 hosts, jobs/s",
        "ratio",
        "HAProxy's CPU a job",
        "the sender's",
    ];
    let mut table = Table::new(title, header);
    for (index, sender) in ["HTTP clients", "`jailctl --server grade`"].into_iter().enumerate() {
        let (one, three) = (&one[index], &three[index]);
        let ratio = three.rate / one.rate;
        table.row([
            sender.into(),
            format!("{:.1}", one.rate),
            format!("{:.1}", three.rate),
            format!("{ratio:.2}"),
            milliseconds(three.balancer_ms),
            milliseconds(three.sender_ms),
        ]);
        summary.judge(&format!("three hosts, by {sender}"), Some(ratio), AtLeast(2.7), " × one");
    }
    Ok(table)
}

impl Fleet {
    fn start(options: &Options, hosts: usize) -> Result<Self> {
        let daemons = (0..hosts).map(|_| Daemon::with(options, &[&format!("slots = {SLOTS}")]));
        let daemons = daemons.collect::<Result<Vec<_>>>()?;
        let gateways = daemons.iter().map(Gateway::start).collect::<Result<Vec<_>>>()?;
        let servers = Vec::from_iter(gateways.iter().map(|gateway| (&*gateway.address, SLOTS)));
        let (folder, address) = (tempfile::tempdir()?, config::spare_address());
        let [file, log] = ["haproxy.cfg", "log"].map(|name| folder.path().join(name));
        fs::write(&file, config::local(&servers, address, None, &folder.path().to_string_lossy()))?;
        let mut haproxy = Command::new("/usr/sbin/haproxy");
        let haproxy = haproxy.args(["-db", "-f"]).arg(file).stderr(File::create(&log)?).spawn();
        let haproxy =
            haproxy.map_err(|error| format!("can't start haproxy: {error}: install it"))?;
        let address = address.to_string();
        let mut fleet = Self { haproxy, _gateways: gateways, daemons, address, _folder: folder };
        wait_for("HAProxy to listen", || match fleet.haproxy.try_wait()? {
            Some(_) => Err(format!("HAProxy did not start: {}", fs::read_to_string(&log)?).into()),
            None => Ok(TcpStream::connect(&fleet.address).ok()),
        })?;
        Ok(fleet)
    }

    fn measure(&self, jobs: usize, send: fn(&Self, usize) -> Result<f64>) -> Result<Figures> {
        let (balancer, sender) = (self.haproxy.id(), std::process::id());
        let before = (process_cpu(balancer)?, process_cpu(sender)?);
        let rate = send(self, jobs)?;
        let each =
            |pid, before: f64| process_cpu(pid).map(|now| (now - before) * 1e3 / jobs as f64);
        Ok(Figures {
            rate,
            balancer_ms: each(balancer, before.0)?,
            sender_ms: each(sender, before.1)?,
        })
    }

    /// Jobs a second, from two clients for each slot.
    fn post(&self, jobs: usize) -> Result<f64> {
        let body = json!({"argv": ["sleep", SLEEP.as_secs_f64().to_string()]});
        let mut clients =
            HttpClient::many(2 * SLOTS * self.daemons.len(), &self.address, "/v1/runs", &body)?;
        let (runs, took) = burst(&mut clients, Length::Runs(jobs))?;
        Ok(runs as f64 / took.as_secs_f64())
    }

    /// Cases a second. jailctl finds out by itself how many slots there are.
    fn grade(&self, jobs: usize) -> Result<f64> {
        let source = format!("sleep {}; read n; echo $((2 * n)) # STUDENT", SLEEP.as_secs_f64());
        let course = Course { name: "shell", file: "main.sh", source: &source, ..PYTHON };
        let class = Class::new(&course, jobs / CASES, CASES)?;
        let mut jailctl = self.daemons[0].jailctl_without_socket();
        jailctl.args(["--server", &format!("http://{}", self.address)]).env("JAILD_KEY", KEY);
        Ok(jobs as f64 / class.grade(jailctl, &class.submissions)?.took)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        stop("HAProxy", &mut self.haproxy);
    }
}
