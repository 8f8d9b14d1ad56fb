//! What a check is.

use jaild_protocol::{Boundary, Host};

use crate::finding::Finding;
use crate::probe_job::{Observation, ProbeJob};
use crate::runner::Runner;

type Procedure<'a> = dyn Fn(&mut Runner) -> Finding + Sync + 'a;

pub struct Check<'a> {
    pub layer: String,
    pub name: String,
    pub run: Box<Procedure<'a>>,
    /// Set where it means something behind one boundary only.
    pub only: Option<Boundary>,
}

impl<'a> Check<'a> {
    pub fn new(
        layer: &str,
        name: impl Into<String>,
        run: impl Fn(&mut Runner) -> Finding + Sync + 'a,
    ) -> Self {
        Self { layer: layer.into(), name: name.into(), run: Box::new(run), only: None }
    }

    /// For a check of the host kernel's fences, as a job sees them. On gVisor no job can.
    pub fn of_host_kernel(self) -> Self {
        Self { only: Some(Boundary::Jail), ..self }
    }
}

/// A check that holds in any jail and needs no job of its own, so the self-test can use it too.
pub struct SharedCheck {
    pub layer: &'static str,
    pub name: &'static str,
    pub actions: &'static [&'static str],
    /// Takes one answer for each action.
    pub judge: fn(&mut Observation, &Host) -> Finding,
}

impl From<SharedCheck> for Check<'_> {
    fn from(check: SharedCheck) -> Self {
        Self::new(check.layer, check.name, move |runner| {
            (check.judge)(&mut runner.run(ProbeJob::of(check.actions))?, &runner.status.host)
        })
    }
}

/// The value of `key` in a file such as `/proc/self/status`.
pub fn field<'a>(text: &'a str, key: &str) -> &'a str {
    text.lines().find_map(|line| line.strip_prefix(key)).map_or("missing", str::trim)
}
