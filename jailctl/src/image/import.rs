//! An import, as the administrator's process sees it. It reads no archive itself.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use jaild_protocol::client::{Channel, file_refusal, quoted_path};
use jaild_protocol::text::excerpt;
use jaild_protocol::units::format_size;
use jaild_protocol::{EXIT_REFUSED, Refusal};

use super::seal::seal;
use super::stage::{self, Stage};
use super::store::Store;
use super::unpack::{Choices, Order};
use crate::console::Console;
use crate::signals::stop_signals;

const GLANCE: Duration = Duration::from_millis(10);
const MAX_WORDS: u64 = 16 << 10;

pub fn run(
    store: &Store,
    name: &str,
    path: &Path,
    choices: &Choices,
    console: &mut Console,
) -> Result<(), Refusal> {
    store.check_administrator()?;
    let source = match path.to_str() {
        Some("-") => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => File::open(path),
    };
    let shown = quoted_path(path);
    let source = source.map_err(|error| file_refusal(&format!("read {shown}"), error))?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in stop_signals() {
        signal_hook::flag::register(signal, stop.clone())
            .map_err(|error| Refusal::host(format!("can't handle signals: {error}")))?;
    }
    stage::sweep(store)?;
    let stage = Stage::new(store)?;
    let import = || {
        let failed = |why| Refusal::request(format!("can't import {shown}: {why}"));
        let notes = unpack(&stage, source, choices, &stop).map_err(failed)?;
        let about = seal(&stage, choices.max_size).map_err(failed)?;
        check_not_stopped(&stop).map_err(failed)?;
        stage.publish(&store.folder_of(name).unwrap_or_else(|_| store.path.join(name)))?;
        Ok((notes, about))
    };
    let imported: Result<_, Refusal> = import();
    stage.close(console)?;
    let (notes, about) = imported?;
    notes.lines().try_for_each(|note| console.note(&excerpt(note, 1000)))?;
    let (size, entries) = (format_size(about.size), about.entries);
    console.line(Channel::Stdout, &format!("Imported {name}: {size} in {entries} entries."))
}

fn check_not_stopped(stop: &AtomicBool) -> io::Result<()> {
    if stop.load(Relaxed) {
        return Err(io::Error::other("interrupted; the images are as they were"));
    }
    Ok(())
}

/// Runs the unpacker to its end, and returns its notes.
fn unpack(stage: &Stage, source: File, choices: &Choices, stop: &AtomicBool) -> io::Result<String> {
    let order = Order { parent: std::process::id(), choices: choices.clone() };
    let mut command = Command::new("/proc/self/exe");
    command.arg0("jailctl").args(["image", "unpack", &serde_json::to_string(&order)?]);
    command.env_clear().current_dir(stage.scratch());
    let mut child = command.stdin(source).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (status, notes, words) = thread::scope(|scope| {
        let (notes, words) =
            (scope.spawn(|| read_words(stdout)), scope.spawn(|| read_words(stderr)));
        (wait(&mut child, stop), notes.join(), words.join())
    });
    let lost = |_| io::Error::other("the unpacker's words were lost");
    let (status, notes, words) = (status?, notes.map_err(lost)??, words.map_err(lost)??);
    check_not_stopped(stop)?;
    let words = excerpt(&Vec::from_iter(words.split_whitespace()).join(" "), 1000);
    match status.code() {
        Some(0) => Ok(notes),
        Some(code) if code == i32::from(EXIT_REFUSED) => Err(io::Error::other(words)),
        _ => Err(io::Error::other(format!("its layers can't be unpacked ({status}): {words}"))),
    }
}

fn wait(child: &mut Child, stop: &AtomicBool) -> io::Result<std::process::ExitStatus> {
    while child.try_wait()?.is_none() && !stop.load(Relaxed) {
        thread::sleep(GLANCE);
    }
    child.kill()?;
    child.wait()
}

fn read_words(pipe: Option<impl Read>) -> io::Result<String> {
    let mut words = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.by_ref().take(MAX_WORDS).read_to_end(&mut words)?;
        io::copy(&mut pipe, &mut io::sink())?;
    }
    Ok(String::from_utf8_lossy(&words).into_owned())
}
