//! What stderr says while a class is graded: a bar on a terminal, and why any mark is missing.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jaild_grader::{Mark, Observer};
use jaild_protocol::client::Channel;
use jaild_protocol::text::{excerpt, printable};

use crate::console::Console;

const TEMPLATE: &str = "[{bar:30}] {pos}/{len} graded{msg}";
const REASONS_SHOWN: usize = 10;
const REASON_LIMIT: usize = 2000;

pub struct Progress {
    bar: ProgressBar,
    unmarked: usize,
    /// The first few distinct reasons for no mark, each with its first submission and its count.
    reasons: Vec<(String, String, usize)>,
}

impl Progress {
    pub fn new(total: usize, shows_bar: bool) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is a constant");
        let bar = if shows_bar { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let bar = bar.with_style(style.progress_chars("#-")).with_finish(ProgressFinish::AndClear);
        bar.set_length(total as u64);
        Self { bar, unmarked: 0, reasons: Vec::new() }
    }
}

impl Observer for Progress {
    fn marked(&mut self, mark: &Mark) {
        let mut message = String::new();
        if mark.score.is_none() {
            self.unmarked += 1;
            let reason = excerpt(mark.message.trim_end(), REASON_LIMIT);
            match self.reasons.iter().position(|(known, ..)| *known == reason) {
                Some(known) => self.reasons[known].2 += 1,
                None if self.reasons.len() < REASONS_SHOWN => {
                    self.reasons.push((reason, excerpt(&mark.submission, 100), 1));
                }
                None => {}
            }
        }
        if self.unmarked > 0 {
            message += &format!(", {} without a mark", self.unmarked);
        }
        self.bar.inc(1);
        if let left @ 2.. = self.bar.eta().as_secs() {
            message += &format!(", {}:{:02} left", left / 60, left % 60);
        }
        self.bar.set_message(message);
    }

    /// Says why submissions have no mark, since reports for students withhold that.
    fn all_marked(&mut self) {
        self.bar.finish_and_clear();
        // The report is still written if stderr is lost, so errors are dropped.
        for (reason, first, count) in &self.reasons {
            let others =
                if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            drop(print_note(&format!("can't grade {first}{others}: {reason}")));
            self.unmarked -= count;
        }
        if self.unmarked > 0 {
            drop(print_note(&format!("can't grade {} more, for other reasons", self.unmarked)));
        }
    }

    fn note(&mut self, text: &str) -> Result<(), String> {
        print_note(text)
    }
}

/// Prints a note from jailctl itself on stderr. It may have several lines.
pub fn print_note(text: &str) -> Result<(), String> {
    let lines: Vec<_> = text.lines().map(printable).collect();
    let printed =
        Console::new(None).line(Channel::Stderr, &format!("jailctl: {}", lines.join("\n")));
    printed.map_err(|refusal| refusal.message)
}
