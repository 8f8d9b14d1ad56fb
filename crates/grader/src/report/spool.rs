//! Marks that wait on disk for the end of grading, and are read back one at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use jaild_protocol::client::quoted_path;

use super::redact;
use crate::Mark;

pub struct Spool {
    /// An unlinked file, which disappears however the process ends.
    file: File,
    size: u64,
    /// The offset and length of each position's mark.
    places: BTreeMap<usize, (u64, usize)>,
}

impl Spool {
    pub fn new() -> Result<Self, String> {
        let file = tempfile::tempfile().map_err(no_room)?;
        Ok(Self { file, size: 0, places: BTreeMap::new() })
    }

    pub fn add(&mut self, position: usize, mark: &Mark) -> Result<(), String> {
        let json = serde_json::to_vec(mark).map_err(|error| no_room(error.into()))?;
        self.file.write_all_at(&json, self.size).map_err(no_room)?;
        self.places.insert(position, (self.size, json.len()));
        self.size += json.len() as u64;
        Ok(())
    }

    pub fn marks(&self) -> Marks<'_> {
        Marks { source: Source::Spool(self), for_students: false }
    }

    fn read(&self, (offset, length): (u64, usize)) -> io::Result<Mark> {
        let mut json = vec![0; length];
        self.file.read_exact_at(&mut json, offset)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

fn no_room(error: io::Error) -> String {
    let folder = quoted_path(&std::env::temp_dir());
    format!("can't keep the marks in {folder}: {error}; set TMPDIR to a folder with room")
}

/// Marks in the order of the class, to be read any number of times.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    source: Source<'a>,
    for_students: bool,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    One(&'a Mark),
    Spool(&'a Spool),
}

impl<'a> Marks<'a> {
    pub fn one(mark: &'a Mark) -> Self {
        Self { source: Source::One(mark), for_students: false }
    }

    pub fn for_students(self) -> Self {
        Self { for_students: true, ..self }
    }

    pub fn are_for_students(self) -> bool {
        self.for_students
    }

    pub fn len(self) -> usize {
        match self.source {
            Source::One(_) => 1,
            Source::Spool(spool) => spool.places.len(),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = io::Result<Mark>> + 'a {
        let whole: Box<dyn Iterator<Item = io::Result<Mark>>> = match self.source {
            Source::One(mark) => Box::new(std::iter::once(Ok(mark.clone()))),
            Source::Spool(spool) => Box::new(spool.places.values().map(|at| spool.read(*at))),
        };
        whole.map(move |mark| if self.for_students { mark.map(redact::for_student) } else { mark })
    }

    pub fn only(self) -> io::Result<Mark> {
        self.iter().next().unwrap_or_else(|| Err(io::Error::other("there is no submission")))
    }
}
