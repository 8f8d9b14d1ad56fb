//! JUnit XML: a suite for each submission. A failure is the student's, and an error is not.

use std::collections::HashSet;
use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::redact::has_failed;
use super::spool::Marks;
use super::text::{self, TEXT_LIMIT, number, verdict_words};
use crate::{CaseMark, GradeVerdict, Mark};

type Xml<'a> = Writer<&'a mut dyn Write>;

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

    /// Writes a `testsuites` or `testsuite` element with these counts.
    fn element(
        &self,
        xml: &mut Xml,
        tag: &str,
        name: &str,
        content: impl FnOnce(&mut Xml) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { tests, failures, errors, skipped, wall_ms } = *self;
        let counts = [tests, failures, errors, skipped].map(|count| count.to_string());
        let counts = ["tests", "failures", "errors", "skipped"].into_iter().zip(&counts);
        xml.create_element(tag)
            .with_attribute(("name", name))
            .with_attributes(counts.map(|(key, count)| (key, count.as_str())))
            .with_attribute(("time", &*seconds(wall_ms)))
            .write_inner_content(content)
            .map(drop)
    }
}

pub fn write(out: &mut dyn Write, title: &str, marks: Marks) -> io::Result<()> {
    let mut counts = Counts::default();
    for mark in marks.iter() {
        counts.add(&with_a_case(mark?));
    }
    let mut xml: Xml = Writer::new_with_indent(out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    counts.element(&mut xml, "testsuites", &text::name(title), |xml| {
        marks.iter().try_for_each(|mark| suite(xml, &with_a_case(mark?)))
    })?;
    writeln!(xml.into_inner())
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

fn suite(xml: &mut Xml, mark: &Mark) -> io::Result<()> {
    let (suite, mut counts) = (text::name(&mark.submission), Counts::default());
    counts.add(mark);
    counts.element(xml, "testsuite", &suite, |xml| {
        xml.create_element("properties").write_inner_content(|xml| {
            let score = mark.score.map(|score| ("score", score));
            for (name, points) in score.into_iter().chain([("max_score", mark.max_score)]) {
                let attributes = [("name", name), ("value", &number(points, 6))];
                xml.create_element("property").with_attributes(attributes).write_empty()?;
            }
            Ok(())
        })?;
        let mut taken = HashSet::new();
        for (place, case) in (1..).zip(&mark.cases) {
            let mut name = text::name(&case.name);
            // GitLab drops a case whose name it has seen.
            while !taken.insert(name.clone()) {
                name = format!("{name} ({place})");
            }
            let attributes =
                [("name", &*name), ("classname", &suite), ("time", &seconds(case.wall_ms))];
            let element = xml.create_element("testcase").with_attributes(attributes);
            match case.verdict {
                GradeVerdict::Accepted => element.write_empty()?,
                _ => element.write_inner_content(|xml| skip_or_failure(xml, case, mark))?,
            };
        }
        if !mark.message.is_empty() {
            let message = text::block(&mark.message, TEXT_LIMIT);
            xml.create_element("system-out").write_text_content(BytesText::new(&message))?;
        }
        Ok(())
    })
}

fn skip_or_failure(xml: &mut Xml, case: &CaseMark, mark: &Mark) -> io::Result<()> {
    if case.verdict == GradeVerdict::Skipped {
        let message = ("message", &*text::name(&case.message));
        return xml.create_element("skipped").with_attribute(message).write_empty().map(drop);
    }
    let verdict = mark.score.map(|_| case.verdict);
    let (tag, kind) = verdict.map_or(("error", mark.status.name()), |it| ("failure", it.name()));
    let message = text::name(case.message.lines().next().unwrap_or(verdict_words(verdict)));
    let details = text::case_feedback(case, TEXT_LIMIT);
    let details = BytesText::new(if details.is_empty() { &message } else { &details });
    let element = xml.create_element(tag).with_attributes([("type", kind), ("message", &message)]);
    element.write_text_content(details).map(drop)
}

fn seconds(ms: f64) -> String {
    format!("{:.3}", ms / 1000.0)
}
