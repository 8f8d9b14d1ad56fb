//! SIGHUP, with one job running and one waiting.

use std::fs;
use std::path::Path;

use jaild_tests::*;

use crate::{release, submit_held};

struct Busy {
    jobs: [Client; 2],
    daemon: Daemon,
    profiles: Folder,
}

fn config(slots: &str, profiles: &Folder) -> String {
    format!("slots = {slots}\nparked = 1\nprofile_dirs = [{:?}]", profiles.root())
}

fn profile(memory: &str) -> String {
    format!("extends = \"default\"\n[limits]\nmemory = \"{memory}\"\n")
}

impl Busy {
    fn new() -> Self {
        let profiles = Folder::default();
        profiles.write("course.toml", profile("20M"));
        let daemon = Daemon::start(&config("1", &profiles));
        let jobs = ["running", "waiting"].map(|state| {
            let job = submit_held(daemon.connect(), json!({"profile": "course"}));
            daemon.wait_for_load(state, 1);
            job
        });
        Self { jobs, daemon, profiles }
    }

    #[track_caller]
    fn reload(&self, slots: &str, logged: &str) {
        let path = Path::new(&self.daemon.socket()).with_file_name("jaild.toml");
        fs::write(path, config(slots, &self.profiles)).unwrap();
        self.daemon.signal(Signal::HUP);
        eventually(&format!("it logs {logged:?}"), || self.daemon.log().contains(logged));
    }

    /// Both jobs end well, under the profile that they were submitted under.
    fn finish(&mut self) {
        for job in &mut self.jobs {
            release(job).has("limits.memory", 20 * MIB);
        }
    }

    fn run(&self) -> Run {
        self.daemon.connect().run(json!({"argv": ["true"], "profile": "course"}))
    }
}

#[test]
fn a_reload_applies_to_new_jobs_and_more_slots_start_waiting_ones() {
    let mut busy = Busy::new();
    busy.profiles.write("course.toml", profile("30M"));
    busy.reload("3", "reloaded");
    busy.daemon.wait_for_load("running", 2);
    busy.run().ok().has("limits.memory", 30 * MIB);
    busy.finish();
}

#[test]
fn a_waiting_job_keeps_a_profile_that_was_removed() {
    let mut busy = Busy::new();
    fs::remove_file(busy.profiles.path("course.toml")).unwrap();
    busy.reload("1", "reloaded");
    busy.run().refused("request").says("course");
    busy.finish();
}

#[test]
fn a_bad_config_or_profile_changes_nothing_and_the_log_says_where() {
    let mut busy = Busy::new();
    busy.profiles.write("course.toml", profile("30M"));
    busy.reload("\"three\"", "jaild.toml:1");
    busy.profiles.write("course.toml", profile("30X"));
    busy.reload("3", "course.toml");
    assert_eq!(busy.daemon.status()["load"]["slots"], 1);
    busy.finish();
    busy.run().ok().has("limits.memory", 20 * MIB);
}
