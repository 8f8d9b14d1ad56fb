//! What is shown of a case after its message, in order. Every format renders these parts.

use jaild_protocol::Verdict;

use crate::marks::{Excerpt, Outputs};
use crate::{CaseMark, Difference, GradeVerdict};

const UNFLUSHED: &str = "a crash or time-out loses output that was not flushed yet";

/// Its text is not escaped yet.
pub enum Part<'a> {
    Text(&'static str, &'a str),
    Input(Listing),
    /// What was expected, and what came.
    Outputs([Listing; 2]),
}

pub struct Listing {
    pub heading: String,
    pub rows: Vec<Row>,
}

pub struct Row {
    /// None for a remark of ours, such as how many lines are left out.
    pub number: Option<usize>,
    pub text: String,
    pub differs: bool,
}

pub fn parts(case: &CaseMark) -> Vec<Part<'_>> {
    let text = |heading, text| Some(Part::Text(heading, text)).filter(|_| !str::is_empty(text));
    let outputs = case.outputs.as_deref().cloned().or(case.difference.as_ref().map(outputs_of));
    let is_stderr = case.outputs.as_ref().is_some_and(|it| it.file.is_empty());
    let parts = [
        text("Failing line", &case.line),
        text("Command", &case.command),
        case.input.as_ref().map(|input| {
            let heading = if input.is_checkers {
                "Input of the checker that talks to the program"
            } else {
                "Input"
            };
            Part::Input(listing(heading.into(), input))
        }),
        outputs.map(|outputs| Part::Outputs(listings(&outputs, case.verdict))),
        text(if is_stderr { "Error output" } else { "Output" }, &case.output),
        text("For staff", &case.staff_note),
    ];
    parts.into_iter().flatten().collect()
}

/// For a mark that kept only its difference.
fn outputs_of(difference: &Difference) -> Outputs {
    let excerpt = |lines: &Vec<String>| Excerpt {
        before: difference.first_line.saturating_sub(1),
        lines: lines.clone(),
        differs: Some(difference.line),
        ..Excerpt::default()
    };
    let (expected, got) = (excerpt(&difference.expected), excerpt(&difference.got));
    Outputs { expected, got, ..Outputs::default() }
}

fn listings(outputs: &Outputs, verdict: GradeVerdict) -> [Listing; 2] {
    let place =
        if outputs.file.is_empty() { String::new() } else { format!(" in {}", outputs.file) };
    let expected = if outputs.has_checker { "The checker's answer" } else { "Expected" };
    let mut got = listing(format!("Got{place}"), &outputs.got);
    let was_killed = matches!(
        verdict,
        GradeVerdict::Run(Verdict::Signal | Verdict::WallTime | Verdict::CpuTime | Verdict::Memory)
    );
    if was_killed && outputs.got.lines.is_empty() {
        got.rows.push(remark(UNFLUSHED.into(), false));
    }
    [listing(format!("{expected}{place}"), &outputs.expected), got]
}

fn listing(heading: String, excerpt: &Excerpt) -> Listing {
    let Excerpt { before, lines, after, end, differs, .. } = excerpt;
    let gap = |count: usize| {
        let text = format!("{count} line{} left out", if count == 1 { "" } else { "s" });
        (count > 0).then(|| remark(text, false))
    };
    let row = |(number, text): (usize, &String)| Row {
        number: Some(number),
        text: text.clone(),
        differs: Some(number) == *differs,
    };
    let next = before + lines.len() + 1;
    let mut rows = Vec::from_iter(gap(*before));
    rows.extend((before + 1..).zip(lines).map(row));
    rows.extend(gap(*after));
    rows.extend((next + after..).zip(end).map(row));
    let ends_early = differs.is_some_and(|line| line >= next);
    if rows.is_empty() || ends_early {
        let text = if rows.is_empty() { "nothing" } else { "the output ends here" };
        rows.push(remark(text.into(), ends_early));
    }
    Listing { heading, rows }
}

fn remark(text: String, differs: bool) -> Row {
    Row { number: None, text, differs }
}
