//! Landlock and seccomp. Each binds only the thread that takes it, so a spare thread tries it.

use std::thread;

use jaild_policy::SeccompAction;
use jaild_policy::filter::{self, Instruction};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, LandlockStatus, Ruleset,
    RulesetAttr, RulesetError, Scope,
};

use super::check::Check;
use super::kernel_files::{read, sysctl};

/// The ABI that brought each right, and what does its work below that ABI.
const LATER_RIGHTS: [(i32, &str); 5] = [
    (3, "truncating files to the read-only mounts"),
    (4, "TCP ports to the network namespace"),
    (5, "device ioctls to seccomp"),
    (6, "signals and abstract sockets to the pid and network namespaces"),
    (9, "sockets with a path to the mounts, so show jobs no folder that holds one"),
];

pub fn landlock() -> Check {
    let check = Check::named("landlock");
    let newer_kernel = "Use Linux 6.1 or later; in a container, allow the landlock syscalls.";
    match on_a_spare_thread(|| landlock_status().map_err(|error| error.to_string())) {
        Ok(LandlockStatus::Available { effective_abi, .. }) => {
            let works = |abi: &i32| creates_a_ruleset(ABI::from(*abi)).is_ok();
            match (2..=effective_abi as i32).rev().find(works) {
                Some(abi) => check.ok(describe_abi(abi)),
                None => check.problem(
                    "Landlock works only at ABI 1, which can't let a job move a file between folders.",
                    newer_kernel,
                ),
            }
        }
        Ok(LandlockStatus::NotEnabled) => check.problem(
            "The kernel has Landlock, but it is turned off.",
            "Boot with `lsm=landlock,` and then the list in /sys/kernel/security/lsm.",
        ),
        Ok(_) => check.problem("The kernel offers no Landlock.", newer_kernel),
        Err(why) => check.problem(format!("Landlock can't be applied: {why}."), newer_kernel),
    }
}

/// The crate tells what the kernel offers only after a restriction.
fn landlock_status() -> Result<LandlockStatus, RulesetError> {
    Ok(Ruleset::default().handle_access(AccessFs::MakeBlock)?.create()?.restrict_self()?.landlock)
}

/// Some kernels claim an ABI, and then reject one of its rights.
fn creates_a_ruleset(abi: ABI) -> Result<(), RulesetError> {
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict().handle_access(AccessFs::from_all(abi))?.create()?;
    if abi >= ABI::V4 {
        strict().handle_access(AccessNet::from_all(abi))?.create()?;
    }
    if abi >= ABI::V6 {
        strict().scope(Scope::from_all(abi))?.create()?;
    }
    Ok(())
}

fn describe_abi(abi: i32) -> String {
    let left: Vec<_> =
        LATER_RIGHTS.iter().filter(|(since, _)| abi < *since).map(|(_, what)| *what).collect();
    if left.is_empty() {
        format!("ABI {abi}, which leaves nothing to another layer alone.")
    } else {
        format!("ABI {abi}, which leaves {}.", left.join("; "))
    }
}

pub fn seccomp() -> Check {
    let check = Check::named("seccomp");
    let hint =
        "Use a kernel with CONFIG_SECCOMP_FILTER; in a container, allow the seccomp syscall.";
    let allow_all = [filter::answer(SeccompAction::Allowed)];
    if let Err(why) = on_a_spare_thread(|| install(&allow_all)) {
        return check.problem(format!("A seccomp filter can't be installed: {why}."), hint);
    }
    let actions = sysctl("kernel.seccomp.actions_avail");
    if actions.is_some_and(|actions| !actions.split(' ').any(|action| action == "user_notif")) {
        return check.problem("Seccomp has no user notification, which names refused calls.", hint);
    }
    if read("/proc/self/status").is_some_and(|status| status.contains("\nSeccomp:\t2")) {
        return check.warning(
            "This process is already under a seccomp filter. Jobs would inherit it, and no result \
             would name a call that it refuses.",
            "Start jaild outside it: `--security-opt seccomp=unconfined` for a container, and no \
             SystemCallFilter= or the like in a systemd unit.",
        );
    }
    check.ok("Filters and user notification work, and no other filter is in the way.")
}

fn install(program: &[Instruction]) -> Result<(), String> {
    seccompiler::apply_filter(program).map_err(|error| error.to_string())
}

fn on_a_spare_thread<T: Send>(
    trial: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, trial);
        thread.map_err(|error| error.to_string())?.join().map_err(|_| "the trial crashed")?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_abi_leaves_more_to_other_layers() {
        assert!(describe_abi(2).contains("truncating"));
        assert!(!describe_abi(4).contains("TCP") && describe_abi(4).contains("ioctls"));
        assert!(describe_abi(9).contains("nothing"));
    }
}
