//! One self-contained page. It has no script: radio buttons and the style sheet filter and sort.

mod student;

use std::io::{self, Write};

use super::spool::Marks;
use super::summary::Summary;
use super::text::{counted, markup, markup_line, number, who};

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
const STYLE: &str = include_str!("html/style.css");
const MOST_FAILED: usize = 8;

pub fn write(out: &mut dyn Write, title: &str, marks: Marks) -> io::Result<()> {
    let title = markup_line(if title.is_empty() { "Marks" } else { title });
    let overview = Overview::of(marks)?;
    write!(
        out,
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{STYLE}"#
    )?;
    overview.filter_rules(out)?;
    writeln!(out, "</style></head><body><main>\n<header><h1>{title}</h1>")?;
    let only = (marks.len() == 1).then(|| marks.only()).transpose()?;
    let subject = only.as_ref().map_or_else(|| counted(marks.len(), "submission"), who);
    write!(out, "<p><bdi>{}</bdi>", markup_line(&subject))?;
    if !marks.are_for_students() {
        write!(out, r#" <span class="tag">For staff: shows hidden cases and notes</span>"#)?;
    }
    writeln!(out, "</p></header>")?;
    match only {
        Some(mark) => student::alone(out, &mark)?,
        None => overview.class(out, marks)?,
    }
    writeln!(out, "</main></body></html>")
}

struct Overview {
    summary: Summary,
    /// The chart has a bar for each step from nothing, and one more for full marks.
    steps: usize,
}

impl Overview {
    fn of(marks: Marks) -> io::Result<Self> {
        let summary = Summary::of(marks)?;
        let max = summary.max_score;
        let steps =
            if max.fract() == 0.0 && (1.0..=12.0).contains(&max) { max as usize } else { 10 };
        Ok(Self { summary, steps })
    }

    fn bar_of(&self, score: f64) -> usize {
        // The nudge keeps 0.3 of 1 from falling just short of its step.
        ((score / self.summary.max_score * self.steps as f64 + 1e-9) as usize).min(self.steps)
    }

    /// Each filter is a radio button, whose id is also a class of the students that it keeps.
    fn filter_rules(&self, out: &mut dyn Write) -> io::Result<()> {
        let kinds = ["pass", "fail", "ungradable"].map(String::from).into_iter();
        let bars = (0..=self.steps).map(|bar| format!("bar{bar}"));
        let worst = self.summary.most_failed(MOST_FAILED);
        for filter in kinds.chain(bars).chain(worst.iter().map(|(place, _)| format!("case{place}")))
        {
            writeln!(
                out,
                ":is(.panels, .controls):has(#{filter}:checked) ~ .students > :not(.{filter}) {{ display: none }}"
            )?;
        }
        Ok(())
    }

    fn class(&self, out: &mut dyn Write, marks: Marks) -> io::Result<()> {
        self.figures(out)?;
        writeln!(out, r#"<div class="panels">"#)?;
        self.chart(out)?;
        self.most_failed(out)?;
        writeln!(out, "</div>")?;
        self.controls(out, marks.len())?;
        writeln!(out, r#"<div class="card students">"#)?;
        let worst = self.summary.most_failed(MOST_FAILED);
        for mark in marks.iter() {
            let mark = mark?;
            let mut filters = Vec::from_iter(mark.score.map(|s| format!("bar{}", self.bar_of(s))));
            for (place, case) in self.summary.place(&mark) {
                if super::redact::has_failed(case) && worst.iter().any(|(at, _)| *at == place) {
                    filters.push(format!("case{place}"));
                }
            }
            student::row(out, &mark, &filters.join(" "))?;
        }
        writeln!(out, "</div>")
    }

    fn figures(&self, out: &mut dyn Write) -> io::Result<()> {
        let summary = &self.summary;
        let of_points = format!("of {}", number(summary.max_score, 2));
        let score = |score: Option<f64>| score.map_or("-".into(), |score| number(score, 2));
        let without_mark = summary.ungradable + summary.to_review;
        let unmarked = if without_mark > 0 { "ungradable" } else { "" };
        write!(out, r#"<dl class="figures">"#)?;
        for (class, label, value, unit) in [
            ("", "Mean", score(summary.mean()), of_points.as_str()),
            ("", "Median", score(summary.median()), &of_points),
            (
                "",
                "Accepted",
                summary.accepted.to_string(),
                &format!("of {} graded", summary.scores.len()),
            ),
            (unmarked, "No mark", without_mark.to_string(), "ungradable or to review"),
        ] {
            write!(
                out,
                r#"<div class="card {class}"><dt>{label}</dt><dd>{value} <small>{unit}</small></dd></div>"#
            )?;
        }
        writeln!(out, "</dl>")
    }

    fn chart(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut counts = vec![0; self.steps + 1];
        self.summary.scores.iter().for_each(|score| counts[self.bar_of(*score)] += 1);
        let tallest = counts.iter().copied().fold(1, usize::max);
        let start = |bar| number(self.summary.max_score * bar as f64 / self.steps as f64, 2);
        writeln!(
            out,
            r#"<section class="card"><h2>Marks</h2><p class="hint">Submissions by points. Choose a bar to list them.</p><div class="chart">"#
        )?;
        for (bar, count) in counts.into_iter().enumerate() {
            let (from, who, height) =
                (start(bar), counted(count, "submission"), count * 100 / tallest);
            let upto = if bar < self.steps {
                format!(" to under {}", start(bar + 1))
            } else {
                String::new()
            };
            writeln!(
                out,
                r#"<label title="{who} with {from}{upto} points"><input type="radio" name="show" id="bar{bar}"><b>{count}</b><i style="--size:{height}"></i><span>{from}</span></label>"#
            )?;
        }
        writeln!(out, "</div></section>")
    }

    fn most_failed(&self, out: &mut dyn Write) -> io::Result<()> {
        let worst = self.summary.most_failed(MOST_FAILED);
        let hint = if worst.is_empty() {
            "No case failed."
        } else {
            "Of the submissions that ran it. Choose a case to list who failed."
        };
        writeln!(
            out,
            r#"<section class="card worst"><h2>Most failed cases</h2><p class="hint">{hint}</p>"#
        )?;
        for (place, case) in worst {
            let (name, tag) = (markup(&case.name), student::hidden_tag(case.hidden));
            let (failed, ran) = (case.failed, case.ran);
            writeln!(
                out,
                r#"<label title="{name}"><input type="radio" name="show" id="case{place}"><span class="name"><bdi>{name}</bdi>{tag}</span><span class="meter fail"><i style="--size:{}"></i></span><span class="score">{failed} of {ran}</span></label>"#,
                failed * 100 / ran
            )?;
        }
        writeln!(out, "</section>")
    }

    fn controls(&self, out: &mut dyn Write, all: usize) -> io::Result<()> {
        let (accepted, ungradable) = (self.summary.accepted, all - self.summary.scores.len());
        let failed = all - accepted - ungradable;
        writeln!(
            out,
            r#"<div class="controls"><h2>Submissions</h2>
<div role="radiogroup" aria-label="Show">
<label><input type="radio" name="show" checked>All {all}</label>
<label><input type="radio" name="show" id="pass">Accepted {accepted}</label>
<label><input type="radio" name="show" id="fail">With failures {failed}</label>
<label><input type="radio" name="show" id="ungradable">No mark {ungradable}</label></div>
<div role="radiogroup" aria-label="Order">
<label><input type="radio" name="order" checked>As given</label>
<label><input type="radio" name="order" id="lowest">Lowest first</label>
<label><input type="radio" name="order" id="highest">Highest first</label></div></div>"#
        )
    }
}
