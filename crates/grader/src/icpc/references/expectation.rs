//! What a package's solution must do: by its folder, and by `submissions.yaml`.

use std::collections::BTreeMap;

use jaild_protocol::Verdict;
use jaild_protocol::text::{excerpt, quoted};
use regex_lite::Regex;
use serde::Deserialize;
use serde_norway::Value;

use crate::icpc::manifest::Manifest;
use crate::icpc::package::Package;
use crate::icpc::yaml::{self, package_error, scalar};
use crate::{CaseMark, GradeVerdict, Mark, Result};

const FILE: &str = "submissions/submissions.yaml";

/// The format's verdicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    Ac,
    Wa,
    Tle,
    Rte,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct Rule {
    language: Option<String>,
    entrypoint: Option<String>,
    /// Every case must have one of these verdicts.
    permitted: Option<Vec<Kind>>,
    /// At least one case must have one of these verdicts.
    required: Option<Vec<Kind>>,
    score: Option<Value>,
    message: Option<String>,
    use_for_time_limit: Option<Value>,
    /// Rules for some of the cases, among keys that don't matter here.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
    /// The cases that the rule applies to. None for all.
    #[serde(skip)]
    cases: Option<Regex>,
}

/// Each rule, with a pattern for the solutions that it applies to.
pub struct Expectations(Vec<(Regex, Rule)>);

#[derive(Debug)]
pub struct Expectation {
    pub language: Option<String>,
    pub entry: Option<String>,
    rules: Vec<Rule>,
    is_partial: bool,
}

impl Expectations {
    pub fn read(package: &Package, manifest: &Manifest) -> Result<Self> {
        let text = package.text(FILE)?.filter(|_| !manifest.is_legacy).unwrap_or_default();
        let raw: BTreeMap<String, Option<Rule>> = yaml::parse(FILE, &text)?;
        let mut raw: BTreeMap<_, _> =
            raw.into_iter().map(|(key, rule)| (key, rule.unwrap_or_default())).collect();
        for (folder, permitted, required) in folders(manifest.is_legacy) {
            let rule = raw.entry(folder.into()).or_default();
            rule.permitted.get_or_insert(permitted.into());
            rule.required.get_or_insert(required.into());
            if manifest.is_legacy && folder != "accepted" {
                rule.use_for_time_limit = Some(false.into());
            }
        }
        let mut all = Vec::new();
        for (pattern, rule) in raw {
            let solutions = glob(&pattern)?;
            let is_rule =
                |(key, value): &(&String, &Value)| *key != "authors" && value.is_mapping();
            for (cases, inner) in rule.others.iter().filter(is_rule) {
                let inner = Rule::deserialize(inner).map_err(|error| package_error(FILE, error))?;
                all.push((solutions.clone(), Rule { cases: Some(glob(cases)?), ..inner }));
            }
            all.push((solutions, rule));
        }
        Ok(Self(all))
    }

    pub fn of(&self, solution: &str) -> Expectation {
        let matching = self.0.iter().filter(|(solutions, _)| solutions.is_match(solution));
        let rules: Vec<_> = matching.map(|(_, rule)| rule.clone()).collect();
        Expectation {
            language: rules.iter().find_map(|rule| rule.language.clone()),
            entry: rules.iter().find_map(|rule| rule.entrypoint.clone()),
            is_partial: solution.starts_with("partially_accepted/"),
            rules,
        }
    }
}

/// Each standard folder, with the verdicts that it permits and requires.
fn folders(is_legacy: bool) -> [(&'static str, &'static [Kind], &'static [Kind]); 6] {
    use Kind::*;
    const ANY: &[Kind] = &[Ac, Wa, Tle, Rte];
    [
        ("accepted", &[Ac], &[Ac]),
        ("rejected", ANY, &[Wa, Tle, Rte]),
        ("wrong_answer", &[Ac, Wa], &[Wa]),
        ("time_limit_exceeded", if is_legacy { &[Ac, Wa, Tle] } else { &[Ac, Tle] }, &[Tle]),
        ("run_time_error", if is_legacy { ANY } else { &[Ac, Rte] }, &[Rte]),
        ("brute_force", &[Ac, Tle, Rte], &[Tle, Rte]),
    ]
}

/// Matches a path and everything below it. Supports `*` and `{a,b}`.
fn glob(pattern: &str) -> Result<Regex> {
    let piece = |c: char| match c {
        '*' => "[^/]*".into(),
        '{' => "(?:".into(),
        ',' if pattern.contains('{') => "|".into(),
        '}' => ")".into(),
        other => regex_lite::escape(&other.to_string()),
    };
    let body: String = pattern.trim_end_matches('/').chars().map(piece).collect();
    Regex::new(&format!("(?i)^(?:{body})(?:/|$)")).map_err(|_| {
        package_error(FILE, format!("{} is no pattern: check its braces", quoted(pattern)))
    })
}

impl Kind {
    fn of(case: &CaseMark) -> Self {
        match case.verdict {
            GradeVerdict::Accepted => Self::Ac,
            GradeVerdict::WrongAnswer | GradeVerdict::Run(Verdict::Output) => Self::Wa,
            GradeVerdict::Run(Verdict::CpuTime | Verdict::WallTime) => Self::Tle,
            _ => Self::Rte,
        }
    }

    fn list(kinds: &[Self]) -> String {
        let name = |kind: &Self| match kind {
            Self::Ac => "accepted",
            Self::Wa => "a wrong answer",
            Self::Tle => "too slow",
            Self::Rte => "a run-time error",
        };
        kinds.iter().map(name).collect::<Vec<_>>().join(" or ")
    }
}

impl Rule {
    fn covers(&self, case: &str) -> bool {
        self.cases.as_ref().is_none_or(|cases| cases.is_match(case))
    }

    fn unmet_by(&self, cases: &[CaseMark], score: f64) -> Option<String> {
        let cases = || cases.iter().filter(|case| self.covers(&case.name));
        let is_shown = |kinds: &&Vec<Kind>| cases().any(|case| kinds.contains(&Kind::of(case)));
        if let Some(required) = self.required.as_ref().filter(|kinds| !is_shown(kinds)) {
            return Some(format!("some case should be {}, and none is", Kind::list(required)));
        }
        let is_present = |words: &&String| cases().any(|case| case.staff_note.contains(*words));
        if let Some(words) = self.message.as_ref().filter(|words| !is_present(words)) {
            return Some(format!("no judge message says {}", quoted(words)));
        }
        let wanted = self.score.as_ref().filter(|_| self.cases.is_none())?;
        let end = |index: usize| wanted.get(index).unwrap_or(wanted).as_f64();
        let (least, most) = end(0).zip(end(1))?;
        let is_within = (least - 1e-6..=most + 1e-6).contains(&score);
        (!is_within).then(|| format!("it should score from {least} to {most}, and scores {score}"))
    }
}

impl Expectation {
    /// Whether the solution must be in time on this case, so that the limit must allow for it.
    pub fn bounds_time_limit(&self, case: &str) -> bool {
        let rules = || self.rules.iter().filter(|rule| rule.covers(case));
        let has = |word: &str| {
            let mut given = rules().filter_map(|rule| scalar(rule.use_for_time_limit.as_ref()?));
            given.any(|given| given == word)
        };
        let is_in_time = |kinds: &Vec<Kind>| !kinds.contains(&Kind::Tle);
        has("lower")
            || !has("false") && rules().any(|rule| rule.permitted.as_ref().is_some_and(is_in_time))
    }

    /// The first case whose verdict is not permitted, in words.
    pub fn forbidden_among(&self, cases: &[CaseMark]) -> Option<String> {
        cases.iter().find_map(|case| {
            let rules = self.rules.iter().filter(|rule| rule.covers(&case.name));
            let mut lists = rules.filter_map(|rule| rule.permitted.as_ref());
            let permitted = Kind::list(lists.find(|kinds| !kinds.contains(&Kind::of(case)))?);
            let (name, verdict) = (quoted(&case.name), case.verdict.name());
            let given = excerpt(format!("{} {}", case.message, case.staff_note).trim(), 300);
            Some(format!("the case {name} should be {permitted}, and is {verdict} ({given})"))
        })
    }

    /// Says how the results differ from the expectation, if they do.
    pub fn unmet_by(&self, cases: &[CaseMark], mark: &Mark) -> Option<String> {
        let (score, most) = (mark.score.unwrap_or_default(), mark.max_score);
        if self.is_partial && !(0.0 < score && score < most) {
            return Some(format!("it should score part of {most}, and scores {score}"));
        }
        let unmet = || self.rules.iter().find_map(|rule| rule.unmet_by(cases, score));
        self.forbidden_among(cases).or_else(unmet)
    }
}
