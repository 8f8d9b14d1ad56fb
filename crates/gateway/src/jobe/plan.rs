//! From a `run_spec` to the jobs that carry it out.

use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{CACHES_PATH, Job, Limit, Status};

use super::language::Language;
use super::parameters::Allowance;
use super::spec::Spec;
use crate::daemon::Offer;

pub const PROFILE: &str = "jobe";
/// The working folder, in `/work`. No program prints its path by chance, so that can be stripped.
pub const FOLDER: &str = "jobe_run";
/// The shell prints this first, once it is set up. Nothing that runs later can take it back.
pub const READY: &str = "+";

/// Of one slot's share of the memory.
const LEAST_MEMORY_CAP: u64 = 512 * MIB;
/// The shell itself must fit.
const LEAST_ADDRESS_SPACE: u64 = 8 * MIB;
/// Jobe limits each file, and not their sum.
const LEAST_DISK: u64 = 256 * MIB;
/// Each thread takes this much of the address space too.
const STACK: u64 = 8 * MIB;
/// One core, in the unit of [`Limit::Cpus`].
const CORE: u64 = 1000;
/// The unit of `ulimit -f`.
const BLOCK: u64 = 512;
/// No file in memory gets there, and every shell can count that far.
const MAX_FILE_SIZE: u64 = 512 * GIB;

/// What a plan needs to know of the host.
#[derive(Clone)]
pub struct Host<'a> {
    pub status: &'a Status,
    /// The most memory that one job may really use.
    pub memory_cap: u64,
    /// The same for the second try of a job that needed more.
    pub raised_memory_cap: u64,
    /// As a jail sees it.
    pub javac_archive: Option<String>,
}

pub struct Plan {
    pub compile: Option<Job>,
    pub run: Job,
}

impl<'a> Host<'a> {
    pub fn new(offer: &'a Offer, memory_cap: Option<u64>, language: Language) -> Self {
        let load = &offer.status.load;
        // With no more than this each, jobs never wait for memory while a slot is free.
        let share = (load.memory / load.slots.max(1) as u64).max(LEAST_MEMORY_CAP);
        Self {
            status: &offer.status,
            memory_cap: memory_cap.unwrap_or(share),
            raised_memory_cap: memory_cap.unwrap_or(u64::MAX),
            javac_archive: (language == Language::Java).then(|| javac_archive(offer)).flatten(),
        }
    }

    /// A job's share of a core. Where that is small, it needs longer to use its `cputime`.
    fn millicores(&self) -> u64 {
        let profile = self.status.profiles.iter().find(|profile| profile.name == PROFILE);
        let asked = profile.and_then(|profile| profile.limits.get(Limit::Cpus));
        self.status.lowered(Limit::Cpus, asked.unwrap_or(CORE)).clamp(1, CORE)
    }

    pub fn with_raised_memory_cap(&self) -> Self {
        Self { memory_cap: self.raised_memory_cap, ..self.clone() }
    }

    /// `command` in the working folder, if `tool` is installed.
    fn job(&self, tool: &str, command: &str, allowance: Allowance) -> Job {
        let blocks = allowance.file_size.map(|bytes| bytes.min(MAX_FILE_SIZE).div_ceil(BLOCK));
        let blocks = blocks.map_or("unlimited".into(), |blocks| blocks.to_string());
        // The first line runs even if the second can't be parsed. The third keeps the shell from
        // giving way to the command, so that it is there to name a fatal signal.
        let script = format!(
            "cd {FOLDER} && unset OLDPWD && ulimit -f {blocks} && command -v {tool} >/dev/null \
             && printf {READY} || exit\n{command} \nexit"
        );
        let mut job = Job::new(["sh", "-c", &script]);
        job.profile = Some(PROFILE.into());
        job.env.insert("MPLCONFIGDIR".into(), "/work".into());
        job.env.insert("OPENBLAS_NUM_THREADS".into(), "4".into());
        let disk = allowance.file_size.map_or(u64::MAX, |bytes| bytes.saturating_mul(2));
        let disk = disk.max(LEAST_DISK);
        // Jobe's limit is for each process, and files take no memory there.
        let memory = allowance.address_space.map(|bytes| bytes.saturating_mul(2));
        let memory = memory.map_or(u64::MAX, |bytes| bytes.saturating_add(disk));
        let address_space = allowance.address_space.map(|bytes| bytes.max(LEAST_ADDRESS_SPACE));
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

impl Plan {
    pub fn new(spec: &Spec, host: &Host) -> Self {
        let Spec { language, file_name, parameters, .. } = spec;
        let (tool, allowance) = (language.facts().tool, parameters.allowance);
        let archive = host.javac_archive.as_deref();
        let compile = language.compile_command(file_name, parameters, archive).map(|command| {
            let mut job = host.job(tool, &command, allowance.for_compiling());
            // What it writes passes through the gateway's memory.
            job.limits.set(Limit::Disk, host.status.lowered(Limit::Disk, LEAST_DISK));
            job.collect.extend(language.is_compiled().then(|| FOLDER.into()));
            job
        });
        let run = host.job(tool, &language.run_command(file_name, parameters), allowance);
        Self { compile, run }
    }
}

fn javac_archive(offer: &Offer) -> Option<String> {
    const FILE: &str = "javac.jsa";
    let folder = offer.languages.named("java").ok()?.cache()?.path();
    let name = folder.file_name()?.to_str()?;
    folder.join(FILE).is_file().then(|| format!("{CACHES_PATH}/{name}/{FILE}"))
}
