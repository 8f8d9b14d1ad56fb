//! The capability table, `profiles/capabilities.toml`.

use std::collections::BTreeMap;

use jaild_protocol::text::quoted;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::rule::{Constants, Rule};
use crate::{Source, SourceError};

const TEXT: &str = include_str!("../../profiles/capabilities.toml");

/// Everything that a job can be granted, and what happens to every other syscall.
#[derive(Debug)]
pub struct Table {
    /// What every job has.
    pub base: Capability,
    /// In the order of the file. A [`CapabilitySet`] holds indexes into it.
    pub capabilities: Vec<Capability>,
    pub quiet: Vec<Quiet>,
    pub fatal: Vec<Rule>,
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

/// Some of the table's capabilities.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CapabilitySet(u32);

impl CapabilitySet {
    pub fn contains(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_within(self, other: Self) -> bool {
        self.without(other) == Self::default()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TableFile {
    base: Entry,
    capability: BTreeMap<Spanned<String>, Entry>,
    quiet: Vec<QuietEntry>,
    fatal: Entry,
    constants: Constants,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    about: String,
    off: String,
    syscalls: Vec<Spanned<String>>,
    routine: Vec<Spanned<String>>,
    read: Vec<String>,
    write: Vec<String>,
    execute: Vec<String>,
    hide: Vec<String>,
    loopback: bool,
    needs: Vec<String>,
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

impl Table {
    /// The table that is compiled in. An administrator's files can't change it.
    pub fn built_in() -> Result<Self, SourceError> {
        let source = Source::new("capabilities.toml", TEXT);
        let file: TableFile = source.parse()?;
        let rules = |texts: &[Spanned<String>]| parse_rules(&source, texts, &file.constants);
        let capability = |name: String, entry: Entry| {
            Ok(Capability {
                name,
                syscalls: rules(&entry.syscalls)?,
                routine: rules(&entry.routine)?,
                about: entry.about,
                off: entry.off,
                read: entry.read,
                write: entry.write,
                execute: entry.execute,
                hide: entry.hide,
                loopback: entry.loopback,
                needs: entry.needs,
            })
        };
        let quiet = |entry: QuietEntry| {
            let errno = errno_named(entry.errno.get_ref())
                .ok_or_else(|| source.error(entry.errno.span(), "unknown errno"))?;
            Ok(Quiet {
                about: entry.about,
                errno,
                habit: entry.habit,
                syscalls: rules(&entry.syscalls)?,
            })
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

fn parse_rules(
    source: &Source,
    texts: &[Spanned<String>],
    constants: &Constants,
) -> Result<Vec<Rule>, SourceError> {
    let parse = |text: &Spanned<String>| {
        Rule::parse(text.get_ref(), constants).map_err(|why| source.error(text.span(), &why))
    };
    texts.iter().filter_map(|text| parse(text).transpose()).collect()
}

fn errno_named(name: &str) -> Option<i32> {
    (1..=libc::EHWPOISON).find(|&number| syscalls::Errno::new(number).name() == Some(name))
}
