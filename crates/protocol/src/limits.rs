//! Limits: their names, a partial set as callers ask for it, and the full set that a job ran under.

mod written;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Number, Value};

pub use self::written::{RelativeLimits, WrittenLimits};
use crate::text::{excerpt, quoted};
use crate::units::{self, GIB, KIB, MIB};

/// One kind of limit. Its amounts are milliseconds, bytes, a count, or thousandths of a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limit {
    Wall,
    Cpu,
    Memory,
    Pids,
    Cpus,
    Disk,
    AddressSpace,
    Stack,
    Output,
}

impl Limit {
    pub const ALL: [Self; 9] = [
        Self::Wall,
        Self::Cpu,
        Self::Memory,
        Self::Pids,
        Self::Cpus,
        Self::Disk,
        Self::AddressSpace,
        Self::Stack,
        Self::Output,
    ];

    /// Its name on the command line and in TOML files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wall => "wall",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpus => "cpus",
            Self::Disk => "disk",
            Self::AddressSpace => "address-space",
            Self::Stack => "stack",
            Self::Output => "output",
        }
    }

    /// Its name in JSON.
    pub fn wire_name(self) -> &'static str {
        match self {
            Self::Wall => "wall_ms",
            Self::Cpu => "cpu_ms",
            Self::AddressSpace => "address_space",
            other => other.name(),
        }
    }

    /// The least amount that the kernel can enforce, or under which any program can start.
    pub fn minimum(self) -> u64 {
        match self {
            Self::Memory | Self::AddressSpace => MIB,
            Self::Cpus => 10,
            Self::Disk => 4 * KIB,
            Self::Stack => 64 * KIB,
            Self::Wall | Self::Cpu | Self::Pids | Self::Output => 1,
        }
    }

    /// Reads an amount as it is written on the command line. Zero is an error.
    pub fn parse(self, text: &str) -> Result<u64, String> {
        let amount = match self {
            Self::Wall | Self::Cpu => units::parse_time(text),
            Self::Pids => units::parse_count(text),
            Self::Cpus => units::parse_thousandths(text),
            _ => units::parse_size(text),
        };
        self.at_least_minimum(amount.map_err(|error| error.to_string())?, &quoted(text))
    }

    /// Writes an amount as on the command line.
    pub fn spell(self, amount: u64) -> String {
        match self {
            Self::Wall | Self::Cpu => units::format_time(amount),
            Self::Pids => amount.to_string(),
            Self::Cpus => (amount as f64 / 1000.0).to_string(),
            _ => units::spell_size(amount),
        }
    }

    fn at_least_minimum(self, amount: u64, written: &str) -> Result<u64, String> {
        let least = self.spell(self.minimum());
        match amount {
            0 => Err(format!(
                "{written} is too small, and zero never means unlimited: give at least {least}"
            )),
            _ if amount < self.minimum() => {
                Err(format!("{written} is too small: give at least {least}"))
            }
            _ => Ok(amount),
        }
    }

    fn read_json(self, value: &Value) -> Result<u64, String> {
        let written = excerpt(&value.to_string(), 40);
        let (scale, unit) = match self {
            Self::Wall | Self::Cpu => (1.0, "a number of milliseconds"),
            Self::Cpus => (1000.0, "a number of cores"),
            Self::Pids => (1.0, "a whole number"),
            _ => (1.0, "a whole number of bytes"),
        };
        let may_be_fractional = matches!(self, Self::Wall | Self::Cpu | Self::Cpus);
        match (value.as_u64(), value.as_f64()) {
            (Some(whole), _) => self.at_least_minimum(whole.saturating_mul(scale as u64), &written),
            (_, Some(number)) if number < 0.0 => {
                Err(format!("{written} is negative: give an amount above zero"))
            }
            (_, Some(number)) if may_be_fractional || number.fract() == 0.0 => {
                self.at_least_minimum((number * scale).round() as u64, &written)
            }
            _ => Err(format!("{written} is not {unit}")),
        }
    }

    fn json_number(self, amount: u64) -> Option<Number> {
        match self {
            Self::Cpus => Number::from_f64(amount as f64 / 1000.0),
            _ => Some(amount.into()),
        }
    }

    fn unknown(name: &str, spelling: fn(Self) -> &'static str) -> String {
        let known = Self::ALL.map(spelling).join(", ");
        format!("unknown limit {}: the limits are {known}", quoted(name))
    }
}

/// Some limits and their amounts. In JSON it has the names and units of a result's `limits`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LimitSet(BTreeMap<Limit, u64>);

impl LimitSet {
    /// What a job gets where neither it nor its profile says otherwise. `cpu` follows `wall`.
    pub fn defaults() -> Self {
        Self::from_iter([
            (Limit::Wall, 10_000),
            (Limit::Memory, 256 * MIB),
            (Limit::Pids, 64),
            (Limit::Cpus, 1000),
            (Limit::Disk, 64 * MIB),
            (Limit::Stack, 64 * MIB),
            (Limit::Output, MIB),
        ])
    }

    /// The most that a job may ask for, where the config does not say otherwise.
    pub fn built_in_ceilings() -> Self {
        Self::from_iter([
            (Limit::Wall, 600_000),
            (Limit::Cpu, 600_000),
            (Limit::Memory, 8 * GIB),
            (Limit::Pids, 1024),
            (Limit::Cpus, 4_096_000),
            (Limit::Disk, 2 * GIB),
            (Limit::AddressSpace, 131_072 * GIB),
            (Limit::Stack, 8 * GIB),
            (Limit::Output, 64 * MIB),
        ])
    }

    pub fn get(&self, limit: Limit) -> Option<u64> {
        self.0.get(&limit).copied()
    }

    pub fn set(&mut self, limit: Limit, amount: u64) {
        self.0.insert(limit, amount);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Limit, u64)> + '_ {
        self.0.iter().map(|(&limit, &amount)| (limit, amount))
    }

    /// These limits, and those of `fallback` where these have none.
    #[must_use]
    pub fn or(&self, fallback: &Self) -> Self {
        fallback.iter().chain(self.iter()).collect()
    }
}

impl FromIterator<(Limit, u64)> for LimitSet {
    fn from_iter<I: IntoIterator<Item = (Limit, u64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Serialize for LimitSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.0.iter().map(|(limit, &n)| (limit.wire_name(), limit.json_number(n))))
    }
}

impl<'de> Deserialize<'de> for LimitSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = |(name, value): (String, Value)| {
            let limit = Limit::ALL.into_iter().find(|limit| limit.wire_name() == name);
            let limit = limit.ok_or_else(|| Limit::unknown(&name, Limit::wire_name))?;
            // A result says `null` for a limit that is off, and may be sent back as it is.
            if limit == Limit::AddressSpace && value.is_null() {
                return Ok(None);
            }
            let amount = limit.read_json(&value).map_err(|why| format!("{name}: {why}"))?;
            Ok(Some((limit, amount)))
        };
        let entries = crate::json::object_or_empty_list(deserializer)?.into_iter();
        entries
            .filter_map(|entry| read(entry).transpose())
            .collect::<Result<_, String>>()
            .map_err(de::Error::custom)
    }
}

/// Every limit of one job. In a result, these are the amounts read back from the kernel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub wall_ms: u64,
    pub cpu_ms: u64,
    pub memory: u64,
    pub pids: u64,
    pub cpus: f64,
    pub disk: u64,
    pub stack: u64,
    pub output: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_space: Option<u64>,
}

impl Limits {
    /// Fills in what was not `asked` for. An amount asked for is refused above its ceiling;
    /// a default is lowered to it.
    pub fn resolve(
        asked: &LimitSet,
        defaults: &LimitSet,
        ceilings: &LimitSet,
    ) -> Result<Self, String> {
        let ceiling = |limit| ceilings.get(limit).unwrap_or(u64::MAX);
        if let Some((limit, amount)) = asked.iter().find(|&(limit, amount)| amount > ceiling(limit))
        {
            let name = limit.name();
            return Err(format!(
                "the {name} limit of {} is above this host's ceiling of {}: ask for less, or have \
                 the administrator raise `{name}` under [ceiling] in jaild.toml",
                limit.spell(amount),
                limit.spell(ceiling(limit)),
            ));
        }
        let chosen = asked.or(defaults).or(&LimitSet::defaults());
        let optional = |limit| chosen.get(limit).map(|amount| amount.min(ceiling(limit)));
        let amount = |limit| optional(limit).unwrap_or(limit.minimum());
        let (wall_ms, cpus) = (amount(Limit::Wall), amount(Limit::Cpus));
        let usable_cpu_ms = wall_ms.saturating_mul(cpus.max(1000)) / 1000;
        Ok(Self {
            wall_ms,
            cpu_ms: optional(Limit::Cpu).unwrap_or(usable_cpu_ms.min(ceiling(Limit::Cpu))),
            memory: amount(Limit::Memory),
            pids: amount(Limit::Pids),
            cpus: cpus as f64 / 1000.0,
            disk: amount(Limit::Disk),
            stack: amount(Limit::Stack),
            output: amount(Limit::Output),
            address_space: optional(Limit::AddressSpace),
        })
    }
}
