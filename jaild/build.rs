//! Links jaild-init statically. It starts inside a jail's root, which may have another C library.

#[path = "../packaging/static_glibc.rs"]
mod static_glibc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV")? == "gnu" && !static_glibc::link("jaild-init")? {
        println!("cargo::error=jaild-init needs libc.a: install libc6-dev, or glibc-static");
    }
    Ok(())
}
