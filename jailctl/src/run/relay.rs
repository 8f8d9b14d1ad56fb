//! Passes what a job sends back to the console and the disk.

use jaild_protocol::client::{Channel, Sink};
use jaild_protocol::units::KIB;
use jaild_protocol::{CollectedFile, Outcome, Refusal};

use super::collect::Collector;
use crate::console::Console;
use crate::tty::Tty;

pub struct Relay<'a, 'b> {
    console: &'a mut Console<'b>,
    /// Each channel's output, where it is kept for the result and not streamed.
    kept: Option<[Vec<u8>; 2]>,
    collector: Collector,
    has_collected: bool,
    pub tty: Option<&'a Tty>,
}

impl<'a, 'b> Relay<'a, 'b> {
    pub fn new(console: &'a mut Console<'b>, keep_output: bool, collector: Collector) -> Self {
        Self {
            console,
            kept: keep_output.then(Default::default),
            collector,
            has_collected: false,
            tty: None,
        }
    }

    /// Shows a compiler's errors or warnings on stderr, unless they go into the result.
    pub fn show_compiler_output(&mut self, compiler: Option<&Outcome>) -> Result<(), Refusal> {
        let Some(compiler) = compiler.filter(|_| self.kept.is_none()) else { return Ok(()) };
        for stream in [&compiler.stdout, &compiler.stderr] {
            self.console.write(Channel::Stderr, stream.text.as_deref().unwrap_or("").as_bytes())?;
            if stream.truncated {
                self.console.line(Channel::Stderr, &truncation_marker(compiler.limits.output))?;
            }
        }
        Ok(())
    }

    /// Adds the files that could not be written to the outcome's `not_collected`.
    pub fn note_skipped(&mut self, outcome: &mut Outcome) {
        outcome.not_collected.extend(self.collector.skipped.keys().cloned());
        outcome.not_collected_reasons.append(&mut self.collector.skipped);
    }

    /// Stdout and stderr, if they were kept.
    pub fn into_text(self) -> Option<[String; 2]> {
        self.kept.map(|kept| kept.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

impl Sink for Relay<'_, '_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        match (&mut self.kept, self.tty) {
            (Some(kept), _) => kept[channel as usize].extend_from_slice(bytes),
            (None, Some(tty)) if channel == Channel::Stdout => tty.show(bytes, self.console)?,
            (None, _) => self.console.write(channel, bytes)?,
        }
        Ok(())
    }

    fn started(&mut self) -> Result<(), Refusal> {
        self.tty.inspect(|tty| tty.start());
        Ok(())
    }

    fn start_over(&mut self) -> bool {
        self.kept.as_mut().filter(|_| !self.has_collected).map(std::mem::take).is_some()
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.collector.folder(name)
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        self.has_collected = true;
        self.collector.begin_file(file)
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.collector.file_bytes(bytes)
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        self.collector.end_file()
    }
}

pub fn truncation_marker(cap: u64) -> String {
    match cap {
        1 => "[output truncated at 1 byte]".into(),
        _ if cap % KIB == 0 => format!("[output truncated at {} KB]", cap / KIB),
        _ => format!("[output truncated at {cap} bytes]"),
    }
}
