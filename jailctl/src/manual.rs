//! `jailctl completions` and `jailctl man`: made from the command line itself, so never out of date.

use std::path::PathBuf;
use std::{fs, io};

use clap::{Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use jaild_protocol::client::{Channel, Output, file_refusal, quoted_path};

use crate::report::reporting;

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(jailctl completions bash)
  jailctl completions fish > ~/.config/fish/completions/jailctl.fish";

const MAN_EXAMPLES: &str = "\
Examples:
  jailctl man ~/.local/share/man/man1";

const SEE_ALSO: &str = r#".SH "SEE ALSO"
.BR jailctl (1),
.BR jaild (8),
.BR jaild.toml (5),
.I /usr/share/doc/jaild/docs/README.md
"#;

#[derive(clap::Args)]
#[command(after_help = COMPLETIONS_EXAMPLES)]
pub struct CompletionsOptions {
    /// The shell that will read them
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = MAN_EXAMPLES)]
pub struct ManOptions {
    /// The folder to write them in, which is made if need be
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
}

pub fn completions(mut cli: Command, options: &CompletionsOptions) -> u8 {
    // The generator panics where it can't write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut cli, "jailctl", &mut script);
    reporting(false, |report| {
        report.console.write(Channel::Stdout, &script)?;
        report.console.flush().map(|()| 0)
    })
}

pub fn man(cli: Command, options: &ManOptions) -> u8 {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let action = format!("write the man pages in {}", quoted_path(&options.dir));
    reporting(false, |_| {
        write_pages(&cli, options).map(|()| 0).map_err(|it| file_refusal(&action, it))
    })
}

fn write_pages(command: &Command, options: &ManOptions) -> io::Result<()> {
    let man = Man::new(command.clone()).source(concat!("jaild ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    // clap_mangen's own synopsis leaves out the `--`, and it runs examples together.
    let usage = command.clone().render_usage().to_string();
    section("Synopsis", usage.trim_start_matches("Usage:")).to_writer(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    if let Some(help) = command.get_after_long_help().or(command.get_after_help()) {
        for paragraph in help.to_string().split("\n\n") {
            let titled = paragraph.split_once(":\n").filter(|(title, _)| !title.contains('\n'));
            let (title, body) = titled.unwrap_or(("Notes", paragraph));
            section(title, body).to_writer(&mut page)?;
        }
    }
    page.extend(SEE_ALSO.as_bytes());
    fs::create_dir_all(&options.dir)?;
    Output::open(&options.dir.join(man.get_filename()))?.write(|out| out.write_all(&page))?;
    let mut shown = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    shown.try_for_each(|subcommand| write_pages(subcommand, options))
}

/// A section that keeps its line breaks.
fn section(title: &str, body: &str) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", [title.to_uppercase().as_str()]).control("nf", []);
    for line in body.lines() {
        roff.text([roman(line.trim_start())]);
    }
    roff.control("fi", []);
    roff
}
