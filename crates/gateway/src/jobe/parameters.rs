//! A run's `parameters`. As in Jobe, an invalid value gives the default and no error.

use serde_json::Value;

use super::language::{JAVA, Language};

/// Jobe's megabyte.
pub const MB: u64 = 1_024_000;

#[derive(Debug, Clone, PartialEq)]
pub struct Parameters {
    pub allowance: Allowance,
    /// Each list is joined with spaces, for the shell to split.
    pub compileargs: Option<String>,
    pub interpreterargs: Option<String>,
    pub linkargs: String,
    pub runargs: String,
    pub main_class: Option<String>,
}

/// The limits of one step, in Jobe's terms. Sizes are in bytes, and None is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allowance {
    pub cpu_ms: u64,
    pub address_space: Option<u64>,
    pub processes: u64,
    pub file_size: Option<u64>,
    pub stream_size: u64,
}

impl Parameters {
    pub fn read(given: &Value, language: Language) -> Self {
        let positive = |name: &str| number(&given[name]).filter(|&amount| amount > 0.0);
        let bytes = |megabytes: f64| (megabytes * MB as f64).ceil() as u64;
        let memory = number(&given["memorylimit"]).filter(|&amount| amount >= 0.0);
        let memory = memory.unwrap_or(language.memory_mb.into());
        let disk = number(&given["disklimit"]).unwrap_or(20.0);
        let is_java = language == JAVA;
        let processes = positive("numprocs").unwrap_or(30.0) as u64;
        Self {
            allowance: Allowance {
                cpu_ms: (positive("cputime").unwrap_or(5.0) * 1000.0).round().max(1.0) as u64,
                address_space: (memory > 0.0 && !is_java).then(|| bytes(memory)),
                processes: processes.max(if is_java { 256 } else { 1 }),
                file_size: (disk >= 0.0).then(|| bytes(disk)),
                stream_size: bytes(positive("streamsize").unwrap_or(2.0)),
            },
            compileargs: words(&given["compileargs"]),
            interpreterargs: words(&given["interpreterargs"]),
            linkargs: words(&given["linkargs"]).unwrap_or_default(),
            runargs: words(&given["runargs"]).unwrap_or_default(),
            main_class: text(given["main_class"].clone()).filter(|class| !class.is_empty()),
        }
    }
}

impl Allowance {
    /// The same limits, raised to the minimum that a compiler needs.
    pub fn for_compiling(self) -> Self {
        Self {
            cpu_ms: self.cpu_ms.max(2000),
            address_space: self.address_space.map(|bytes| bytes.max(500 * MB)),
            processes: self.processes.max(5),
            file_size: self.file_size.map(|bytes| bytes.max(20 * MB)),
            ..self
        }
    }
}

/// A string, or a number converted to one as PHP would.
pub fn text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn number(value: &Value) -> Option<f64> {
    let written = || value.as_str()?.trim().parse().ok();
    value.as_f64().or_else(written).filter(|number| number.is_finite())
}

fn words(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => {
            Some(items.iter().cloned().filter_map(text).collect::<Vec<_>>().join(" "))
        }
        other => other.as_str().map(String::from),
    }
}
