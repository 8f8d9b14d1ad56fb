//! The summaries that test frameworks print.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::regex;

/// What each framework prints after a run with no failure. The capture group is the number of
/// passed tests. A match without a group counts as one.
const SUMMARIES: [(&str, &str); 17] = [
    ("unittest", r"^Ran (\d+) tests? in .*\n\s*OK"),
    ("pytest", r"^(?:=+ )?(\d+) passed\b.* in \d"),
    ("doctest", r"^(\d+) passed(?: and 0 failed)?\.$"),
    ("GoogleTest", r"^\[  PASSED  \] (\d+) tests?"),
    ("Catch2", r"^All tests passed \(\d+ assertions? in (\d+) test cases?\)"),
    ("doctest for C++", r"^\[doctest\] test cases: +\d+ \| +(\d+) passed"),
    ("Check", r"^100%: Checks: (\d+)"),
    ("Unity", r"^(\d+) Tests 0 Failures"),
    ("JUnit 4 or PHPUnit", r"^OK \((\d+) tests?[,)]"),
    ("JUnit 5", r"^\[ +(\d+) tests successful"),
    ("Maven", r"Tests run: (\d+), Failures: 0, Errors: 0, Skipped: \d+$"),
    ("cargo test", r"^test result: ok\. (\d+) passed"),
    ("go test", r"PASS\n(?:\n|ok  \t|coverage)"),
    ("node --test", r"^(?:#|ℹ) pass (\d+)"),
    ("Jest or Vitest", r"^ *Tests:? +(?:\d+ skipped, )?(\d+) passed"),
    ("Mocha", r"^ *(\d+) passing"),
    ("Minitest or RSpec", r"^(\d+) (?:runs|tests|examples?)(?:, \d+ assertions)?, 0 failures"),
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    SUMMARIES.iter().map(|(_, pattern)| regex(&format!("(?m){pattern}"))).collect()
});
static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*m|\r"));
static SKIPPED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?:=+ )?\d+ passed, (\d+) skipped|^OK \(skipped=(\d+)"));
/// All that pytest prints of a pass under `-qq`.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^[.sxX]+ *\[100%\]$"));

/// The number of passed tests for each framework that has any, by its place in the table.
pub fn counts(printed: &str) -> Vec<(usize, u64)> {
    let all = (0..SUMMARIES.len()).map(|kind| (kind, passed(kind, printed)));
    all.filter(|(_, count)| *count > 0).collect()
}

/// The tests that pytest or unittest skipped. A student's code can raise a skip there.
pub fn skipped(printed: &str) -> u64 {
    let count = |found: regex_lite::Captures| found.get(1).or(found.get(2))?.as_str().parse().ok();
    SKIPPED.captures_iter(printed).filter_map(count).fold(0, u64::saturating_add)
}

pub fn has_progress(printed: &str) -> bool {
    PROGRESS.is_match(printed)
}

pub fn passed(kind: usize, printed: &str) -> u64 {
    let count =
        |found: regex_lite::Captures| found.get(1).map_or(Some(1), |it| it.as_str().parse().ok());
    let ran = PATTERNS[kind].captures_iter(printed).filter_map(count).fold(0, u64::saturating_add);
    // unittest counts a skipped test as run.
    ran.saturating_sub(if SUMMARIES[kind].0 == "unittest" { skipped(printed) } else { 0 })
}

/// Strips colours and carriage returns.
pub fn plain(printed: &str) -> String {
    COLOUR.replace_all(printed, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(printed: &str) -> u64 {
        (0..SUMMARIES.len()).map(|kind| passed(kind, &plain(printed))).sum()
    }

    #[test]
    fn a_summary_gives_the_number_of_passed_tests() {
        for printed in [
            "Ran 3 tests in 0.001s\n\nOK\n",
            "Ran 5 tests in 0.001s\n\nOK (skipped=2)\n",
            "\x1b[32m===== 3 passed, 1 warning in 0.01s =====\x1b[0m",
            "[  PASSED  ] 3 tests.",
            "All tests passed (9 assertions in 3 test cases)",
            "OK (3 tests)",
            "[         3 tests successful      ]",
            "test result: ok. 1 passed; 0 failed\ntest result: ok. 2 passed; 0 failed",
            "Tests:       3 passed, 3 total",
            "3 runs, 5 assertions, 0 failures, 0 errors",
            "3 examples, 0 failures",
        ] {
            assert_eq!(total(printed), 3, "{printed}");
        }
    }

    #[test]
    fn a_failure_or_no_test_is_no_pass() {
        for printed in [
            "Ran 3 tests in 0.001s\n\nFAILED (failures=1)\n",
            "Ran 0 tests in 0.000s\n\nOK\n",
            "=== 1 failed, 2 passed in 0.01s ===",
            "3 examples, 1 failure",
        ] {
            assert_eq!(total(printed), 0, "{printed}");
        }
    }
}
