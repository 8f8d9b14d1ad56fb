//! Refuses a capability that has no probe, and compiles `payload/` to `$OUT_DIR/payload`.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const TABLE: &str = "../../profiles/capabilities.toml";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={TABLE}");
    println!("cargo::rerun-if-changed=payload");
    demand_probes()?;
    compile_payload()
}

fn demand_probes() -> Result<(), Box<dyn Error>> {
    let table: toml::Table = fs::read_to_string(TABLE)?.parse()?;
    let capabilities = table.get("capability").and_then(toml::Value::as_table);
    for (name, entry) in capabilities.ok_or("capabilities.toml lists no capability")? {
        if entry.get("probes").and_then(toml::Value::as_array).is_none_or(Vec::is_empty) {
            return Err(format!(
                "the capability '{name}' has no probe: give it `probes` in \
                 profiles/capabilities.toml, as docs/testing.md describes"
            )
            .into());
        }
    }
    Ok(())
}

/// Small in every build, since it is sent with each job.
fn compile_payload() -> Result<(), Box<dyn Error>> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["payload/main.rs", "--edition=2024", "--target", &env::var("TARGET")?]);
    rustc.args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg("-o").arg(Path::new(&env::var("OUT_DIR")?).join("payload"));
    if rustc.status()?.success() { Ok(()) } else { Err("the payload does not compile".into()) }
}
