//! `problem.yaml`: what kind of problem it is, in either version of the format.

use std::collections::BTreeMap;

use jaild_protocol::text::{excerpt, quoted};
use serde::Deserialize;
use serde_norway::Value;

use super::package::{MANIFEST, Package};
use super::yaml::{self, Constants, Positive, Words, package_error, scalar};
use crate::{Result, Ungradable};

const KEYS: &str = "problem_format_version type name uuid version author credits source \
                    source_url license rights_owner embargo_until limits keywords languages";
const LEGACY_KEYS: &str = "validation validator_flags scoring grading libraries";
const CURRENT_KEYS: &str = "allow_file_writing allow_writing_files constants";

#[derive(Debug)]
pub struct Manifest {
    pub title: String,
    pub is_legacy: bool,
    /// It declares `2023-07`, a draft that began with the legacy keys and lost them later.
    pub is_draft: bool,
    /// The legacy keys of `testdata.yaml` score it, as they may in a draft.
    pub has_legacy_groups: bool,
    pub is_scoring: bool,
    pub is_interactive: bool,
    /// In a legacy package, the validator gives each case its score.
    pub validator_scores: bool,
    /// The custom validators' paths in the package.
    pub validators: Vec<String>,
    pub validator_flags: Vec<String>,
    /// The codes of the allowed languages. None allows all.
    pub languages: Option<Vec<String>>,
    pub limits: RawLimits,
    pub constants: Constants,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    Legacy,
    Draft,
    Current,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "keys and values, such as `name: Hello`")]
struct RawManifest {
    problem_format_version: Option<String>,
    r#type: Words,
    name: Value,
    limits: Option<RawLimits>,
    languages: Words,
    validation: Words,
    validator_flags: Words,
    #[serde(alias = "grading")]
    scoring: Value,
    constants: Option<BTreeMap<String, Value>>,
}

/// Times are in seconds, `code` is in KiB, and other sizes are in MiB.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "limits, such as `memory: 512`")]
pub struct RawLimits {
    pub time_limit: Option<Positive>,
    pub time_multiplier: Option<Positive>,
    pub time_multipliers: Option<Multipliers>,
    pub time_resolution: Option<Positive>,
    pub memory: Option<Positive>,
    pub output: Option<Positive>,
    pub code: Option<Positive>,
    pub compilation_time: Option<Positive>,
    pub compilation_memory: Option<Positive>,
    pub validation_time: Option<Positive>,
    pub validation_memory: Option<Positive>,
    pub validation_output: Option<Positive>,
    #[serde(rename = "time_safety_margin")]
    _time_safety_margin: Option<Positive>,
    #[serde(rename = "validation_passes")]
    _validation_passes: Option<Positive>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Multipliers {
    pub ac_to_time_limit: Option<Positive>,
    #[serde(rename = "time_limit_to_tle")]
    _time_limit_to_tle: Option<Positive>,
}

pub fn unsupported(name: &str, what: &str) -> Ungradable {
    package_error(name, format!("{what} are not supported: grade this problem with another judge"))
}

impl Manifest {
    pub fn read(package: &Package) -> Result<Self> {
        let text = package.text(MANIFEST)?.unwrap_or_default();
        let raw: RawManifest = yaml::parse(MANIFEST, &text)?;
        let version = version(raw.problem_format_version.as_deref())?;
        let keys: &[&str] = match version {
            Version::Legacy => &[KEYS, LEGACY_KEYS],
            Version::Draft => &[KEYS, LEGACY_KEYS, CURRENT_KEYS],
            Version::Current => &[KEYS, CURRENT_KEYS],
        };
        yaml::check_keys(MANIFEST, &text, keys)?;
        let is_legacy = version == Version::Legacy;

        let types = known_words("type", &raw.r#type, "pass-fail scoring interactive")?;
        let validation =
            known_words("validation", &raw.validation, "default custom interactive score")?;
        let has = |word: &str| types.iter().chain(&validation).any(|given| given == word);
        if has("pass-fail") && has("scoring") {
            return Err(package_error(
                MANIFEST,
                "the type is both pass-fail and scoring: keep one",
            ));
        }
        let objective = raw.scoring.get("objective").and_then(scalar);
        if objective.is_some_and(|objective| !objective.eq_ignore_ascii_case("max")) {
            return Err(unsupported(MANIFEST, "objectives other than `max`"));
        }
        if !package.list("static_validator")?.is_empty() {
            return Err(unsupported("static_validator", "static validators"));
        }
        let validators = validators(package)?;
        let needs_one = has("custom") || has("interactive") || has("score");
        if needs_one && validators.is_empty() {
            let folder = if is_legacy { "output_validators" } else { "output_validator" };
            let what = format!("the problem needs a custom validator: put one in {folder}/");
            return Err(package_error(MANIFEST, what));
        }
        if is_legacy && !needs_one && !validators.is_empty() {
            let what = "the package has an output validator that it does not use: add \
                        `validation: custom` or `problem_format_version: 2025-09`, or remove it";
            return Err(package_error(MANIFEST, what));
        }
        if has("interactive") && validators.len() > 1 {
            return Err(package_error(
                MANIFEST,
                "an interactive problem has one validator: keep one",
            ));
        }
        let languages = raw.languages.lowercase();
        Ok(Self {
            title: title(&raw.name).unwrap_or_else(|| package.name.clone()),
            is_legacy,
            is_draft: version == Version::Draft,
            has_legacy_groups: is_legacy,
            is_scoring: has("scoring"),
            is_interactive: has("interactive"),
            validator_scores: has("score"),
            validators,
            validator_flags: raw.validator_flags.0,
            languages: Some(languages).filter(|codes| !codes.is_empty() && *codes != ["all"]),
            limits: raw.limits.unwrap_or_default(),
            constants: Constants::new(&raw.constants.unwrap_or_default()),
        })
    }
}

fn version(declared: Option<&str>) -> Result<Version> {
    match declared.unwrap_or("legacy").trim().to_lowercase().as_str() {
        "legacy" | "legacy-icpc" => Ok(Version::Legacy),
        "2023-07" | "2023-07-draft" => Ok(Version::Draft),
        "2025-09" | "2025-09-draft" => Ok(Version::Current),
        other => Err(package_error(
            MANIFEST,
            format!("unknown problem_format_version {}: give legacy or 2025-09", quoted(other)),
        )),
    }
}

fn known_words(key: &str, words: &Words, known: &str) -> Result<Vec<String>> {
    let words = words.lowercase();
    match words.iter().find(|word| !known.split(' ').any(|known| known == *word)) {
        None => Ok(words),
        Some(word) if word == "multi-pass" || word == "submit-answer" => {
            Err(unsupported(MANIFEST, &format!("{word} problems")))
        }
        Some(word) => {
            let (word, known) = (quoted(word), known.replace(' ', ", "));
            Err(package_error(MANIFEST, format!("unknown {key} {word}: choose from {known}")))
        }
    }
}

fn validators(package: &Package) -> Result<Vec<String>> {
    if !package.list("output_validator")?.is_empty() {
        return Ok(vec!["output_validator".into()]);
    }
    let names = package.list("output_validators")?.into_iter();
    let programs = names.filter(|name| !name.to_lowercase().starts_with("readme"));
    Ok(programs.map(|name| format!("output_validators/{name}")).collect())
}

/// The name in English, or else in the first language.
fn title(name: &Value) -> Option<String> {
    let first = || name.as_mapping()?.values().next();
    scalar(name.get("en").or_else(first).unwrap_or(name)).map(|title| excerpt(&title, 200))
}
