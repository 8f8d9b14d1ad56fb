//! An administrator's profiles in `profile_dirs`, and what `jailctl profiles` says of them.

use std::process::Command;

use jaild_tests::*;

/// Files to show to jobs, beside a folder for profiles. No profile can show anything in /tmp.
fn site() -> Folder {
    let site = Folder::inside("/var/tmp");
    let script = "umask 022; mkdir -p profiles data/bin data/sub elsewhere private; chmod 700 private
        for file in data/a data/sub/b elsewhere/c single secret; do echo $file >$file; chmod 666 $file; done
        cp /bin/true data/bin/tool; cp /bin/true data/tool; mkfifo fifo
        ln -s elsewhere link; ln -s ../elsewhere data/link; ln -s /run to-run; ln -s /usr/share to-usr";
    site.sh(script).exits(0);
    site
}

/// Writes the profiles, with `@` for the site's path, and returns a config that names them.
fn install(site: &Folder, profiles: &[(&str, &str)]) -> String {
    for (name, text) in profiles {
        let text = text.replace('@', site.root().to_str().unwrap());
        site.write(&format!("profiles/{name}.toml"), text);
    }
    format!("parked = 1\nprofile_dirs = [{:?}]\n", site.path("profiles"))
}

fn check(site: &Folder, config: &str) -> Run {
    let config = site.write("jaild.toml", config);
    execute(Command::new(binary("jaild")).args(["--check", "--config", &config]))
}

fn serve(profiles: &[(&str, &str)]) -> (Daemon, Folder) {
    let site = site();
    (Daemon::start(&install(&site, profiles)), site)
}

/// What `try ACTION` prints for paths of the site, under the profile `own`.
fn attempt((daemon, site): &(Daemon, Folder), action: &str, names: &str) -> Run {
    let paths: Vec<_> = names.split(' ').map(|name| site.path(name)).collect();
    program(&format!("try {action} {}", paths.join(" "))).options("--profile own").on(daemon).run()
}

#[test]
fn a_profile_adds_drops_and_offers_capabilities() {
    let own = "extends = 'default'\ncapabilities = ['debug']\nwithout = ['threads', 'network']\n\
               optional = ['spawn']\n[limits]\nmemory = '40M'\npids = 9";
    let (daemon, _site) = serve(&[("Own", own), ("child", "extends = 'OWN'\nlimits.pids = 7")]);
    let run = |line: &str, options: &str| program(line).options(options).on(&daemon).run();
    let ptrace = format!("syscall {},-1,-1", libc::SYS_ptrace);
    run(&ptrace, "").prints("EPERM\n");
    let child = run(&ptrace, "--profile child");
    child.prints("ESRCH\n").has("limits.memory", 40 * MIB).has("limits.pids", 7);
    run("threads 1", "--profile own").denied("clone", Some("threads"));
    run("forks 1", "--profile own").denied("clone", Some("spawn"));
    run("forks 1", "--profile own --allow spawn --pids 12").ok().has("limits.pids", 12);
    run("forks 1", "--profile own --allow network").refused("request").says("does not offer");
}

#[test]
fn a_capability_goes_with_the_one_that_it_would_make_up_for() {
    let (daemon, _site) =
        serve(&[("own", "extends = 'default'\nwithout = ['ip-sockets', 'exec-work']")]);
    let memfd = format!("syscall {}", libc::SYS_memfd_create);
    let run = |options: &str| program(&memfd).options(options).on(&daemon).run();
    for options in ["--profile own", "--deny exec-work --deny ip-sockets"] {
        run(options).ok().denied("memfd_create", Some("memfd"));
        run(&format!("{options} --allow memfd")).ok().prints("EFAULT\n");
        run(&format!("{options} --network loopback")).refused("request").says("needs 'ip-sockets'");
    }
}

#[test]
fn a_file_named_as_a_built_in_profile_extends_or_replaces_it() {
    let default = "extends = 'default'\nlimits.pids = 5";
    let (daemon, _site) = serve(&[("default", default), ("strict", "capabilities = ['spawn']")]);
    let run = |line: &str, options: &str| program(line).options(options).on(&daemon).run();
    run("threads 1", "").ok().has("limits.pids", 5);
    run("threads 1", "--profile debug").ok().has("limits.pids", 5);
    run("forks 1", "--profile strict").ok();
    run("threads 1", "--profile strict").denied("clone", Some("threads"));
}

#[test]
fn listed_paths_are_visible_and_read_only_and_no_others_are() {
    let own = "extends = 'default'\nexecute = ['@/data/bin']\n\
               read = ['@/data/', '/@//data/./sub', '@/single', '@/link', '@/to-usr', '/usr/share']";
    let host = serve(&[("own", own)]);
    attempt(&host, "read", "data/a data/sub/b single link/c to-usr/doc").prints("ok\n".repeat(5));
    attempt(&host, "write", "data/a data/sub/b single link/c data/new").prints("EROFS\n".repeat(5));
    attempt(&host, "read", "secret elsewhere/c data/link/c").prints("ENOENT\n".repeat(3));
    attempt(&host, "exec", "data/bin/tool data/tool").prints("ok\nEACCES\n");
    let (daemon, site) = &host;
    program(&format!("try read {}", site.path("single"))).on(daemon).run().prints("ENOENT\n");
}

#[test]
fn a_listed_link_inside_a_listed_folder_leads_to_its_target() {
    let host = serve(&[("own", "read = ['@/data', '@/data/link', '/bin/sh', '/lib/os-release']")]);
    attempt(&host, "read", "data/link/c secret").prints("ok\nENOENT\n");
    attempt(&host, "write", "data/link/c").prints("EROFS\n");
}

#[test]
fn extra_syscalls_are_allowed_for_their_arguments_only() {
    // arm64 has no `inotify_init`, and passes over it.
    let own =
        "extends = 'strict'\nsyscalls = ['inotify_init', 'inotify_init1', 'socket if arg0 == 16']";
    let (daemon, _site) = serve(&[("own", own)]);
    let socket = |family| format!("{},{family},{}", libc::SYS_socket, libc::SOCK_DGRAM);
    let (netlink, other) = (socket(libc::AF_NETLINK), socket(libc::AF_APPLETALK));
    let line = format!("syscall {} {netlink} {other}", libc::SYS_inotify_init1);
    program(&line)
        .options("--profile strict")
        .on(&daemon)
        .run()
        .prints("ENOSYS\nEAFNOSUPPORT\nEAFNOSUPPORT\n");
    program(&line).options("--profile own").on(&daemon).run().prints("ok\nok\nEAFNOSUPPORT\n");
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let site = site();
    let config = install(&site, &[("other", "extends = 'own'"), ("own", "")]);
    check(&site, &config).exits(0);
    for (mistake, words) in [
        ("capabilites = []", "unknown key"),
        ("without = ['spwan']", "unknown capability 'spwan'"),
        ("syscalls = ['reed']", "unknown syscall 'reed'"),
        ("syscalls = ['fstatat']", "unknown syscall 'fstatat'"),
        ("syscalls = ['futex_time64']", "unknown syscall 'futex_time64'"),
        ("syscalls = ['mount']", "undo the jail"),
        ("extends = 'strikt'", "unknown profile 'strikt'"),
        ("extends = 'other'", "cycle"),
        ("limits.memory = '1X'", "not a size"),
        ("read = ['@/absent']", "No such file"),
        ("read = ['@/fifo']", "regular file"),
        ("read = ['@/private']", "chmod o+rX"),
        ("read = ['@/to-run']", "/run is never shown"),
    ] {
        install(&site, &[("own", &format!("# A comment.\nabout = 'Mine.'\n{mistake}\n"))]);
        check(&site, &config).exits(71).complains("own.toml:3:").complains(words).complains("^");
    }
}

#[test]
fn what_someone_else_could_change_is_refused() {
    let link_via_elsewhere = "mv profiles/own.toml .; ln -s ../own.toml elsewhere/hop
        ln -s ../elsewhere/hop profiles/own.toml";
    for (setup, change, words) in [
        (":", "chmod g+w profiles/own.toml", "own.toml is writable"),
        (":", "chown 12345 profiles/own.toml", "uid 12345"),
        (":", "chmod 1777 profiles", "profiles is writable"),
        (":", "chmod o+w .", "is writable"),
        (link_via_elsewhere, "chown 12345 elsewhere", "elsewhere belongs to uid 12345"),
        ("chown 12345 data/sub", "chown 12345 data", "could swap this path"),
        ("chmod 1777 data", "chown 12345 data/sub", "could swap this path"),
        (":", "cp -p profiles/own.toml profiles/OWN.toml", "the same profile"),
    ] {
        let site = site();
        let config = install(&site, &[("own", "read = ['@/data/sub']")]);
        site.sh(setup).exits(0);
        check(&site, &config).exits(0);
        site.sh(change).exits(0);
        check(&site, &config).exits(71).complains(words);
    }
}

#[test]
fn jailctl_profiles_describes_the_daemons_profiles() {
    let own = "about = \"Lab \\u001b[2J3\"\nextends = 'strict'\noptional = ['memfd']\n\
               read = ['@/data']\nsyscalls = ['sync']\nlimits = { memory = '1G', pids = 9 }";
    let site = site();
    let daemon = Daemon::start(&(install(&site, &[("own", own)]) + "ceiling.memory = '512M'"));
    let profiles = |args: &[&str]| execute(daemon.jailctl().arg("profiles").args(args));

    let list = profiles(&[]);
    list.exits(0).check(list.out().contains("Lab \\u{1b}[2J3"), "its sentence, as text");
    let one = profiles(&["OWN"]);
    let (text, data) = (one.exits(0).out(), site.path("data"));
    let mut rest = text.as_str();
    for words in
        ["may:", "threads", "sync", "--allow", "memfd", "may not:", "spawn", &data, "=512M"]
    {
        one.check(rest.contains(words), format!("{words:?} next"));
        rest = rest.split_once(words).unwrap().1;
    }
    let json: Value = serde_json::from_slice(&profiles(&["own", "--json"]).stdout).unwrap();
    assert_eq!((&json["capabilities"], &json["limits"]["pids"]), (&json!(["threads"]), &json!(9)));
    profiles(&["onw"]).exits(71).complains("'onw'").complains("own");
}

#[test]
fn jailctl_profiles_needs_neither_a_daemon_nor_root_but_a_named_daemon_must_answer() {
    let run = crate::doctor::jailctl_after("", crate::doctor::NOBODY, &["profiles", "--json"]);
    run.exits(0).has("profiles", Daemon::shared().status()["profiles"].clone());
    let absent = Folder::default().path("socket");
    let mut jailctl = Command::new(binary("jailctl"));
    execute(jailctl.args(["--socket", &absent, "profiles"])).exits(71).complains("no such socket");
}
