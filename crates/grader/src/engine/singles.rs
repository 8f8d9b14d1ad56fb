//! Points and visibility for single tests of a report.

use jaild_toolchain::source::{extension, split_folder};

use super::pattern::matches;

/// The settings of the tests that a pattern matches. Later ones override earlier ones.
#[derive(Debug, Clone)]
pub struct Single {
    /// What follows the case's name and its slash.
    pub pattern: String,
    pub points: Option<f64>,
    pub hidden: Option<bool>,
}

/// A test's name, and its file or the empty text.
pub type TestName<'a> = (&'a str, &'a str);

impl Single {
    /// The words that a test's file must have, in lower case, if the test is to match.
    pub fn words(&self) -> Vec<String> {
        let words =
            self.pattern.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words.map(str::to_lowercase).collect()
    }

    pub fn matches(&self, (name, file): TestName) -> bool {
        // A function's name also stands for its runs with parameters.
        let names = [name, name.split(['[', '(']).next().unwrap_or(name)];
        names.into_iter().any(|name| matches(&self.pattern, name)) || self.names_file(file)
    }

    /// Whether the pattern is the path of this file, or its own name.
    pub fn names_file(&self, file: &str) -> bool {
        !file.is_empty()
            && extension(&self.pattern) == extension(file)
            && [file, split_folder(file).1].iter().any(|name| matches(&self.pattern, name))
    }
}

pub fn own_points(singles: &[Single], test: TestName) -> Option<f64> {
    singles.iter().rev().filter(|single| single.matches(test)).find_map(|single| single.points)
}

pub fn is_hidden(singles: &[Single], test: TestName) -> Option<bool> {
    singles.iter().rev().filter(|single| single.matches(test)).find_map(|single| single.hidden)
}

/// Shares out `total`. Tests without points of their own get equal parts of what is left.
pub fn shares(total: f64, own: &[Option<f64>]) -> Vec<f64> {
    let (taken, others) =
        (own.iter().flatten().sum::<f64>(), own.iter().filter(|it| it.is_none()).count());
    // Without a reference solution the list is the student's, so it may not add up.
    let scale = if taken > total || others == 0 && taken > 0.0 { total / taken } else { 1.0 };
    let share = (total - taken).max(0.0) / others as f64;
    own.iter().map(|points| points.map_or(share, |points| points * scale)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_shares_make_the_total(total in 0.0..50.0, own in prop::collection::vec(prop::option::of(0.1..9.0), 1..9)) {
            prop_assert!((shares(total, &own).iter().sum::<f64>() - total).abs() < 1e-9);
        }
    }
}
