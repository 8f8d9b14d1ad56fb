//! `jailctl probe --json`, and what it found.

use std::process::Command;

use crate::job::HIDE_INSTALLED_DAEMON;
use crate::time::poll;
use crate::{Background, Run, Value, binary, under};

/// What a host may give no way to show: it has no swap, an old Landlock, or too much load.
const UP_TO_THE_HOST: [&str; 3] =
    ["swap adds no memory", "without network: TCP to itself", "the cpus limit binds"];

pub struct Probe(pub Run);

impl Probe {
    /// `jailctl` is ready for its subcommand.
    #[track_caller]
    pub fn by(jailctl: Command) -> Self {
        Self::with(jailctl, &[])
    }

    #[track_caller]
    pub fn with(mut jailctl: Command, options: &[&str]) -> Self {
        let mut probe = Background::start(jailctl.args(["probe", "--json"]).args(options));
        // Its many jails can outlast the usual patience in a virtual machine on a busy host.
        (0..3).find_map(|_| poll(|| probe.has_ended().then_some(())));
        let mut run = probe.finish();
        run.result = serde_json::from_slice(&run.stdout).unwrap_or_default();
        Self(run)
    }

    /// Through jailctl's private engine.
    #[track_caller]
    pub fn privately() -> Self {
        let hide = ["unshare", "--mount", "sh", "-ec", HIDE_INSTALLED_DAEMON, "sh"];
        let mut jailctl = under(&hide, &binary("jailctl"));
        jailctl.env_remove("JAILD_SOCKET");
        Self::by(jailctl)
    }

    /// The entries of `checks` or of `not_checked`.
    #[track_caller]
    pub fn list(&self, key: &str) -> &[Value] {
        self.0.get(key).as_array().unwrap()
    }

    #[track_caller]
    pub fn failures(&self) -> Vec<&Value> {
        self.list("checks").iter().filter(|check| check["passed"] != true).collect()
    }

    #[track_caller]
    pub fn passes(&self) -> &Self {
        assert!(self.failures().is_empty(), "{:#?}", self.failures());
        self.0.exits(0).check(self.list("checks").len() >= 50, "at least 50 checks");
        self
    }

    /// Every check was made, but for these and those that are up to the host.
    #[track_caller]
    pub fn leaves_out_only(&self, names: &[&str]) -> &Self {
        for entry in self.list("not_checked") {
            let mut excused = names.iter().chain(&UP_TO_THE_HOST);
            assert!(excused.any(|name| entry["name"] == *name), "not checked: {entry}");
        }
        self
    }

    /// The check is listed as not made, with these words in its reason, and is not among `checks`.
    #[track_caller]
    pub fn leaves_out(&self, name: &str, words: &str) -> &Self {
        let entries = self.list("not_checked");
        let reason = entries.iter().find(|entry| entry["name"] == name).map(|it| &it["reason"]);
        let is_told = reason.and_then(Value::as_str).is_some_and(|reason| reason.contains(words));
        assert!(is_told && !self.made(name), "no {name:?} with {words:?} in {entries:#?}");
        self
    }

    #[track_caller]
    pub fn made(&self, name: &str) -> bool {
        self.list("checks").iter().any(|check| check["name"] == name)
    }
}
