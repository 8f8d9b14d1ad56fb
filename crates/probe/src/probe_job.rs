//! One job of the payload: what it is to do, and what came of it.

use std::collections::VecDeque;

use jaild_policy::paths::PROGRAM;
use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{Boundary, Limit, LimitSet, Outcome, OutputPolicy, Verdict};
use syscalls::{Errno, Sysno};

use crate::finding::{Finding, Result, ensure, failed};

/// The program in `payload/`.
pub static PAYLOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/payload"));
/// Its name in `/program`.
pub const PAYLOAD_NAME: &str = "probe";
pub const SCRIPT_NAME: &str = "probe.py";
const PYTHON: [&str; 6] = ["python3", "-E", "-s", "-B", "-u", SCRIPT_NAME];

/// Linux's errno for a refusal, and the one that gVisor may give in its place.
const GVISOR_SAYS: [(i32, i32); 3] = [
    (libc::EROFS, libc::EACCES),
    (libc::ENETUNREACH, libc::EHOSTUNREACH),
    (libc::EPERM, libc::EACCES),
];

#[derive(Debug, Clone, Default)]
pub struct ProbeJob {
    pub actions: Vec<String>,
    /// Without one, any profile that offers `with`.
    pub profile: Option<String>,
    /// Capabilities that the job must have.
    pub with: Vec<String>,
    /// Capabilities that it must lack.
    pub without: Vec<String>,
    /// It has nothing but `with`.
    pub is_bare: bool,
    /// The limits under test.
    pub limits: LimitSet,
    pub on_output_limit: OutputPolicy,
    /// A Python program that runs instead, with the payload's command as its arguments.
    pub python: Option<&'static str>,
}

impl ProbeJob {
    pub fn of(actions: impl IntoIterator<Item = impl ToString>) -> Self {
        let actions = actions.into_iter().map(|action| action.to_string()).collect();
        Self { actions, ..Self::default() }
    }

    pub fn with(mut self, capabilities: impl IntoIterator<Item = impl ToString>) -> Self {
        self.with.extend(capabilities.into_iter().map(|name| name.to_string()));
        self
    }

    pub fn without(mut self, capability: &str) -> Self {
        self.without.push(capability.into());
        self
    }

    pub fn bare(self) -> Self {
        Self { is_bare: true, ..self }
    }

    pub fn limit(mut self, limit: Limit, amount: u64) -> Self {
        self.limits.set(limit, amount);
        self
    }

    /// For the limits that are not under test: room for any action, even on a slow host.
    pub fn generous_limits() -> LimitSet {
        LimitSet::from_iter([
            (Limit::Wall, 60_000),
            (Limit::Cpu, 60_000),
            (Limit::Memory, 32 * MIB),
            (Limit::Pids, 16),
            (Limit::Cpus, 1000),
            (Limit::Disk, 4 * MIB),
            (Limit::Stack, 256 * KIB),
            (Limit::Output, 256 * KIB),
        ])
    }

    /// The payload knows syscalls only by number.
    pub fn argv(&self) -> Vec<String> {
        let encode = |action: &String| {
            let named = syscall_of(action).and_then(|name| name.parse::<Sysno>().ok());
            named.map_or_else(
                || action.clone(),
                |syscall| action.replacen(syscall.name(), &syscall.id().to_string(), 1),
            )
        };
        let program = format!("{PROGRAM}/{PAYLOAD_NAME}");
        let python = self.python.iter().flat_map(|_| PYTHON).map(String::from);
        python.chain([program]).chain(self.actions.iter().map(encode)).collect()
    }
}

/// The syscall of a `call` action.
pub fn syscall_of(action: &str) -> Option<&str> {
    action.strip_prefix("call ")?.split(' ').next()
}

/// A job that has ended. Its answers are taken one by one, in the order of its actions.
#[derive(Debug)]
pub struct Observation {
    pub outcome: Outcome,
    answers: VecDeque<(String, Option<(i32, String)>)>,
}

impl Observation {
    /// Only whole answers count, so an action that the job died in has none.
    pub fn new(probe: &ProbeJob, outcome: Outcome, stdout: &[u8]) -> Self {
        let stdout = String::from_utf8_lossy(stdout);
        let mut answers = stdout.split_inclusive('\0').map_while(|answer| {
            let (errno, text) = answer.strip_suffix('\0')?.split_once(' ')?;
            Some((errno.parse().ok()?, text.to_owned()))
        });
        let answers = probe.actions.iter().map(|action| (action.clone(), answers.next())).collect();
        Self { outcome, answers }
    }

    /// The next action must have ended with `errno`, or have succeeded for 0. Returns its text.
    pub fn gives(&mut self, errno: i32) -> Result<String> {
        match self.answers.pop_front().unwrap_or_default() {
            (_, Some((found, text))) if found == errno => Ok(text),
            (_, Some((found, text)))
                if self.is_on_gvisor() && GVISOR_SAYS.contains(&(errno, found)) =>
            {
                Ok(text)
            }
            (action, Some((found, _))) => Err(failed(format_args!(
                "`{action}` gave {}, not {}",
                errno_name(found),
                errno_name(errno)
            ))),
            (action, None) => Err(failed(format_args!("`{action}` got no answer: {}", self.end()))),
        }
    }

    pub fn is_on_gvisor(&self) -> bool {
        self.outcome.boundary == Boundary::Gvisor
    }

    pub fn succeeds(&mut self) -> Result<String> {
        self.gives(0)
    }

    /// Like [`Self::gives`], but says so in words.
    pub fn shows(&mut self, errno: i32) -> Finding {
        let action = self.answers.front().map(|(action, _)| action.clone()).unwrap_or_default();
        let found = self.peek().unwrap_or(errno);
        self.gives(errno).map(|_| format!("`{action}` gave {}", errno_name(found)))
    }

    /// Like [`Self::gives`], for an action that answers with a number.
    pub fn counts(&mut self, errno: i32) -> Result<u64> {
        let text = self.gives(errno)?;
        text.parse().map_err(|_| failed(format_args!("{} is not a number", quoted(&text))))
    }

    /// The errno of the next action, without taking it.
    pub fn peek(&self) -> Option<i32> {
        self.answers.front()?.1.as_ref().map(|(errno, _)| *errno)
    }

    /// The job must have ended inside its next action, with this verdict.
    pub fn is_stopped(&self, verdict: Verdict) -> Result<()> {
        let wanted = verdict.name();
        if let Some((action, Some((errno, _)))) = self.answers.front() {
            let found = errno_name(*errno);
            return Err(failed(format_args!("`{action}` gave {found}, not the verdict {wanted}")));
        }
        self.ends_as(verdict)
    }

    pub fn ends_as(&self, verdict: Verdict) -> Result<()> {
        let otherwise = format!("expected the verdict {}, but {}", verdict.name(), self.end());
        ensure(self.outcome.verdict == verdict, otherwise)
    }

    /// The result must list this syscall as denied, for want of `capability` or as forbidden.
    pub fn records(&self, syscall: &str, capability: Option<&str>) -> Result<()> {
        let mut denied = self.outcome.denied.iter();
        ensure(
            denied
                .any(|entry| entry.syscall == syscall && entry.capability.as_deref() == capability),
            format_args!("the result does not list {syscall} as denied"),
        )
    }

    pub fn records_nothing(&self) -> Result<()> {
        let denied = self.outcome.denied.iter().map(|entry| entry.syscall.as_str());
        crate::finding::ensure_none("the result lists as denied", denied)
    }

    /// The result must say that the job ran into this limit.
    pub fn hits(&self, limit: Verdict) -> Result<()> {
        ensure(
            self.outcome.limits_hit.contains(&limit),
            format_args!("the result does not list {} among the limits hit", limit.name()),
        )
    }

    fn end(&self) -> String {
        let Outcome { verdict, message, stderr, .. } = &self.outcome;
        let words = format!("{message} {}", stderr.text.as_deref().unwrap_or_default());
        format!("the job ended as {} ({})", verdict.name(), excerpt(words.trim(), 300))
    }
}

fn errno_name(errno: i32) -> String {
    match Errno::new(errno).name() {
        _ if errno == 0 => "success".into(),
        Some(name) => name.into(),
        None => format!("errno {errno}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(stdout: &[u8]) -> Observation {
        Observation::new(&ProbeJob::of(["first", "second"]), Outcome::default(), stdout)
    }

    #[test]
    fn only_the_expected_errno_counts_as_a_refusal() {
        assert_eq!(seen(b"30 \0").shows(libc::EROFS).unwrap(), "`first` gave EROFS");
        for (stdout, found) in [(b"13 \0".as_slice(), "EACCES"), (b"0 \0", "success")] {
            let reason = seen(stdout).gives(libc::EROFS).unwrap_err().into_reason();
            assert_eq!(reason, format!("`first` gave {found}, not EROFS"));
        }
    }

    #[test]
    fn a_cut_or_garbled_answer_is_none() {
        for stdout in [b"".as_slice(), b"0 cut", b"junk\0", b"x y\0"] {
            let reason = seen(stdout).succeeds().unwrap_err().into_reason();
            assert!(reason.starts_with("`first` got no answer"), "{reason}");
        }
    }

    #[test]
    fn an_action_that_returned_was_not_stopped() {
        let mut seen = seen(b"1 \0");
        seen.outcome.verdict = Verdict::Denied;
        assert!(seen.is_stopped(Verdict::Denied).is_err());
        seen.gives(libc::EPERM).unwrap();
        assert!(seen.is_stopped(Verdict::Denied).is_ok());
        assert!(seen.is_stopped(Verdict::Memory).is_err());
    }
}
