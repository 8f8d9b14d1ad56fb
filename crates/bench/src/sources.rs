//! A hello, from its source to its output: what a student waits for.

use std::time::Duration;

use crate::comparison::{Comparison, JAILCTL, Method, SOCKET, Schedule};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::runners::{self, times};
use crate::summary::{Bound::AtMost, Summary};
use crate::table::Table;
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

pub fn python(options: &Options, summary: &mut Summary) -> Result<Table> {
    let daemon = Daemon::start(options)?;
    let cold = warms_up(&daemon)?.then(|| Daemon::with(options, &["warm = 0"])).transpose()?;
    let mut comparison = Comparison::new(daemon, options)?;
    if let Some(cold) = cold {
        comparison.add(cold, ", cold");
    }
    let schedule = Schedule { warm_up: 3, rounds: options.repeats.get(), gap: GAP };
    compare("Python hello", &python_hello()?, 0.5, &comparison, &schedule, summary)
}

pub fn java(options: &Options, summary: &mut Summary) -> Result<Table> {
    let script = format!("javac -d . {INSIDE}/Hello.java && exec java -cp . Hello");
    let workload = Workload::source("Hello.java", JAVA, &["/bin/sh", "-c", &script])?;
    compiled("java", "Java hello, compiled and run", &workload, 0.7, options, summary)
}

pub fn cpp(options: &Options, summary: &mut Summary) -> Result<Table> {
    let script = format!("g++ {} -o main {INSIDE}/hello.cpp && exec ./main", CPP_FLAGS.join(" "));
    let workload = Workload::source("hello.cpp", CPP, &["/bin/sh", "-c", &script])?;
    let name = "C++ with `bits/stdc++.h`, compiled and run";
    compiled("cpp", name, &workload, 0.35, options, summary)
}

fn compiled(
    language: &str,
    name: &str,
    workload: &Workload,
    target: f64,
    options: &Options,
    summary: &mut Summary,
) -> Result<Table> {
    let comparison = Comparison::new(Daemon::start(options)?, options)?;
    for candidate in &comparison.0 {
        if let Method::Socket(daemon) = &candidate.method {
            daemon.build_caches(language)?;
        }
    }
    // One plain run brings the toolchain into the page cache for all.
    comparison.0[0].runner(workload, 0)?.run()?;
    let schedule = Schedule { warm_up: 0, rounds: options.compiles.get(), gap: GAP };
    compare(name, workload, target, &comparison, &schedule, summary)
}

fn compare(
    name: &str,
    workload: &Workload,
    target: f64,
    comparison: &Comparison,
    schedule: &Schedule,
    summary: &mut Summary,
) -> Result<Table> {
    let runs = comparison.interleave(workload, schedule)?;
    let title = format!("{name}: {} runs each, every one after {GAP:?} idle", schedule.rounds);
    let header = &["run by", "median", "least", "most", "median / no sandbox", "warm starts"];
    let mut table = Table::new(title, header);
    let mut ratios = Vec::new();
    for (candidate, own) in comparison.0.iter().zip(&runs) {
        if let Some(wrong) = own.iter().find(|run| run.stdout != b"hello\n") {
            let printed = String::from_utf8_lossy(&wrong.stdout);
            return Err(format!("{}: {name} printed {printed:?}", candidate.name).into());
        }
        let ratio = times(own).median() / times(&runs[0]).median();
        let warm: Option<usize> = own.iter().map(|run| run.is_warm.map(usize::from)).sum();
        let mut row = vec![candidate.name.clone()];
        row.extend(times(own).cells([50, 0, 100]));
        row.extend([format!("{ratio:.2}"), warm.map(|it| it.to_string()).unwrap_or_default()]);
        table.row(row);
        ratios.push(ratio);
        if [SOCKET, JAILCTL].contains(&candidate.name.as_str()) {
            let work = format!("{name}: {}", candidate.name);
            summary.judge(&work, Some(ratio), AtMost(target), " × no sandbox");
        }
    }
    summary.chart.add(name, comparison, ratios);
    Ok(table)
}

#[test]
fn plain_cpp_gets_the_flags_of_the_language() {
    let language = include_str!("../../../profiles/languages/cpp.toml");
    assert!(language.contains(&format!("\nflags = {CPP_FLAGS:?}\n")));
}
