//! Converts a package's limits to job limits.

use jaild_protocol::text::quoted;
use jaild_protocol::units::{GIB, KIB, MIB, format_time};
use jaild_protocol::{Limit, LimitSet, Status};

use super::manifest::{Manifest, unsupported};
use super::package::{MANIFEST, Package};
use super::yaml::{Number, Positive, package_error};
use crate::{Result, Ungradable};

/// The CPU time of a case while the time limit is being derived.
const TRIAL_MS: u64 = 60_000;
/// A case's wall limit is twice its CPU limit, plus this.
const WALL_SLACK_MS: u64 = 2000;
const DOMJUDGE: &str = "domjudge-problem.ini";

#[derive(Debug)]
pub struct ProblemLimits {
    pub cpu_ms: u64,
    /// The limit on a submission's size, in bytes.
    pub code: Option<u64>,
    pub submission: LimitSet,
    pub compiler: LimitSet,
    pub validator: LimitSet,
}

impl ProblemLimits {
    /// The format's defaults are lowered to what the host allows. A package's own limits never are.
    pub fn new(manifest: &Manifest, host: &Status) -> Result<Self> {
        let raw = &manifest.limits;
        // Both sides of a pair must fit in the host's memory together.
        let sharers = if manifest.is_interactive { 2 } else { 1 };
        let free = host.load.memory.checked_div(sharers).filter(|free| *free > 0);
        let memory = (2 * GIB).min(free.unwrap_or(u64::MAX));
        let resolve = |key: &str, given: Option<Positive>, limit: Limit, default: u64| {
            let unit = if limit == Limit::Wall { 1000 } else { MIB };
            let Some(Positive(given)) = given else {
                return Ok((limit, host.lowered(limit, default)));
            };
            let amount = ((given * unit as f64).ceil() as u64).max(limit.minimum());
            within_host(limit, amount, host)
                .map_err(|why| package_error(MANIFEST, format!("limits.{key}: {why}")))
        };
        let own_memory = resolve("memory", raw.memory, Limit::Memory, memory)?;
        let mut limits = Self {
            cpu_ms: 0,
            code: raw.code.map(|Positive(size)| (size * KIB as f64) as u64),
            submission: LimitSet::from_iter([
                own_memory,
                (Limit::Stack, host.lowered(Limit::Stack, own_memory.1.min(GIB))),
                resolve("output", raw.output, Limit::Output, 8 * MIB)?,
            ]),
            compiler: LimitSet::from_iter([
                resolve("compilation_time", raw.compilation_time, Limit::Wall, 60_000)?,
                resolve("compilation_memory", raw.compilation_memory, Limit::Memory, 2 * GIB)?,
            ]),
            validator: LimitSet::from_iter([
                resolve("validation_time", raw.validation_time, Limit::Wall, 60_000)?,
                resolve("validation_memory", raw.validation_memory, Limit::Memory, memory)?,
                resolve("validation_output", raw.validation_output, Limit::Disk, 8 * MIB)?,
            ]),
        };
        limits.set_cpu(host.lowered(Limit::Wall, host.lowered(Limit::Cpu, TRIAL_MS)), host);
        Ok(limits)
    }

    pub fn output(&self) -> u64 {
        self.submission.get(Limit::Output).unwrap_or_default()
    }

    pub fn set_time(&mut self, seconds: f64, host: &Status) -> Result<()> {
        let cpu_ms = ((seconds * 1000.0).round() as u64).max(1);
        for limit in [Limit::Cpu, Limit::Wall] {
            within_host(limit, cpu_ms, host)
                .map_err(|why| Ungradable::Assignment(format!("the time limit of {why}")))?;
        }
        self.set_cpu(cpu_ms, host);
        Ok(())
    }

    fn set_cpu(&mut self, cpu_ms: u64, host: &Status) {
        self.cpu_ms = cpu_ms;
        self.submission.set(Limit::Cpu, cpu_ms);
        let wall = cpu_ms.saturating_mul(2).saturating_add(WALL_SLACK_MS);
        self.submission.set(Limit::Wall, host.lowered(Limit::Wall, wall));
    }
}

fn within_host(limit: Limit, amount: u64, host: &Status) -> Result<(Limit, u64), String> {
    match host.lowered(limit, amount) {
        most if most < amount => Err(format!(
            "{} is above the {} that this host allows: lower it, or raise the ceiling in jaild.toml",
            limit.spell(amount),
            limit.spell(most)
        )),
        _ => Ok((limit, amount)),
    }
}

/// The time limit in seconds, and where it is from.
pub fn stored_time(package: &Package, manifest: &Manifest) -> Result<Option<(f64, String)>> {
    if let Some(Positive(seconds)) = manifest.limits.time_limit {
        return Ok(Some((seconds, format!("from {MANIFEST}"))));
    }
    let places = [
        (".timelimit", package.text(".timelimit")?),
        (DOMJUDGE, domjudge_setting(package, "timelimit")?),
    ];
    let Some((name, text)) = places.into_iter().find_map(|(name, text)| Some((name, text?))) else {
        return Ok(None);
    };
    let seconds = Number::try_from(text.trim().to_owned()).and_then(Positive::try_from);
    let Positive(seconds) = seconds.map_err(|why| package_error(name, why))?;
    Ok(Some((seconds, format!("from {name}"))))
}

/// DOMjudge can name a validator that is installed on its server, and so not in the package.
pub fn check_domjudge(package: &Package) -> Result<()> {
    for key in ["special_compare", "special_run"] {
        if domjudge_setting(package, key)?.is_some() {
            return Err(unsupported(DOMJUDGE, &format!("programs that `{key}` names")));
        }
    }
    Ok(())
}

fn domjudge_setting(package: &Package, wanted: &str) -> Result<Option<String>> {
    let text = package.text(DOMJUDGE)?.unwrap_or_default();
    let mut settings = text.lines().filter_map(|line| line.split(';').next()?.split_once('='));
    let found = settings.rfind(|(key, _)| key.trim().eq_ignore_ascii_case(wanted));
    let value = found.map(|(_, value)| value.trim().trim_matches(['"', '\'']));
    Ok(value.filter(|value| !value.is_empty()).map(String::from))
}

/// The format's rule, applied to the slowest case of the solutions that must be in time.
pub fn derived_time(manifest: &Manifest, solution: &str, slowest_ms: f64) -> (f64, String) {
    let raw = &manifest.limits;
    let current = raw.time_multipliers.as_ref().and_then(|it| it.ac_to_time_limit);
    let usual = if manifest.is_legacy { 5.0 } else { 2.0 };
    let factor = current.or(raw.time_multiplier).map_or(usual, |factor| factor.0);
    let step = raw.time_resolution.map_or(1.0, |step| step.0);
    let seconds = (slowest_ms / 1000.0 * factor / step).ceil().max(1.0) * step;
    let (took, solution) = (format_time(slowest_ms.ceil() as u64), quoted(solution));
    (seconds, format!("derived as {factor} times the {took} of {solution}, rounded up"))
}
