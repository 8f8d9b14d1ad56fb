//! Plain text: one submission's cases with their feedback, or a row for each of a class.

use std::io::{self, Write};

use textwrap::core::display_width;

use super::spool::Marks;
use super::summary::Summary;
use super::text::{self, TEXT_LIMIT, counted, line, out_of, verdict_words};
use crate::{GradeVerdict, Mark};

/// The widest name column. A longer name shifts only its own row.
const NAME_WIDTH: usize = 40;
const VERDICT_WIDTH: usize = 14;
const NOTE_LIMIT: usize = 60;

pub fn write(out: &mut dyn Write, title: &str, marks: Marks, colour: bool) -> io::Result<()> {
    if !title.is_empty() {
        writeln!(out, "{}\n", text::name(title))?;
    }
    let mut table = Table { out, colour, name_width: 0, score_width: 0 };
    if marks.len() == 1 { table.submission(&marks.only()?) } else { table.class(marks) }
}

struct Table<'a> {
    out: &'a mut dyn Write,
    colour: bool,
    name_width: usize,
    score_width: usize,
}

struct Row {
    name: String,
    score: String,
    verdict: &'static str,
    /// The parameter of the escape sequence that colours the verdict.
    colour: u8,
    note: String,
}

impl Row {
    fn new(name: &str, score: String, verdict: Option<GradeVerdict>, note: &str) -> Self {
        let colour = match verdict {
            Some(GradeVerdict::Accepted) => 32,
            Some(GradeVerdict::Skipped) => 2,
            Some(_) => 31,
            None => 33,
        };
        let (name, note) = (text::name(name), line(note, NOTE_LIMIT));
        Self { name, score, verdict: verdict_words(verdict), colour, note }
    }

    fn heading(name: &str, note: &str) -> Self {
        Self { verdict: "Verdict", colour: 0, ..Self::new(name, "Score".into(), None, note) }
    }

    fn of(mark: &Mark) -> Self {
        let score = out_of(mark.score, mark.max_score);
        let who = text::who(mark) + if mark.late { " (late)" } else { "" };
        let row = Self::new(&who, score, mark.verdict, &text::first_problem(mark));
        Self { verdict: text::outcome_words(mark), ..row }
    }
}

impl Table<'_> {
    fn submission(&mut self, mark: &Mark) -> io::Result<()> {
        let rows = mark.cases.iter().map(|case| {
            let score = out_of(Some(case.score), case.max_score);
            let note = if case.hidden { "(hidden)" } else { "" };
            Row::new(&case.name, score, Some(case.verdict), note)
        });
        let (heading, rows) = (Row::heading("Case", ""), rows.collect::<Vec<_>>());
        let total = Row { note: String::new(), ..Row::of(mark) };
        rows.iter().chain([&heading, &total]).for_each(|row| self.fit(row));
        if !rows.is_empty() {
            self.row(&heading)?;
            for (row, case) in rows.iter().zip(&mark.cases) {
                self.row(row)?;
                self.indented(&text::case_feedback(case, TEXT_LIMIT))?;
            }
            writeln!(self.out)?;
        }
        self.row(&total)?;
        self.indented(&text::block(&mark.message, TEXT_LIMIT))
    }

    fn class(&mut self, marks: Marks) -> io::Result<()> {
        let heading = Row::heading("Submission", "First problem");
        self.fit(&heading);
        for mark in marks.iter() {
            self.fit(&Row::of(&mark?));
        }
        self.row(&heading)?;
        marks.iter().try_for_each(|mark| self.row(&Row::of(&mark?)))?;

        let summary = Summary::of(marks)?;
        let Summary { accepted, ungradable, to_review, max_score, .. } = summary;
        let (all, failed) = (counted(marks.len(), "submission"), summary.scores.len() - accepted);
        let review = if to_review > 0 { format!(", {to_review} to review") } else { String::new() };
        writeln!(
            self.out,
            "\n{all}: {accepted} accepted, {failed} with failures, {ungradable} ungradable{review}."
        )?;
        if !summary.scores.is_empty() {
            let [mean, median] = [summary.mean(), summary.median()].map(|s| out_of(s, max_score));
            writeln!(self.out, "Mean {mean}, median {median}.")?;
        }
        let worst = summary.most_failed(3).into_iter();
        let worst: Vec<_> =
            worst.map(|(_, case)| format!("{} ({})", case.name, case.failed)).collect();
        if !worst.is_empty() {
            writeln!(self.out, "Most failed: {}.", worst.join(", "))?;
        }
        Ok(())
    }

    fn fit(&mut self, row: &Row) {
        self.name_width = self.name_width.max(display_width(&row.name).min(NAME_WIDTH));
        self.score_width = self.score_width.max(row.score.len());
    }

    fn row(&mut self, Row { name, score, verdict, colour, note }: &Row) -> io::Result<()> {
        let gap = " ".repeat(self.name_width.saturating_sub(display_width(name)));
        let after = " ".repeat(VERDICT_WIDTH.saturating_sub(verdict.len()));
        let verdict =
            if self.colour { &format!("\x1b[{colour}m{verdict}\x1b[0m") } else { *verdict };
        let width = self.score_width;
        let row = format!("{name}{gap}  {score:>width$}  {verdict}{after}  {note}");
        writeln!(self.out, "{}", row.trim_end())
    }

    /// Indents `text`, so that a student's output can't pass for a row.
    fn indented(&mut self, text: &str) -> io::Result<()> {
        text.lines().try_for_each(|line| writeln!(self.out, "    {line}"))
    }
}
