//! What the unpacker gives up before it reads a byte. Each step is read back.

use std::error::Error;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::chown;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, make_bitflags,
};
use rustix::process::{
    Gid, Resource, Rlimit, Signal, Uid, getegid, geteuid, getgroups, getppid, getrlimit, getuid,
    set_parent_process_death_signal, setrlimit,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A uid that neither Debian nor systemd assigns to any account.
const ID: u32 = 65533;
const MAX_MEMORY: u64 = 2 << 30;
/// umoci and its libraries.
const PROGRAMS: [&str; 3] = ["/usr", "/lib", "/lib64"];

pub fn enter(input: &File, parent_pid: u32) -> Result<()> {
    let most = getrlimit(Resource::Data).maximum.map_or(MAX_MEMORY, |it| it.min(MAX_MEMORY));
    setrlimit(Resource::Data, Rlimit { current: Some(most), maximum: Some(most) })?;
    if geteuid().is_root() {
        drop_root()?;
    }
    restrict_files(input)?;
    // Set the death signal only now: a change of uid clears it.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if getppid().map(|pid| pid.as_raw_nonzero().get().unsigned_abs()) != Some(parent_pid) {
        return Err("its import has ended".into());
    }
    Ok(())
}

/// Landlock leaves `chmod` alone, so the unpacker must own nothing. It keeps the right to read, for
/// a source that only root can; Landlock bounds that, and umoci does not inherit it.
fn drop_root() -> Result<()> {
    let (uid, gid) = (Uid::from_raw(ID), Gid::from_raw(ID));
    chown(".", Some(ID), Some(ID))?;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    let kept = thread::capabilities(None)?.permitted & CapabilitySet::DAC_READ_SEARCH;
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets)?;
    let has_dropped =
        [getuid(), geteuid()] == [uid; 2] && getegid() == gid && getgroups()?.is_empty();
    if !has_dropped || thread::capabilities(None)? != sets {
        return Err("it is still privileged".into());
    }
    Ok(())
}

fn restrict_files(input: &File) -> Result<()> {
    let handle = |abi| {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict.handle_access(AccessFs::from_all(abi))?.create().map(|ruleset| (ruleset, abi))
    };
    // ABI 2 is the least that jaild runs on. The next adds truncation.
    let (mut ruleset, abi) = handle(ABI::V3).or_else(|_| handle(ABI::V2)).map_err(|error| {
        format!("Landlock is missing or too old ({error}): see `jailctl doctor`")
    })?;
    let never = make_bitflags!(AccessFs::{Execute | MakeChar | MakeBlock | MakeSock | MakeFifo});
    let write = AccessFs::from_all(abi) & !never;
    ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(".")?, write))?;
    for path in PROGRAMS.into_iter().filter(|path| Path::new(path).exists()) {
        ruleset =
            ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, AccessFs::from_read(abi)))?;
    }
    if input.metadata()?.is_dir() {
        ruleset =
            ruleset.add_rule(PathBeneath::new(input, AccessFs::ReadFile | AccessFs::ReadDir))?;
    }
    let status = ruleset.restrict_self()?;
    let outside = File::options().write(true).open("/dev/null");
    let is_denied = outside.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if status.ruleset != RulesetStatus::FullyEnforced || !status.no_new_privs || !is_denied {
        return Err("Landlock is not in force".into());
    }
    Ok(())
}
