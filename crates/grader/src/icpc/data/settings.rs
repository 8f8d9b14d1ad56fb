//! `testdata.yaml`, `test_group.yaml` and a case's own `NAME.yaml`.

use jaild_protocol::text::quoted;
use serde::Deserialize;

use crate::engine::ScoreRule;
use crate::icpc::manifest::{Manifest, unsupported};
use crate::icpc::package::Package;
use crate::icpc::scoring::{Aggregate, Group, Passes};
use crate::icpc::yaml::{self, Number, Words, package_error};
use crate::{Result, Ungradable};

const FILES: [&str; 2] = ["test_group.yaml", "testdata.yaml"];
const LEGACY_GROUP_KEYS: &str = "on_reject grading grader_flags accept_score reject_score range";
const LEGACY_KEYS: &str = "input_validator_flags output_validator_flags";
const SHARED_KEYS: &str = "args output_validator_args output_validator_flags input_validator_args \
                           input_validator_flags input_visualizer_args output_visualizer_args \
                           full_feedback description";
const GROUP_KEYS: &str = "max_score score_aggregation require_pass";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(expecting = "keys and values")]
pub struct Settings {
    pub args: Option<Words>,
    pub full_feedback: Option<bool>,
    pub hint: Option<String>,
    #[serde(alias = "output_validator_flags")]
    output_validator_args: Option<Words>,
    on_reject: Option<String>,
    grading: Option<String>,
    grader_flags: Option<Words>,
    accept_score: Option<Number>,
    reject_score: Option<Number>,
    range: Option<Words>,
    max_score: Option<String>,
    score_aggregation: Option<String>,
    require_pass: Option<Words>,
    /// The nearest file that these settings come from.
    #[serde(skip)]
    file: String,
    /// A `range` here or above has a finite top.
    #[serde(skip)]
    is_bounded: bool,
}

impl Settings {
    pub fn exist(package: &Package, folder: &str) -> bool {
        FILES.iter().any(|file| package.path(&format!("{folder}/{file}")).is_file())
    }

    /// Whether the settings that count in `folder` score it the legacy way.
    pub fn are_legacy(package: &Package, manifest: &Manifest, folder: &str) -> Result<bool> {
        let [current, legacy] = FILES.map(|file| format!("{folder}/{file}"));
        if package.path(&current).is_file() {
            return Ok(false);
        }
        let text = manifest.constants.fill(&package.text(&legacy)?.unwrap_or_default());
        Ok(yaml::keys(&legacy, &text)?.any(|key| LEGACY_GROUP_KEYS.split(' ').any(|it| it == key)))
    }

    /// The settings of a subfolder, which inherits from these.
    pub fn of_folder(&self, package: &Package, manifest: &Manifest, folder: &str) -> Result<Self> {
        let [current, legacy] = FILES.map(|file| format!("{folder}/{file}"));
        match (package.path(&current).is_file(), manifest.is_legacy) {
            (true, true) => Err(package_error(
                &current,
                "a legacy package calls this file testdata.yaml: rename it, or put \
                 `problem_format_version: 2025-09` in problem.yaml",
            )),
            (false, true) => {
                self.below(package, manifest, &legacy, &[LEGACY_GROUP_KEYS, LEGACY_KEYS])
            }
            (is_current, false) => {
                let file = if is_current { current } else { legacy };
                if !manifest.has_legacy_groups {
                    return self.below(package, manifest, &file, &[SHARED_KEYS, GROUP_KEYS]);
                }
                let keys = [SHARED_KEYS, GROUP_KEYS, LEGACY_GROUP_KEYS];
                let own = self.below(package, manifest, &file, &keys)?;
                own.refuse_current_scores().map(|()| own)
            }
        }
    }

    fn refuse_current_scores(&self) -> Result<()> {
        let given = [&self.max_score, &self.score_aggregation].iter().any(|key| key.is_some());
        if !given && self.require_pass.is_none() {
            return Ok(());
        }
        let [current, legacy] = [GROUP_KEYS, LEGACY_GROUP_KEYS].map(|keys| keys.replace(' ', ", "));
        let what = format!(
            "the package is scored both by the new keys ({current}) and by the legacy ones \
             ({legacy}): keep one kind"
        );
        Err(package_error(&self.file, what))
    }

    pub fn of_case(&self, package: &Package, manifest: &Manifest, file: &str) -> Result<Self> {
        if manifest.is_legacy {
            return Ok(self.clone());
        }
        self.below(package, manifest, file, &[SHARED_KEYS, "hint"])
    }

    fn below(
        &self,
        package: &Package,
        manifest: &Manifest,
        file: &str,
        keys: &[&str],
    ) -> Result<Self> {
        let text = package.text(file)?.map(|text| manifest.constants.fill(&text));
        let parent = self.clone();
        let own = match text {
            Some(text) => {
                yaml::check_keys(file, &text, keys)?;
                Self { file: file.into(), ..yaml::parse(file, &text)? }
            }
            None => Self { file: parent.file, ..Self::default() },
        };
        Ok(Self {
            is_bounded: parent.is_bounded || own.top_of_range()?.is_some(),
            args: own.args.or(parent.args),
            full_feedback: own.full_feedback.or(parent.full_feedback),
            output_validator_args: own.output_validator_args.or(parent.output_validator_args),
            on_reject: own.on_reject.or(parent.on_reject),
            grader_flags: own.grader_flags.or(parent.grader_flags),
            accept_score: own.accept_score.or(parent.accept_score),
            reject_score: own.reject_score.or(parent.reject_score),
            ..own
        })
    }

    pub fn validator_arguments(&self, manifest: &Manifest) -> Vec<String> {
        let own = self.output_validator_args.iter().flat_map(|words| &words.0);
        manifest.validator_flags.iter().chain(own).cloned().collect()
    }

    /// A case's score rule, its points when accepted, and its score when rejected.
    pub fn scores(&self, manifest: &Manifest, is_sample: bool) -> (ScoreRule, f64, f64) {
        if !(manifest.has_legacy_groups && manifest.is_scoring) {
            return (ScoreRule::Fixed, if is_sample { 0.0 } else { 1.0 }, 0.0);
        }
        let points = self.accept_score.map_or(1.0, |score| score.0);
        // A draft need not say whether its validator gives scores.
        let may_score = manifest.is_draft && !manifest.validators.is_empty();
        let (score_rule, points) = if manifest.validator_scores || may_score && self.is_bounded {
            (ScoreRule::Unbounded(Some(points)), 1.0)
        } else {
            (if may_score { ScoreRule::AtMost } else { ScoreRule::Fixed }, points)
        };
        (score_rule, points, self.reject_score.map_or(0.0, |score| score.0))
    }

    /// A group with no items yet. The root's name is empty.
    pub fn group(&self, name: &str, manifest: &Manifest) -> Result<Group> {
        let mut group = Group { name: name.into(), stops: true, ..Group::default() };
        if manifest.has_legacy_groups {
            self.apply_legacy(&mut group)?;
        } else if manifest.is_scoring {
            self.apply_current(&mut group)?;
        } else if self.max_score.is_some() || self.score_aggregation.is_some() {
            let what =
                "it gives scores in a pass-fail problem: put `type: scoring` in problem.yaml";
            return Err(package_error(&self.file, what));
        }
        if !manifest.is_scoring {
            (group.aggregate, group.max_score) = match name {
                "" => (Aggregate::PassFail, Some(1.0)),
                _ => (Aggregate::Sum, None),
            };
        }
        Ok(group)
    }

    fn apply_legacy(&self, group: &mut Group) -> Result<()> {
        if self.choice("grading", &self.grading, &[("default", false), ("custom", true)])?
            == Some(true)
        {
            return Err(unsupported(&self.file, "custom graders"));
        }
        let stops =
            self.choice("on_reject", &self.on_reject, &[("break", true), ("continue", false)])?;
        group.stops = stops.unwrap_or(true);
        let mut any_will_do = false;
        for flag in self.grader_flags.iter().flat_map(Words::lowercase) {
            match flag.as_str() {
                "worst_error" | "first_error" => group.passes = Passes::WithAll,
                "always_accept" => group.passes = Passes::Always,
                "accept_if_any_accepted" => any_will_do = true,
                "ignore_sample" => group.ignores_sample = group.name.is_empty(),
                "sum" => group.aggregate = Aggregate::Sum,
                "avg" => group.aggregate = Aggregate::Average,
                "min" => group.aggregate = Aggregate::Min,
                "max" => group.aggregate = Aggregate::Max,
                _ => {
                    let known = "sum, avg, min, max, worst_error, first_error, always_accept, \
                                 accept_if_any_accepted, ignore_sample";
                    return Err(self.unknown("grader flag", &flag, known));
                }
            }
        }
        if any_will_do && group.passes == Passes::WithAll {
            group.passes = Passes::WithAny;
        }
        group.max_score = self.top_of_range()?;
        Ok(())
    }

    fn top_of_range(&self) -> Result<Option<f64>> {
        let Some(Words(range)) = &self.range else { return Ok(None) };
        let ends: Result<Vec<f64>, _> = range.iter().map(|end| end.parse()).collect();
        let Ok([_, most]) = ends.as_deref() else {
            return Err(package_error(&self.file, "range needs two numbers: write `range: 0 100`"));
        };
        Ok(Some(*most).filter(|most| most.is_finite()))
    }

    fn apply_current(&self, group: &mut Group) -> Result<()> {
        if group.name.is_empty() || group.name == "sample" {
            (group.stops, group.ignores_sample) = (false, true);
            return Ok(());
        }
        let is_secret = group.name == "secret";
        let ways =
            [("pass-fail", Aggregate::PassFail), ("sum", Aggregate::Sum), ("min", Aggregate::Min)];
        let usual = if is_secret { Aggregate::Sum } else { Aggregate::PassFail };
        group.aggregate =
            self.choice("score_aggregation", &self.score_aggregation, &ways)?.unwrap_or(usual);
        group.stops = group.aggregate == Aggregate::PassFail;
        group.requires = self.require_pass.clone().unwrap_or_default().0;
        group.max_score = match &self.max_score {
            None => is_secret.then_some(100.0),
            Some(word) if word.eq_ignore_ascii_case("unbounded") => None,
            Some(word) => match Number::try_from(word.clone()) {
                Ok(Number(most)) if most >= 0.0 => Some(most),
                _ => return Err(self.unknown("max_score", word, "0 or more, and unbounded")),
            },
        };
        Ok(())
    }

    fn choice<T: Copy>(
        &self,
        key: &str,
        raw: &Option<String>,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(word) = raw else { return Ok(None) };
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        found.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let known: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.unknown(key, word, &known.join(", "))
        })
    }

    fn unknown(&self, what: &str, word: &str, known: &str) -> Ungradable {
        package_error(&self.file, format!("unknown {what} {}: choose from {known}", quoted(word)))
    }
}
