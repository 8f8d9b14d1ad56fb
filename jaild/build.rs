//! Links jaild-init statically, since it starts inside a jail's root, which may have another C
//! library. Compiles `snapshot/` to `$OUT_DIR/snapshot.so`, which the supervisor embeds.

#[path = "../packaging/static_glibc.rs"]
mod static_glibc;

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=snapshot");
    if env::var("CARGO_CFG_TARGET_ENV")? == "gnu" && !static_glibc::link("jaild-init")? {
        println!("cargo::error=jaild-init needs libc.a: install libc6-dev, or glibc-static");
    }
    compile_snapshot_library()
}

/// Small in every build, since each forked job loads it.
fn compile_snapshot_library() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // The linker finds this in place of libgcc_s.so, which the runtime would otherwise load too.
    let stand_ins = out.join("snapshot");
    fs::create_dir_all(&stand_ins)?;
    fs::write(stand_ins.join("libgcc_s.a"), "GROUP(-lgcc_eh -lgcc)\n")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["snapshot/lib.rs", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["--target", &env::var("TARGET")?]).arg("-L").arg(stand_ins);
    rustc.arg("-o").arg(out.join("snapshot.so"));
    if rustc.status()?.success() { Ok(()) } else { Err("snapshot/ does not compile".into()) }
}
