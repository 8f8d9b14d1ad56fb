//! The library that saves a started runtime's memory, and restores it in a later jail.
//!
//! It is preloaded into the runtime after every fence is up, so it has only the job's own rights.
//! Both processes exec the same command without address randomisation. The kernel and the dynamic
//! loader then lay them out alike, and only what the runtime has added since must be put back.

mod maps;
mod plan;
#[cfg(all(target_arch = "aarch64", not(test)))]
mod pointer_keys;
mod restore;
mod save;
mod sys;

use std::fs::File;
use std::io::{self, Read, Write};

use save::FIRST_MAPS;
use sys::EXIT_FAILED;

/// As in `unprivileged/message.rs`: this library's own file, and the snapshot.
const LIBRARY_FD: i32 = 62;
const SNAPSHOT_FD: i32 = 63;
/// The loader's socket.
const CHANNEL_FD: i32 = 3;

#[allow(unsafe_code)]
#[cfg_attr(not(test), unsafe(link_section = ".init_array"))]
#[used]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    // Without the scratch area, not even an error's text can be made.
    if sys::map_scratch().is_err() {
        sys::exit(EXIT_FAILED);
    }
    or_exit(start());
}

/// The loader calls this once it has imported its modules. It returns only in a restored process.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn jaild_snapshot() {
    or_exit(snapshot());
}

/// An empty snapshot is one that is still to be saved.
fn start() -> io::Result<()> {
    sys::close(LIBRARY_FD);
    sys::hide_from_children()?;
    if sys::borrow(SNAPSHOT_FD).metadata()?.len() == 0 {
        let maps = own_maps()?;
        FIRST_MAPS.get_or_init(|| maps);
        return Ok(());
    }
    extern "C" fn work() {
        or_exit(restore_unless_outdated());
    }
    sys::on_scratch_stack(work)?;
    // Still here, so the host has changed. The runtime starts by itself.
    sys::close(SNAPSHOT_FD);
    sys::unmap_scratch()
}

fn restore_unless_outdated() -> io::Result<()> {
    let (maps, snapshot) = (own_maps()?, sys::borrow(SNAPSHOT_FD));
    let plan = plan::read(&snapshot)?;
    match plan.steps(&maps).filter(|steps| restore::has_its_files(steps)) {
        Some(steps) => {
            restore::apply(&steps, &snapshot)?;
            #[cfg(all(target_arch = "aarch64", not(test)))]
            pointer_keys::turn_off();
            sys::resume_saved()
        }
        None => Ok(()),
    }
}

fn snapshot() -> io::Result<()> {
    extern "C" fn work() {
        or_exit(save());
        sys::exit(0)
    }
    let actions = sys::SignalActions::save()?;
    sys::find_rseq_area();
    sys::trim_heap();
    sys::on_scratch_stack(work)?;
    sys::close(SNAPSHOT_FD);
    actions.restore()?;
    sys::unmap_scratch()
}

fn save() -> io::Result<()> {
    save::write(&sys::borrow(SNAPSHOT_FD))?;
    // It waits for the supervisor to hang up, since an earlier exit would look like a failure.
    let mut channel = sys::borrow(CHANNEL_FD);
    channel.write_all(b"r").and_then(|()| channel.read(&mut [0])).map(drop)
}

fn own_maps() -> io::Result<String> {
    // With room to spare, it takes one read.
    let mut maps = String::with_capacity(16 << 10);
    File::open("/proc/self/maps")?.read_to_string(&mut maps).map(|_| maps)
}

/// The supervisor logs what a runtime prints before it has a program.
fn or_exit(result: io::Result<()>) {
    if let Err(error) = result {
        drop(writeln!(io::stderr(), "{error}"));
        sys::exit(EXIT_FAILED)
    }
}
