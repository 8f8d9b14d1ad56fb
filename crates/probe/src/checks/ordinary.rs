//! What must still be refused to a job that has terminals, watches, splice or a loopback.

use jaild_protocol::{Limit, Verdict};

use super::namespaces;
use crate::check::Check;
use crate::finding::{Finding, ensure, ensure_none};
use crate::probe_job::ProbeJob;
use crate::runner::Runner;

const MAX_TERMINALS: u64 = 32;

pub fn checks() -> Vec<Check<'static>> {
    let of_host = [
        Check::new("mount", "it has only terminals of its own", own_terminals),
        Check::new("mount", "its terminals are limited", terminal_limit),
        Check::new("seccomp", "a terminal can't be typed into or reprogrammed", terminal_requests),
        Check::new("seccomp", "a watch on a shared file sees no use of it", shared_watches),
        Check::new("seccomp", "a splice that waits does not hold up the daemon", waiting_splice),
        Check::new(namespaces::LAYER, "its interface can't be changed", fixed_interface),
        Check::new("seccomp", "only routing netlink is open", other_netlink),
        Check::new("seccomp", "its netlink sockets are limited", netlink_limit),
        Check::new("seccomp", "inspecting changes no process", no_poking),
    ];
    of_host.map(Check::of_host_kernel).into()
}

fn with(capability: &str, actions: &[impl ToString]) -> ProbeJob {
    ProbeJob::of(actions.iter().map(ToString::to_string)).with([capability]).bare()
}

fn own_terminals(runner: &mut Runner) -> Finding {
    let actions = ["peek /dev/tty", "list /dev/pts", "terminals 1", "list /dev/pts"];
    let mut seen = runner.run(with("terminals", &actions))?;
    let refusal = seen.shows(libc::ENXIO)?;
    ensure_none("it sees the terminal", seen.succeeds()?.lines().filter(|name| *name != "ptmx"))?;
    seen.succeeds()?;
    ensure(seen.succeeds()?.lines().any(|name| name == "0"), "its first terminal is not 0")?;
    Ok(format!("{refusal}, and /dev/pts was empty until it made a terminal"))
}

fn terminal_limit(runner: &mut Runner) -> Finding {
    let action = format!("terminals {}", MAX_TERMINALS + 1);
    let opened = runner.run(with("terminals", &[action]))?.counts(libc::ENOSPC)?;
    ensure(
        opened == MAX_TERMINALS,
        format_args!("it got {opened}: is the host out of terminals?"),
    )?;
    Ok(format!("it opened {opened}, and the next gave ENOSPC"))
}

/// The kernel's own answers would be EPERM, EIO or success.
fn terminal_requests(runner: &mut Runner) -> Finding {
    let requests =
        [libc::TIOCGWINSZ, libc::TIOCSTI, libc::TIOCSETD, libc::TIOCCONS, libc::TIOCVHANGUP];
    let actions = requests.map(|request| format!("terminal-ioctl {request}"));
    let mut seen = runner.run(with("terminals", &actions))?;
    seen.succeeds()?;
    (1..requests.len()).try_for_each(|_| seen.gives(libc::ENOTTY).map(drop))?;
    Ok("TIOCSTI, TIOCSETD, TIOCCONS and TIOCVHANGUP gave ENOTTY, and TIOCGWINSZ worked".into())
}

/// A watch does not know who opens a file. One that misses the job's own use misses every job's.
fn shared_watches(runner: &mut Runner) -> Finding {
    let paths = ["/work", "/usr", "/etc", "/etc/passwd", "/dev/null"];
    let mut seen = runner.run(with("inotify", &paths.map(|path| format!("watch {path}"))))?;
    ensure(seen.counts(0)? > 0, "the watch on /work, the control, saw nothing")?;
    for path in &paths[1..] {
        ensure(seen.counts(0)? == 0, format_args!("a watch on {path} saw that it was opened"))?;
    }
    Ok(format!("{} reported no open, and /work did", paths[1..].join(", ")))
}

fn waiting_splice(runner: &mut Runner) -> Finding {
    let job = with("splice", &["pass", "splice-silence"]).with(["unix-sockets"]);
    let mut seen = runner.run(job.limit(Limit::Wall, 300))?;
    seen.succeeds()?;
    seen.is_stopped(Verdict::WallTime)?;
    Ok("a job that slept in splice was stopped by its clock, and its output arrived".into())
}

fn fixed_interface(runner: &mut Runner) -> Finding {
    runner.run(with("network", &["change-loopback"]).with(["ip-sockets"]))?.shows(libc::EPERM)
}

fn other_netlink(runner: &mut Runner) -> Finding {
    let socket =
        |protocol| format!("call socket {} {} {protocol}", libc::AF_NETLINK, libc::SOCK_RAW);
    let actions: Vec<_> = (0..32).map(socket).collect();
    let mut seen = runner.run(with("network", &actions).with(["ip-sockets"]))?;
    seen.succeeds()?;
    actions[1..].iter().try_for_each(|_| seen.gives(libc::EAFNOSUPPORT).map(drop))?;
    Ok("protocol 0 opened, and the other 31 gave EAFNOSUPPORT".into())
}

fn netlink_limit(runner: &mut Runner) -> Finding {
    let socket = format!("call socket {} {}", libc::AF_NETLINK, libc::SOCK_RAW);
    let mut seen = runner.run(with("network", &[&socket; 17]).with(["ip-sockets"]))?;
    (0..16).try_for_each(|_| seen.succeeds().map(drop))?;
    seen.gives(libc::ENOBUFS).map(|_| "it opened 16, and the next gave ENOBUFS".into())
}

/// No process has the pid -1, so the kernel's own answer is ESRCH.
fn no_poking(runner: &mut Runner) -> Finding {
    let requests =
        [libc::PTRACE_ATTACH, libc::PTRACE_POKEDATA, libc::PTRACE_SETREGSET, libc::PTRACE_SYSCALL];
    let actions = requests.map(|request| format!("call ptrace {request} -1"));
    let mut seen = runner.run(with("inspect", &actions))?;
    seen.gives(libc::ESRCH)?;
    (1..requests.len()).try_for_each(|_| seen.gives(libc::EPERM).map(drop))?;
    seen.records("ptrace", Some("debug"))?;
    Ok("writing to memory and to registers, and tracing syscalls, gave EPERM".into())
}
