//! `data/`: the cases, and the tree of groups that scores them.

mod settings;

use jaild_protocol::client::{Area, Files};
use jaild_protocol::name::MAX_DEPTH;
use jaild_protocol::text::quoted;
use jaild_protocol::units::format_size;
use jaild_protocol::{Job, OutputPolicy};

use self::settings::Settings;
use super::flags;
use super::limits::ProblemLimits;
use super::manifest::Manifest;
use super::package::Package;
use super::scoring::{Aggregate, Group, Item};
use super::yaml::package_error;
use crate::engine::{Case, ScoreRule};
use crate::files::unreadable;
use crate::marks::Weight;
use crate::validator::CaseData;
use crate::{Result, marks};

const MAX_CASES: usize = 10_000;
/// Leaves room in a job for the largest submission.
const MAX_CASE_FILES: usize = 1000;

#[derive(Debug)]
pub struct TestData {
    /// In the order of judging.
    pub cases: Vec<Case>,
    pub root: Group,
}

struct Reader<'a> {
    package: &'a Package,
    manifest: &'a Manifest,
    limits: &'a ProblemLimits,
    cases: Vec<Case>,
    /// The names of the groups that have been read completely.
    groups: Vec<String>,
    folders: usize,
}

impl TestData {
    pub fn read(package: &Package, manifest: &Manifest, limits: &ProblemLimits) -> Result<Self> {
        let (cases, groups) = (Vec::new(), Vec::new());
        let mut reader = Reader { package, manifest, limits, cases, groups, folders: 0 };
        let settings = Settings::default().of_folder(package, manifest, "data")?;
        let mut root = settings.group("", manifest)?;
        for name in ["sample", "secret"] {
            root.items.extend(reader.group(name, &settings)?.map(Item::Group));
        }
        let Reader { cases, groups, .. } = reader;
        if !groups.iter().any(|name| name == "secret") {
            return Err(package_error(
                "data/secret",
                "there is no case: add NAME.in with NAME.ans",
            ));
        }
        root.resolve_max_score(&cases);
        Ok(Self { cases, root })
    }
}

/// Whether any folder of `data/` is scored the legacy way. Then all are.
pub fn has_legacy_groups(package: &Package, manifest: &Manifest) -> Result<bool> {
    let mut folders = vec!["data".to_owned()];
    // `TestData::read` refuses a tree that has more.
    for _ in 0..=MAX_CASES {
        let Some(folder) = folders.pop() else { break };
        if Settings::are_legacy(package, manifest, &folder)? {
            return Ok(true);
        }
        let is_group = |name: &String| match folder.as_str() {
            "data" => ["sample", "secret"].iter().any(|it| name.eq_ignore_ascii_case(it)),
            _ => stem(name, ".files").is_none() && folder.split('/').count() <= MAX_DEPTH,
        };
        let place = package.path(&folder);
        let inner = package.list(&folder)?.into_iter().filter(is_group);
        folders
            .extend(inner.filter(|it| place.join(it).is_dir()).map(|it| format!("{folder}/{it}")));
    }
    Ok(false)
}

impl Reader<'_> {
    /// Reads a group. None if it has no case.
    fn group(&mut self, name: &str, parent: &Settings) -> Result<Option<Group>> {
        let (folder, first) = (format!("data/{name}"), self.cases.len());
        let settings = parent.of_folder(self.package, self.manifest, &folder)?;
        let mut group = settings.group(name, self.manifest)?;
        let is_known = |wanted: &&String| *wanted == "sample" || self.groups.contains(wanted);
        if let Some(wanted) = group.requires.iter().find(|wanted| !is_known(wanted)) {
            let what = format!("require_pass names {}, which is no earlier group", quoted(wanted));
            return Err(package_error(
                &folder,
                what + ": write `sample`, or one like `secret/easy`",
            ));
        }
        self.fill(&mut group, name, &settings)?;
        if group.items.is_empty() {
            return Ok(None);
        }
        if !self.manifest.has_legacy_groups && self.manifest.is_scoring && name != "sample" {
            self.share_points(&group, first)?;
        }
        self.groups.push(name.into());
        Ok(Some(group))
    }

    /// Adds what is in the folder `name` of `data/`.
    fn fill(&mut self, group: &mut Group, name: &str, settings: &Settings) -> Result<()> {
        self.folders += 1;
        let folder = format!("data/{name}");
        if name.split('/').count() > MAX_DEPTH || self.folders.max(self.cases.len()) > MAX_CASES {
            let what = format!("keep data/ within {MAX_CASES} cases and {MAX_DEPTH} levels");
            return Err(package_error(&folder, format!("there is too much: {what}")));
        }
        let (mut entries, place) = (self.package.list(&folder)?, self.package.path(&folder));
        entries.sort_by_key(|entry| stem(entry, ".in").unwrap_or(entry).to_owned());
        let has_settings = |entry| Settings::exist(self.package, &format!("{folder}/{entry}"));
        let has_groups =
            self.manifest.has_legacy_groups || name == "secret" && entries.iter().any(has_settings);
        for entry in &entries {
            let inner = format!("{name}/{entry}");
            if place.join(entry).is_dir() && stem(entry, ".files").is_none() {
                if has_groups {
                    group.items.extend(self.group(&inner, settings)?.map(Item::Group));
                } else {
                    let folder = format!("data/{inner}");
                    let settings = settings.of_folder(self.package, self.manifest, &folder)?;
                    self.fill(group, &inner, &settings)?;
                }
            } else if let Some(case) = stem(&inner, ".in") {
                group.items.push(Item::Case(self.cases.len()));
                self.cases.push(self.case(case, &group.name, settings)?);
            } else if let Some(case) = stem(&inner, ".ans") {
                if !self.package.path(&format!("data/{case}.in")).exists() {
                    let what = "it has no .in file beside it: add one, or remove this";
                    return Err(package_error(&format!("data/{inner}"), what));
                }
            }
        }
        Ok(())
    }

    fn case(&self, name: &str, group: &str, settings: &Settings) -> Result<Case> {
        let Self { package, manifest, .. } = self;
        let file = |ending: &str| format!("data/{name}.{ending}");
        if !package.path(&file("ans")).is_file() {
            return Err(package_error(&file("ans"), "this answer file is missing: add it"));
        }
        let settings = settings.of_case(package, manifest, &file("yaml"))?;
        let validator_arguments = settings.validator_arguments(manifest);
        let comparison =
            manifest.validators.is_empty().then(|| flags::comparison(&validator_arguments));
        let answer = package.data_file(&file("ans"))?;
        let size = answer.metadata().map_err(unreadable(&answer))?.len();
        if comparison.is_some() && size > self.limits.output() {
            let limit = format_size(self.limits.output());
            let what =
                format!("it is larger than the output limit of {limit}: raise limits.output");
            return Err(package_error(&file("ans"), what));
        }
        let is_sample = name.starts_with("sample/");
        let (score_rule, points, reject_score) = settings.scores(manifest, is_sample);
        let weight = Weight {
            name: name.into(),
            points,
            hidden: !settings.full_feedback.unwrap_or(is_sample),
            group: Some(marks::Group { name: group.into(), ..Default::default() }),
        };
        let mut job = Job::new(settings.args.unwrap_or_default().0);
        (job.limits, job.on_output_limit) = (self.limits.submission.clone(), OutputPolicy::Kill);
        let input = CaseData::Disk(package.data_file(&file("in"))?);
        let comparison = comparison.transpose().map_err(|why| package_error(&file("in"), why))?;
        Ok(Case {
            files: self.files(&file("files"))?,
            checker_args: validator_arguments,
            comparison: comparison.unwrap_or_default(),
            hint: settings.hint.or(package.text(&file("hint"))?),
            score_rule,
            reject_score,
            ..Case::new(weight, job, input, Some(CaseData::Disk(answer)))
        })
    }

    fn files(&self, folder: &str) -> Result<Files> {
        let mut files = Files::default();
        // Add entries one by one, since `add_path` follows a symlink only at the path it is given.
        for entry in self.package.list(folder)? {
            let path = self.package.path(folder).join(&entry);
            if let Some(skipped) = files.add_path(&path, &entry, Area::Work)?.first() {
                return Err(package_error(
                    folder,
                    format!("{skipped}: put a plain file in its place"),
                ));
            }
        }
        if files.specs().count() > MAX_CASE_FILES {
            return Err(package_error(folder, format!("too many files: keep to {MAX_CASE_FILES}")));
        }
        Ok(files)
    }

    /// In the 2025-09 format, a case's points follow from its group, whose cases start at `first`.
    fn share_points(&mut self, group: &Group, first: usize) -> Result<()> {
        let fail = |what: &str| Err(package_error(&format!("data/{}", group.name), what));
        let inner = group.items.iter().filter_map(Item::group);
        let bounds: Vec<_> = inner.map(|inner| inner.max_score).collect();
        if !bounds.is_empty() {
            let total: Option<f64> = bounds.iter().copied().sum();
            return match (group.max_score, total, group.aggregate) {
                _ if bounds.len() < group.items.len() => {
                    fail("it has both cases and groups: move the cases into a group")
                }
                (Some(_), None, Aggregate::Sum | Aggregate::Min) => {
                    fail("one of its groups has no max_score: give each group one")
                }
                (Some(most), Some(total), Aggregate::Sum) if total > most + 1e-6 => fail(&format!(
                    "its groups add up to {total}, above its max_score of {most}: change either"
                )),
                _ => Ok(()),
            };
        }
        let (score_rule, points) = match (group.aggregate, group.max_score) {
            (Aggregate::PassFail, None) => return fail("a pass-fail group needs a max_score"),
            (Aggregate::PassFail, _) => (ScoreRule::Fixed, 1.0),
            (_, None) => (ScoreRule::Unbounded(None), 1.0),
            (Aggregate::Sum, Some(most)) => (ScoreRule::AtMost, most / group.items.len() as f64),
            (_, Some(most)) => (ScoreRule::AtMost, most),
        };
        self.cases[first..]
            .iter_mut()
            .for_each(|case| (case.score_rule, case.weight.points) = (score_rule, points));
        Ok(())
    }
}

/// The name without an ending, which may be in any letter case.
fn stem<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let (stem, own) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    own.eq_ignore_ascii_case(ending).then_some(stem)
}
