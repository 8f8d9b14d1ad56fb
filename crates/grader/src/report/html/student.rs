//! One submission on the page: its row, its cases and their differences.

use std::io::{self, Write};

use crate::report::summary::fraction;
use crate::report::text::{
    first_problem, markup_block, markup_line, number, out_of, outcome_words, verdict_words, who,
};
use crate::{CaseMark, Difference, GradeVerdict, Mark};

/// With more cases than this, a row shows a bar in place of a square for each.
const SQUARES: usize = 24;

/// A row of the class's list, which opens on its cases. `filters` are those that keep it.
pub fn row(out: &mut dyn Write, mark: &Mark, filters: &str) -> io::Result<()> {
    let rank = fraction(mark).map_or(-1, |share| (share * 1e4) as i32);
    let (kind, name) = (kind(mark.verdict), markup_line(&who(mark)));
    writeln!(
        out,
        r#"<details class="student {kind} {filters}" style="--rank:{rank}"><summary><bdi class="name" title="{name}">{name}</bdi><span class="score">{}</span>{}{}<bdi class="note">{}</bdi></summary><div class="cases">"#,
        out_of(mark.score, mark.max_score),
        strip(mark),
        badge(mark.verdict, outcome_words(mark)),
        markup_line(&first_problem(mark)),
    )?;
    cases(out, mark)?;
    writeln!(out, "</div></details>")
}

/// The body of a page about this submission alone.
pub fn alone(out: &mut dyn Write, mark: &Mark) -> io::Result<()> {
    let score = mark.score.map_or("No mark".into(), |score| {
        format!("{} <small>of {}</small>", number(score, 2), number(mark.max_score, 2))
    });
    let (badge, strip) = (badge(mark.verdict, outcome_words(mark)), strip(mark));
    writeln!(
        out,
        r#"<section class="card alone"><div class="total"><b>{score}</b>{badge}{strip}</div>"#
    )?;
    cases(out, mark)?;
    writeln!(out, "</section>")
}

pub fn hidden_tag(hidden: bool) -> &'static str {
    if hidden { r#" <span class="tag">hidden</span>"# } else { "" }
}

fn kind(verdict: Option<GradeVerdict>) -> &'static str {
    match verdict {
        Some(GradeVerdict::Accepted) => "pass",
        Some(GradeVerdict::Skipped) => "skip",
        Some(_) => "fail",
        None => "ungradable",
    }
}

fn badge(verdict: Option<GradeVerdict>, words: &str) -> String {
    format!(r#"<span class="badge {}">{words}</span>"#, kind(verdict))
}

fn strip(mark: &Mark) -> String {
    if mark.cases.len() > SQUARES {
        let size = (fraction(mark).unwrap_or(0.0) * 100.0).round();
        return format!(r#"<span class="meter pass"><i style="--size:{size}"></i></span>"#);
    }
    let squares =
        mark.cases.iter().map(|case| format!(r#"<i class="{}"></i>"#, kind(Some(case.verdict))));
    format!(r#"<span class="strip">{}</span>"#, squares.collect::<String>())
}

fn cases(out: &mut dyn Write, mark: &Mark) -> io::Result<()> {
    passage(out, "", &mark.message)?;
    mark.cases.iter().try_for_each(|one| case(out, one))
}

fn case(out: &mut dyn Write, case: &CaseMark) -> io::Result<()> {
    write!(
        out,
        r#"<div class="case"><h3>{}<bdi>{}</bdi>{}"#,
        badge(Some(case.verdict), verdict_words(Some(case.verdict))),
        markup_line(&case.name),
        hidden_tag(case.hidden && !case.name.starts_with("Hidden case")),
    )?;
    if let Some(group) = &case.group {
        write!(out, r#"<bdi class="tag">{}</bdi>"#, markup_line(group))?;
    }
    let time = if case.wall_ms > 0.0 { format!("{:.0} ms", case.wall_ms) } else { String::new() };
    let score = out_of(Some(case.score), case.max_score);
    write!(out, r#"<small>{time}</small><span class="score">{score}</span></h3>"#)?;
    if !case.message.is_empty() {
        write!(out, "<p>{}</p>", markup_block(&case.message))?;
    }
    if let Some(difference) = &case.difference {
        write!(out, r#"<div class="diff">"#)?;
        side(out, ("pass", "Expected"), difference, &difference.expected, &difference.got)?;
        side(out, ("fail", "Got"), difference, &difference.got, &difference.expected)?;
        write!(out, "</div>")?;
    }
    passage(out, "<h4>Output</h4>", &case.output)?;
    passage(out, "<h4>For staff</h4>", &case.staff_note)?;
    writeln!(out, "</div>")
}

fn passage(out: &mut dyn Write, heading: &str, text: &str) -> io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    // A parser drops the line end that follows <pre>, so the text's own first one stays.
    write!(out, "{heading}<pre>\n{}</pre>", markup_block(text))
}

fn side(
    out: &mut dyn Write,
    (class, heading): (&str, &str),
    difference: &Difference,
    lines: &[String],
    others: &[String],
) -> io::Result<()> {
    write!(
        out,
        r#"<div class="{class}"><h4>{heading}</h4><ol start="{}">"#,
        difference.first_line
    )?;
    let differing = difference.line.saturating_sub(difference.first_line);
    for (at, line) in lines.iter().enumerate() {
        if at == differing {
            let parts = split_at_change(line, others.get(at).map_or("", |other| other));
            let [before, change, after] = parts.map(markup_block);
            write!(out, r#"<li class="differs">{before}<mark>{change}</mark>{after}</li>"#)?;
        } else {
            write!(out, "<li>{}</li>", markup_block(line))?;
        }
    }
    if lines.len() <= differing {
        write!(out, r#"<li class="differs end">the output ends here</li>"#)?;
    }
    write!(out, "</ol></div>")
}

/// What `line` shares with the start of `other`, what differs, and what it shares with the end.
fn split_at_change<'a>(line: &'a str, other: &str) -> [&'a str; 3] {
    fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
    }
    let (before, rest) = line.split_at(shared(line.chars(), other.chars()));
    let end = shared(rest.chars().rev(), other[before.len()..].chars().rev());
    let (change, after) = rest.split_at(rest.len() - end);
    [before, change, after]
}
