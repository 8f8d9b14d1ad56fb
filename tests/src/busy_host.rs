//! A daemon on one core, which endless jobs keep busy.

use std::fs;

use crate::{Client, Daemon, Process, json};

pub struct BusyHost {
    /// Hanging up ends their jobs.
    _loops: Vec<Client>,
    pub daemon: Daemon,
}

impl BusyHost {
    /// Another job gets one part in `loops` + 1 of the core, at most.
    pub fn start(config: &str, loops: usize) -> Self {
        let allowed = Process::find(std::process::id()).unwrap().status("Cpus_allowed_list");
        let core = allowed[0].rsplit([',', '-']).next().unwrap();
        let daemon = Daemon::start(&format!("slots = 8\ncpu_affinity = '{core}'\n{config}"));
        let start = |_| {
            let mut client = daemon.connect();
            client.submit(json!({"argv": ["sh", "-c", "echo; while :; do :; done"]})).expect('O');
            client
        };
        Self { _loops: (0..loops).map(start).collect(), daemon }
    }

    /// From now on, another job gets a hundredth of what each loop gets.
    pub fn starve_other_jobs(&self) {
        for process in self.daemon.builder().tree_named("sh") {
            let folder = process.cgroup_folder("cpu");
            fs::write(folder.join("cpu.weight"), "10000")
                .or_else(|_| fs::write(folder.join("cpu.shares"), "102400"))
                .unwrap();
        }
    }
}
