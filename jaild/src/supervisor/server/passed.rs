//! Descriptors that a client passes with a job. A helper of the builder holds them, and the supervisor
//! learns only their kinds.

use std::os::fd::AsFd;
use std::rc::Rc;

use jaild::common::error::{Error, Result as HostResult};
use jaild::common::request::{PassedId, PassedKind, Request};
use jaild_protocol::{Refusal, RefusalCode};

use super::builder::BuilderClient;
use super::caller_socket::CallerSocket;
use super::ipc::{AsyncChannel, in_time};

/// Dropping it has the descriptors closed.
pub struct Passed {
    pub id: PassedId,
    kinds: Vec<PassedKind>,
    builder: Rc<BuilderClient>,
}

impl Passed {
    /// Has the next `length` bytes taken off the socket, with their descriptors.
    pub async fn take(socket: Rc<CallerSocket>, length: usize) -> HostResult<Self> {
        const STEP: &str = "take the caller's descriptors";
        let builder = socket.closer.builder.clone();
        let (id, helper) = builder.take_passed(socket.as_fd(), length).await?;
        let mut passed = Self { id, kinds: Vec::new(), builder };
        let helper = AsyncChannel::<(), HostResult<Vec<PassedKind>>>::new(helper.into())?;
        let report = in_time(STEP, helper.recv()).await?;
        passed.kinds = report.ok_or_else(|| Error::new(STEP, "their helper died"))?.message?;
        Ok(passed)
    }

    /// A peek that fills its buffer also reports descriptors that lie further on in the stream.
    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// Checks that there is one for each of `folders`, and one for the mount namespace.
    pub fn check(passed: Option<Self>, folders: usize) -> Result<Self, Refusal> {
        let miscounted = |found: usize| {
            Refusal::new(
                RefusalCode::Malformed,
                format!(
                    "the job needs {} descriptors with its J frame, and {found} came: pass each folder, and then /proc/self/ns/mnt",
                    folders + 1
                ),
            )
        };
        let passed = passed.ok_or_else(|| miscounted(0))?;
        let problem = match passed.kinds.split_last() {
            _ if passed.kinds.len() != folders + 1 => return Err(miscounted(passed.kinds.len())),
            Some((_, all)) if all.contains(&PassedKind::PathOnly) => {
                "a folder was passed as a path descriptor: open it for reading"
            }
            Some((_, all)) if all.iter().any(|kind| *kind != PassedKind::Folder) => {
                "what was passed is no folder: open one with O_RDONLY | O_DIRECTORY"
            }
            Some((PassedKind::MountNamespace, _)) => return Ok(passed),
            _ => "the last descriptor is no mount namespace: pass /proc/self/ns/mnt",
        };
        Err(Refusal::request(problem))
    }
}

impl Drop for Passed {
    fn drop(&mut self) {
        self.builder.send_or_log(&Request::ReleasePassed(self.id));
    }
}
