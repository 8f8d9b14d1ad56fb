//! What stderr says while a class is graded: a bar on a terminal, and why any mark is missing.

use std::io::{IsTerminal, Write, stderr};
use std::time::Instant;

use jaild_grader::Mark;
use jaild_protocol::text::excerpt;

const BAR_WIDTH: usize = 30;
const REASONS_SHOWN: usize = 10;
const REASON_LIMIT: usize = 2000;
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    total: usize,
    done: usize,
    unmarked: usize,
    /// The first few distinct ones, each with the first submission that had it, and how many did.
    reasons: Vec<(String, String, usize)>,
    started: Instant,
    has_bar: bool,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        let has_bar =
            stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|t| t != "dumb");
        let (reasons, started) = (Vec::new(), Instant::now());
        let mut progress = Self { total, done: 0, unmarked: 0, reasons, started, has_bar };
        progress.draw();
        progress
    }

    /// Takes the bar away, so that something else can be printed. `advance` brings it back.
    pub fn clear(&mut self) {
        self.show("");
    }

    pub fn advance(&mut self, mark: &Mark) {
        self.done += 1;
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
        self.draw();
    }

    /// Says why submissions have no mark, since reports for students withhold that.
    pub fn finish(mut self) {
        self.clear();
        self.has_bar = false;
        let mut untold = self.unmarked;
        for (reason, first, count) in std::mem::take(&mut self.reasons) {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            self.print(&format!("jailctl: can't grade {first}{others}: {reason}\n"));
            untold -= count;
        }
        if untold > 0 {
            self.print(&format!("jailctl: can't grade {untold} more, for other reasons\n"));
        }
    }

    fn draw(&mut self) {
        if !self.has_bar {
            return;
        }
        let Self { total, done, unmarked, .. } = *self;
        let mut words = format!("{done}/{total} graded");
        if unmarked > 0 {
            words += &format!(", {unmarked} without a mark");
        }
        let elapsed = self.started.elapsed().as_secs() as usize;
        if elapsed >= 2 && (1..total).contains(&done) {
            let left = (elapsed * (total - done)).div_ceil(done);
            words += &format!(", {}:{:02} left", left / 60, left % 60);
        }
        // A line that wraps could not be erased.
        let columns = rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| size.ws_col.into());
        let columns: usize = if columns == 0 { 80 } else { columns };
        let width = columns.saturating_sub(words.len() + 4).min(BAR_WIDTH);
        let filled = "#".repeat(width * done.min(total) / total.max(1));
        let mut line = format!("[{filled:-<width$}] {words}");
        line.truncate(columns - 1);
        self.show(&line);
    }

    fn show(&mut self, line: &str) {
        if self.has_bar {
            self.print(&format!("{ERASE_LINE}{line}"));
        }
    }

    /// Grading goes on where stderr is lost.
    fn print(&mut self, text: &str) {
        self.has_bar &= stderr().write_all(text.as_bytes()).is_ok();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
