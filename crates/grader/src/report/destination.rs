//! Where a report goes: a stream, or a file that is replaced in one step.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use jaild_protocol::client::{Output, quoted_path};

pub struct Destination {
    /// None for standard output.
    path: Option<PathBuf>,
    output: Output,
}

impl Destination {
    pub fn open(out: Option<&Path>) -> Result<Self, String> {
        let out = out.filter(|path| *path != Path::new("-"));
        let output = match out {
            None => io::stdout().as_fd().try_clone_to_owned().map(|fd| Output::Stream(fd.into())),
            Some(path) => Output::open(path),
        };
        Ok(Self { output: output.map_err(|error| failure(out, error))?, path: out.map(Into::into) })
    }

    pub fn file(&self) -> Option<&Path> {
        match &self.output {
            Output::File(path) => Some(path),
            Output::Stream(_) => None,
        }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(&self.output, Output::Stream(stream) if stream.is_terminal())
    }

    pub fn has_colour(&self) -> bool {
        self.is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    }

    /// Appends to a stream, or replaces a file.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
        self.output.write(fill).map_err(|error| failure(self.path.as_deref(), error))
    }
}

fn failure(out: Option<&Path>, error: io::Error) -> String {
    let name = out.map_or("standard output".into(), quoted_path);
    format!("can't write the report to {name}: {}", cause(error))
}

pub fn unwritable(path: &Path, error: io::Error) -> String {
    format!("can't write {}: {}", quoted_path(path), cause(error))
}

fn cause(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::BrokenPipe => "the pipe was closed before the report's end".into(),
        ErrorKind::StorageFull => "the disk is full; make room, or write it elsewhere".into(),
        ErrorKind::NotFound => "its folder does not exist; create that first".into(),
        ErrorKind::IsADirectory => {
            "that is a folder; name a file, or use --feedback for a file per student".into()
        }
        ErrorKind::PermissionDenied => {
            "permission denied; both the file and its folder must be writable".into()
        }
        _ => error.to_string(),
    }
}
