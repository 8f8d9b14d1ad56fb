//! The memory limit, and whose fault it is when memory runs out.

use std::fs;
use std::path::PathBuf;

use jaild_tests::*;

#[test]
fn a_hog_is_stopped_and_the_next_job_starts_afresh() {
    let run = program("hog 100").options("--memory 32M").run();
    run.verdict("memory").exits(137).hit("memory").says("32 MB").complains("32 MB");
    run.has("signal", "SIGKILL").has("exit_code", Value::Null).prints("");

    let run = program("hog 100").run();
    run.ok().has("limits_hit", json!([]));
    run.check(run.number("memory_peak") >= (100 * MIB) as f64, "a peak of 100 MB");

    let run = command(&["true"]).run();
    run.ok().check(run.number("memory_peak") < (32 * MIB) as f64, "a peak of its own");
}

#[test]
fn a_parent_cannot_hide_or_outlive_its_childs_kill() {
    for script in ["./hog 100; exit 0", "./hog 100; sleep 300"] {
        sh(script).with_program("hog").options("--memory 16M").run().verdict("memory").exits(137);
    }
}

#[test]
fn imitating_a_kill_is_not_memory() {
    sh("exit 137").run().verdict("exit").exits(137);
    sh("kill -KILL $$").run().verdict("signal").exits(137);
}

#[test]
fn only_touched_memory_counts() {
    program("static_array 1").options("--memory 16M").run().ok();
    program("static_array 100").options("--memory 16M").run().verdict("memory");
}

#[test]
fn an_address_space_limit_makes_malloc_fail() {
    let run = program("hog 100").options("--address-space 64M").run();
    run.verdict("exit").prints("ENOMEM\n").has("limits.address_space", 64 * MIB);
    program("hog 8").options("--address-space 64M").run().ok();
}

#[test]
fn written_files_count_and_the_message_says_so() {
    sh("head -c 60M /dev/zero >big").options("--memory 16M").run().verdict("memory").says("files");
}

#[test]
fn input_is_not_charged_to_the_job() {
    let size = 200 * MIB / time_scale();
    let folder = Folder::made_by(&format!("truncate -s {size} big"));
    let count = || sh("cat | wc -c").options("--memory 16M").from(&folder);
    for job in [
        count().input(vec![0; size as usize]),
        count().options("--stdin big"),
        sh("cat big | wc -c").options("--memory 16M --file big").from(&folder),
    ] {
        let run = job.run();
        run.ok().prints(format!("{size}\n"));
        run.check(run.number("memory_peak") < (12 * MIB) as f64, "a small peak");
    }
}

#[test]
fn the_daemons_own_cgroup_running_out_is_the_hosts_fault() {
    let cramped = CrampedCgroup::new();
    let wrapper = cramped.wrapper();
    let wrapper: Vec<&str> = wrapper.iter().map(String::as_str).collect();
    let daemon = Daemon::start_under(&wrapper, "parked = 1\nmemory = \"1G\"");
    program("hog 200").options("--memory 512M").on(&daemon).run().refused("host").says("memory");
    program("hog 200").options("--memory 16M").on(&daemon).run().verdict("memory");
    program("hog 8").on(&daemon).run().ok();
}

/// 96 MB for a daemon and all its jobs: a child of our own cgroup on v1, a systemd scope on v2.
struct CrampedCgroup(Option<PathBuf>);

impl CrampedCgroup {
    fn new() -> Self {
        let own = Process::find(std::process::id()).unwrap().cgroup_folder("memory");
        let v1 = own.join("memory.limit_in_bytes").exists();
        Self(v1.then(|| {
            let folder = own.join(format!("cramped-{}", std::process::id()));
            fs::create_dir(&folder).unwrap();
            for file in ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"] {
                fs::write(folder.join(file), "96M").unwrap();
            }
            folder
        }))
    }

    fn wrapper(&self) -> Vec<String> {
        let scope = "systemd-run --quiet --scope -p Delegate=yes -p MemoryMax=96M \
                     -p MemorySwapMax=0 -p OOMPolicy=continue";
        let Some(folder) = &self.0 else { return scope.split(' ').map(String::from).collect() };
        let join = r#"echo $$ >"$0/cgroup.procs"; exec "$@""#;
        ["sh", "-ec", join, folder.to_str().unwrap()].map(String::from).into()
    }
}

impl Drop for CrampedCgroup {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(fs::remove_dir) {
            assert!(std::thread::panicking(), "the daemon left something in its cgroup: {error}");
        }
    }
}
