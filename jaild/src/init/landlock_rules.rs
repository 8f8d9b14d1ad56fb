//! A job's Landlock rules: the mounts' paths and rights over again, as a second fence.

use std::os::fd::OwnedFd;
use std::path::Path;

use jaild::common::error::{Context, Result, confirm};
use jaild::common::fsutil;
use jaild::unprivileged::landlock::{abi, enforce, error, ruleset};
use jaild::unprivileged::sandbox::SandboxConfig;
use jaild_policy::paths::{PTS, PathRights, Rights};
use landlock::{ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, RulesetCreatedAttr};
use rustix::fs::{CWD, FileType, OFlags, StatVfsMountFlags, fstat, fstatvfs};
use rustix::io::Errno;

/// Its mode and its mount let anyone write it, so only Landlock can refuse that.
const CANARY: &str = "/dev/urandom";

pub fn restrict_job(sandbox: &SandboxConfig, folders: &PathRights) -> Result<()> {
    let abi = abi(sandbox.landlock_abi);
    // Outgoing connections are left to the empty network namespace. It stops them too, and it
    // counts them, which is how a student gets told that the network is off.
    let network = if sandbox.loopback {
        BitFlags::EMPTY
    } else {
        AccessNet::from_all(abi) & AccessNet::BindTcp
    };
    let mut rules = ruleset(abi, network).map_err(error)?;
    let root = fsutil::open(CWD, "/", OFlags::PATH)?;
    rules = rules.add_rule(PathBeneath::new(root, AccessFs::ReadDir)).map_err(error)?;
    // The rule for /etc serves for all that is only read there, and each rule costs every jail time.
    let has_own_rule =
        |(path, rights): &(&String, &Rights)| !path.starts_with("/etc/") || rights.execute;
    // What a caller's folder holds must not decide where a rule lands.
    let is_in_view = |(path, _): &(&String, &Rights)| {
        !folders.keys().any(|folder| Path::new(path).starts_with(folder))
    };
    for (path, &rights) in
        sandbox.paths.iter().filter(has_own_rule).filter(is_in_view).chain(folders)
    {
        let file = match folders.contains_key(path) {
            true => super::folders::open_folder(path)?,
            false => fsutil::open(CWD, path, OFlags::PATH)?,
        };
        let kind =
            FileType::from_raw_mode(fstat(&file).context(format_args!("examine {path}"))?.st_mode);
        if kind != FileType::CharacterDevice {
            confirm_mount(path, &file, rights)?;
        }
        rules = rules.add_rule(PathBeneath::new(file, access(rights, kind, abi))).map_err(error)?;
    }
    enforce(rules)?;
    let refused =
        fsutil::open(CWD, CANARY, OFlags::WRONLY).is_err_and(|error| error.is(Errno::ACCESS));
    confirm("Landlock's refusal of a write", true, refused).map(drop)
}

fn access(rights: Rights, kind: FileType, abi: ABI) -> BitFlags<AccessFs> {
    let mut access = AccessFs::ReadFile | AccessFs::ReadDir;
    if rights.write {
        // The job's own sockets need no right.
        access |= AccessFs::from_write(abi)
            & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix);
    }
    if rights.execute {
        access |= AccessFs::Execute;
    }
    if kind == FileType::Directory { access } else { access & AccessFs::from_file(abi) }
}

/// The mount beneath a path must allow no more than its rule does.
fn confirm_mount(path: &str, file: &OwnedFd, rights: Rights) -> Result<()> {
    let mut wanted = StatVfsMountFlags::NOSUID;
    wanted.set(StatVfsMountFlags::NODEV, path != PTS);
    wanted.set(StatVfsMountFlags::RDONLY, !rights.write);
    wanted.set(StatVfsMountFlags::NOEXEC, !rights.execute);
    let found = fstatvfs(file).context(format_args!("examine the mount of {path}"))?.f_flag;
    confirm(format_args!("the mount flags of {path}"), wanted, found & wanted).map(drop)
}
