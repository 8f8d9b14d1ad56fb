//! The formats of a report, and which writer each one uses.

use std::io::{self, Write};
use std::str::FromStr;

use jaild_protocol::text::quoted;

use super::spool::Marks;
use super::{csv, html, junit, platforms, table, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Junit,
    Gradescope,
    PrairieLearn,
    Html,
}

/// Each format with its name on the command line and its file extension, in the enum's order.
const FORMATS: [(Format, &str, &str); 7] = [
    (Format::Table, "table", "txt"),
    (Format::Json, "json", "json"),
    (Format::Csv, "csv", "csv"),
    (Format::Junit, "junit", "xml"),
    (Format::Gradescope, "gradescope", "json"),
    (Format::PrairieLearn, "prairielearn", "json"),
    (Format::Html, "html", "html"),
];

impl Format {
    pub fn name(self) -> &'static str {
        FORMATS[self as usize].1
    }

    pub(super) fn extension(self) -> &'static str {
        FORMATS[self as usize].2
    }

    /// Whether the format is a platform's result for a single submission.
    pub fn is_for_one(self) -> bool {
        matches!(self, Self::Gradescope | Self::PrairieLearn)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = FORMATS.into_iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(format, ..)| format).ok_or_else(|| {
            let names = FORMATS.map(|(_, name, _)| name).join(", ");
            format!("there is no format {}; choose one of {names}", quoted(name))
        })
    }
}

/// A format, with the options for writing it.
#[derive(Clone)]
pub struct Layout {
    pub format: Format,
    pub title: String,
    pub for_students: bool,
    pub colour: bool,
}

impl Layout {
    pub fn write(&self, out: &mut dyn Write, marks: Marks) -> io::Result<()> {
        let title = &self.title;
        let shown = if self.for_students { marks.for_students() } else { marks };
        match self.format {
            Format::Table => table::write(out, title, shown, self.colour),
            Format::Json => shown.iter().try_for_each(|mark| text::write_json(out, &mark?)),
            Format::Csv => csv::write(out, shown),
            Format::Html => html::write(out, title, shown),
            // Platforms show these three to students, so they never hold what is hidden.
            Format::Junit => junit::write(out, title, marks.for_students()),
            Format::Gradescope => platforms::gradescope(out, &marks.only()?),
            Format::PrairieLearn => platforms::prairielearn(out, &marks.only()?),
        }
    }
}
