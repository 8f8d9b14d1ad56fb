//! Times and sizes as people write them.

use crate::text::quoted;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

/// Text that is not the kind of amount that was wanted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text} is not {wanted}")]
pub struct UnitError {
    text: String,
    wanted: &'static str,
}

/// Milliseconds, from `1.5s`, `500ms`, `2m`, `1h` or a bare number of seconds.
pub fn parse_time(text: &str) -> Result<u64, UnitError> {
    let wanted = "a time: write it like 1.5s, 500ms or 2m";
    scaled(text, wanted, |unit| match unit {
        "ms" => Some(1),
        "" | "s" => Some(1000),
        "m" | "min" => Some(60_000),
        "h" => Some(3_600_000),
        _ => None,
    })
}

/// Bytes, from `512K`, `256MB`, `2GiB` (all powers of 1024) or a bare number.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let wanted = "a size: write it like 512K, 256M or 2G";
    scaled(text, wanted, |unit| match unit {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(KIB),
        "m" | "mb" | "mib" => Some(MIB),
        "g" | "gb" | "gib" => Some(GIB),
        "t" | "tb" | "tib" => Some(TIB),
        _ => None,
    })
}

/// A whole number.
pub fn parse_count(text: &str) -> Result<u64, UnitError> {
    let wanted = "a whole number: write it like 64";
    scaled(text, wanted, |unit| (unit.is_empty() && !text.contains('.')).then_some(1))
}

/// Thousandths, from a number such as `1` or `0.5`.
pub fn parse_thousandths(text: &str) -> Result<u64, UnitError> {
    scaled(text, "a number: write it like 1 or 0.5", |unit| unit.is_empty().then_some(1000))
}

/// A decimal number times its unit, rounded down. Integer arithmetic keeps `0.1s` exact.
fn scaled(
    text: &str,
    wanted: &'static str,
    scale_of: impl Fn(&str) -> Option<u64>,
) -> Result<u64, UnitError> {
    let error = |wanted| UnitError { text: quoted(text), wanted };
    let lower = text.trim().to_ascii_lowercase();
    if lower.starts_with('-') {
        return Err(error("allowed: it is negative, so give an amount above zero"));
    }
    let end = lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len());
    let (number, unit) = lower.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.get(..18).filter(|_| !fraction.contains('.')).unwrap_or(fraction);
    let digits = format!("{whole}{fraction}");
    let scale = scale_of(unit.trim_start())
        .filter(|_| !digits.is_empty() && !digits.contains('.'))
        .ok_or_else(|| error(wanted))?;
    digits
        .parse::<u128>()
        .ok()
        .and_then(|digits| digits.checked_mul(scale.into()))
        .and_then(|value| u64::try_from(value / 10u128.pow(fraction.len() as u32)).ok())
        .ok_or_else(|| error("allowed: it is far too large, so give a smaller amount"))
}

/// `10s`, `1.5s`, `500ms` or `2m`. [`parse_time`] reads it back exactly.
pub fn format_time(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms}ms"),
        120_000.. if ms % 60_000 == 0 => format!("{}m", ms / 60_000),
        _ if ms % 1000 == 0 => format!("{}s", ms / 1000),
        _ => format!("{}.{}s", ms / 1000, format!("{:03}", ms % 1000).trim_end_matches('0')),
    }
}

/// `256 MB`, `1.5 GB` or `100 bytes`, for a sentence.
pub fn format_size(bytes: u64) -> String {
    for (unit, name) in [(GIB, "GB"), (MIB, "MB"), (KIB, "KB")] {
        if bytes >= unit {
            let number = format!("{:.2}", bytes as f64 / unit as f64);
            return format!("{} {name}", number.trim_end_matches('0').trim_end_matches('.'));
        }
    }
    if bytes == 1 { "1 byte".into() } else { format!("{bytes} bytes") }
}

/// `256M` or `1000`, for an option or a config. [`parse_size`] reads it back exactly.
pub fn spell_size(bytes: u64) -> String {
    [(TIB, "T"), (GIB, "G"), (MIB, "M"), (KIB, "K")]
        .into_iter()
        .find(|(unit, _)| bytes > 0 && bytes % unit == 0)
        .map_or_else(|| bytes.to_string(), |(unit, name)| format!("{}{name}", bytes / unit))
}
