//! Links jailctl statically, where the C library allows it. A grader starts it once for every run,
//! and loading shared libraries is much of that start.

#[path = "../packaging/static_glibc.rs"]
mod static_glibc;

use std::env;
use std::error::Error;

/// Since 2.34 `libc.a` holds threads, and looks up names in files and DNS with no module.
const OLDEST_GLIBC: (u32, u32) = (2, 34);

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=JAILCTL_DYNAMIC");
    println!("cargo::rustc-check-cfg=cfg(static_glibc)");
    let is_wanted = env::var_os("JAILCTL_DYNAMIC").is_none_or(|value| value.is_empty());
    if !is_wanted || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(());
    }
    if glibc_version().is_some_and(|found| found >= OLDEST_GLIBC) && static_glibc::link("jailctl")?
    {
        println!("cargo::rustc-cfg=static_glibc");
    } else {
        println!("cargo::warning=no static glibc of 2.34 or later: jailctl will start more slowly");
    }
    Ok(())
}

fn glibc_version() -> Option<(u32, u32)> {
    let macros =
        static_glibc::ask_compiler(&["-E", "-dM", "-include", "features.h", "-xc", "/dev/null"])?;
    let number = |name| macros.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    number("#define __GLIBC__ ").zip(number("#define __GLIBC_MINOR__ "))
}
