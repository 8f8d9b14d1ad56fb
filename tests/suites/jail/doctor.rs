//! `jailctl doctor`. Each fault is staged in a mount namespace or a process of the test's own.

use jaild_tests::*;

pub const NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// Hides any installed daemon, puts the binaries where every user can run them, and defines
/// `fake FILE TEXT`, which covers one file.
const STAGE: &str = r#"for folder in /run/jaild /etc/jaild; do
    [ ! -d $folder ] || mount -t tmpfs none $folder
done
cd "$1"
for name in jaild jaild-supervisor jaild-init jailctl; do touch $name; mount --bind "${2%/*}/$name" $name; done
shift 2
fake() { copy=$(mktemp -p .); chmod 644 $copy; printf "$2" >$copy; mount --bind $copy "$1"; }
"#;

/// Runs `script` as root in a new mount namespace, and then jailctl behind `wrapper`.
pub fn jailctl_after(script: &str, wrapper: &str, args: &[&str]) -> Run {
    let (folder, script) =
        (Folder::default(), format!("{STAGE}{script}\nexec {wrapper} ./jailctl \"$@\""));
    let mut shell = under(&["unshare", "--mount"], "sh");
    shell.args(["-ec", &script, "sh", &folder.path(""), &binary("jaild")]);
    let run = execute(shell.args(args));
    Run { result: serde_json::from_slice(&run.stdout).unwrap_or_default(), ..run }
}

fn doctor(script: &str, wrapper: &str) -> Run {
    jailctl_after(script, wrapper, &["doctor", "--json"])
}

/// The check has this status, and `words` in its finding or its hint.
#[track_caller]
fn assert_finds(run: &Run, name: &str, status: &str, words: &str) {
    let checks = run.get("checks").as_array().unwrap();
    let check = checks.iter().find(|check| check["name"] == name).unwrap_or(&Value::Null);
    let is_right = check["status"] == status
        && check.to_string().contains(words)
        && check["cure"].is_null() == (status == "ok");
    run.check(is_right, format!("{name}: {status}, with {words:?}, in place of {check}"));
    if status == "problem" {
        run.exits(1).has("fit", false);
    }
}

#[test]
fn a_fit_host_passes_and_the_doctor_sees_what_the_daemon_does() {
    let (run, host) = (doctor("", ""), Daemon::shared().status()["host"].clone());
    run.exits(0).has("fit", true);
    assert_finds(&run, "landlock", "ok", &format!("ABI {},", host["landlock_abi"]));
    assert_finds(&run, "cgroups", "ok", &format!("Version {},", host["cgroup_version"]));
    assert_finds(&run, "daemon", "ok", "None is set up");
    let text = jailctl_after("", "", &["doctor"]);
    text.exits(0).check(text.out().contains("0 problems"), "a conclusion");
}

#[test]
fn it_needs_no_writable_file_system() {
    let freeze = "for point in / /tmp /run /dev/shm; do
        ! mountpoint -q $point || mount -o remount,bind,ro $point; done";
    doctor(freeze, "").exits(0);
}

#[test]
fn an_ordinary_user_with_no_cgroup_of_their_own_is_told_what_jaild_would_tell_them() {
    let run = doctor("", NOBODY);
    assert_finds(&run, "delegation", "problem", "a jaild that runs as root");
    assert_finds(&run, "landlock", "ok", "ABI");
    jailctl_after("", NOBODY, &["run", "--", "true"]).exits(71).complains("cgroup");
}

#[test]
fn a_daemon_that_answers_makes_up_for_what_the_user_lacks() {
    let daemon = Daemon::start("parked = 1");
    let ask = || jailctl_after("", NOBODY, &["doctor", "--json", "--socket", &daemon.socket()]);
    assert_finds(&ask(), "daemon", "problem", "permission denied");
    execute(std::process::Command::new("chown").args(["65534", &daemon.socket()])).exits(0);
    let run = ask();
    assert_finds(run.exits(0), "daemon", "ok", "answers");
    assert_finds(&run, "delegation", "warning", "not the running one");
    daemon.signal(Signal::TERM);
    daemon.wait();
    assert_finds(&ask(), "daemon", "problem", "no such socket");
}

#[test]
fn a_missing_layer_is_a_problem() {
    let without = |layer: &str| doctor("", &format!("{} {layer}", program_path("without")));
    assert_finds(&without("landlock"), "landlock", "problem", "no Landlock");
    assert_finds(&without("seccomp"), "seccomp", "problem", "can't be installed");
    assert_finds(&without("userns"), "namespace-trial", "problem", "user namespace");
    assert_finds(without("nothing").exits(0), "seccomp", "warning", "inherit");
    assert_finds(
        &doctor("mount -t tmpfs none /sys/fs/cgroup", ""),
        "cgroups",
        "problem",
        "mounted",
    );
}

#[test]
fn a_root_with_too_little_is_a_problem() {
    let run = doctor("", "setpriv --bounding-set=-setuid");
    assert_finds(&run, "privileges", "problem", "CAP_SETUID");
    assert_finds(&run, "privileges", "problem", "`--cap-add SETUID`");
    assert_finds(&doctor("", "unshare --map-root-user"), "privileges", "problem", "first_uid");
    let limited =
        |limit| doctor("", &format!("prlimit {limit} setpriv --bounding-set=-sys_resource"));
    assert_finds(&limited("--cpu=1000"), "rlimits", "problem", "LimitCPU=infinity");
    assert_finds(&limited("--stack=8388608"), "rlimits", "problem", "LimitSTACK");
    assert_finds(&limited("--nofile=1024"), "rlimits", "warning", "1024 open files");
}

#[test]
fn restrictions_on_namespaces_are_named() {
    let run = doctor("fake /proc/sys/user/max_net_namespaces 0", "");
    assert_finds(&run, "namespaces", "problem", "sysctl user.max_net_namespaces=");
    assert_finds(&run, "rootless", "ok", "Root is not affected");
    assert_finds(&doctor("fake /proc/keys ''", NOBODY), "rootless", "problem", "covers /proc/");
}

#[test]
fn the_apparmor_profile_is_for_the_jaild_that_would_start() {
    let print = |script| jailctl_after(script, "", &["doctor", "--apparmor-profile"]);
    let place = |folder| {
        format!(
            "mkdir '{folder}'; cd '{folder}'; touch jaild jailctl; chmod +x jaild; mount --bind ../jailctl jailctl"
        )
    };
    let (plain, pattern) = (place("my tools"), place("any*"));
    let run = print(&plain);
    let attaches = run.out().contains(".my.tools.jaild \"/") && !run.out().contains("/usr/sbin");
    run.exits(0).check(attaches && run.out().contains("/my tools/jaild\" flags"), "its own path");
    print(&pattern).exits(71).prints("").complains("special to AppArmor");
}

#[test]
fn swap_and_piped_core_dumps_are_reported() {
    let run = doctor(r"fake /proc/swaps 'Filename\n'; fake /proc/sys/kernel/core_pattern core", "");
    assert_finds(&run, "swap", "ok", "off");
    assert_finds(&run, "core-dumps", "ok", "file");
    let script = r"fake /proc/swaps 'Filename\n/swap\n'
        fake /proc/sys/kernel/core_pattern '@/bin/handler %%p'";
    let run = doctor(script, "");
    assert_finds(run.exits(0), "swap", "ok", "keep jobs out");
    assert_finds(&run, "core-dumps", "warning", "/bin/handler");
    let script = "fake /proc/sys/kernel/core_pattern '|/bin/handler %%p'";
    assert_finds(&doctor(script, "prlimit --core=1"), "core-dumps", "ok", "core limit stops that");
    assert_finds(&doctor(script, "prlimit --core=0"), "core-dumps", "warning", "hard limit of 0");
}

#[test]
fn jobs_get_the_core_limit_that_stops_piped_dumps_where_jaild_can_raise_limits() {
    let can_raise = doctor("", "").out().contains("can raise any hard limit");
    let run = sh("grep core /proc/self/limits").privately(&["prlimit", "--core=0"]).run();
    let limit = run.ok().out().split_whitespace().nth(4).map(String::from);
    assert_eq!(limit.as_deref(), Some(if can_raise { "1" } else { "0" }));
}

#[test]
fn each_source_of_noise_is_a_warning_and_none_stops_jails() {
    let stage = |governor: &str, on: u8, pages: &str, clock: &str| {
        let script = format!(
            r#"mount -t tmpfs none /sys/devices; mount -t tmpfs none /sys/kernel/mm
            put() {{ mkdir -p "${{1%/*}}"; echo "$2" >"$1"; }}; cpu=/sys/devices/system/cpu
            put $cpu/cpu0/cpufreq/scaling_governor performance; put $cpu/cpu0/cpu_capacity 100
            put $cpu/cpu1/cpufreq/scaling_governor {governor}; put $cpu/cpu1/cpu_capacity 10{on}
            put $cpu/cpufreq/boost {on}; put $cpu/smt/active {on}
            put /sys/kernel/mm/transparent_hugepage/enabled '{pages}'
            put /sys/devices/system/clocksource/clocksource0/current_clocksource {clock}
            fake /proc/stat 'cpu  80 0 10 900 0 0 0 {on}0 0 0\n'; fake /proc/loadavg '0 {on}000 0'"#
        );
        doctor(&script, "")
    };
    let quiet = stage("performance", 0, "always [madvise] never", "tsc");
    let noisy = stage("powersave", 1, "[always] madvise never", "hpet");
    for (name, words) in [
        ("governor", "powersave"),
        ("turbo", "cpufreq/boost"),
        ("smt", "smt/control"),
        ("core-kinds", "cpu_affinity"),
        ("huge-pages", "madvise"),
        ("clock", "hpet"),
        ("steal-time", "10.0%"),
        ("load", "1000.0"),
    ] {
        assert_finds(&quiet, name, "ok", "");
        assert_finds(noisy.exits(0), name, "warning", words);
    }
}
