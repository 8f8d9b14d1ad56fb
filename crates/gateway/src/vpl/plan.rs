//! From a task to the jobs of its two phases.

use jaild_protocol::client::Files;
use jaild_protocol::units::{GIB, KIB, MIB};
use jaild_protocol::{Job, Limit, OutputPolicy, Refusal, Status};

use super::spec::{Settings, Spec};
use super::text::TAIL;
use crate::daemon::DaemonInfo;
use crate::javac;

pub const PROFILE: &str = "vpl";
/// The home, between the phases.
pub const ARCHIVE: &str = ".jaild-home.tar";
/// An evaluation's jail prints this once it is set up, so that a failure before that sets no mark.
pub const READY: &str = "+";

/// The exit statuses of `compile.sh`, by what the script left to run.
pub const LEFT_NOTHING: u8 = 10;
pub const LEFT_WEB_APP: u8 = 11;
pub const LEFT_GRAPHICS: u8 = 12;

const SETUP: &str = include_str!("setup.sh");
const COMPILE: &str = include_str!("compile.sh");
const EXECUTE: &str = include_str!("execute.sh");

/// An activity's limits are meant for the student's program, so compilers get at least these.
const COMPILE_SECONDS: u64 = 30;
const COMPILE_MEMORY: u64 = GIB;
const COMPILE_PROCESSES: u64 = 256;
/// It holds the home twice, which caps the archive that passes through the gateway's memory.
const COMPILE_DISK: u64 = 512 * MIB;
/// The tester may use all of `maxtime` before it prints the mark.
const GRACE_SECONDS: u64 = 5;
/// For the shells and the tester around the student's program.
const SPARE_MEMORY: u64 = 16 * MIB;
const SPARE_PROCESSES: u64 = 4;
/// VPL limits each file, and not their sum.
const MIN_DISK: u64 = 256 * MIB;
/// What a browser has not read waits in the daemon's spool.
const TERMINAL_OUTPUT: u64 = 16 * MIB;
const OUTPUT: u64 = 64 * MIB;

/// A job with the limits of a compiler.
pub fn compiler(argv: Vec<String>, status: &Status) -> Job {
    let limits = [
        (Limit::Wall, COMPILE_SECONDS * 1000),
        (Limit::Memory, COMPILE_MEMORY),
        (Limit::Pids, COMPILE_PROCESSES),
        (Limit::Disk, COMPILE_DISK),
        (Limit::Output, OUTPUT),
    ];
    let mut job = Job::new(argv);
    job.profile = Some(PROFILE.into());
    limits.into_iter().for_each(|(limit, amount)| set(&mut job, limit, amount, status));
    job
}

pub fn compile(spec: &Spec, info: &DaemonInfo) -> Result<(Job, Files), Refusal> {
    let (settings, status) = (&spec.settings, &info.status);
    let mut job = phase(COMPILE, &[&spec.script, ARCHIVE], settings, status);
    set(&mut job, Limit::Wall, settings.seconds.max(COMPILE_SECONDS).saturating_mul(1000), status);
    set(&mut job, Limit::Memory, settings.memory.max(COMPILE_MEMORY), status);
    set(&mut job, Limit::Pids, settings.processes.max(COMPILE_PROCESSES), status);
    job.collect.push(ARCHIVE.into());
    let mut files = spec.files.clone();
    let hidden = spec.hidden.iter().map(String::as_str).chain([ARCHIVE]);
    let hidden: String = hidden.flat_map(|name| ["./", name, "\n"]).collect();
    files.add_program("hidden", hidden.as_bytes())?;
    add_whole_read(&mut files)?;
    if spec.contents.keys().any(|name| name.ends_with(".java")) {
        // A script's own options for the JVM might clash with these.
        let options = javac::options(javac::archive(info).as_deref());
        let function = format!(
            r#"javac() {{ case $*${{JAVA_TOOL_OPTIONS-}}${{_JAVA_OPTIONS-}} in
                *-J* | *-XX*) command javac "$@" ;; *) command javac {options} "$@" ;; esac; }}"#
        );
        files.add_program("javac.sh", function.as_bytes())?;
    }
    Ok((job, files))
}

/// For a home of `home_size` bytes. With `keeps_only_end`, the jail itself cuts the output.
pub fn execute(settings: &Settings, home_size: u64, keeps_only_end: bool, status: &Status) -> Job {
    let kept = (status.lowered(Limit::Output, OUTPUT) / 2).min(TAIL as u64).to_string();
    let (arguments, grace, output): (&[&str], _, _) =
        match (settings.is_interactive, keeps_only_end) {
            (true, _) => (&[ARCHIVE], 0, TERMINAL_OUTPUT),
            (false, false) => (&[ARCHIVE, READY], GRACE_SECONDS, OUTPUT),
            (false, true) => (&[ARCHIVE, READY, &kept], GRACE_SECONDS, OUTPUT),
        };
    let mut job = phase(EXECUTE, arguments, settings, status);
    let file_size = status.lowered(Limit::Disk, settings.file_size).min(GIB * KIB);
    job.env.insert("VPL_BLOCKS".into(), file_size.div_ceil(KIB).to_string());
    job.on_output_limit = OutputPolicy::Kill;
    if settings.is_interactive {
        job.keep_slot = false;
        job.env.insert("TERM".into(), "xterm".into());
        let profile = status.profiles.iter().find(|profile| profile.name == PROFILE);
        let optional = profile.into_iter().flat_map(|profile| &profile.optional);
        job.allow.extend(optional.filter(|name| *name == "debug").cloned());
    }
    // Files take memory here, and the home is there twice while it is unpacked.
    let memory = settings.memory.max(home_size).saturating_add(home_size + SPARE_MEMORY);
    let limits = [
        (Limit::Wall, settings.seconds.saturating_add(grace).saturating_mul(1000)),
        (Limit::Memory, memory),
        (Limit::Pids, settings.processes.saturating_add(SPARE_PROCESSES)),
        (Limit::Disk, (2 * file_size).max(MIN_DISK) + 2 * home_size),
        (Limit::Output, output),
    ];
    limits.into_iter().for_each(|(limit, amount)| set(&mut job, limit, amount, status));
    job
}

/// Adds what every tester is linked with, shared or not.
pub fn add_whole_read(files: &mut Files) -> Result<(), Refusal> {
    files.add_program("whole_read.cpp", include_bytes!("whole_read.cpp").as_slice())
}

fn phase(script: &str, arguments: &[&str], settings: &Settings, status: &Status) -> Job {
    let script = [SETUP, script].concat();
    let argv = ["bash", "-c", &script, "vpl"].into_iter().chain(arguments.iter().copied());
    let mut job = compiler(argv.map(String::from).collect(), status);
    // Only a student's terminal may go idle, so that a full lab refuses no evaluation.
    (job.tty, job.keep_slot, job.announce_start) = (true, true, true);
    job.env.insert("TERM".into(), "dumb".into());
    job.env.insert("VPL_LANG".into(), settings.locale.clone());
    job
}

fn set(job: &mut Job, limit: Limit, amount: u64, status: &Status) {
    job.limits.set(limit, status.lowered(limit, amount));
}
