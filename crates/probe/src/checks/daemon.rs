//! The seccomp filters of the daemon's own processes. No job can see those, so each process makes
//! forbidden calls itself, and the status names those that the kernel refused.

use crate::check::Check;
use crate::finding::ensure_none;

const PROCESSES: [(&str, &str); 3] =
    [("supervisor", "the supervisor"), ("init", "a jail's init"), ("policy", "the policy process")];
const FORBIDDEN: [&str; 4] = ["execve", "ptrace", "socket", "unshare"];

pub fn checks() -> Vec<Check<'static>> {
    let check = |(process, name): (&'static str, &str)| {
        Check::new("seccomp", format!("{name} has a filter of its own"), move |runner| {
            let refused = runner.status.host.refused_calls.get(process);
            let is_allowed =
                |call: &&str| !refused.is_some_and(|all| all.iter().any(|it| it == call));
            ensure_none("it was not refused", FORBIDDEN.into_iter().filter(is_allowed))?;
            Ok(format!("it was refused {}", FORBIDDEN.join(", ")))
        })
    };
    PROCESSES.map(check).into()
}
