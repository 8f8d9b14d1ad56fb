//! For build scripts: links one program statically, and position-independent.
//!
//! Rust's own `crt-static` can't be set for one program of a workspace, and the policy process needs
//! the host's name services. So each library that `std` names gets a stand-in that leads to its archive.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];
/// They need each other, so they are searched as one group.
const ARCHIVES: [&str; 4] = ["libc.a", "libm.a", "libgcc_eh.a", "libgcc.a"];

/// Returns false where the archives are not installed.
pub fn link(program: &str) -> Result<bool, Box<dyn Error>> {
    let quote = |name: &&str| Some(format!("\"{}\"", find(name)?.display()));
    let archives: Option<Vec<String>> = ARCHIVES.iter().map(quote).collect();
    let (Some(archives), Some(_)) = (archives, find("rcrt1.o")) else { return Ok(false) };
    let folder = env::var("OUT_DIR")?;
    for library in LIBRARIES {
        let script = format!("GROUP({})\n", archives.join(" "));
        fs::write(Path::new(&folder).join(format!("lib{library}.a")), script)?;
    }
    println!("cargo::rustc-link-arg-bin={program}=-L{folder}");
    println!("cargo::rustc-link-arg-bin={program}=-static-pie");
    Ok(true)
}

/// The linker repeats the bare name of a file that it lacks.
fn find(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(ask_compiler(&[&format!("-print-file-name={name}")])?.trim_end());
    path.is_absolute().then_some(path)
}

/// What the target's C compiler prints.
pub fn ask_compiler(args: &[&str]) -> Option<String> {
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    String::from_utf8(Command::new(compiler).args(args).output().ok()?.stdout).ok()
}
