//! A command line that clap rejects is a refusal like any other.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::error::ErrorKind;
use jaild_protocol::{EXIT_REFUSED, Refusal};

use crate::console::Console;
use crate::report::Report;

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
    let (json, result) = asked_for(&std::env::args_os().skip(1).collect::<Vec<_>>());
    let mut report = Report::new(Console::new(None), json);
    let unwritable = report.open_result(result.as_deref()).err();
    report.refuse(&unwritable.unwrap_or(refusal))
}

/// clap's cause and tips, without its usage text.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let kept: Vec<String> = paragraphs
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        // Its tip for a mistyped option would turn that option into the command.
        .map(|part| part.split("tip: to pass").next().unwrap_or(part))
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|part| !part.is_empty())
        .collect();
    format!("{}: see --help", kept.join("; "))
}

/// Finds `--json` and `--result FILE` among arguments that can't be parsed as a whole.
fn asked_for(args: &[OsString]) -> (bool, Option<PathBuf>) {
    let ours: Vec<&[u8]> =
        args.iter().map(|arg| arg.as_bytes()).take_while(|arg| *arg != b"--").collect();
    let result = ours.iter().enumerate().rev().find_map(|(index, arg)| match *arg {
        b"--result" => ours.get(index + 1).copied().filter(|value| !value.starts_with(b"-")),
        _ => arg.strip_prefix(b"--result="),
    });
    let result = result.filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into());
    (ours.contains(&b"--json".as_slice()), result)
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
