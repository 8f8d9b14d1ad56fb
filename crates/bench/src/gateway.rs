//! What the HTTP gateway costs: time a run, memory for waiting requests, and a host's rate.

use std::time::Duration;

use jaild_protocol::Job;
use jaild_protocol::client::{Cancel, Request};
use serde_json::{Value, json};

use crate::Result;
use crate::burst::{Cost, Length, burst};
use crate::daemon::{Daemon, wait_for};
use crate::field::{SOCKET, Turns, take_turns};
use crate::findings::{Bound::AtMost, Findings};
use crate::http::{Gateway, Poster};
use crate::machine::{Machine, cpu_cell, thread_cpu};
use crate::memory::sum_fields;
use crate::options::Options;
use crate::runners::{self, Runner};
use crate::samples::Samples;
use crate::sources::{C, JAVA, PYTHON};
use crate::table::{Table, megabytes, milliseconds};
use crate::workload::Workload;

const NATIVE: &str = "/v1/runs";
const JOBE: &str = "/jobe/index.php/restapi/runs";
const WAITING: usize = 1000;
/// A typical answer to a question, with its tests.
const WAITING_INPUT: usize = 4096;
const RATE_TIME: Duration = Duration::from_secs(8);

pub fn measure(options: &Options, findings: &mut Findings) -> Result<[Table; 3]> {
    Ok([latency(options, findings)?, waiting(options, findings)?, rates(options)?])
}

fn latency(options: &Options, findings: &mut Findings) -> Result<Table> {
    let Options { samples, gap_ms, .. } = options;
    let (daemon, workload) = (Daemon::start(options)?, Workload::nothing());
    let gateway = Gateway::start(&daemon)?;
    let poster = Poster::new(&gateway.address, NATIVE, &json!({"argv": workload.argv}))?;
    let mut runners = [
        (SOCKET, runners::over_socket(&daemon, &workload)?),
        ("through the gateway", Box::new(poster)),
    ];
    let turns = Turns { warm_up: 10, rounds: samples.get(), gap: Duration::from_millis(*gap_ms) };
    let runs = take_turns(&mut runners, &turns)?;
    let times = Vec::from_iter(runs.iter().map(|it| it.iter().map(|run| run.took).collect()));
    let times: &[Samples] = &times;
    let title = format!("`true` over HTTP: {samples} runs each, every one after {gap_ms} ms idle");
    let mut table = Table::new(title, &["run by", "median", "p99"]);
    for ((name, _), own) in runners.iter().zip(times) {
        let [median, p99] = [50, 99].map(|percent| milliseconds(own.percentile(percent)));
        table.row([name.to_string(), median, p99]);
    }
    let added = times[1].median() - times[0].median();
    findings.judge("the gateway adds to a run's median", Some(added), AtMost(1.0), " ms");
    Ok(table)
}

/// The only slot is held until all requests have been sent. Each must then succeed.
fn waiting(options: &Options, findings: &mut Findings) -> Result<Table> {
    let daemon = Daemon::with(options, &["slots = 1", "queue = 1024"])?;
    let gateway = Gateway::start(&daemon)?;
    let memory = |field| sum_fields(&format!("/proc/{}/status", gateway.process.id()), &[field]);
    let (idle, cancel) = (memory("VmRSS")?, Cancel::new()?);
    let body = json!({"argv": ["true"], "stdin": "x".repeat(WAITING_INPUT)});
    let send_all = || -> Result<Vec<Poster>> {
        let load = || daemon.engine.connect()?.status().map(|status| status.load);
        wait_for("the slot to be held", || Ok((load()?.running == 1).then_some(())))?;
        let sent = (0..WAITING).map(|_| {
            let mut poster = Poster::new(&gateway.address, NATIVE, &body)?;
            poster.send().map(|()| poster)
        });
        let posters = sent.collect();
        std::thread::sleep(Duration::from_secs(2));
        posters
    };
    let mut posters = std::thread::scope(|scope| {
        scope.spawn(|| {
            let job = Job::new(["sleep", "10"]);
            daemon
                .engine
                .connect()?
                .capture(&Request { cancel: Some(&cancel), ..Request::new(job) })
        });
        let posters = send_all();
        cancel.cancel();
        posters
    })?;
    posters.iter_mut().try_for_each(|poster| poster.receive().map(drop))?;
    let peak = memory("VmHWM")?;
    let title = format!("The gateway's memory, with {WAITING} waiting requests of 4 KB");
    let mut table = Table::new(title, &["RSS when idle", "peak RSS"]);
    table.row([megabytes(idle), megabytes(peak)]);
    let work = format!("the gateway with {WAITING} waiting requests");
    findings.judge(&work, Some(peak / f64::from(1 << 20)), AtMost(100.0), " MB");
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
            let client = |_| -> Result<Box<dyn Runner>> {
                Ok(Box::new(Poster::new(&gateway.address, path, &body)?))
            };
            let mut posters = (0..clients).map(client).collect::<Result<Vec<_>>>()?;
            if posters[0].run()?.stdout != b"hello\n" {
                return Err(format!("{name} did not print hello through the {api} API").into());
            }
            burst(&mut posters[..1], Length::Runs(2))?;
            let before = thread_cpu(gateway.process.id())?;
            let cost = Cost::of_burst(&mut posters, Length::Time(time), None, &machine)?;
            let (rate, cpu) = (format!("{:.1}", cost.rate()), cpu_cell(cost.machine_ms()));
            let own = milliseconds(cost.each_ms(thread_cpu(gateway.process.id())? - before));
            table.row([language.into(), api.into(), rate, cpu, own]);
        }
    }
    Ok(table)
}
