//! From a `run_spec` to the jobs that carry it out.

use jaild_protocol::client::Files;
use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{Job, Limit, Refusal, Status};

use super::cache::Contents;
use super::language::{Command, JAVA, Language, OCTAVE};
use super::parameters::Allowance;
use super::spec::Spec;
use crate::daemon::DaemonInfo;
use crate::javac;

pub const PROFILE: &str = "jobe";
/// The working folder, in `/work`. No program prints its path by chance, so that can be stripped.
pub const FOLDER: &str = "jobe_run";
/// The shell prints this once it is set up, so that a program can't pose as a failure of the host.
pub const READY: &str = "+";

/// Jobe's install turns pylint's score line off in `/etc/pylintrc`, and CodeRunner's templates take
/// any output for a complaint. They change `HOME`, so the variable `PYLINTRC` names this file too.
const PYLINTRC: &str = "/work/.pylintrc";

/// A short run ends before a better garbage collector or the second JIT would pay.
const JAVA_TUNING: &str = "-XX:+UseSerialGC -XX:-UsePerfData";

const MIN_MEMORY_SHARE: u64 = 512 * MIB;
/// The shell itself must fit.
const MIN_ADDRESS_SPACE: u64 = 8 * MIB;
/// Jobe limits each file, and not their sum.
const MIN_DISK: u64 = 256 * MIB;
/// Each thread's stack also counts against the address space.
const STACK: u64 = 8 * MIB;
/// One core, in the unit of [`Limit::Cpus`].
const CORE: u64 = 1000;
/// The unit of `ulimit -f`.
const BLOCK: u64 = 512;
/// Larger than any file in a tmpfs, and small enough for every shell's `ulimit`.
const MAX_FILE_SIZE: u64 = 512 * GIB;

/// What a plan needs to know of the host.
pub struct Host<'a> {
    pub status: &'a Status,
    /// The most memory that one job may really use.
    pub memory_cap: u64,
    /// One slot's share of the memory. Jobs within it never wait for memory while a slot is free.
    pub memory_share: u64,
    /// The path, in a jail, of the archive of javac's parsed classes.
    pub javac_archive: Option<String>,
}

impl<'a> Host<'a> {
    pub fn new(info: &'a DaemonInfo, memory_cap: Option<u64>, language: Language) -> Self {
        let load = &info.status.load;
        let share = (load.memory / load.slots.max(1) as u64).max(MIN_MEMORY_SHARE);
        Self {
            status: &info.status,
            memory_cap: memory_cap.unwrap_or(u64::MAX),
            memory_share: memory_cap.unwrap_or(share),
            javac_archive: (language == JAVA).then(|| javac::archive(info)).flatten(),
        }
    }

    /// A job's share of a core. Where that is small, it needs longer to use its `cputime`.
    fn millicores(&self) -> u64 {
        let profile = self.status.profiles.iter().find(|profile| profile.name == PROFILE);
        let asked = profile.and_then(|profile| profile.limits.get(Limit::Cpus));
        self.status.lowered(Limit::Cpus, asked.unwrap_or(CORE)).clamp(1, CORE)
    }

    /// The job that runs `command` in the working folder, if `tool` is installed.
    fn job(&self, tool: &str, command: &str, allowance: Allowance) -> Job {
        let blocks = allowance.file_size.map(|bytes| bytes.min(MAX_FILE_SIZE).div_ceil(BLOCK));
        let blocks = blocks.map_or("unlimited".into(), |blocks| blocks.to_string());
        // The first line runs even if the second can't be parsed. The third stops the shell from
        // exec'ing the command, so that the shell survives to report a fatal signal.
        let script = format!(
            "{{ [ -f /etc/pylintrc ] || printf '[REPORTS]\\nscore=no\\n' >{PYLINTRC}; }} \
             && cd {FOLDER} && unset OLDPWD && ulimit -f {blocks} && command -v {tool} >/dev/null \
             && printf {READY} || exit\n{command} \nexit"
        );
        let mut job = Job::new(["sh", "-c", &script]);
        job.profile = Some(PROFILE.into());
        job.env.insert("MPLCONFIGDIR".into(), "/work".into());
        job.env.insert("PYLINTRC".into(), PYLINTRC.into());
        job.env.insert("OPENBLAS_NUM_THREADS".into(), "4".into());
        let disk = allowance.file_size.map_or(u64::MAX, |bytes| bytes.saturating_mul(2));
        let disk = disk.max(MIN_DISK);
        // Jobe's limit is for each process, and files take no memory there.
        let memory = allowance.address_space.map(|bytes| bytes.saturating_mul(2));
        let memory = memory.map_or(u64::MAX, |bytes| bytes.saturating_add(disk));
        let address_space = allowance.address_space.map(|bytes| bytes.max(MIN_ADDRESS_SPACE));
        job.limits = [
            (Limit::Cpu, allowance.cpu_ms),
            (Limit::Wall, allowance.cpu_ms.saturating_mul(2 * CORE) / self.millicores()),
            (Limit::Memory, memory.min(self.memory_cap)),
            (Limit::Pids, allowance.processes.saturating_add(1)),
            (Limit::Disk, disk),
            (Limit::Stack, STACK),
            (Limit::Output, allowance.stream_size.saturating_add(READY.len() as u64)),
        ]
        .into_iter()
        .chain(address_space.map(|bytes| (Limit::AddressSpace, bytes)))
        .map(|(limit, amount)| (limit, self.status.lowered(limit, amount)))
        .collect();
        job
    }
}

/// None for a language that has no compile step.
pub fn compile(spec: &Spec, host: &Host) -> Option<Job> {
    let Spec { language, parameters, .. } = spec;
    let line = command_line(language.compile?, parameters.compileargs.as_deref(), spec, host);
    let mut job = host.job(language.tool, &line, parameters.allowance.for_compiling());
    // The compiler's files pass through the gateway's memory, so their size is capped.
    job.limits.set(Limit::Disk, host.status.lowered(Limit::Disk, MIN_DISK));
    job.collect.extend(language.is_compiled.then(|| FOLDER.into()));
    Some(job)
}

pub fn run(spec: &Spec, host: &Host) -> Job {
    let Spec { language, parameters, .. } = spec;
    let line = command_line(language.run, parameters.interpreterargs.as_deref(), spec, host);
    host.job(language.tool, &format!("{line} {}", parameters.runargs), parameters.allowance)
}

/// The working folder, with the source and the `support` files.
pub fn files(spec: &Spec, support: Contents) -> Result<Files, Refusal> {
    let (mut files, name) = (Files::default(), &spec.file_name);
    files.add_bytes(&format!("{FOLDER}/{name}"), spec.source.as_bytes())?;
    if spec.language == OCTAVE {
        files.add_bytes(&format!("{FOLDER}/{name}.m"), spec.source.as_bytes())?;
    }
    for (name, bytes) in support {
        files.add_bytes(&format!("{FOLDER}/{name}"), bytes)?;
    }
    Ok(files)
}

/// Fills in a command's placeholders. The caller's `flags` replace the default ones.
fn command_line((line, default): Command, flags: Option<&str>, spec: &Spec, host: &Host) -> String {
    let (flags, given) = (flags.unwrap_or(default), &spec.parameters);
    let stem = spec.file_name.split('.').next().unwrap_or_default();
    let fill = |word| match word {
        "{flags}" => flags.into(),
        "{link}" => given.linkargs.clone(),
        "{class}" => given.main_class.as_deref().unwrap_or(stem).into(),
        // The question's own options for the JVM might clash with the tuning.
        "{java_tuning}" if flags.contains("-XX") || flags.contains('@') => String::new(),
        "{javac_tuning}" if flags.contains("-J") => String::new(),
        "{java_tuning}" => JAVA_TUNING.into(),
        "{javac_tuning}" => javac::options(host.javac_archive.as_deref()),
        _ => word.replace("{file}", &spec.file_name),
    };
    line.split(' ').map(fill).collect::<Vec<String>>().join(" ")
}
