//! The options of `jailctl grade`.

use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jaild_grader::grade::intake::Bulk;
use jaild_grader::grade::{Class, Format, GradeVerdict, Mark, Report};
use jaild_protocol::Limit;

const EXAMPLES: &str = "\
The exit status is 0 when every submission was graded, whatever the marks, and 71 otherwise.

Examples:
  jailctl grade --check homework-1
  jailctl grade homework-1 ada.py
  jailctl grade homework-1 submissions.zip --out marks.csv --feedback feedback";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A folder with an assignment.toml, or an ICPC problem package
    pub assignment: PathBuf,
    /// Source files, notebooks, folders, zips, or an LMS's bulk download
    #[arg(value_name = "SUBMISSION", required_unless_present = "check")]
    pub submissions: Vec<PathBuf>,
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
    #[arg(long, conflicts_with_all = ["submissions", "resume"])]
    pub check: bool,
    /// How many cases may run or wait at once [default: twice the slots of the daemon or fleet]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// The time limit for an ICPC problem, in place of its stored or derived one
    #[arg(long, value_name = "T", value_parser = time)]
    pub time_limit: Option<Duration>,
    /// Leave out of the report all that is for the staff alone
    #[arg(long)]
    for_students: bool,
    /// Also write a report for each student into this folder
    #[arg(long, value_name = "DIR")]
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
        // There the one path is a student's own, whatever it looks like.
        let is_one_student = matches!(self.format(), Format::Gradescope | Format::PrairieLearn);
        self.bulk.unwrap_or(if is_one_student { Bulk::Never } else { Bulk::Auto })
    }

    fn format(&self) -> Format {
        let extension = self.out.as_deref().and_then(Path::extension).unwrap_or_default();
        self.format.unwrap_or(match &*extension.to_string_lossy().to_lowercase() {
            "json" | "jsonl" => Format::Json,
            "csv" => Format::Csv,
            "xml" => Format::Junit,
            "html" | "htm" => Format::Html,
            _ => Format::Table,
        })
    }

    /// Where `--out` promises a format that there is not.
    pub fn format_notice(&self) -> Option<String> {
        let extension = self.out.as_deref()?.extension()?.to_str()?.to_lowercase();
        let instead = match &*extension {
            "xlsx" | "xls" | "ods" | "tsv" => "csv",
            "pdf" | "docx" => "html",
            _ => return None,
        };
        self.format.is_none().then(|| {
            format!("there is no .{extension} report, so that file gets a table in plain text: end its name with .{instead}")
        })
    }

    /// Where the only submission may have been meant as a class.
    pub fn folder_notice(&self, mark: &Mark) -> Option<String> {
        let [folder] = &self.submissions[..] else { return None };
        let is_in_doubt = mark.verdict == Some(GradeVerdict::Invalid)
            && mark.student_id.is_none()
            && self.bulk() == Bulk::Auto
            && folder.read_dir().is_ok_and(|entries| entries.count() > 1);
        is_in_doubt.then(|| {
            let each = folder.join("*");
            format!(
                "that folder was graded as one submission. If it holds a class, write {}",
                each.display()
            )
        })
    }

    /// Whether the report goes to the very file that is resumed from.
    pub fn resumes_into_report(&self) -> Result<bool, String> {
        let Some(resume) = &self.resume else { return Ok(false) };
        let out = self.out.as_deref().filter(|out| *out != Path::new("-"));
        let is_same = is_same_file(resume, out.unwrap_or(Path::new("/dev/stdout")));
        let is_other_format = self.format.is_some_and(|format| format != Format::Json);
        if is_same && (is_other_format || self.for_students) {
            return Err("the report would replace the marks that --resume reads: give --out \
                        another file, or use --format json without --for-students"
                .into());
        }
        Ok(is_same)
    }

    /// Where the report `is_elsewhere`, this one writes only the students' own.
    pub fn report(&self, class: Class, is_elsewhere: bool) -> Result<Report, String> {
        let mut report = match is_elsewhere {
            true => Report::create(Format::Json, Some(Path::new("/dev/null")), class)?,
            false => Report::create(self.format(), self.out.as_deref(), class)?,
        };
        if self.for_students {
            report.for_students();
        }
        if let Some(folder) = &self.feedback {
            report.feedback(folder, self.feedback_format)?;
        }
        Ok(report)
    }
}

/// Neither need exist yet.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let folder = |path: &Path| identity(std::path::absolute(path).ok()?.parent()?);
    match (identity(one), identity(other)) {
        (None, None) => one.file_name() == other.file_name() && folder(one) == folder(other),
        (one, other) => one == other,
    }
}
