//! The layers that a test-only build can take away, one at a time, to show that the probe notices.
//! In every other build these functions are constants, and all layers always apply.

#[cfg(all(feature = "sabotage", not(debug_assertions)))]
compile_error!("the `sabotage` feature takes fences away, so no release build may have it");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    Seccomp,
    Landlock,
    NetNamespace,
    IpcNamespace,
    UtsNamespace,
    CgroupNamespace,
    MemoryLimit,
    PidsLimit,
    CpuLimit,
    DiskLimit,
    CapabilityDrop,
    NoNewPrivs,
    ReadOnly,
    Noexec,
    SupervisorFilter,
    InitFilter,
    PolicyFilter,
}

impl Layer {
    pub fn applies(self) -> bool {
        removed() != Some(self)
    }
}

/// Whether what was applied is read back. Where it isn't, only the probe can notice a loss.
pub fn checks_itself() -> bool {
    removed().is_none()
}

/// Whether the start-up self-test runs. `JAILD_SELF_TEST` keeps it on, to show that it can fail.
pub fn tests_itself() -> bool {
    #[cfg(feature = "sabotage")]
    if std::env::var_os("JAILD_SELF_TEST").is_some() {
        return true;
    }
    checks_itself()
}

#[cfg(not(feature = "sabotage"))]
const fn removed() -> Option<Layer> {
    None
}

#[cfg(feature = "sabotage")]
fn removed() -> Option<Layer> {
    Some(match std::env::var("JAILD_WITHOUT").ok()?.as_str() {
        "seccomp" => Layer::Seccomp,
        "landlock" => Layer::Landlock,
        "net-namespace" => Layer::NetNamespace,
        "ipc-namespace" => Layer::IpcNamespace,
        "uts-namespace" => Layer::UtsNamespace,
        "cgroup-namespace" => Layer::CgroupNamespace,
        "memory-limit" => Layer::MemoryLimit,
        "pids-limit" => Layer::PidsLimit,
        "cpu-limit" => Layer::CpuLimit,
        "disk-limit" => Layer::DiskLimit,
        "capability-drop" => Layer::CapabilityDrop,
        "no-new-privs" => Layer::NoNewPrivs,
        "read-only" => Layer::ReadOnly,
        "noexec" => Layer::Noexec,
        "supervisor-filter" => Layer::SupervisorFilter,
        "init-filter" => Layer::InitFilter,
        "policy-filter" => Layer::PolicyFilter,
        unknown => panic!("JAILD_WITHOUT names no layer: {unknown}"),
    })
}
