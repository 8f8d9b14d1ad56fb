//! Writes this process's own memory to the snapshot. Whatever can't be restored is refused.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use crate::maps::{self, EXECUTE, Mapping, READ, WRITE, overlap, without};
use crate::plan::{self, Step};
use crate::sys;

/// Bits of an entry in `/proc/self/pagemap`.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const OF_A_FILE: u64 = 1 << 61;
/// The three streams, the loader's socket, the snapshot, and the listing's own.
const DESCRIPTORS: usize = 6;

/// The mappings before `main`, in a process that is to be saved.
pub static FIRST_MAPS: OnceLock<String> = OnceLock::new();

pub fn write(snapshot: &File) -> io::Result<()> {
    let first_maps = FIRST_MAPS.get().ok_or(io::ErrorKind::Unsupported)?;
    if fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(refusal("has left a thread running"));
    }
    if fs::read_dir("/proc/self/fd")?.count() != DESCRIPTORS {
        return Err(refusal("has left a file open"));
    }
    if sys::has_children() {
        return Err(refusal("has left a process behind"));
    }
    let (smaps, pagemap) =
        (fs::read_to_string("/proc/self/smaps")?, File::open("/proc/self/pagemap")?);
    let mut saver = Saver {
        first: maps::parse(first_maps)?,
        pagemap,
        steps: vec![Step::Break { end: sys::heap_end() }],
        open_path: "",
    };
    maps::parse(&smaps)?.iter().try_for_each(|mapping| saver.add(mapping))?;
    let mut at = 0;
    for step in &saver.steps {
        if let Step::Fill { start, length } = *step {
            sys::write_memory(snapshot, at, start..start + length)?;
            at += length;
        }
    }
    plan::write(snapshot, at, first_maps, &saver.steps)
}

struct Saver<'a> {
    /// The mappings that the restoring process will have already.
    first: Vec<Mapping<'a>>,
    pagemap: File,
    steps: Vec<Step<'a>>,
    open_path: &'a str,
}

impl<'a> Saver<'a> {
    fn add(&mut self, mapping: &Mapping<'a>) -> io::Result<()> {
        let is_kernels = ["[v", "[uprobes"].iter().any(|it| mapping.name.starts_with(it));
        if is_kernels || overlap(&mapping.range, &sys::SCRATCH) {
            return Ok(());
        }
        let is_changed = |first: &Mapping| {
            overlap(&first.range, &mapping.range)
                && (first.inode, first.protection) != (mapping.inode, mapping.protection)
        };
        if mapping.is_shared && mapping.protection & WRITE != 0 || self.first.iter().any(is_changed)
        {
            return Err(refusal(&format!(
                "has shared or replaced the memory {:x?}",
                mapping.range
            )));
        }
        if !["[heap]", "[stack]"].contains(&mapping.name) {
            let parts =
                without(mapping.range.clone(), self.first.iter().map(|it| it.range.clone()));
            parts.into_iter().try_for_each(|part| self.map(mapping, part))?;
        }
        let own = if mapping.is_wiped { Vec::new() } else { self.own_pages(&mapping.range)? };
        // On arm64, the kernel clears the instruction cache only as a page becomes executable.
        let is_locked = !own.is_empty() && mapping.protection & (WRITE | EXECUTE) != WRITE;
        let (start, length) = (mapping.range.start, mapping.range.len());
        let protect = |protection| is_locked.then_some(Step::Protect { start, length, protection });
        // The kernel keeps the rseq area up to date for each process itself.
        let parts = own.into_iter().flat_map(|run| without(run, sys::rseq_area().into_iter()));
        self.steps.extend(protect(READ | WRITE));
        self.steps.extend(parts.map(|part| Step::Fill { start: part.start, length: part.len() }));
        self.steps.extend(protect(mapping.protection));
        Ok(())
    }

    fn map(&mut self, mapping: &Mapping<'a>, part: Range<usize>) -> io::Result<()> {
        let Mapping { protection, is_wiped, name: path, .. } = *mapping;
        let (start, length) = (part.start, part.len());
        if mapping.inode == 0 {
            self.steps.push(Step::MapZeroes { start, length, protection, is_wiped });
            return Ok(());
        }
        if std::mem::replace(&mut self.open_path, path) != path {
            let file = fs::metadata(path).map_err(|why| refusal(&format!("maps {path}: {why}")))?;
            self.steps.push(Step::Open { version: plan::version(&file), path });
        }
        let offset = mapping.offset + (start - mapping.range.start);
        self.steps.push(Step::MapFile { start, length, protection, offset });
        Ok(())
    }

    /// The runs of pages that are neither untouched nor still their file's.
    fn own_pages(&self, range: &Range<usize>) -> io::Result<Vec<Range<usize>>> {
        let (page, mut runs, mut entries) =
            (sys::page_size(), Vec::<Range<_>>::new(), [0; 8 << 10]);
        let stride = entries.len() / 8 * page;
        for first in range.clone().step_by(stride) {
            let entries = &mut entries[..(range.end - first).min(stride) / page * 8];
            self.pagemap.read_exact_at(entries, (first / page * 8) as u64)?;
            for (entry, at) in entries.chunks_exact(8).zip((first..).step_by(page)) {
                let entry = u64::from_ne_bytes(entry.try_into().map_err(io::Error::other)?);
                match runs.last_mut() {
                    _ if entry & (PRESENT | SWAPPED) == 0 || entry & OF_A_FILE != 0 => {}
                    Some(run) if run.end == at => run.end += page,
                    _ => runs.push(at..at + page),
                }
            }
        }
        Ok(runs)
    }
}

fn refusal(what: &str) -> io::Error {
    io::Error::other(format!("the runtime {what}"))
}
