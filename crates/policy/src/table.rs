//! The capability table, `profiles/capabilities.toml`.

use std::collections::BTreeMap;

use jaild_protocol::text::quoted;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::rule::{Constants, Rule};
use crate::{CapabilitySet, Source, SourceError};

const TEXT: &str = include_str!("../../../profiles/capabilities.toml");

/// Everything that a job can be granted, and what happens to every other syscall.
#[derive(Debug)]
pub struct Table {
    /// What every job has.
    pub base: Capability,
    /// In the order of the file. A [`CapabilitySet`] holds indexes into it.
    pub capabilities: Vec<Capability>,
    pub quiet: Vec<Quiet>,
    /// What an ordinary user is refused anywhere.
    pub privileged: Vec<Rule>,
    pub fatal: Vec<Rule>,
    /// Refusals that come before every other rule, in the jails that need them.
    pub guards: Vec<(Guard, Quiet)>,
    constants: Constants,
}

/// One thing that a job may be allowed to do.
#[derive(Debug)]
pub struct Capability {
    pub name: String,
    /// What it allows, in a sentence.
    pub about: String,
    /// What a student is told after a failed attempt without it.
    pub off: String,
    pub syscalls: Vec<Rule>,
    /// More calls that it allows. Without it, they meet whatever else lists them.
    pub unrecorded: Vec<Rule>,
    /// The same, for calls that the jail's broker makes for the job.
    pub brokered: Vec<Rule>,
    /// Calls that runtimes make unasked: recorded when refused, but never blamed for a failure.
    pub routine: Vec<Rule>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub execute: Vec<String>,
    /// Files of `/proc` that read as empty.
    pub hide: Vec<String>,
    /// The jail's own `lo` is up.
    pub loopback: bool,
    /// Capabilities without which this one is of no use.
    pub needs: Vec<String>,
    /// Taking one of these away takes this one too, which would otherwise make up for it.
    pub dropped_with: Vec<String>,
    pub probes: Vec<Probe>,
}

/// An action that shows a capability open and shut. `docs/testing.md` has the format.
#[derive(Debug)]
pub struct Probe {
    pub about: String,
    /// For the probe's payload, with constants as numbers.
    pub action: String,
    /// What refuses it without the capability, and how.
    pub layer: String,
    pub errno: i32,
    /// The syscall that the result's `denied` then names.
    pub denied: Option<String>,
    /// The kernel's own answer with the capability. Zero is success.
    pub granted_errno: i32,
    /// The least Landlock ABI under which it is refused this way.
    pub landlock_abi: u8,
    /// Another capability that allows the action too.
    pub also_with: Option<String>,
    /// gVisor answers the action as Linux does.
    pub on_gvisor: bool,
}

/// Syscalls that get an errno and leave no record.
#[derive(Debug)]
pub struct Quiet {
    pub about: String,
    pub errno: i32,
    /// It goes unrecorded even where a capability that the job lacks lists it.
    pub habit: bool,
    pub syscalls: Vec<Rule>,
}

/// A danger that no capability or profile may open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    /// What the job makes outlives the jail.
    Workspace,
    /// A folder may hold a socket, and this kernel's Landlock can't keep a job from it.
    Sockets,
    /// The host pipes core dumps to a program that runs as root.
    CoreHandler,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TableFile {
    base: Entry,
    capability: BTreeMap<Spanned<String>, Entry>,
    quiet: Vec<QuietEntry>,
    guard: Vec<GuardEntry>,
    privileged: Entry,
    fatal: Entry,
    constants: Constants,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    about: String,
    off: String,
    syscalls: Vec<Spanned<String>>,
    unrecorded: Vec<Spanned<String>>,
    brokered: Vec<Spanned<String>>,
    routine: Vec<Spanned<String>>,
    read: Vec<String>,
    write: Vec<String>,
    execute: Vec<String>,
    hide: Vec<String>,
    loopback: bool,
    needs: Vec<String>,
    dropped_with: Vec<String>,
    probes: Vec<ProbeEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProbeEntry {
    about: String,
    action: String,
    layer: String,
    errno: Spanned<String>,
    denied: Option<String>,
    granted_errno: Option<Spanned<String>>,
    #[serde(default)]
    landlock_abi: u8,
    also_with: Option<String>,
    on_gvisor: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QuietEntry {
    about: String,
    errno: Spanned<String>,
    #[serde(default)]
    habit: bool,
    syscalls: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GuardEntry {
    against: Guard,
    about: String,
    errno: Spanned<String>,
    syscalls: Vec<Spanned<String>>,
}

impl Table {
    /// The table that is compiled in. An administrator's files can't change it.
    pub fn built_in() -> Result<Self, SourceError> {
        let source = Source::new("capabilities.toml", TEXT);
        let file: TableFile = source.parse()?;
        let rules = |texts: &[Spanned<String>]| parse_rules(&source, texts, &file.constants);
        let errno = |name: &Spanned<String>| {
            errno_named(name.get_ref()).ok_or_else(|| source.error(name.span(), "unknown errno"))
        };
        let probe = |entry: ProbeEntry| {
            let spell = |word: &str| file.constants.get(word).map_or(word.into(), u32::to_string);
            Ok(Probe {
                about: entry.about,
                action: entry.action.split_whitespace().map(spell).collect::<Vec<_>>().join(" "),
                layer: entry.layer,
                errno: errno(&entry.errno)?,
                denied: entry.denied,
                granted_errno: entry.granted_errno.as_ref().map_or(Ok(0), errno)?,
                landlock_abi: entry.landlock_abi,
                also_with: entry.also_with,
                on_gvisor: entry.on_gvisor.unwrap_or(true),
            })
        };
        let capability = |name: String, entry: Entry| {
            Ok(Capability {
                name,
                syscalls: rules(&entry.syscalls)?,
                unrecorded: rules(&entry.unrecorded)?,
                brokered: rules(&entry.brokered)?,
                routine: rules(&entry.routine)?,
                about: entry.about,
                off: entry.off,
                read: entry.read,
                write: entry.write,
                execute: entry.execute,
                hide: entry.hide,
                loopback: entry.loopback,
                needs: entry.needs,
                dropped_with: entry.dropped_with,
                probes: entry.probes.into_iter().map(probe).collect::<Result<_, SourceError>>()?,
            })
        };
        let quiet = |entry: QuietEntry| {
            Ok(Quiet {
                about: entry.about,
                errno: errno(&entry.errno)?,
                habit: entry.habit,
                syscalls: rules(&entry.syscalls)?,
            })
        };
        let guard = |GuardEntry { against, about, errno, syscalls }| {
            Ok((against, quiet(QuietEntry { about, errno, habit: false, syscalls })?))
        };
        let mut entries: Vec<_> = file.capability.into_iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        if let Some((name, _)) = entries.get(u32::BITS as usize) {
            return Err(source.error(name.span(), "too many capabilities: widen CapabilitySet"));
        }
        Ok(Self {
            base: capability("base".into(), file.base)?,
            capabilities: entries
                .into_iter()
                .map(|(name, entry)| capability(name.into_inner(), entry))
                .collect::<Result<_, SourceError>>()?,
            quiet: file.quiet.into_iter().map(quiet).collect::<Result<_, SourceError>>()?,
            guards: file.guard.into_iter().map(guard).collect::<Result<_, SourceError>>()?,
            privileged: rules(&file.privileged.syscalls)?,
            fatal: rules(&file.fatal.syscalls)?,
            constants: file.constants,
        })
    }

    /// The set that holds just the capability called `name`.
    pub fn find(&self, name: &str) -> Result<CapabilitySet, String> {
        let index =
            self.capabilities.iter().position(|known| known.name.eq_ignore_ascii_case(name));
        index.map(|index| CapabilitySet(1 << index)).ok_or_else(|| {
            let known = self.names(CapabilitySet(u32::MAX)).join(", ");
            format!("unknown capability {}: the capabilities are {known}", quoted(name))
        })
    }

    pub fn members(&self, set: CapabilitySet) -> impl Iterator<Item = &Capability> {
        let indexed = self.capabilities.iter().enumerate();
        indexed.filter(move |(index, _)| set.contains(*index)).map(|(_, capability)| capability)
    }

    /// The capabilities that go when those of `set` are taken away.
    pub fn dependents(&self, set: CapabilitySet) -> CapabilitySet {
        let names = self.names(set);
        let depends = |it: &Capability| {
            it.needs.iter().chain(&it.dropped_with).any(|name| names.contains(name))
        };
        let indexed = self.capabilities.iter().enumerate();
        CapabilitySet(indexed.filter(|(_, it)| depends(it)).map(|(index, _)| 1 << index).sum())
    }

    pub fn names(&self, set: CapabilitySet) -> Vec<String> {
        self.members(set).map(|capability| capability.name.clone()).collect()
    }

    pub(crate) fn parse_rules(
        &self,
        source: &Source,
        texts: &[Spanned<String>],
    ) -> Result<Vec<Rule>, SourceError> {
        parse_rules(source, texts, &self.constants)
    }
}

pub(crate) fn parse_rules(
    source: &Source,
    texts: &[Spanned<String>],
    constants: &Constants,
) -> Result<Vec<Rule>, SourceError> {
    let parse = |text: &Spanned<String>| {
        Rule::parse(text.get_ref(), constants).map_err(|why| source.error(text.span(), &why))
    };
    texts.iter().filter_map(|text| parse(text).transpose()).collect()
}

/// "0" makes a call seem to succeed.
fn errno_named(name: &str) -> Option<i32> {
    if name == "0" {
        return Some(0);
    }
    (1..=libc::EHWPOISON).find(|&number| syscalls::Errno::new(number).name() == Some(name))
}
