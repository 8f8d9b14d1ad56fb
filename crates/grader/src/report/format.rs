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

impl Format {
    pub const ALL: [Self; 7] = [
        Self::Table,
        Self::Json,
        Self::Csv,
        Self::Junit,
        Self::Gradescope,
        Self::PrairieLearn,
        Self::Html,
    ];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Junit => "junit",
            Self::Gradescope => "gradescope",
            Self::PrairieLearn => "prairielearn",
            Self::Html => "html",
        }
    }

    /// Whether it is a platform's answer about one submission.
    pub fn is_for_one(self) -> bool {
        matches!(self, Self::Gradescope | Self::PrairieLearn)
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Table => "txt",
            Self::Junit => "xml",
            Self::Gradescope | Self::PrairieLearn => "json",
            Self::Json | Self::Csv | Self::Html => self.name(),
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            format!("there is no format {}; choose one of {names}", quoted(name))
        })
    }
}

/// How marks are set out.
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
