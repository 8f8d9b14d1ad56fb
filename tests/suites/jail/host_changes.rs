//! The next job sees the host as it is, whatever was built ahead. `images.rs` has a second import.

use std::process::Command;

use jaild_tests::*;

/// A daemon with mounts of its own, whose default profile shows a path of the site.
struct Host {
    daemon: Daemon,
    site: Folder,
}

impl Host {
    /// In `profile` and `config`, `@` stands for the site.
    fn start(setup: &str, profile: &str, config: &str) -> Self {
        let site = Folder::inside("/var/tmp");
        site.sh(&format!("set -e; umask 022; chmod 755 .; mkdir profiles; {setup}")).exits(0);
        let fill = |text: String| text.replace('@', site.root().to_str().unwrap());
        site.write("profiles/default.toml", fill(format!("extends = 'default'\n{profile}")));
        let config = fill(format!("parked = 2\nprofile_dirs = ['@/profiles']\n{config}"));
        Self { daemon: Daemon::start_under(&["unshare", "-m"], &config), site }
    }

    fn change(&self, script: &str) {
        let script = format!("set -e; umask 022; cd {}; {script}", self.site.path(""));
        // The builder is in other mounts at times.
        let pid = self.daemon.supervisor().pid.to_string();
        execute(Command::new("nsenter").args(["-m", "-t", &pid, "sh", "-c", &script])).exits(0);
    }

    fn read(&self, name: &str) -> Run {
        command(&["cat", &self.site.path(name)]).on(&self.daemon).run()
    }
}

const TWO_VERSIONS: &str =
    "mkdir -p old/d/sub new/d/sub; echo old >old/d/sub/f; echo new >new/d/sub/f
    ln -s old link; mkdir -m 700 closed; cp -r old/d closed";

#[test]
fn a_listed_path_that_is_replaced_shows_its_new_contents() {
    for (listed, file, change) in [
        ("old/d", "old/d/sub/f", "mv old/d gone; mv new/d old"),
        ("old/d", "old/d/sub/f", "rm -r old/d; cp -r new/d old"),
        ("old/d", "old/d/sub/f", "mv old gone; mv new old"),
        ("old/d/sub/f", "old/d/sub/f", "mv new/d/sub/f old/d/sub"),
        ("link", "link/d/sub/f", "ln -sfn new link"),
        ("link/d", "link/d/sub/f", "ln -sfn new link"),
        ("old/d", "old/d/sub/f", "mount --bind new/d old/d"),
        ("old/d", "old/d/sub/f", "mount --bind new/d/sub old/d/sub"),
        ("closed/d", "closed/d/sub/f", "mv closed/d gone; mv new/d closed"),
    ] {
        let host = Host::start(TWO_VERSIONS, &format!("read = ['@/{listed}']"), "");
        host.read(file).ok().prints("old\n");
        host.daemon.wait_for_load("parked", 2);
        host.change(change);
        let run = host.read(file);
        run.ok().check(run.out() == "new\n", format!("the new contents after `{change}`"));
    }
}

#[test]
fn parked_jails_stay_in_use_while_no_listed_path_is_replaced() {
    for listed in ["old/d", "closed/d"] {
        let host = Host::start(TWO_VERSIONS, &format!("read = ['@/{listed}']"), "");
        host.daemon.wait_for_load("parked", 2);
        let parked = host.daemon.builder().tree_named("jaild-parked");
        host.change(&format!("touch {listed}/more; mount -t tmpfs none /dev/shm"));
        let job = held("").on(&host.daemon).start().ready();
        assert!(parked.iter().any(|parked| parked.pid == job.process().pid), "{listed}");
        job.finish().ok();
    }
}

#[test]
fn a_listed_path_that_is_unusable_is_a_fault_of_the_host_until_it_is_back() {
    let host = Host::start(TWO_VERSIONS, "read = ['@/old']", "");
    for (spoil, cause, mend) in
        [("mv old gone", "No such file", "mv gone old"), ("chmod 700 old", "o+rX", "chmod 755 old")]
    {
        host.change(spoil);
        host.read("old/d/sub/f").refused("host").says(&host.site.path("old")).says(cause);
        host.change(mend);
        host.read("old/d/sub/f").ok().prints("old\n");
    }
}

#[test]
fn a_cache_folder_that_is_replaced_is_shown_if_it_can_be_trusted() {
    let host = Host::start(TWO_VERSIONS, "", "cache_dir = '@/old'");
    let look = || command(&["cat", "/run/caches/d/sub/f"]).on(&host.daemon).run();
    look().ok().prints("old\n");
    host.change("mv old gone; mv new old");
    look().ok().prints("new\n");
    host.change("chmod 777 old");
    look().exits(1).complains("No such file");
}

#[test]
fn a_warm_runtime_is_dropped_with_the_folder_that_it_started_from() {
    let profile = "read = ['@/old']\nwarm.command = ['sh']\nwarm.loader = ['-c', \
        'read text <@/old/d/sub/f; printf r >&3; head -c1 <&3 >/dev/null; printf s >&3; echo $text']";
    let host = Host::start(&format!("{TWO_VERSIONS}; echo 'echo cold' >main"), profile, "warm = 1");
    let run = || {
        let job = command(&["sh", "main"]).from(&host.site).options("--file main");
        let run = job.on(&host.daemon).run();
        host.daemon.wait_for_load("warm", 1);
        run
    };
    run().prints("cold\n");
    run().prints("old\n");
    host.change("mv old gone; mv new old");
    run().prints("cold\n");
    run().prints("new\n");
}
