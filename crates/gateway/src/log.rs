//! The gateway's log, on stderr.

use std::io::Write;
use std::time::{Duration, Instant};

use jaild_protocol::text::excerpt;
use jaild_protocol::{Refusal, RefusalKind};
use parking_lot::Mutex;

const LONGEST_LINE: usize = 1000;
/// The same fault is logged only once in this time.
const QUIET_TIME: Duration = Duration::from_secs(10);
const MOST_FAULTS: usize = 32;

/// Logs `text` as one line, with control characters escaped.
pub fn note(text: &str) {
    let line = format!("jailctl: {}\n", excerpt(text, LONGEST_LINE));
    // A log that nobody reads any more is no reason to stop serving.
    std::io::stderr().write_all(line.as_bytes()).unwrap_or_default();
}

/// Like [`note`], with a rate limit, for what callers can cause again and again.
pub fn fault(text: &str) {
    static RECENT: Mutex<Vec<(Instant, String)>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock();
    recent.retain(|(logged, _)| logged.elapsed() < QUIET_TIME);
    if recent.len() < MOST_FAULTS && recent.iter().all(|(_, known)| known != text) {
        recent.push((Instant::now(), text.into()));
        note(text);
    }
}

pub fn if_host_fault(refusal: &Refusal) {
    if refusal.kind == RefusalKind::Host {
        fault(&refusal.message);
    }
}
