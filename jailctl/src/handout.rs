//! `jailctl unpack` and `jailctl kit`: folders for people to read.

use std::path::PathBuf;

use jaild_grader::intake::{Bulk, Listing};
use jaild_grader::{Jails, Params, Ungradable, handout};
use jaild_protocol::client::quoted_path;
use jaild_protocol::text::printable;

use crate::grade::{print_note, status};
use crate::target::Target;

const UNPACK_EXAMPLES: &str = "\
The exit status is 71 if a submission could not be read. The others are still written.

Examples:
  jailctl unpack students submissions.zip";

const KIT_EXAMPLES: &str = "\
Examples:
  jailctl kit homework-1 homework-1-kit
  jailctl grade homework-1-kit my-answer.py";

#[derive(clap::Args)]
#[command(after_help = UNPACK_EXAMPLES)]
pub struct UnpackOptions {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Source files, notebooks, folders, archives, or an LMS's bulk download
    #[arg(value_name = "SUBMISSION", required_unless_present = "class")]
    submissions: Vec<PathBuf>,
    /// An LMS's download, or a folder or archive with one entry for each student; repeatable
    #[arg(long, value_name = "PATH")]
    class: Vec<PathBuf>,
    /// Whether to split an LMS's download by student: auto, always or never
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    bulk: Bulk,
}

#[derive(clap::Args)]
#[command(after_help = KIT_EXAMPLES)]
pub struct KitOptions {
    /// A folder with an assignment.toml
    assignment: PathBuf,
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// JSON with a sample of the question's values, if its tests use `params`
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
}

pub fn unpack(options: &UnpackOptions) -> u8 {
    let UnpackOptions { folder, submissions, class, bulk } = options;
    let run = || {
        handout::ensure_unused(folder)?;
        let class =
            Listing { classes: class, submissions, bulk: *bulk, ..Listing::default() }.list()?;
        let mut written = 0;
        for pending in &class {
            let name = printable(&pending.name);
            match handout::unpack(pending, folder)? {
                Ok(note) => {
                    written += 1;
                    note.iter().try_for_each(|it| print_note(&format!("{name}: {it}")))?;
                }
                Err(why) => print_note(&format!("{name} is left out. {why}"))?,
            }
        }
        print_note(&format!(
            "{written} of {} submissions are in {}",
            class.len(),
            quoted_path(folder)
        ))?;
        Ok(written == class.len())
    };
    status(run())
}

pub fn kit(target: &Target, options: &KitOptions) -> u8 {
    let write = || {
        let engine = target.engine()?;
        let params = options.params.as_deref().map(Params::read).transpose()?;
        handout::write_kit(
            &options.assignment,
            &options.folder,
            params.as_ref(),
            &Jails::new(&engine, None)?,
        )
    };
    let run = || {
        handout::ensure_unused(&options.folder)?;
        let (cases, notes) = write().map_err(|fault: Ungradable| fault.to_string())?;
        notes.iter().try_for_each(|note| print_note(note))?;
        print_note(&format!(
            "The kit is in {}. Its visible cases: {cases}",
            quoted_path(&options.folder)
        ))?;
        Ok(true)
    };
    status(run())
}
