//! What the daemon's three programs share. `docs/architecture.md` describes their processes.
//!
//! | program | source | runs as |
//! |---|---|---|
//! | `jaild` | `builder/` | root |
//! | `jaild-supervisor` | `supervisor/` | the supervisor, the policy process and each network helper |
//! | `jaild-init` | `init/` | pid 1 of each jail, and its job process until `execve` |

/// The only part of this library that the builder may use.
pub mod common {
    pub mod cgroup;
    pub mod channel;
    pub mod credentials;
    pub mod error;
    pub mod fsutil;
    pub mod handover;
    pub mod layer;
    pub mod log;
    pub mod mount;
    pub mod query;
    pub mod request;
    pub mod sys;
}

/// For `jaild-supervisor` and `jaild-init`.
pub mod unprivileged {
    pub mod bridge;
    pub mod cgroup;
    pub mod confine;
    pub mod landlock;
    pub mod message;
    mod refusal;
    pub mod sandbox;
    pub mod sys;
}
