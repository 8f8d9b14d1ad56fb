//! What the HTTP gateway costs: time a run, memory for waiting requests, and a host's rate.

use std::time::Duration;

use jaild_protocol::Job;
use jaild_protocol::client::{Cancel, Request};
use serde_json::{Value, json};

use crate::burst::{Cost, Length, burst};
use crate::comparison::{SOCKET, Schedule, interleave};
use crate::daemon::{Daemon, wait_for};
use crate::error::Result;
use crate::http::{Gateway, HttpClient};
use crate::machine::{Machine, cpu_cell, thread_cpu};
use crate::memory::sum_fields;
use crate::options::Options;
use crate::runners;
use crate::sources::{C, JAVA, PYTHON};
use crate::summary::{Bound::AtMost, Summary};
use crate::table::{Table, megabytes, milliseconds};
use crate::workload::Workload;

const NATIVE: &str = "/v1/runs";
const JOBE: &str = "/jobe/index.php/restapi/runs";
const WAITING: usize = 1000;
/// The size of a typical answer to a question, with its tests.
const WAITING_INPUT: usize = 4096;
const RATE_TIME: Duration = Duration::from_secs(8);

pub fn measure(options: &Options, summary: &mut Summary) -> Result<[Table; 3]> {
    Ok([latency(options, summary)?, waiting(options, summary)?, rates(options)?])
}

fn latency(options: &Options, summary: &mut Summary) -> Result<Table> {
    let Options { samples, gap_ms, .. } = options;
    let (daemon, workload) = (Daemon::start(options)?, Workload::nothing());
    let gateway = Gateway::start(&daemon)?;
    let client = HttpClient::new(&gateway.address, NATIVE, &json!({"argv": workload.argv}))?;
    let mut runners = [
        (SOCKET, runners::over_socket(&daemon, &workload)?),
        ("through the gateway", Box::new(client)),
    ];
    let schedule = Schedule::for_latency(options);
    let runs = interleave(&mut runners, &schedule)?;
    let times = Vec::from_iter(runs.iter().map(|runs| runners::times(runs)));
    let title = format!("`true` over HTTP: {samples} runs each, every one after {gap_ms} ms idle");
    let mut table = Table::new(title, &["run by", "median", "p99"]);
    for ((name, _), own) in runners.iter().zip(&times) {
        let [median, p99] = own.cells([50, 99]);
        table.row([name.to_string(), median, p99]);
    }
    let added = times[1].median() - times[0].median();
    summary.judge("the gateway adds to a run's median", Some(added), AtMost(1.0), " ms");
    Ok(table)
}

/// The only slot is held until all requests have been sent. Each must then succeed.
fn waiting(options: &Options, summary: &mut Summary) -> Result<Table> {
    let daemon = Daemon::with(options, &["slots = 1", "queue = 1024"])?;
    let gateway = Gateway::start(&daemon)?;
    let memory = |field| sum_fields(&format!("/proc/{}/status", gateway.process.id()), &[field]);
    let (idle, cancel) = (memory("VmRSS")?, Cancel::new()?);
    let body = json!({"argv": ["true"], "stdin": "x".repeat(WAITING_INPUT)});
    let send_all = || -> Result<Vec<HttpClient>> {
        let load = || daemon.engine.connect()?.status().map(|status| status.load);
        wait_for("the slot to be held", || Ok((load()?.running == 1).then_some(())))?;
        let sent = (0..WAITING).map(|_| {
            let mut client = HttpClient::new(&gateway.address, NATIVE, &body)?;
            client.send().map(|()| client)
        });
        let http_clients = sent.collect();
        std::thread::sleep(Duration::from_secs(2));
        http_clients
    };
    let mut http_clients = std::thread::scope(|scope| {
        scope.spawn(|| {
            let job = Job::new(["sleep", "10"]);
            daemon
                .engine
                .connect()?
                .capture(&Request { cancel: Some(&cancel), ..Request::new(job) })
        });
        let http_clients = send_all();
        cancel.cancel();
        http_clients
    })?;
    http_clients.iter_mut().try_for_each(|client| client.receive().map(drop))?;
    let peak = memory("VmHWM")?;
    let title = format!("The gateway's memory, with {WAITING} waiting requests of 4 KB");
    let mut table = Table::new(title, &["RSS when idle", "peak RSS"]);
    table.row([megabytes(idle), megabytes(peak)]);
    let work = format!("the gateway with {WAITING} waiting requests");
    summary.judge(&work, Some(peak / f64::from(1 << 20)), AtMost(100.0), " MB");
    Ok(table)
}

fn rates(options: &Options) -> Result<Table> {
    let daemon = Daemon::start(options)?;
    daemon.build_caches("java")?;
    let (gateway, machine) = (Gateway::start(&daemon)?, Machine::at_rest()?);
    let (clients, time) = (options.clients.get(), options.seconds);
    let time = time.map_or(RATE_TIME, |seconds| Duration::from_secs(seconds.get()));
    let title = format!("Hellos from source over HTTP: {clients} clients, {time:?} each");
    let mut table = Table::new(
        title,
        &["language", "API", "jobs/s", "machine's CPU a job", "the gateway's HTTP thread's"],
    );
    let hellos =
        [("c", "hello.c", C), ("python3", "hello.py", PYTHON), ("java", "Hello.java", JAVA)];
    for (language, name, text) in hellos {
        let spec = json!({"language_id": language, "sourcefilename": name, "sourcecode": text});
        let bodies: [(_, _, Value); 2] = [
            ("Jobe", JOBE, json!({"run_spec": spec})),
            ("native", NATIVE, json!({"sources": [{"name": name, "text": text}]})),
        ];
        for (api, path, body) in bodies {
            let mut http_clients = HttpClient::many(clients, &gateway.address, path, &body)?;
            if http_clients[0].run()?.stdout != b"hello\n" {
                return Err(format!("{name} did not print hello through the {api} API").into());
            }
            burst(&mut http_clients[..1], Length::Runs(2))?;
            let before = thread_cpu(gateway.process.id())?;
            let cost = Cost::of_burst(&mut http_clients, Length::Time(time), None, &machine)?;
            let (rate, cpu) = (format!("{:.1}", cost.rate()), cpu_cell(cost.machine_ms()));
            let own = milliseconds(cost.each_ms(thread_cpu(gateway.process.id())? - before));
            table.row([language.into(), api.into(), rate, cpu, own]);
        }
    }
    Ok(table)
}
