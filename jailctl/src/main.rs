//! The command line of jaild. Each subcommand is a module.

mod caches;
mod console;
mod doctor;
mod grade;
mod handout;
mod image;
mod key;
mod languages;
mod manual;
mod name_services;
mod overwrite;
mod probe;
mod profiles;
mod report;
mod result_file;
mod run;
mod serve;
mod sh;
mod signals;
mod status;
mod target;
mod terminal;
mod tty;
mod usage;
mod workspace;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::target::Target;

const EXAMPLES: &str = "\
Examples:
  jailctl run Main.java
  jailctl run -- python3 -c 'print(6 * 7)'
  jailctl run --file main.py --stdin 01.in --wall 2s -- python3 main.py
  jailctl grade homework-1 submissions.zip --out marks.csv
  jailctl status";

/// Run untrusted programs, each in a fresh jail
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

// Only the subcommand that is used has its options built.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a program's sources, or a command, in a fresh jail
    Run(Box<run::Options>),
    /// Run a shell command in the current folder, and print its transcript
    Sh(Box<sh::Options>),
    /// Grade submissions, and write marks and feedback
    Grade(Box<grade::Options>),
    /// Write each student's files into a folder of their own
    Unpack(handout::UnpackOptions),
    /// Copy an assignment for students, without solutions or hidden tests
    Kit(handout::KitOptions),
    /// Offer jails over HTTP: Jobe's and VPL's APIs for Moodle, and a native one
    #[command(after_help = serve::EXAMPLES)]
    Serve(Box<jaild_gateway::Options>),
    /// Add, list or remove the keys of the gateway's callers
    Key(key::Options),
    /// List the languages, with the versions that a jail sees
    Languages(languages::Options),
    /// List or build the caches that speed compilers up
    Caches(caches::Options),
    /// Import, list or remove the root file systems that --image names
    Image(image::Options),
    /// Prove each fence from inside real jails
    Probe(probe::Options),
    /// Show the daemon's load and totals
    Status(status::Options),
    /// Check whether this host can run jails, and say how to fix what is wrong
    Doctor(doctor::Options),
    /// Say what a job may see and do under each profile
    Profiles(profiles::Options),
    /// Print completions for a shell
    Completions(manual::CompletionsOptions),
    /// Write jailctl's man pages into a folder
    Man(manual::ManOptions),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage::report(&error).into(),
    };
    // Only the gateway outlives a panic. Elsewhere, threads would wait for the one that died.
    if !matches!(cli.command, Command::Serve(_)) {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            tty::restore();
            report(panic);
            std::process::abort();
        }));
    }
    let target = &cli.target;
    let on_this_host = |main: &dyn Fn(Option<&Path>) -> u8| match target.local() {
        Ok(socket) => main(socket),
        Err(refusal) => usage::refuse(refusal),
    };
    ExitCode::from(match &cli.command {
        Command::Run(options) => run::main(target, options),
        Command::Sh(options) => on_this_host(&|socket| sh::main(socket, options)),
        Command::Grade(options) => grade::main(target, options),
        Command::Unpack(options) => handout::unpack(options),
        Command::Kit(options) => handout::kit(target, options),
        Command::Serve(options) => on_this_host(&|socket| serve::main(socket, options)),
        Command::Key(options) => on_this_host(&|_| key::main(options)),
        Command::Languages(options) => languages::main(target, options),
        Command::Caches(options) => on_this_host(&|socket| caches::main(socket, options)),
        Command::Image(options) => on_this_host(&|socket| image::main(socket, options)),
        Command::Probe(options) => on_this_host(&|socket| probe::main(socket, options)),
        Command::Status(options) => status::main(target, options),
        Command::Doctor(options) => on_this_host(&|socket| doctor::main(socket, options)),
        Command::Profiles(options) => on_this_host(&|socket| profiles::main(socket, options)),
        Command::Completions(options) => manual::completions(Cli::command(), options),
        Command::Man(options) => manual::man(Cli::command(), options),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Options are added last, so a doc comment on their struct would replace the summary.
    #[test]
    fn a_subcommand_keeps_its_summary_once_it_is_built() {
        let mut built = Cli::command();
        built.build();
        for listed in Cli::command().get_subcommands() {
            let name = listed.get_name();
            let about = built.find_subcommand(name).unwrap().get_about();
            assert_eq!(about, listed.get_about(), "write `//` above the options of {name}");
        }
    }
}
