//! `jailctl sh`: one shell command in the current folder, and its transcript.

mod transcript;

use std::path::Path;

use clap::{Arg, Args};
use jaild_protocol::client::{Cancel, Channel, Engine, Input, Request};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{Limit, LimitSet, Refusal, Status};
use jaild_toolchain::{Reader, run_command};

use crate::report::Report;
use crate::run::{self, JobOptions, Relay};
use crate::signals::cancel_on_signals;

const DEFAULTS: [(Limit, u64); 4] =
    [(Limit::Wall, 60_000), (Limit::Memory, 2048 * MIB), (Limit::Pids, 512), (Limit::Cpus, 2000)];

const EXAMPLES: &str = "\
It prints exit=N, --- stdout ---, the stdout, --- stderr --- and the stderr, in at most 50,000
bytes. The exit status is N, as for `jailctl run`: 124 after a time-out.

Examples:
  jailctl sh -- make test
  jailctl sh --image cs101 --mount /srv/data:/data -- 'python3 train.py | tail'";

#[derive(Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("wall", default_is("60s")),
    mut_arg("memory", default_is("2G")),
    mut_arg("pids", default_is("512")),
    mut_arg("cpus", default_is("2")),
    mut_arg("stdin", default_is("no input")),
    mut_arg("profile", default_is("default")),
    mut_arg("workspace", default_is("the current folder"))
)]
pub struct Options {
    /// The command; its words are joined by spaces, and given to `sh -c`
    #[arg(required = true, trailing_var_arg = true)]
    words: Vec<String>,
    #[command(flatten)]
    job: JobOptions,
}

/// Corrects the help of an option that `run` has too.
fn default_is(value: &'static str) -> impl FnOnce(Arg) -> Arg {
    move |arg| {
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        arg.help(format!("{} [default: {value}]", help.split(" [default").next().unwrap_or("")))
    }
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    run::reported(false, |cancel, report| run(socket, options, cancel, report))
}

fn run(
    socket: Option<&Path>,
    options: &Options,
    cancel: &Cancel,
    report: &mut Report,
) -> Result<u8, Refusal> {
    let collector = options.job.open_outputs(&[], Some(Path::new(".")), report)?;
    let mut job = options.job.job(&["sh".into(), "-c".into(), options.words.join(" ")])?;
    job.collect = collector.names();
    job.check()?;
    let files = options.job.files(Some(Path::new(".")), &mut report.console)?;
    let input_file = options.job.input_file()?;
    let input = input_file.as_ref().map_or(Input::None, Input::File);

    let engine = Engine::select(socket)?;
    let mut connection = engine.connect()?;
    job.limits = job.limits.or(&defaults(&connection.status()?));
    cancel_on_signals(cancel)?;
    let mut relay = Relay::new(&mut report.console, true, collector);
    let request = Request { job, files, input, cancel: Some(cancel) };
    let mut outcome = run_command(&mut connection, &request, &mut relay, Reader::Caller)?;

    relay.note_skipped(&mut outcome);
    let [stdout, stderr] = relay.into_text().unwrap_or_default();
    report.save(&outcome)?;
    let text = transcript::write(outcome.exit_status(), &stdout, &stderr);
    report.console.write(Channel::Stdout, text.as_bytes())?;
    let was_cut = outcome.stdout.truncated || outcome.stderr.truncated;
    if was_cut && outcome.limits.output < transcript::MAX_BYTES as u64 {
        let cap = format_size(outcome.limits.output);
        report.console.note(&format!("the output was cut at {cap}: raise --output"))?;
    }
    run::explain(&outcome, &mut report.console)?;
    Ok(outcome.exit_status())
}

/// Like any default, these are lowered to what the host allows.
fn defaults(host: &Status) -> LimitSet {
    DEFAULTS.into_iter().map(|(limit, amount)| (limit, host.lowered(limit, amount))).collect()
}
