//! JUnit XML: a suite for each submission. A failure is the student's, and an error is not.

use std::collections::HashSet;
use std::io::{self, Write};

use super::redact::has_failed;
use super::spool::Marks;
use super::text::{self, TEXT_LIMIT, markup, markup_line, number, verdict_words};
use crate::{CaseMark, GradeVerdict, Mark};

#[derive(Default)]
struct Counts {
    tests: usize,
    failures: usize,
    errors: usize,
    skipped: usize,
    wall_ms: f64,
}

impl Counts {
    fn add(&mut self, mark: &Mark) {
        for case in &mark.cases {
            self.tests += 1;
            self.wall_ms += case.wall_ms;
            self.skipped += usize::from(case.verdict == GradeVerdict::Skipped);
            let failed = if mark.score.is_some() { &mut self.failures } else { &mut self.errors };
            *failed += usize::from(has_failed(case));
        }
    }

    fn attributes(&self) -> String {
        let Self { tests, failures, errors, skipped, wall_ms } = self;
        let time = wall_ms / 1000.0;
        format!(
            r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#
        )
    }
}

pub fn write(out: &mut dyn Write, title: &str, marks: Marks) -> io::Result<()> {
    let mut counts = Counts::default();
    for mark in marks.iter() {
        counts.add(&with_a_case(mark?));
    }
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="{}" {}>"#, markup_line(title), counts.attributes())?;
    marks.iter().try_for_each(|mark| suite(out, &with_a_case(mark?)))?;
    writeln!(out, "</testsuites>")
}

/// A suite with no cases would look like a pass, so the whole submission stands in as one.
fn with_a_case(mut mark: Mark) -> Mark {
    if mark.cases.is_empty() || mark.score.is_none() {
        let verdict = mark.verdict.unwrap_or(GradeVerdict::Invalid);
        let message = std::mem::take(&mut mark.message);
        mark.cases = vec![CaseMark::new("submission", mark.max_score, verdict, message)];
    }
    mark
}

fn suite(out: &mut dyn Write, mark: &Mark) -> io::Result<()> {
    let (suite, mut counts) = (markup_line(&mark.submission), Counts::default());
    counts.add(mark);
    writeln!(out, "  <testsuite name=\"{suite}\" {}>\n    <properties>", counts.attributes())?;
    for (name, points) in [("score", mark.score), ("max_score", Some(mark.max_score))] {
        if let Some(points) = points {
            writeln!(out, r#"      <property name="{name}" value="{}"/>"#, number(points, 6))?;
        }
    }
    writeln!(out, "    </properties>")?;
    let mut taken = HashSet::new();
    for (place, case) in (1..).zip(&mark.cases) {
        let mut name = markup_line(&case.name);
        // GitLab drops a case whose name it has seen.
        while !taken.insert(name.clone()) {
            name = format!("{name} ({place})");
        }
        let time = case.wall_ms / 1000.0;
        write!(out, r#"    <testcase name="{name}" classname="{suite}" time="{time:.3}">"#)?;
        if case.verdict == GradeVerdict::Skipped {
            write!(out, r#"<skipped message="{}"/>"#, markup_line(&case.message))?;
        } else if has_failed(case) {
            failure(out, case, mark)?;
        }
        writeln!(out, "</testcase>")?;
    }
    if !mark.message.is_empty() {
        writeln!(out, "    <system-out>{}</system-out>", text::markup_block(&mark.message))?;
    }
    writeln!(out, "  </testsuite>")
}

fn failure(out: &mut dyn Write, case: &CaseMark, mark: &Mark) -> io::Result<()> {
    let verdict = mark.score.map(|_| case.verdict);
    let (element, kind) = verdict.map_or(("error", mark.status.name()), |v| ("failure", v.name()));
    let message = markup_line(case.message.lines().next().unwrap_or(verdict_words(verdict)));
    let details = markup(&text::case_feedback(case, TEXT_LIMIT));
    let details = if details.is_empty() { &message } else { &details };
    write!(out, r#"<{element} type="{kind}" message="{message}">{details}</{element}>"#)
}
