//! Refines a failed run's verdict from the runtime's error on stderr. A program can imitate such
//! an error, but only to trade one failure for another.

use jaild_protocol::client::{Channel, Sink};
use jaild_protocol::{CollectedFile, CollectedLink, Outcome, Refusal, Verdict, explain};

use crate::definition::{Definition, Pattern};

/// How much of the end of stderr is searched. A Java stack trace has up to 1024 lines.
const TAIL_BYTES: usize = 128 << 10;

/// Passes everything on, and keeps the end of each stream.
pub struct Tails<'a> {
    sink: &'a mut dyn Sink,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// For an outcome whose verdict is `exit` or `signal`.
pub fn diagnose(
    mut outcome: Outcome,
    stderr: &[u8],
    has_printed: bool,
    language: &Definition,
) -> Outcome {
    let tail = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(TAIL_BYTES)..]);
    let find = |pattern: &Option<Pattern>| pattern.as_ref()?.0.captures(&tail);
    if let Some(error) = find(&language.syntax_error).filter(|_| !has_printed) {
        let part = |name| error.name(name).map_or("", |found| found.as_str());
        let mut parser = outcome.clone();
        (parser.stdout.text, parser.stderr.text) = (Some(String::new()), Some(tail.to_string()));
        outcome.message = explain::syntax_error(part("file"), part("line"), part("cause"));
        (outcome.verdict, outcome.compile) = (Verdict::Compile, Some(parser.into()));
    } else if find(&language.out_of_memory).is_some() {
        let limits = &outcome.limits;
        let limit = limits.address_space.map_or(limits.memory, |space| space.min(limits.memory));
        (outcome.verdict, outcome.message) = (Verdict::Memory, explain::allocation_failed(limit));
        outcome.limits_hit.insert(0, Verdict::Memory);
    } else if find(&language.stack_overflow).is_some() {
        outcome.message = explain::recursion_too_deep();
        outcome.diagnosed = outcome.verdict == Verdict::Exit;
    }
    outcome
}

/// A terminal's output, without its carriage returns and the colours that runtimes give their errors.
pub fn as_on_a_pipe(output: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(output).replace("\r\n", "\n");
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        plain += rest.strip_prefix('m').unwrap_or(piece);
    }
    plain.into_bytes()
}

impl<'a> Tails<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, stdout: Vec::new(), stderr: Vec::new() }
    }
}

impl Sink for Tails<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        let tail = match channel {
            Channel::Stdout => &mut self.stdout,
            Channel::Stderr => &mut self.stderr,
        };
        if tail.len() > 2 * TAIL_BYTES {
            tail.drain(..tail.len() - TAIL_BYTES);
        }
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.sink.output(channel, bytes)
    }

    fn started(&mut self) -> Result<(), Refusal> {
        self.sink.started()
    }

    fn start_over(&mut self) -> bool {
        self.stdout.clear();
        self.stderr.clear();
        self.sink.start_over()
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.sink.folder(name)
    }

    fn link(&mut self, link: &CollectedLink) -> Result<(), Refusal> {
        self.sink.link(link)
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        self.sink.begin_file(file)
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.sink.file_bytes(bytes)
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        self.sink.end_file()
    }
}
