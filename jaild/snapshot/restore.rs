//! Copies a snapshot into this process. Each page becomes its own, and counts against its own job.

use std::fs::{self, File};
use std::io;

use crate::plan::{self, Step};
use crate::sys;

/// Whether every file that the snapshot maps is still the same.
pub fn has_its_files(steps: &[Step]) -> bool {
    steps.iter().all(|step| match *step {
        Step::Open { version, path } => {
            fs::metadata(path).is_ok_and(|it| plan::version(&it) == version)
        }
        _ => true,
    })
}

/// There is no way back from here, since it overwrites the C library's own data.
pub fn apply(steps: &[Step], snapshot: &File) -> io::Result<()> {
    let (mut file, mut at) = (None, 0);
    for step in steps {
        match *step {
            Step::Break { end } => sys::set_heap_end(end)?,
            Step::Open { version, path } => {
                if plan::version(&file.insert(File::open(path)?).metadata()?) != version {
                    return Err(io::Error::other(format!("{path} has just been replaced")));
                }
            }
            Step::MapFile { start, length, protection, offset } => {
                let file = file.as_ref().ok_or(io::ErrorKind::InvalidData)?;
                sys::map(start..start + length, protection, Some((file, offset)))?;
            }
            Step::MapZeroes { start, length, protection, is_wiped } => {
                sys::map(start..start + length, protection, None)?;
                if is_wiped {
                    sys::wipe_on_fork(start..start + length)?;
                }
            }
            Step::Fill { start, length } => {
                sys::read_memory(snapshot, at, start..start + length)?;
                at += length;
            }
            Step::Protect { start, length, protection } => {
                sys::protect(start..start + length, protection)?;
            }
        }
    }
    Ok(())
}
