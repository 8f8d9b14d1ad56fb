//! A hello, from its source to its output: what a student waits for.

use std::time::Duration;

use crate::Result;
use crate::daemon::Daemon;
use crate::field::{Field, JAILCTL, SOCKET, Turns, Way};
use crate::findings::{Bound::AtMost, Findings};
use crate::options::Options;
use crate::runners::{self, Run};
use crate::samples::Samples;
use crate::table::{Table, milliseconds};
use crate::workload::{INSIDE, Workload};

/// Long enough for a warm jail to be replaced.
const GAP: Duration = Duration::from_millis(60);
/// Those of profiles/languages/cpp.toml.
const CPP_FLAGS: [&str; 2] = ["-O2", "-std=gnu++20"];

pub const PYTHON: &str = "print(\"hello\")\n";
pub const C: &str = r#"#include <stdio.h>
int main(void) { puts("hello"); }
"#;
pub const JAVA: &str = r#"public class Hello {
    public static void main(String[] arguments) { System.out.println("hello"); }
}
"#;
const CPP: &str = r#"#include <bits/stdc++.h>
int main() { std::cout << "hello\n"; }
"#;

pub fn python_hello() -> Result<Workload> {
    let argv = ["/usr/bin/python3", &format!("{INSIDE}/hello.py")];
    Workload::source("hello.py", PYTHON, &argv)
}

/// Whether Python starts warm, once the daemon has seen it used.
pub fn warms_up(daemon: &Daemon) -> Result<bool> {
    let mut runner = runners::over_socket(daemon, &python_hello()?)?;
    runner.run()?;
    std::thread::sleep(GAP);
    Ok(runner.run()?.is_warm == Some(true))
}

pub fn python(options: &Options, findings: &mut Findings) -> Result<Table> {
    let daemon = Daemon::start(options)?;
    let cold = warms_up(&daemon)?.then(|| Daemon::with(options, &["warm = 0"])).transpose()?;
    let mut field = Field::new(daemon, options)?;
    if let Some(cold) = cold {
        field.add(cold, ", cold");
    }
    let turns = Turns { warm_up: 3, rounds: options.repeats.get(), gap: GAP };
    compare("Python hello", &python_hello()?, 0.5, &field, &turns, findings)
}

pub fn java(options: &Options, findings: &mut Findings) -> Result<Table> {
    let script = format!("javac -d . {INSIDE}/Hello.java && exec java -cp . Hello");
    let workload = Workload::source("Hello.java", JAVA, &["/bin/sh", "-c", &script])?;
    compiled("java", "Java hello, compiled and run", &workload, 0.7, options, findings)
}

pub fn cpp(options: &Options, findings: &mut Findings) -> Result<Table> {
    let script = format!("g++ {} -o main {INSIDE}/hello.cpp && exec ./main", CPP_FLAGS.join(" "));
    let workload = Workload::source("hello.cpp", CPP, &["/bin/sh", "-c", &script])?;
    compiled(
        "cpp",
        "C++ with `bits/stdc++.h`, compiled and run",
        &workload,
        0.35,
        options,
        findings,
    )
}

fn compiled(
    language: &str,
    name: &str,
    workload: &Workload,
    target: f64,
    options: &Options,
    findings: &mut Findings,
) -> Result<Table> {
    let field = Field::new(Daemon::start(options)?, options)?;
    for entrant in &field.0 {
        if let Way::Socket(daemon) = &entrant.way {
            daemon.build_caches(language)?;
        }
    }
    // One plain run brings the toolchain into the page cache for all.
    field.0[0].runner(workload, 0)?.run()?;
    let turns = Turns { warm_up: 0, rounds: options.compiles.get(), gap: GAP };
    compare(name, workload, target, &field, &turns, findings)
}

fn compare(
    name: &str,
    workload: &Workload,
    target: f64,
    field: &Field,
    turns: &Turns,
    findings: &mut Findings,
) -> Result<Table> {
    let runs = field.take_turns(workload, turns)?;
    let title = format!("{name}: {} runs each, every one after {GAP:?} idle", turns.rounds);
    let header = &["run by", "median", "least", "most", "median / no sandbox", "warm starts"];
    let mut table = Table::new(title, header);
    let times = |runs: &[Run]| runs.iter().map(|run| run.took).collect::<Samples>();
    let mut ratios = Vec::new();
    for (entrant, own) in field.0.iter().zip(&runs) {
        if let Some(wrong) = own.iter().find(|run| run.stdout != b"hello\n") {
            let printed = String::from_utf8_lossy(&wrong.stdout);
            return Err(format!("{}: {name} printed {printed:?}", entrant.name).into());
        }
        let ratio = times(own).median() / times(&runs[0]).median();
        let warm: Option<usize> = own.iter().map(|run| run.is_warm.map(usize::from)).sum();
        let mut row = vec![entrant.name.clone()];
        row.extend([50, 0, 100].map(|percent| milliseconds(times(own).percentile(percent))));
        row.extend([format!("{ratio:.2}"), warm.map(|it| it.to_string()).unwrap_or_default()]);
        table.row(row);
        ratios.push(ratio);
        if [SOCKET, JAILCTL].contains(&entrant.name.as_str()) {
            let work = format!("{name}: {}", entrant.name);
            findings.judge(&work, Some(ratio), AtMost(target), " × no sandbox");
        }
    }
    findings.chart.add(name, field, ratios);
    Ok(table)
}

#[test]
fn plain_cpp_gets_the_flags_of_the_language() {
    let language = include_str!("../../../profiles/languages/cpp.toml");
    assert!(language.contains(&format!("\nflags = {CPP_FLAGS:?}\n")));
}
