//! `problem.yaml`: what kind of problem it is, in either version of the format.

use std::collections::BTreeMap;

use jaild_protocol::text::{excerpt, quoted};
use serde::Deserialize;
use serde_norway::Value;

use super::limits::WrittenLimits;
use super::package::{MANIFEST, Package};
use super::yaml::{self, Constants, Words, mistake, scalar};
use crate::Ungradable;

const KEYS: &str = "problem_format_version type name uuid version author credits source \
                    source_url license rights_owner embargo_until limits keywords languages";
const LEGACY_KEYS: &str = "validation validator_flags scoring grading libraries";
const CURRENT_KEYS: &str = "allow_file_writing allow_writing_files constants";

#[derive(Debug)]
pub struct Manifest {
    pub title: String,
    pub is_legacy: bool,
    pub is_scoring: bool,
    pub is_interactive: bool,
    /// In a legacy package, the validator gives each case its score.
    pub validator_scores: bool,
    /// The custom validators' paths in the package.
    pub validators: Vec<String>,
    pub validator_flags: Vec<String>,
    /// The codes of those that are allowed. None allows all.
    pub languages: Option<Vec<String>>,
    pub limits: WrittenLimits,
    pub constants: Constants,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "keys and values, such as `name: Hello`")]
struct Written {
    problem_format_version: Option<String>,
    r#type: Words,
    name: Value,
    limits: Option<WrittenLimits>,
    languages: Words,
    validation: Words,
    validator_flags: Words,
    #[serde(alias = "grading")]
    scoring: Value,
    constants: Option<BTreeMap<String, Value>>,
}

pub fn unsupported(name: &str, what: &str) -> Ungradable {
    mistake(name, format!("{what} are not supported: grade this problem with another judge"))
}

impl Manifest {
    pub fn read(package: &Package) -> Result<Self, Ungradable> {
        let text = package.text(MANIFEST)?.unwrap_or_default();
        let written: Written = yaml::parse(MANIFEST, &text)?;
        let is_legacy = is_legacy(written.problem_format_version.as_deref())?;
        let own_keys = if is_legacy { LEGACY_KEYS } else { CURRENT_KEYS };
        yaml::check_keys(MANIFEST, &text, &[KEYS, own_keys])?;

        let types = known_words("type", &written.r#type, "pass-fail scoring interactive")?;
        let validation =
            known_words("validation", &written.validation, "default custom interactive score")?;
        let says = |word: &str| types.iter().chain(&validation).any(|said| said == word);
        if says("pass-fail") && says("scoring") {
            return Err(mistake(MANIFEST, "the type is both pass-fail and scoring: keep one"));
        }
        let objective = written.scoring.get("objective").and_then(scalar);
        if objective.is_some_and(|objective| !objective.eq_ignore_ascii_case("max")) {
            return Err(unsupported(MANIFEST, "objectives other than `max`"));
        }
        if !package.list("static_validator")?.is_empty() {
            return Err(unsupported("static_validator", "static validators"));
        }
        let validators = validators(package)?;
        let needs_one = says("custom") || says("interactive") || says("score");
        if needs_one && validators.is_empty() {
            let folder = if is_legacy { "output_validators" } else { "output_validator" };
            let what = format!("the problem needs a custom validator: put one in {folder}/");
            return Err(mistake(MANIFEST, what));
        }
        if is_legacy && !needs_one && !validators.is_empty() {
            let what = "the package has an output validator that it does not use: add \
                        `validation: custom` or `problem_format_version: 2025-09`, or remove it";
            return Err(mistake(MANIFEST, what));
        }
        if says("interactive") && validators.len() > 1 {
            return Err(mistake(MANIFEST, "an interactive problem has one validator: keep one"));
        }
        let languages = written.languages.lowercase();
        Ok(Self {
            title: title(&written.name).unwrap_or_else(|| package.name.clone()),
            is_legacy,
            is_scoring: says("scoring"),
            is_interactive: says("interactive"),
            validator_scores: says("score"),
            validators,
            validator_flags: written.validator_flags.0,
            languages: Some(languages).filter(|codes| !codes.is_empty() && *codes != ["all"]),
            limits: written.limits.unwrap_or_default(),
            constants: Constants::new(&written.constants.unwrap_or_default()),
        })
    }
}

fn is_legacy(version: Option<&str>) -> Result<bool, Ungradable> {
    match version.unwrap_or("legacy").trim().to_lowercase().as_str() {
        "legacy" | "legacy-icpc" => Ok(true),
        "2025-09" | "2025-09-draft" | "2023-07" | "2023-07-draft" => Ok(false),
        other => Err(mistake(
            MANIFEST,
            format!("unknown problem_format_version {}: give legacy or 2025-09", quoted(other)),
        )),
    }
}

fn known_words(key: &str, words: &Words, known: &str) -> Result<Vec<String>, Ungradable> {
    let words = words.lowercase();
    match words.iter().find(|word| !known.split(' ').any(|known| known == *word)) {
        None => Ok(words),
        Some(word) if word == "multi-pass" || word == "submit-answer" => {
            Err(unsupported(MANIFEST, &format!("{word} problems")))
        }
        Some(word) => {
            let (word, known) = (quoted(word), known.replace(' ', ", "));
            Err(mistake(MANIFEST, format!("unknown {key} {word}: choose from {known}")))
        }
    }
}

fn validators(package: &Package) -> Result<Vec<String>, Ungradable> {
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
