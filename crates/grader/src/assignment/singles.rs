//! The `[[case]]` tables that name single tests of a report, and the points that follow from them.

use jaild_protocol::text::quoted;
use toml::Spanned;

use super::manifest::{Manifest, RawCase, SpannedStr};
use crate::engine::harness::gradescope::FullScore;
use crate::engine::pattern::matches;
use crate::engine::singles::{Single, own_points};
use crate::engine::{Report, Suite};
use crate::marks::rounded;
use crate::{Jails, Result};

/// The pattern for tests in `name`, if that starts with the case's name and a slash.
pub fn pattern_in<'a>(name: &'a str, case: &str) -> Option<&'a str> {
    let mut splits = name.match_indices('/').map(|(at, _)| (&name[..at], &name[at + 1..]));
    splits.find(|(head, _)| matches(head, case)).map(|(_, pattern)| pattern)
}

pub fn single(
    manifest: &Manifest,
    table: &Spanned<RawCase>,
    pattern: &str,
) -> Result<Spanned<Single>> {
    let keys = table.get_ref();
    let span = keys.name.as_ref().map_or(table.span(), SpannedStr::span);
    let (points, hidden) = (keys.points.map(|points| points.0), keys.hidden);
    let single = Spanned::new(span, Single { pattern: pattern.into(), points, hidden });
    let others = RawCase { name: None, points: None, hidden: None, ..keys.clone() };
    if others != RawCase::default() {
        let cause = "a single test takes only `points` and `hidden`: give other keys to its case";
        return Err(manifest.error(&single, cause));
    }
    Ok(single)
}

/// What the manifest says of a case that reports its tests.
pub struct Stated {
    pub name: Option<SpannedStr>,
    pub has_points: bool,
    pub singles: Vec<Spanned<Single>>,
}

/// Checks the names of single tests, and works out the points of a case that states none.
pub fn settle(
    manifest: &Manifest,
    suite: &mut Suite,
    index: usize,
    stated: &Stated,
    jails: &Jails,
) -> Result<()> {
    let unknown_points = |why: String| {
        let cause = format!(
            "give this case its `points`, or add a reference solution that shows them. {why}"
        );
        manifest.error_near(stated.name.as_ref(), cause.trim_end())
    };
    if let Some(Report::Results(_)) = suite.cases[index].report {
        let full_score = suite.full_score(index, jails)?;
        let case = &mut suite.cases[index];
        case.full_score = match full_score {
            Ok(score) if !suite.references.is_empty() => FullScore::Known(score),
            Ok(score) if stated.has_points => FullScore::Guessed(score),
            Ok(score) => FullScore::GuessedPoints(score),
            Err(_) => FullScore::Unknown,
        };
        if !stated.has_points {
            case.weight.points = full_score.map_err(unknown_points)?;
        }
        return Ok(());
    }
    if stated.singles.is_empty() {
        return Ok(());
    }
    let weighted = stated.singles.iter().find(|single| single.get_ref().points.is_some());
    let tests = match suite.list_tests(index, jails)? {
        Ok(tests) => tests,
        Err(why) if weighted.is_some() && !stated.has_points => return Err(unknown_points(why)),
        Err(_) => return check_words(manifest, suite, index, stated),
    };
    for single in &stated.singles {
        if !tests.iter().any(|test| single.get_ref().matches(test.names())) {
            let some =
                Vec::from_iter(tests.iter().take(5).map(|test| quoted(&test.name))).join(", ");
            let pattern = quoted(&single.get_ref().pattern);
            let cause = format!("no test is named {pattern}: the names are like {some}");
            return Err(manifest.error(single, cause));
        }
    }
    let (Some(weighted), case) = (weighted, &mut suite.cases[index]) else { return Ok(()) };
    let own = Vec::from_iter(tests.iter().map(|test| own_points(&case.singles, test.names())));
    let (taken, total) = (rounded(own.iter().flatten().sum()), rounded(case.weight.points));
    if !stated.has_points {
        case.weight.points = own.iter().map(|points| points.unwrap_or(1.0)).sum();
    } else if taken > total || taken < total && !own.contains(&None) {
        return Err(manifest.error(weighted, mismatch(taken, total)));
    }
    Ok(())
}

fn mismatch(taken: f64, total: f64) -> String {
    format!(
        "single tests have {taken} points, but their case has {total} in all: change one, or leave out the case's"
    )
}

/// Without a list of the tests, each word of a name must at least be in the instructor's files.
fn check_words(manifest: &Manifest, suite: &Suite, index: usize, stated: &Stated) -> Result<()> {
    let total = suite.cases[index].weight.points;
    for single in &stated.singles {
        let Single { pattern, points, .. } = single.get_ref();
        if let Some(word) =
            single.get_ref().words().iter().find(|word| suite.recipe.harness.lacks_text(word))
        {
            let cause = format!(
                "no test is named {}: no file of yours has {}",
                quoted(pattern),
                quoted(word)
            );
            return Err(manifest.error(single, cause));
        }
        if let Some(points) = points.filter(|points| *points > total) {
            return Err(manifest.error(single, mismatch(points, total)));
        }
    }
    Ok(())
}
