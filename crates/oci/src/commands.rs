//! List, remove and import, as the administrator's process does them.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use jaild_protocol::client::{Cancel, file_refusal, quoted_path};
use jaild_protocol::text::excerpt;
use jaild_protocol::{EXIT_REFUSED, Refusal};

use crate::finalize::finalize;
use crate::options::{ImportOptions, UnpackRequest};
use crate::staging::{self, StagingDir};
use crate::store::{ImageInfo, ListedImage, Notify, Store};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How much of each of the unpacker's two streams is kept.
const MAX_OUTPUT: u64 = 16 << 10;

pub fn list(store: &Store) -> Result<Vec<ListedImage>, Refusal> {
    if store.check_administrator().is_ok() {
        staging::remove_stale(store)?;
    }
    store.images()
}

pub fn remove(store: &Store, name: &str, notify: Notify) -> Result<(), Refusal> {
    store.check_administrator()?;
    staging::remove_stale(store)?;
    let image = store.folder_of(name)?;
    let stage = StagingDir::new(store)?;
    let withdrawn = stage.withdraw(&image);
    stage.close(notify).and(withdrawn)
}

/// Checks that the caller may import, and opens `path`, or stdin for `-`. This is a step of its own
/// because opening a FIFO blocks, so the caller should not catch signals yet.
pub fn open_source<'a>(store: &Store, path: &'a Path) -> Result<(&'a Path, File), Refusal> {
    store.check_administrator()?;
    let file = match path.to_str() {
        Some("-") => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => File::open(path),
    };
    Ok((path, file.map_err(|error| file_refusal(&format!("read {}", quoted_path(path)), error))?))
}

/// Adds or replaces the image `name`. `unpacker` starts a program that passes one more argument to
/// [`unpacker_main`](crate::unpacker_main).
pub fn import(
    store: &Store,
    name: &str,
    (path, source): (&Path, File),
    options: ImportOptions,
    unpacker: Command,
    cancel: &Cancel,
    notify: Notify,
) -> Result<ImageInfo, Refusal> {
    store.check_administrator()?;
    staging::remove_stale(store)?;
    let stage = StagingDir::new(store)?;
    let request = UnpackRequest { parent_pid: std::process::id(), options };
    let import = || {
        let failed = |why| Refusal::request(format!("can't import {}: {why}", quoted_path(path)));
        let notes = run_unpacker(unpacker, &request, &stage, source, cancel).map_err(failed)?;
        let info = finalize(&stage, request.options.max_size).map_err(failed)?;
        check_not_cancelled(cancel).map_err(failed)?;
        stage.publish(&store.folder_of(name).unwrap_or_else(|_| store.path.join(name)))?;
        Ok((notes, info))
    };
    let imported: Result<_, Refusal> = import();
    stage.close(notify)?;
    let (notes, info) = imported?;
    notes.lines().try_for_each(|note| notify(&excerpt(note, 1000))).map(|()| info)
}

fn check_not_cancelled(cancel: &Cancel) -> io::Result<()> {
    if cancel.is_cancelled() {
        return Err(io::Error::other("interrupted; the images are as they were"));
    }
    Ok(())
}

/// Runs the unpacker to its end, and returns its notes.
fn run_unpacker(
    mut command: Command,
    request: &UnpackRequest,
    stage: &StagingDir,
    source: File,
    cancel: &Cancel,
) -> io::Result<String> {
    command.arg(serde_json::to_string(request)?).env_clear().current_dir(stage.scratch());
    let mut child = command.stdin(source).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (status, notes, text) = thread::scope(|scope| {
        let (notes, text) =
            (scope.spawn(|| read_bounded(stdout)), scope.spawn(|| read_bounded(stderr)));
        (wait(&mut child, cancel), notes.join(), text.join())
    });
    let lost = |_| io::Error::other("the unpacker's output was lost");
    let (status, notes, text) = (status?, notes.map_err(lost)??, text.map_err(lost)??);
    check_not_cancelled(cancel)?;
    let text = excerpt(&Vec::from_iter(text.split_whitespace()).join(" "), 1000);
    match status.code() {
        Some(0) => Ok(notes),
        Some(code) if code == i32::from(EXIT_REFUSED) => Err(io::Error::other(text)),
        _ => Err(io::Error::other(format!("its layers can't be unpacked ({status}): {text}"))),
    }
}

fn wait(child: &mut Child, cancel: &Cancel) -> io::Result<std::process::ExitStatus> {
    while child.try_wait()?.is_none() && !cancel.is_cancelled() {
        thread::sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait()
}

fn read_bounded(pipe: Option<impl Read>) -> io::Result<String> {
    let mut text = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.by_ref().take(MAX_OUTPUT).read_to_end(&mut text)?;
        io::copy(&mut pipe, &mut io::sink())?;
    }
    Ok(String::from_utf8_lossy(&text).into_owned())
}
