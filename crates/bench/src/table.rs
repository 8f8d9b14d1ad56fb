//! A Markdown table under a heading.

use std::fmt;

pub struct Table {
    title: String,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: impl Into<String>, header: &'static [&'static str]) -> Self {
        Self { title: title.into(), header, rows: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn row(&mut self, cells: impl Into<Vec<String>>) {
        self.rows.push(cells.into());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "### {}\n\n| {} |", self.title, self.header.join(" | "))?;
        writeln!(f, "|{}", "---|".repeat(self.header.len()))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

pub fn megabytes(bytes: f64) -> String {
    format!("{:.1} MB", bytes / f64::from(1 << 20))
}

pub fn kilobytes(bytes: f64) -> String {
    format!("{:.0} KB", bytes / 1024.0)
}

pub fn milliseconds(time: f64) -> String {
    format!("{time:.2} ms")
}
