//! `jailctl languages`: what jails can compile and run on this host.

use jaild_protocol::Refusal;
use jaild_toolchain::{Languages, Survey};
use serde::Serialize;

use crate::report::{Report, reporting};
use crate::target::Target;

const EXAMPLES: &str = "\
With --check, the exit status is 1 if a language is broken, or if one that you named is missing.

Examples:
  jailctl languages
  jailctl languages --check java python
  jailctl languages --json | jq -r '.languages[] | select(.installed) | .name'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Compile and run a hello in each language that is installed
    #[arg(long)]
    check: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    /// Only these languages [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

#[derive(Serialize)]
struct Listing {
    languages: Vec<Survey>,
}

pub fn main(target: &Target, options: &Options) -> u8 {
    reporting(options.json, |report| show(target, options, report))
}

fn show(target: &Target, options: &Options, report: &mut Report) -> Result<u8, Refusal> {
    let engine = target.engine()?;
    let languages = Languages::new(engine.connect()?.status()?);
    let named: Vec<_> = options.names.iter().map(String::as_str).collect();
    let mut entries = Vec::new();
    for name in if named.is_empty() { languages.names() } else { named } {
        entries.push(languages.survey(name, options.check, &mut engine.connect()?)?);
    }
    let fails =
        |entry: &Survey| entry.error.is_some() || (!entry.installed && !options.names.is_empty());
    let status = u8::from(options.check && entries.iter().any(fails));
    if report.json {
        report.print_json(&Listing { languages: entries })?;
    } else {
        report.print_table(&table(&entries))?;
    }
    Ok(status)
}

fn state(entry: &Survey) -> String {
    match (&entry.error, &entry.file, &entry.package) {
        (Some(error), ..) => format!("broken: {error}"),
        _ if entry.passed == Some(true) => "works".into(),
        _ if entry.installed => "installed".into(),
        (_, Some(file), _) => format!("missing: see {file}"),
        (_, None, package) => {
            format!("missing: sudo apt-get install {}", package.as_deref().unwrap_or_default())
        }
    }
}

fn table(entries: &[Survey]) -> Vec<[String; 4]> {
    let row = |entry: &Survey| {
        let extensions: Vec<_> = entry.extensions.iter().map(|text| format!(".{text}")).collect();
        let version = entry.version.clone().unwrap_or_default();
        [entry.name.clone(), version, extensions.join(" "), state(entry)]
            .map(|cell| if cell.is_empty() { "-".into() } else { cell })
    };
    let heading = ["LANGUAGE", "VERSION", "FILES", "STATE"].map(String::from);
    [heading].into_iter().chain(entries.iter().map(row)).collect()
}
