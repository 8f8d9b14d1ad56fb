//! Parses a JUnit report. It was written in a student's jail, so it is untrusted.

use std::fmt;

use jaild_protocol::Verdict;
use jaild_protocol::text::{decode_file, excerpt};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::GradeVerdict;

pub const NO_TEST: &str = "lists no test";
pub const MAX_TESTS: usize = 2000;
const MAX_DEPTH: usize = 64;
const MAX_DETAILS: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Test {
    pub name: String,
    /// The instructor's file that has it, where a framework tells.
    pub file: String,
    pub status: Status,
    /// What stopped a test that did not finish.
    pub verdict: Option<Verdict>,
    pub details: String,
    /// Whether it ran apart from the hidden tests of its case.
    pub is_open: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Status {
    #[default]
    Passed,
    Skipped,
    Failed(String),
}

impl Test {
    /// Why the test did not pass.
    pub fn failure(&self) -> Option<&str> {
        match &self.status {
            Status::Passed => None,
            Status::Skipped => Some(SKIPPED),
            Status::Failed(why) => Some(why),
        }
    }

    pub fn grade_verdict(&self) -> GradeVerdict {
        match (self.failure(), self.verdict) {
            (None, _) => GradeVerdict::Accepted,
            (_, verdict) => verdict.map_or(GradeVerdict::WrongAnswer, GradeVerdict::Run),
        }
    }

    pub fn names(&self) -> (&str, &str) {
        (&self.name, &self.file)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed(_))
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.failure().unwrap_or("passed"))
    }
}

/// An error completes a sentence that starts "The report".
pub fn parse(bytes: &[u8]) -> Result<Vec<Test>, String> {
    let text = decode_file(bytes);
    // quick-xml expands no custom entities, and opens no files.
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let (mut tests, mut open): (Vec<Test>, Vec<Vec<u8>>) = Default::default();
    loop {
        let event = reader.read_event().map_err(|_| "is not well-formed XML")?;
        let is_in_test = open.last().is_some_and(|name| name == b"testcase");
        let is_in_failure = matches!(&open[..], [.., test, name]
            if test == b"testcase" && (name == b"failure" || name == b"error"));
        let piece = match event {
            Event::Start(tag) => {
                let name = tag.local_name().as_ref().to_vec();
                match (&name[..], tests.last_mut().filter(|_| is_in_test)) {
                    (b"testcase", _) => tests.push(test(&tag)),
                    (b"failure" | b"error", Some(test)) => {
                        let message = attribute(&tag, "message", 300);
                        test.status =
                            Status::Failed(message.unwrap_or_else(|| "The test failed.".into()));
                    }
                    (b"skipped", Some(test)) => test.status = Status::Skipped,
                    _ => {}
                }
                open.push(name);
                if tests.len() > MAX_TESTS || open.len() > MAX_DEPTH {
                    return Err(format!("has more than {MAX_TESTS} tests or {MAX_DEPTH} levels"));
                }
                continue;
            }
            Event::End(_) => {
                open.pop();
                continue;
            }
            Event::Eof if !open.is_empty() => return Err("is cut short".into()),
            Event::Eof if tests.is_empty() => return Err(NO_TEST.into()),
            Event::Eof => return Ok(tests),
            _ if !is_in_failure => continue,
            Event::Text(text) => String::from_utf8_lossy(&text).into_owned(),
            Event::CData(text) => String::from_utf8_lossy(&text).into_owned(),
            Event::GeneralRef(name) => unescaped(&[b"&", &*name, b";"].concat()),
            _ => continue,
        };
        if let Some(Test { details, .. }) = tests.last_mut() {
            details.extend(piece.chars().take(MAX_DETAILS.saturating_sub(details.len())));
        }
    }
}

const SKIPPED: &str = "The test was skipped.";

fn test(tag: &BytesStart) -> Test {
    let parts = ["classname", "name"].map(|key| attribute(tag, key, 100));
    let name = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
    // GoogleTest marks a disabled test only with this attribute.
    let is_disabled = attribute(tag, "status", 10).is_some_and(|status| status == "notrun");
    Test {
        name,
        status: if is_disabled { Status::Skipped } else { Status::Passed },
        ..Test::default()
    }
}

fn attribute(tag: &BytesStart, key: &str, limit: usize) -> Option<String> {
    let mut all = tag.attributes();
    // The search for repeated keys takes quadratic time.
    let mut all = all.with_checks(false).map_while(Result::ok);
    let value = unescaped(&all.find(|it| it.key.as_ref() == key.as_bytes())?.value);
    let words: Vec<_> = value.split_whitespace().take(limit).collect();
    (!words.is_empty()).then(|| excerpt(&words.join(" "), limit))
}

fn unescaped(raw: &[u8]) -> String {
    let raw = String::from_utf8_lossy(raw);
    unescape(&raw).map_or_else(|_| raw.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REPORT: &str = r#"<testsuite><testcase classname="A" name="é"/><testcase name="b">
        <failure message="1 &lt; 2">x &amp; <![CDATA[<y>]]></failure></testcase>
        <testcase name="c"><skipped/></testcase></testsuite>"#;

    #[test]
    fn reads_passes_failures_and_skips() {
        let tests = parse(REPORT.as_bytes()).unwrap();
        let seen: Vec<_> = tests.iter().map(|it| (&*it.name, it.failure())).collect();
        assert_eq!(seen, [("A.é", None), ("b", Some("1 < 2")), ("c", Some(SKIPPED))]);
        assert_eq!(tests[1].details, "x & <y>");
    }

    #[test]
    fn entities_stay_text_and_depth_is_bounded() {
        let entity = br#"<!DOCTYPE a [<!ENTITY e "long">]><testcase name="&e;"/>"#;
        assert_eq!(parse(entity).unwrap()[0].name, "&e;");
        assert!(parse("<a>".repeat(100_000).as_bytes()).unwrap_err().contains("levels"));
    }

    proptest! {
        #[test]
        fn a_report_that_is_cut_anywhere_is_refused(end in 0..REPORT.len()) {
            prop_assert!(parse(&REPORT.as_bytes()[..end]).is_err());
        }
    }
}
