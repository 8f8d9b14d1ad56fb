//! Escapes students' text, and holds the wording that several formats share.

pub mod parts;

use std::io::{self, Write};

use jaild_protocol::Verdict;
use serde::Serialize;

use self::parts::{Listing, Part, Row, parts};
use crate::marks::LEFT_OUT;
use crate::{CaseMark, GradeStatus, GradeVerdict, Mark};

/// How many characters of one name, and of one message or output, a report shows.
const NAME_LIMIT: usize = 300;
pub const TEXT_LIMIT: usize = 20_000;

/// Whether `c` controls a terminal, reverses text, is invisible, or is forbidden in XML.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn escaped(text: &str, limit: usize, kept: &[char]) -> String {
    let mut out = String::new();
    let mut chars = text.chars();
    for c in chars.by_ref().take(limit) {
        if is_unsafe(c) && !kept.contains(&c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    if chars.next().is_some() {
        out.push_str("...");
    }
    out
}

/// At most `limit` characters on one line, with unsafe characters escaped.
pub fn line(text: &str, limit: usize) -> String {
    escaped(text, limit, &[])
}

/// A name as every report shows it.
pub fn name(text: &str) -> String {
    line(text, NAME_LIMIT)
}

/// Like [`line`], but line ends and tabs stay.
pub fn block(text: &str, limit: usize) -> String {
    escaped(text.replace("\r\n", "\n").trim_end_matches('\n'), limit, &['\n', '\t'])
}

/// JSON on one line, with unsafe characters as `\u` escapes.
pub fn to_json(value: &impl Serialize) -> io::Result<String> {
    let (json, mut safe, mut copied) = (serde_json::to_string(value)?, String::new(), 0);
    for (at, c) in json.char_indices().filter(|(_, c)| is_unsafe(*c)) {
        safe += &format!("{}\\u{:04x}", &json[copied..at], u32::from(c));
        copied = at + c.len_utf8();
    }
    Ok(safe + &json[copied..])
}

pub fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", to_json(value)?)
}

/// Rounded, and with no needless zeros.
pub fn number(value: f64, places: i32) -> String {
    let scale = 10f64.powi(places);
    ((value * scale).round() / scale + 0.0).to_string()
}

/// As in `1.5/2`. An ungradable submission has a dash.
pub fn out_of(score: Option<f64>, max_score: f64) -> String {
    score.map_or("-".into(), |score| format!("{}/{}", number(score, 2), number(max_score, 2)))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn verdict_words(verdict: Option<GradeVerdict>) -> &'static str {
    match verdict {
        None => "ungradable",
        Some(GradeVerdict::WrongAnswer) => "wrong answer",
        Some(GradeVerdict::Run(Verdict::Exit)) => "runtime error",
        Some(GradeVerdict::Run(Verdict::Signal)) => "crashed",
        Some(GradeVerdict::Run(Verdict::WallTime | Verdict::CpuTime)) => "time limit",
        Some(GradeVerdict::Run(Verdict::Memory)) => "memory limit",
        Some(GradeVerdict::Run(Verdict::Pids)) => "process limit",
        Some(GradeVerdict::Run(Verdict::Disk)) => "disk limit",
        Some(GradeVerdict::Run(Verdict::Output)) => "output limit",
        Some(GradeVerdict::Run(Verdict::Input)) => "out of input",
        Some(GradeVerdict::Run(Verdict::Denied)) => "forbidden call",
        Some(GradeVerdict::Run(Verdict::Compile)) => "compile error",
        Some(other) => other.name(),
    }
}

/// A submission's verdict, or why it has none.
pub fn outcome_words(mark: &Mark) -> &'static str {
    if mark.status == GradeStatus::NeedsReview {
        "needs review"
    } else {
        verdict_words(mark.verdict)
    }
}

/// The student and their id where an LMS gave them, and else the submission's name.
pub fn who(mark: &Mark) -> String {
    match (&mark.student_name, &mark.student_id) {
        (Some(name), Some(id)) if name != id => format!("{name} ({id})"),
        _ => mark.submission.clone(),
    }
}

/// The first thing that went wrong.
pub fn first_problem(mark: &Mark) -> String {
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    match mark.cases.iter().find(|case| !case.is_accepted()) {
        Some(case) if case.message.is_empty() => case.name.clone(),
        Some(case) => format!("{}: {}", case.name, first_line(&case.message)),
        None if mark.message.starts_with(LEFT_OUT) => String::new(),
        None => first_line(&mark.message),
    }
}

/// All that is known of a case, as harmless plain text. Each part is cut at `limit` characters.
pub fn case_feedback(case: &CaseMark, limit: usize) -> String {
    let mut shown = vec![block(&case.message, limit)];
    let mut add = |heading: &str, text: &str| {
        shown.push(format!("{}:\n{}", name(heading), block(text, limit)));
    };
    for part in parts(case) {
        match part {
            Part::Text(heading, text) => add(heading, text),
            Part::Input(input) => add(&input.heading, &numbered(&input)),
            Part::Outputs(both) => both.iter().for_each(|it| add(&it.heading, &numbered(it))),
        }
    }
    shown.retain(|part| !part.is_empty());
    shown.join("\n")
}

fn numbered(listing: &Listing) -> String {
    let width = listing.rows.iter().filter_map(|row| row.number).max().unwrap_or(0);
    let width = width.to_string().len().max(3);
    let row = |Row { number, text, differs }: &Row| {
        let pointer = if *differs { '>' } else { ' ' };
        match number {
            Some(number) => format!("{pointer} {number:>width$} | {text}\n"),
            None => format!("{pointer} {:width$} ({text})\n", ""),
        }
    };
    listing.rows.iter().map(row).collect()
}
