//! Landlock rulesets for the daemon's processes and for jobs. None is ever best-effort.

use std::fmt::Display;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};

use super::sys;
use crate::common::error::{Error, Result, confirm};

/// ABI 1 can't allow a rename between folders, which ordinary tools need.
const USABLE: [ABI; 9] =
    [ABI::V10, ABI::V9, ABI::V8, ABI::V7, ABI::V6, ABI::V5, ABI::V4, ABI::V3, ABI::V2];

pub fn error(cause: impl Display) -> Error {
    Error::new("apply Landlock", cause)
}

pub fn abi(version: u8) -> ABI {
    ABI::from(i32::from(version))
}

/// The highest ABI for which the kernel really creates a ruleset. Some kernels claim more.
pub fn working_version() -> Result<u8> {
    let claimed = ABI::from(sys::landlock_version().unwrap_or(0));
    let works = |abi: &ABI| *abi <= claimed && ruleset(*abi, AccessNet::from_all(*abi)).is_ok();
    USABLE.into_iter().find(works).map(|abi| abi as u8).ok_or_else(|| {
        error("this kernel offers no Landlock of ABI 2 or later")
            .hint("Use Linux 6.1 or later, with `landlock` in its lsm= boot option; in a container, allow the landlock syscalls")
    })
}

/// Handles every right that `abi` knows, since a right that goes unnamed stays allowed.
pub fn ruleset(
    abi: ABI,
    network: BitFlags<AccessNet>,
) -> std::result::Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if !network.is_empty() {
        ruleset = ruleset.handle_access(network)?;
    }
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    ruleset.create()
}

pub fn enforce(ruleset: RulesetCreated) -> Result<()> {
    // The caller has set no_new_privs, and reads it back.
    let status = ruleset.no_new_privs(false).restrict_self().map_err(error)?;
    confirm("Landlock", RulesetStatus::FullyEnforced, status.ruleset).map(drop)
}

/// Takes every path and all network access away from this process.
pub fn deny_all(version: u8) -> Result<()> {
    enforce(ruleset(abi(version), AccessNet::from_all(abi(version))).map_err(error)?)
}

/// Leaves this process only the right to read files and folders.
pub fn allow_only_reading(version: u8) -> Result<()> {
    let root = PathFd::new("/").map_err(error)?;
    let reading = PathBeneath::new(root, AccessFs::ReadFile | AccessFs::ReadDir);
    let rules = ruleset(abi(version), AccessNet::from_all(abi(version)));
    enforce(rules.and_then(|rules| rules.add_rule(reading)).map_err(error)?)
}

/// Keeps this process from signalling others, and from their abstract sockets, where the ABI can.
pub fn restrict_to_own_scopes(version: u8) -> Result<()> {
    let scopes = Scope::from_all(abi(version));
    if scopes.is_empty() {
        return Ok(());
    }
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    enforce(ruleset.scope(scopes).and_then(Ruleset::create).map_err(error)?)
}

/// Whether a job is kept from Unix sockets that it did not make, wherever they are.
pub fn fences_sockets(version: u8) -> bool {
    AccessFs::from_all(abi(version)).contains(AccessFs::ResolveUnix)
}
