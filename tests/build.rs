//! Compiles each `jail/NAME.c` to `$OUT_DIR/NAME`.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=jail");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    for entry in fs::read_dir("jail")? {
        let source = entry?.path();
        let name = source.file_name().and_then(|name| name.to_str()?.strip_suffix(".c"));
        let Some(name) = name else { continue };
        // Without optimisation, so that loops, frames and stores stay as they are written.
        let status = Command::new(&compiler)
            .args(["-O0", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-pthread", "-s", "-o"])
            .args([&out.join(name), &source])
            .status()
            .map_err(|error| {
                format!("can't run {compiler} ({error}): install gcc and libc6-dev")
            })?;
        if !status.success() {
            return Err(format!("{} does not compile", source.display()).into());
        }
    }
    Ok(())
}
