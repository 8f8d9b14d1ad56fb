//! What each test printed, and the runner's events, in bounded memory.

use jaild_protocol::client::{Channel, Sink};
use jaild_protocol::{CollectedFile, Refusal};

/// A runner prints this on both streams before each test or group.
const SEPARATOR: u8 = 0x1e;
const MAX_PARTS: usize = 8192;
/// How much of the end of each part is kept.
const TAIL: usize = 2000;
const MAX_EVENTS: usize = 16 << 20;

#[derive(Default)]
pub struct Printed {
    /// The parts of stdout and of stderr. The first comes before any test.
    streams: [Vec<Vec<u8>>; 2],
    pub events: Vec<u8>,
}

impl Printed {
    pub fn part(&self, index: usize) -> String {
        let ends = self.streams.iter().filter_map(|parts| parts.get(index)).map(|part| {
            let start = part.len().saturating_sub(TAIL);
            let dots = if start > 0 { "..." } else { "" };
            format!("{dots}{}", String::from_utf8_lossy(&part[start..]).trim_end())
        });
        ends.collect::<Vec<_>>().join("\n").trim().into()
    }
}

impl Sink for Printed {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        let parts = &mut self.streams[usize::from(channel == Channel::Stderr)];
        parts.resize(parts.len().max(1), Vec::new());
        for (index, piece) in bytes.split(|&byte| byte == SEPARATOR).enumerate() {
            if index > 0 && parts.len() < MAX_PARTS {
                parts.push(Vec::new());
            }
            if let Some(part) = parts.last_mut() {
                part.extend_from_slice(&piece[piece.len().saturating_sub(TAIL + 1)..]);
                part.drain(..part.len().saturating_sub(TAIL + 1));
            }
        }
        Ok(())
    }

    fn start_over(&mut self) -> bool {
        *self = Self::default();
        true
    }

    fn folder(&mut self, _: &str) -> Result<(), Refusal> {
        Ok(())
    }

    fn begin_file(&mut self, _: &CollectedFile) -> Result<(), Refusal> {
        Ok(())
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.events.extend_from_slice(&bytes[..bytes.len().min(MAX_EVENTS - self.events.len())]);
        Ok(())
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        Ok(())
    }
}
