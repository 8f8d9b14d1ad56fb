//! The options of `jailctl grade`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jaild_grader::intake::Bulk;
use jaild_grader::{Format, Report, Roster};
use jaild_protocol::Limit;
use jaild_protocol::client::quoted_path;

use super::outputs::has_report_name;
use super::progress::print_note;
use crate::overwrite::{FileId, Inputs, Links};

const EXAMPLES: &str = "\
The exit status is 0 when no submission was ungradable, whatever the marks. Otherwise it is 71,
and no earlier report is replaced.

Examples:
  jailctl grade --check homework-1
  jailctl grade homework-1 ada.py
  jailctl grade homework-1 submissions.zip --out marks.csv --feedback feedback
  jailctl grade homework-1 moodle.zip --roster worksheet.csv --out marks.csv --feedback feedback.zip
  jailctl grade homework-1 --class submissions.zip late.py --resume marks.jsonl";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A folder with an assignment.toml, or an ICPC problem package
    pub assignment: PathBuf,
    /// Source files, notebooks, folders, zips, or an LMS's bulk download
    #[arg(value_name = "SUBMISSION", required_unless_present_any = ["check", "class"])]
    pub submissions: Vec<PathBuf>,
    /// An LMS's download, or a folder or archive with one entry for each student; repeatable
    #[arg(long, value_name = "PATH")]
    pub class: Vec<PathBuf>,
    /// table, json, csv, junit, gradescope, prairielearn or html [default: by the extension of --out, else table]
    #[arg(long)]
    format: Option<Format>,
    /// Write the report to this file, and not to stdout
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Skip what this file of JSON lines has a mark for, and add each new mark to it
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
    /// Validate the assignment, and run its reference solutions
    #[arg(long, conflicts_with_all = ["submissions", "class", "resume"])]
    pub check: bool,
    /// How many cases may run or wait at once [default: twice the slots of the daemon or fleet]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// With gvisor, every job runs on gVisor whatever the assignment says
    #[arg(long, value_name = "NAME")]
    pub boundary: Option<jaild_protocol::Boundary>,
    /// The time limit for an ICPC problem, in place of its stored or derived one
    #[arg(long, value_name = "T", value_parser = time)]
    pub time_limit: Option<Duration>,
    /// JSON with this question's values, for the `params` of function tests and setup code
    #[arg(long, value_name = "FILE")]
    pub params: Option<PathBuf>,
    /// Leave out of the report all that is for the staff alone
    #[arg(long)]
    for_students: bool,
    /// Moodle's grading worksheet or Canvas's gradebook export. A CSV report is then this file, filled in
    #[arg(long, value_name = "FILE", conflicts_with_all = ["check", "for_students"])]
    pub roster: Option<PathBuf>,
    /// The roster's column for the marks [default: Moodle's grade, or Canvas's column with the assignment's title]
    #[arg(long, value_name = "NAME", requires = "roster")]
    pub column: Option<String>,
    /// Also write a report for each student into this folder, or into a .zip for Moodle's upload of feedback files
    #[arg(long, value_name = "PATH")]
    feedback: Option<PathBuf>,
    /// The format of those reports
    #[arg(long, value_name = "FORMAT", default_value = "html", requires = "feedback")]
    feedback_format: Format,
    /// Whether to split an LMS's download by student: auto, always or never [default: auto; never for gradescope and prairielearn]
    #[arg(long, value_name = "WHEN")]
    bulk: Option<Bulk>,
}

fn time(text: &str) -> Result<Duration, String> {
    Limit::Cpu.parse(text).map(Duration::from_millis)
}

impl Options {
    pub fn bulk(&self) -> Bulk {
        // On a platform, the only path is one student's, whatever it looks like.
        self.bulk.unwrap_or(if self.format().is_for_one() { Bulk::Never } else { Bulk::Auto })
    }

    fn format(&self) -> Format {
        let extension = self.out.as_deref().and_then(Path::extension).unwrap_or_default();
        self.format.unwrap_or(match &*extension.to_string_lossy().to_lowercase() {
            "json" | "jsonl" => Format::Json,
            "csv" => Format::Csv,
            "xml" => Format::Junit,
            "html" | "htm" => Format::Html,
            _ if self.roster.is_some() => Format::Csv,
            _ => Format::Table,
        })
    }

    /// Reads `--roster`. It is refused as an output here, since opening `--resume` may write to it.
    pub fn read_roster(&self) -> Result<Option<Roster>, String> {
        let Some(path) = &self.roster else { return Ok(None) };
        let mut inputs = Inputs::default();
        inputs.add(path, Links::Followed);
        if FileId::of(Path::new("/dev/stdout")).is_some_and(|stdout| inputs.contains(&stdout)) {
            return Err("the output would replace the roster: redirect it to another file".into());
        }
        for (option, output) in [("--out", &self.out), ("--resume", &self.resume)] {
            let checked = output.as_ref().map_or(Ok(()), |it| inputs.check(option, it));
            checked.map_err(|refusal| refusal.message)?;
        }
        let roster = Roster::read(path)?;
        if self.format() != Format::Csv {
            print_note("the roster is not filled in, since the report is not CSV")?;
        }
        Ok(Some(roster))
    }

    /// Refuses an `--out` whose extension has no format, or that looks like a submission.
    pub fn check_out(&self) -> Result<(), String> {
        let extension = |path: &Path| Some(path.extension()?.to_str()?.to_lowercase());
        let Some((out, ending)) = self.out.as_deref().and_then(|it| Some((it, extension(it)?)))
        else {
            return Ok(());
        };
        let alike = self.submissions.iter().filter(|it| extension(it).as_ref() == Some(&ending));
        let is_like_a_submission = 2 * alike.count() >= self.submissions.len().max(1);
        let instead = match &*ending {
            "xlsx" | "xls" | "ods" | "numbers" | "tsv" => "csv",
            "pdf" | "docx" | "odt" => "html",
            _ if has_report_name(out) => return Ok(()),
            // As in `--out submissions/*`, where the shell has made the first one the report.
            _ if out.is_file() && is_like_a_submission => {
                return Err(format!(
                    "--out would replace {}, which looks like a submission: name another file",
                    quoted_path(out)
                ));
            }
            _ => return Ok(()),
        };
        match self.format {
            None => {
                Err(format!("there is no .{ending} report: end the name of --out with .{instead}"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Whether the report goes to the very file that is resumed from.
    pub fn resumes_into_report(&self) -> Result<bool, String> {
        let Some(resume) = &self.resume else { return Ok(false) };
        let out = self.out.as_deref().filter(|out| *out != Path::new("-"));
        let is_same = FileId::of(resume) == FileId::of(out.unwrap_or(Path::new("/dev/stdout")));
        let is_other_format = self.format.is_some_and(|format| format != Format::Json);
        if is_same && (is_other_format || self.for_students) {
            return Err("the report would replace the marks that --resume reads: give --out \
                        another file, or use --format json without --for-students"
                .into());
        }
        Ok(is_same)
    }

    /// Creates the report. If the `--resume` file is the report, this one writes only `--feedback`.
    pub fn report(&self, title: &str, is_elsewhere: bool) -> Result<Report, String> {
        let mut report = match is_elsewhere {
            true => Report::create(Format::Json, Some(Path::new("/dev/null")), title)?,
            false => Report::create(self.format(), self.out.as_deref(), title)?,
        };
        if self.for_students {
            report.for_students();
        }
        if let Some(path) = &self.feedback {
            report.feedback(path, self.feedback_format)?;
        }
        Ok(report)
    }
}
