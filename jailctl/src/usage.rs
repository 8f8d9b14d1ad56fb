//! A command line that clap rejects is a refusal like any other.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use jaild_protocol::client::Output;
use jaild_protocol::{EXIT_REFUSED, Refusal};

use crate::console::Console;
use crate::report::Report;
use crate::result_file::{ResultFile, is_earlier_result};

/// Prints the help or the error, and gives the exit status.
pub fn report(error: &clap::Error) -> u8 {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
            return match error.print() {
                Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => EXIT_REFUSED,
                _ => 0,
            };
        }
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            return error.print().map_or(EXIT_REFUSED, |()| EXIT_REFUSED);
        }
        _ => {}
    }
    refuse(Refusal::request(one_line(error)))
}

/// Gives `refusal` in the form that the arguments ask for.
pub fn refuse(refusal: Refusal) -> u8 {
    let args = Vec::from_iter(std::env::args_os().skip(1));
    let (json, result) = asked_for(&args);
    let mut report = Report::new(Console::new(None), json);
    // The command's inputs are unknown, so replace only an empty file or an earlier result.
    let holds_more = |path: &Path| {
        let file = Output::regular_file(path).ok().flatten().and_then(|it| it.metadata().ok());
        file.is_some_and(|found| found.len() > 0) && !is_earlier_result(path)
    };
    let of_sh = args.iter().any(|arg| arg == "sh").then(|| ".".into());
    let workspace = value_of("--workspace", &args).or(of_sh);
    let result = result.filter(|path| !holds_more(path));
    match result.map(|path| ResultFile::open(&path, workspace.as_deref())).transpose() {
        Ok(result) => report.result = result,
        Err(unwritable) => return report.refuse(&unwritable),
    }
    report.refuse(&refusal)
}

/// clap's cause and tips, without its usage text.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let kept: Vec<String> = paragraphs
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        // Drop clap's `--` tip, which would turn a mistyped option into the command.
        .map(|part| part.split("tip: to pass").next().unwrap_or(part))
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|part| !part.is_empty())
        .collect();
    format!("{}: see --help", kept.join("; "))
}

/// Finds `--json` and `--result FILE` among arguments that can't be parsed as a whole.
fn asked_for(args: &[OsString]) -> (bool, Option<PathBuf>) {
    let json = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    (json, value_of("--result", args))
}

fn value_of(option: &str, args: &[OsString]) -> Option<PathBuf> {
    let ours: Vec<&[u8]> =
        args.iter().map(|arg| arg.as_bytes()).take_while(|arg| *arg != b"--").collect();
    let value = ours.iter().enumerate().rev().find_map(|(index, arg)| {
        match arg.strip_prefix(option.as_bytes())? {
            b"" => ours.get(index + 1).copied().filter(|value| !value.starts_with(b"-")),
            rest => rest.strip_prefix(b"="),
        }
    });
    value.filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_only_the_options_before_the_command() {
        let scan = |line: &str| asked_for(&line.split(' ').map(Into::into).collect::<Vec<_>>());
        assert_eq!(scan("run --bad --json --result r -- x"), (true, Some("r".into())));
        assert_eq!(scan("run --result=r --bad"), (false, Some("r".into())));
        assert_eq!(scan("run --result --json"), (true, None));
        assert_eq!(scan("run --bad -- x --json --result r"), (false, None));
    }
}
