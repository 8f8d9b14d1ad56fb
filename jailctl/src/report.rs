//! How a subcommand's answer or refusal reaches the caller: as text, as JSON, or in a file.

use jaild_protocol::client::Channel;
use jaild_protocol::text::printable;
use jaild_protocol::{EXIT_REFUSED, Refusal};
use serde::Serialize;

use crate::console::Console;
use crate::result_file::ResultFile;

/// What a shell reports for a program that SIGPIPE ended.
const EXIT_CLOSED_PIPE: u8 = 141;
const PAGE_WIDTH: usize = 100;

pub struct Report<'a> {
    pub console: Console<'a>,
    /// Stdout gets JSON, and nothing else.
    pub json: bool,
    pub result: Option<ResultFile>,
}

impl<'a> Report<'a> {
    pub fn new(console: Console<'a>, json: bool) -> Self {
        Self { console, json, result: None }
    }

    /// Writes the result file, if there is one and it has not been written.
    pub fn save(&mut self, value: &impl Serialize) -> Result<(), Refusal> {
        self.result.take().map_or(Ok(()), |file| file.write(&to_json(value)?))
    }

    pub fn print_json(&mut self, value: &impl Serialize) -> Result<(), Refusal> {
        self.console.line(Channel::Stdout, &to_json(value)?)
    }

    /// Prints `label`, and beside it `text`, made harmless and folded to the width of a page.
    pub fn print_beside(&mut self, label: &str, text: &str) -> Result<(), Refusal> {
        let (label, indent) = (printable(label), " ".repeat(label.chars().count()));
        let layout = textwrap::Options::new(PAGE_WIDTH)
            .initial_indent(&label)
            .subsequent_indent(&indent)
            .word_separator(textwrap::WordSeparator::Custom(words))
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.console.line(Channel::Stdout, textwrap::fill(&printable(text), layout).trim_end())
    }

    pub fn print(&mut self, text: &str) -> Result<(), Refusal> {
        self.console.line(Channel::Stdout, text.trim_end())
    }

    /// Prints rows in left-aligned columns, with control characters escaped.
    pub fn print_table<const N: usize>(&mut self, rows: &[[String; N]]) -> Result<(), Refusal> {
        let rows = Vec::from_iter(rows.iter().map(|row| row.each_ref().map(|it| printable(it))));
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or_default());
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            self.console.line(Channel::Stdout, String::from_iter(cells).trim_end())
        })
    }

    /// The exit status for a subcommand's result. A refusal is reported first.
    pub fn finish(mut self, result: Result<u8, Refusal>) -> u8 {
        match result {
            Ok(_) if self.console.is_closed() => EXIT_CLOSED_PIPE,
            Ok(status) => status,
            Err(refusal) => self.refuse(&refusal),
        }
    }

    pub fn refuse(&mut self, refusal: &Refusal) -> u8 {
        let unsaved = self.save(refusal).err();
        let is_printed = self.json && self.print_json(refusal).is_ok();
        let unreported = (!is_printed).then_some(refusal).into_iter().chain(&unsaved);
        for refusal in unreported {
            // If stderr fails too, only the exit status reports the error.
            if self.console.note(&refusal.message).is_err() {
                break;
            }
        }
        EXIT_REFUSED
    }
}

/// Does the work of a subcommand that runs no job to cancel, and gives its exit status.
pub fn reporting(json: bool, work: impl FnOnce(&mut Report) -> Result<u8, Refusal>) -> u8 {
    let mut report = Report::new(Console::new(None), json);
    let result = work(&mut report);
    report.finish(result)
}

pub fn to_json(value: &impl Serialize) -> Result<String, Refusal> {
    let json = serde_json::to_string(value)
        .map_err(|error| Refusal::host(format!("can't write the result as JSON: {error}")))?;
    // JSON lets DEL and the C1 controls stand, and a terminal would act on them.
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c.is_control() {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    Ok(safe)
}

/// A command in backticks counts as one word, so that it stays on one line and can be copied.
fn words(line: &str) -> Box<dyn Iterator<Item = textwrap::core::Word<'_>> + '_> {
    let mut is_quoted = false;
    let ends_word = move |letter| {
        is_quoted ^= letter == '`';
        letter == ' ' && !is_quoted
    };
    Box::new(line.split_inclusive(ends_word).map(textwrap::core::Word::from))
}
