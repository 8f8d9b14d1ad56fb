//! Descriptors that a client passes with a job. The supervisor only hands them on to the builder.

use std::cell::Cell;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;

use jaild_protocol::{Refusal, RefusalCode};
use rustix::fs::{OFlags, fcntl_getfl, readlink};

/// How many more descriptors all clients together may have the supervisor hold.
pub type Allowance = Rc<Cell<usize>>;

pub struct Passed {
    /// None where they went past the allowance, and were closed at once.
    descriptors: Option<Vec<OwnedFd>>,
    counted: usize,
    allowance: Allowance,
}

impl Passed {
    pub fn new(descriptors: Vec<OwnedFd>, allowance: &Allowance) -> Self {
        // One more for the caller's socket, which goes along.
        let wanted = descriptors.len() + 1;
        let counted = if wanted <= allowance.get() { wanted } else { 0 };
        allowance.set(allowance.get() - counted);
        Self {
            descriptors: (counted > 0).then_some(descriptors),
            counted,
            allowance: allowance.clone(),
        }
    }

    /// Checks that there is one for each of `folders` and one for the mount namespace, and adds `socket`.
    pub fn complete(
        passed: Option<Self>,
        folders: usize,
        socket: OwnedFd,
    ) -> Result<Self, Refusal> {
        let miscounted = |found: usize| {
            Refusal::new(
                RefusalCode::Malformed,
                format!(
                    "the job needs {} descriptors with its J frame, and {found} came: pass each folder, and then /proc/self/ns/mnt",
                    folders + 1
                ),
            )
        };
        let mut passed = passed.ok_or_else(|| miscounted(0))?;
        match &mut passed.descriptors {
            None => {
                return Err(Refusal::new(
                    RefusalCode::QueueFull,
                    "too many jobs with folders are waiting: try again shortly",
                ));
            }
            Some(all) if all.len() != folders + 1 => return Err(miscounted(all.len())),
            Some(all) if !all[..folders].iter().all(is_folder) => {
                return Err(Refusal::request(
                    "what was passed is no folder: open one with O_RDONLY | O_DIRECTORY",
                ));
            }
            Some(all) if !is_mount_namespace(&all[folders]) => {
                return Err(Refusal::request(
                    "the last descriptor is no mount namespace: pass /proc/self/ns/mnt",
                ));
            }
            Some(all) => all.push(socket),
        }
        Ok(passed)
    }

    pub fn descriptors(&self) -> &[OwnedFd] {
        self.descriptors.as_deref().unwrap_or_default()
    }
}

/// Neither check asks a file system, which the caller may run. Merely closing any other kind of
/// descriptor could stall the builder.
fn is_folder(descriptor: &OwnedFd) -> bool {
    fcntl_getfl(descriptor).is_ok_and(|flags| flags & OFlags::TMPFILE == OFlags::DIRECTORY)
}

fn is_mount_namespace(descriptor: &OwnedFd) -> bool {
    let link = readlink(format!("/proc/self/fd/{}", descriptor.as_raw_fd()), Vec::new());
    link.is_ok_and(|link| link.as_bytes().starts_with(b"mnt:["))
}

impl Drop for Passed {
    fn drop(&mut self) {
        self.allowance.set(self.allowance.get() + self.counted);
    }
}
