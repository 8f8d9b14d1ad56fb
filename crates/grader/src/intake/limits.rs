//! How much a submission may hold, and how much work it may cost to find out.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jaild_protocol::text::quoted;
use jaild_protocol::units::{KIB, MIB, format_size};
use rustix::time::{ClockId, clock_gettime};

use super::LoadError;
use super::error::unsupported;
use crate::marks::LEFT_OUT;

/// The most archives inside one another, a bulk download aside.
const MAX_NESTING: usize = 4;
/// The most entries of archives and folders that are looked at, ignored ones included.
const MAX_SEEN: usize = 1_000_000;
/// The most bytes that are decompressed on the way to the files, such as a tar's ignored ones.
const MAX_PASSED: u64 = 1024 * MIB;
/// The most CPU time that a load may have used when it reads on in a tar or a 7z.
const MAX_SECONDS: i64 = 60;
/// The most memory that a decoder may use for what it has decoded.
pub const MAX_WINDOW: u64 = 64 * MIB;
/// Only one load at a time may list more entries than this.
const MANY: usize = 10_000;
/// Only one load at a time may hold more than this.
const LARGE: u64 = 2 * MIB;

static LARGE_LOAD: Mutex<()> = Mutex::new(());

pub struct Limits {
    /// The total size of the files that are kept.
    pub bytes: u64,
    /// The total size of the inner archives and notebooks that are read to get them.
    pub packed_bytes: u64,
    /// The number of files and folders.
    pub files: usize,
    /// The total length of their names.
    pub name_bytes: u64,
    /// Whether links, build output and what is too large are left out.
    pub is_tidied: bool,
}

impl Limits {
    /// Leaves room in a job's list of files, and in its frame, for the assignment's files and the
    /// compiler's.
    pub const SUBMISSION: Self = Self {
        bytes: 16 * MIB,
        packed_bytes: 24 * MIB,
        files: 2000,
        name_bytes: 128 * KIB,
        is_tidied: true,
    };
    pub const PACKAGE: Self = Self {
        bytes: 1024 * MIB,
        packed_bytes: 1024 * MIB,
        files: 50_000,
        name_bytes: 8 * MIB,
        is_tidied: false,
    };
    /// Only a download's names are held in memory.
    pub const DOWNLOAD: Self =
        Self { bytes: 0, packed_bytes: 0, files: 100_000, name_bytes: 16 * MIB, is_tidied: false };
    /// For listing a possible class, which also opens the archives in it.
    pub const OUTLINE: Self =
        Self { packed_bytes: Self::SUBMISSION.packed_bytes, is_tidied: true, ..Self::DOWNLOAD };

    pub fn check_names(&self, count: usize, bytes: u64) -> Result<(), LoadError> {
        let excess = if count > self.files {
            format!("There are more than {} files and folders", self.files)
        } else if bytes > self.name_bytes {
            format!("The files' names add up to more than {}", format_size(self.name_bytes))
        } else {
            return Ok(());
        };
        Err(LoadError::Invalid(format!("{excess}. Leave out libraries and build output.")))
    }
}

/// A reading of the loading thread's CPU clock, in seconds. A busy host does not bring it closer.
#[derive(Clone, Copy)]
pub struct Deadline(i64);

impl Deadline {
    pub fn after(seconds: i64) -> Self {
        Self(clock_gettime(ClockId::ThreadCPUTime).tv_sec + seconds)
    }

    pub fn check(self) -> io::Result<()> {
        if Self::after(0).0 > self.0 {
            return Err(unsupported(format!("unpacking it takes over {MAX_SECONDS} s")));
        }
        Ok(())
    }
}

/// What one load has used so far.
pub struct Budget {
    pub limits: &'static Limits,
    pub deadline: Deadline,
    seen: usize,
    nesting: usize,
    bytes: u64,
    packed_bytes: u64,
    passed_bytes: u64,
    /// The names that were left out, each with what it is.
    pub left_out: BTreeMap<String, &'static str>,
    large_load_lock: Option<MutexGuard<'static, ()>>,
}

impl Budget {
    pub fn new(limits: &'static Limits) -> Self {
        Self {
            limits,
            deadline: Deadline::after(MAX_SECONDS),
            seen: 0,
            nesting: 0,
            bytes: 0,
            packed_bytes: 0,
            passed_bytes: 0,
            left_out: BTreeMap::new(),
            large_load_lock: None,
        }
    }

    pub fn count_entry(&mut self) -> Result<(), LoadError> {
        self.seen += 1;
        if self.seen > MAX_SEEN {
            return self.limits.check_names(usize::MAX, 0);
        }
        if self.seen > MANY && self.limits.packed_bytes > 0 {
            self.lock_large_load();
        }
        Ok(())
    }

    pub fn enter_archive(&mut self, name: &str) -> Result<(), LoadError> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(LoadError::Invalid(format!(
                "With {}, there are more than {MAX_NESTING} archives inside one another. Put the \
                 files in one zip.",
                quoted(name)
            )));
        }
        Ok(())
    }

    pub fn keep(&mut self, name: &str, size: u64) -> Result<(), LoadError> {
        self.bytes = self.bytes.saturating_add(size);
        self.check("files", name, self.bytes, self.limits.bytes)
    }

    pub fn unpack(&mut self, name: &str, size: u64) -> Result<(), LoadError> {
        self.packed_bytes = self.packed_bytes.saturating_add(size);
        self.check("archives and notebooks", name, self.packed_bytes, self.limits.packed_bytes)
    }

    /// Charges bytes that are decompressed, but not held in memory.
    pub fn pass(&mut self, name: &str, size: u64) -> Result<(), LoadError> {
        self.passed_bytes = self.passed_bytes.saturating_add(size);
        if self.passed_bytes > MAX_PASSED {
            return Err(too_large("archives", name, MAX_PASSED));
        }
        Ok(())
    }

    pub fn left_to_pass(&self) -> u64 {
        MAX_PASSED.saturating_sub(self.passed_bytes)
    }

    /// What the student is told about the files that were left out.
    pub fn note(&self) -> Option<String> {
        let shown = self.left_out.iter().take(5);
        let shown = Vec::from_iter(shown.map(|(name, what)| format!("{} is {what}", quoted(name))));
        let more = if self.left_out.len() > shown.len() { ", and there is more" } else { "" };
        (!shown.is_empty()).then(|| format!("{LEFT_OUT}{}{more}.", shown.join(", ")))
    }

    pub fn left_to_unpack(&self) -> u64 {
        self.limits.packed_bytes.saturating_sub(self.packed_bytes)
    }

    /// Keeps other large loads waiting until this one ends, so that their peaks don't add up.
    pub fn lock_large_load(&mut self) {
        self.large_load_lock
            .get_or_insert_with(|| LARGE_LOAD.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn check(&mut self, what: &str, name: &str, used: u64, most: u64) -> Result<(), LoadError> {
        if used > most {
            return Err(too_large(what, name, most));
        }
        if used > LARGE {
            self.lock_large_load();
        }
        Ok(())
    }
}

pub fn too_large(what: &str, name: &str, most: u64) -> LoadError {
    LoadError::Invalid(format!(
        "With {}, the {what} come to more than {} unpacked. Leave out large data, build output \
         and a notebook's outputs.",
        quoted(name),
        format_size(most)
    ))
}
