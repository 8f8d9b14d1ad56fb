//! Links jailctl as a static position-independent program, where the C library allows it.
//! A grader starts it once for every run, and loading shared libraries is much of that start.
//!
//! Rust's own `crt-static` can't be set for one program of a workspace, and jaild needs the host's
//! name services. So each library that `std` names gets a stand-in that leads to its archive.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];
/// They need each other, so they are searched as one group.
const ARCHIVES: [&str; 4] = ["libc.a", "libm.a", "libgcc_eh.a", "libgcc.a"];
/// Since 2.34 `libc.a` holds threads, and looks up names in files and DNS with no module.
const OLDEST_GLIBC: (u32, u32) = (2, 34);

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=JAILCTL_DYNAMIC");
    println!("cargo::rustc-check-cfg=cfg(static_glibc)");
    let is_native = env::var("HOST")? == env::var("TARGET")?;
    let is_wanted = env::var_os("JAILCTL_DYNAMIC").is_none_or(|value| value.is_empty());
    if !is_wanted || !is_native || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(());
    }
    let Some(archives) = static_glibc() else {
        println!("cargo::warning=no static glibc of 2.34 or later: jailctl will start more slowly");
        return Ok(());
    };
    let folder = env::var("OUT_DIR")?;
    for library in LIBRARIES {
        let script = format!("GROUP({})\n", archives.join(" "));
        fs::write(Path::new(&folder).join(format!("lib{library}.a")), script)?;
    }
    println!("cargo::rustc-cfg=static_glibc");
    println!("cargo::rustc-link-arg-bins=-L{folder}");
    println!("cargo::rustc-link-arg-bins=-static-pie");
    Ok(())
}

/// The archives' paths, quoted for a linker script.
fn static_glibc() -> Option<Vec<String>> {
    let version = first_line("getconf", "GNU_LIBC_VERSION")?;
    let mut numbers = version.strip_prefix("glibc ")?.split('.').map(|part| part.parse().ok());
    if (numbers.next()??, numbers.next()??) < OLDEST_GLIBC {
        return None;
    }
    find("rcrt1.o")?;
    ARCHIVES.iter().map(|name| Some(format!("\"{}\"", find(name)?.display()))).collect()
}

/// The linker repeats the bare name of a file that it lacks.
fn find(name: &str) -> Option<PathBuf> {
    let linker = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    let path = PathBuf::from(first_line(&linker, &format!("-print-file-name={name}"))?);
    path.is_absolute().then_some(path)
}

fn first_line(program: &str, arg: &str) -> Option<String> {
    let said = String::from_utf8(Command::new(program).arg(arg).output().ok()?.stdout).ok()?;
    said.lines().next().map(String::from)
}
