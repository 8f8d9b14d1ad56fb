//! Grades identical submissions once, where a second run could only give the same mark.

use std::collections::HashMap;
use std::slice::from_ref;
use std::sync::{Arc, Mutex, OnceLock};

use jaild_protocol::text::decode_file;
use jaild_protocol::units::MIB;
use jaild_protocol::{Network, Verdict};
use jaild_toolchain::source::extension;
use sha2::{Digest, Sha256};

use crate::engine::{Loaded, Recipe};
use crate::files::{files_below, is_junk, read_start};
use crate::key::add_files;
use crate::memo::lock;
use crate::submission::{Solution, is_document, is_text};
use crate::{GradeVerdict, Mark, Result};

/// Code with one of these, in any letter case, may draw lots, read a clock or race with itself.
#[rustfmt::skip]
const CHANCE: &[&str] = &[
    "random", "rand(", "rand (", "rand_", "rand.", "rand::", "rand48", "rng", "shuf", "sample(",
    "runif", "rnorm", "uuid", "secrets", "hypothesis", "faker", "quickcheck", "proptest",
    "time(", "time (", "time.", "clock", "chrono", "now(", "today(", "millis(", "date(",
    "timeout", "alarm(",
    "thread", "concurrent", "multiprocessing", "parallel", "fork(", "go func", "pragma omp",
];
/// How much of a file is searched. A larger one is data.
const MAX_SEARCHED: u64 = MIB;
/// Past this much of marks, later submissions are graded without a look for twins.
const MAX_KEPT: usize = 16 * MIB as usize;

/// The first one's mark as JSON, which is compact, if it holds for its twins.
type Slot = Arc<OnceLock<Option<Box<[u8]>>>>;

pub struct Twins {
    is_assignment_steady: bool,
    /// By the digest of a submission, and how many bytes they hold.
    marks: Mutex<(HashMap<[u8; 32], Slot>, usize)>,
}

impl Twins {
    pub fn new(loaded: &Loaded) -> Result<Self> {
        let mut is_steady = loaded.suite.recipe.job.network != Network::Bridge;
        // The reference solutions are in memory already.
        let references = loaded.suite.references.iter().map(|it| loaded.root.join(&it.name));
        let references = Vec::from_iter(references);
        // A package that came as an archive has been unpacked into `root`.
        let is_unpacked = !loaded.inputs.iter().any(|it| it.starts_with(&loaded.root));
        let inputs = if is_unpacked { from_ref(&loaded.root) } else { &loaded.inputs };
        for input in inputs.iter().filter(|it| !references.contains(it)) {
            for (_, path) in files_below(input, is_junk)? {
                if is_steady && path.is_file() && may_be_code(&path.to_string_lossy()) {
                    is_steady = !has_chance(&read_start(&path, MAX_SEARCHED)?);
                }
            }
        }
        let is_steady = is_steady && loaded.suite.references.iter().all(is_steady_code);
        Ok(Self { is_assignment_steady: is_steady, marks: Mutex::default() })
    }

    /// The mark of an identical submission, or else that of `grade`. Twins wait for the first.
    pub fn mark(
        &self,
        recipe: &Recipe,
        solution: &Solution,
        grade: impl Fn() -> Result<Mark>,
    ) -> Result<Mark> {
        let Some(slot) = self.slot(recipe, solution) else { return grade() };
        let mut own = None;
        let first = slot.get_or_init(|| {
            let mark = own.insert(grade()).as_ref().ok().filter(|mark| is_repeatable(mark))?;
            let json = serde_json::to_vec(mark).ok()?;
            lock(&self.marks).1 += json.len();
            Some(json.into())
        });
        let read = || serde_json::from_slice(first.as_ref()?).ok().map(Ok);
        own.or_else(read).unwrap_or_else(grade)
    }

    /// Names count as the assignment renames them, since messages and imports use them.
    fn slot(&self, recipe: &Recipe, solution: &Solution) -> Option<Slot> {
        if !self.is_assignment_steady || !is_steady_code(solution) {
            return None;
        }
        let mut digest = Sha256::new();
        add_files(&mut digest, &recipe.select_files(&solution.files).ok()?);
        let key = digest.finalize().into();
        let (marks, size) = &mut *lock(&self.marks);
        if *size < MAX_KEPT {
            Some(marks.entry(key).or_default().clone())
        } else {
            marks.get(&key).cloned()
        }
    }
}

fn is_steady_code(solution: &Solution) -> bool {
    let mut files = solution.files.files.iter();
    !files.any(|(name, file)| may_be_code(name) && has_chance(&file.bytes))
}

fn may_be_code(name: &str) -> bool {
    !is_document(name) && !matches!(&*extension(name), "in" | "out" | "ans")
}

/// A program that comes compiled can't be searched.
fn has_chance(bytes: &[u8]) -> bool {
    let searched = &bytes[..bytes.len().min(MAX_SEARCHED as usize)];
    if searched.starts_with(b"\x7fELF") {
        return true;
    }
    let text = decode_file(searched).to_ascii_lowercase();
    is_text(text.as_bytes()) && CHANCE.iter().any(|word| text.contains(word))
}

/// A limit that was reached, or a crash, may depend on the host's load or the layout of memory.
fn is_repeatable(mark: &Mark) -> bool {
    let is_plain = |verdict| match verdict {
        GradeVerdict::Run(verdict) => matches!(verdict, Verdict::Exit | Verdict::Compile),
        _ => true,
    };
    let is_stopped = |message: &str| {
        let cause = message.lines().next().unwrap_or_default();
        cause.contains("was stopped") || cause.contains("the compiler ")
    };
    let is_build_stopped = |verdict, message| {
        verdict == Some(GradeVerdict::Run(Verdict::Compile)) && is_stopped(message)
    };
    !is_build_stopped(mark.verdict, &mark.message)
        && (mark.cases.iter()).all(|case| {
            is_plain(case.verdict) && !is_build_stopped(Some(case.verdict), &case.message)
        })
}
