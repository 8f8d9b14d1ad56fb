//! The build that follows a compile without its cache, in a process that nobody waits for.

use std::os::fd::RawFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use jaild_protocol::Refusal;
use jaild_protocol::client::Engine;
use jaild_toolchain::{Language, Languages};
use nix::errno::Errno;

const LOWEST_PRIORITY: i32 = 19;

/// Starts a build if the language missed a cache that is due. Errors are dropped, since the job's
/// result is already out: `jailctl caches` shows what is missing.
pub fn build_later(engine: &Engine, language: &Language) {
    if language.has_missed_cache() && language.cache().is_some_and(|cache| cache.is_due()) {
        drop(spawn(engine, language.name()));
    }
}

fn spawn(engine: &Engine, language: &str) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    if let Some(socket) = engine.socket() {
        command.arg("--socket").arg(std::path::absolute(socket)?);
    }
    command.args(["caches", "--unasked", "build", "--", language]).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// The body of the background process.
pub fn build(socket: Option<&Path>, names: &[String]) -> Result<(), Refusal> {
    detach().map_err(|error| Refusal::host(format!("can't detach from the caller: {error}")))?;
    let engine = Engine::select(socket)?;
    let mut connection = engine.connect()?;
    let languages = Languages::new(connection.status()?);
    for name in names {
        if let Some(cache) = languages.named(name)?.cache() {
            cache.build_if_due(&mut connection)?;
        }
    }
    Ok(())
}

/// Detaches from the caller's terminal, and closes the pipes and locks inherited from the caller.
fn detach() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|entry| entry.map(|entry| entry.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    for fd in names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok()) {
        // EBADF is expected for the descriptor that listed the folder.
        match (fd > 2).then(|| nix::unistd::close(fd)) {
            None | Some(Ok(()) | Err(Errno::EBADF)) => {}
            Some(Err(errno)) => return Err(errno.into()),
        }
    }
    rustix::process::setsid()?;
    Ok(rustix::process::setpriority_process(None, LOWEST_PRIORITY)?)
}
