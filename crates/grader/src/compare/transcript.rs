//! A program's output, with the places where it waited for input.

use super::{Comparison, is_space, words};

/// Stands for a wait. Unicode keeps this code for such use, so it is in no answer.
pub const SIGN: &str = "\u{fdd0}";

pub struct Transcript {
    printed: Vec<u8>,
    /// The offset of each wait.
    waits: Vec<usize>,
}

impl Transcript {
    pub fn new(mut stdout: &[u8]) -> Self {
        let (mut printed, mut waits) = (Vec::with_capacity(stdout.len()), Vec::new());
        while let Some(at) = stdout.windows(SIGN.len()).position(|it| it == SIGN.as_bytes()) {
            printed.extend_from_slice(&stdout[..at]);
            waits.push(printed.len());
            stdout = &stdout[at + SIGN.len()..];
        }
        printed.extend_from_slice(stdout);
        Self { printed, waits }
    }

    pub fn printed(&self) -> &[u8] {
        &self.printed
    }

    pub fn waits(&self) -> usize {
        self.waits.len()
    }

    /// What was printed before each wait: its whole lines, and its prompt.
    fn turns(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let starts = [0].into_iter().chain(self.waits.iter().copied());
        starts.zip(&self.waits).map(|(start, end)| split_last_line(&self.printed[start..*end]))
    }

    fn after_last_wait(&self) -> &[u8] {
        &self.printed[self.waits.last().copied().unwrap_or(0)..]
    }

    pub fn without_prompts(&self) -> Vec<u8> {
        let kept = self.turns().map(|(lines, _)| lines).chain([self.after_last_wait()]);
        kept.flatten().copied().collect()
    }

    /// The last line, if the program printed it after all `pieces` of the input and then only found
    /// the input's end. It may be a prompt, or an answer before a pause such as `getchar()`.
    pub fn last_words(&self, pieces: usize) -> Option<&[u8]> {
        let is_at_end = self.waits() == pieces + 1 && self.after_last_wait().iter().all(is_space);
        self.turns().last().map(|(_, prompt)| prompt).filter(|it| is_at_end && !it.is_empty())
    }

    /// Whether the output has so much that leaving more out might make it `answer`.
    pub fn has_more_than(&self, answer: &[u8]) -> bool {
        let size = |text| [words(text).count(), words(text).flatten().count()];
        let output = self.without_prompts();
        size(&output).into_iter().zip(size(answer)).any(|(own, wanted)| own > wanted)
    }

    /// Advice for a wrong output that would be right if other lines counted as prompts.
    pub fn hint(&self, comparison: &Comparison, answer: &[u8]) -> Option<&'static str> {
        let is_right = |output: &[u8]| comparison.compare(answer, output).is_none();
        let kept = self.turns().map(|turn| match turn {
            ([lines @ .., b'\n'], []) => split_last_line(lines).0,
            (lines, _) => lines,
        });
        if is_right(&self.printed) {
            Some(
                ". Text on a line where the program waits for input counts as a prompt: print the answer after reading",
            )
        } else if is_right(&Vec::from_iter(kept.chain([self.after_last_wait()]).flatten().copied()))
        {
            Some(
                ". A prompt is ignored only on the line where the program waits: print no newline after it",
            )
        } else {
            None
        }
    }
}

/// The whole lines, and what follows them.
fn split_last_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1))
}
