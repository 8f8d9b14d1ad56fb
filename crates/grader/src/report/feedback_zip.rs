//! The students' reports in one zip, for Moodle's upload of feedback files.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use jaild_protocol::text::printable;
use rawzip::time::UtcDateTime;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::destination::Destination;
use super::format::Layout;
use super::spool::Marks;
use super::text;
use crate::Mark;

/// Leaves room for the rest of a file name of 255 bytes.
const NAME_BYTES: usize = 160;

pub struct FeedbackZip {
    pub destination: Destination,
    layout: Layout,
}

impl FeedbackZip {
    pub fn create(path: &Path, layout: Layout) -> Result<Self, String> {
        Ok(Self { destination: Destination::open(Some(path))?, layout })
    }

    pub fn write(&self, marks: Marks) -> Result<(), String> {
        self.destination.write(|out| self.fill(out, marks))
    }

    fn fill(&self, out: &mut dyn Write, marks: Marks) -> io::Result<()> {
        let (mut archive, claims) = (ZipArchiveWriter::new(out), claims(marks)?);
        let now = UtcDateTime::from_unix(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64);
        for mark in marks.iter() {
            let mark = mark?;
            let Ok(owner) = recipient(&mark, &claims) else { continue };
            let extension = self.layout.format.extension();
            let name = format!("{owner}_assignsubmission_file_feedback.{extension}");
            let entry = archive.new_file(&*name).compression_method(CompressionMethod::DEFLATE);
            let (mut entry, config) = entry.last_modified(now).start().map_err(io::Error::other)?;
            let mut page = Vec::new();
            self.layout.write(&mut page, Marks::one(&mark))?;
            let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::default()));
            writer.write_all(&page)?;
            let (encoder, descriptor) = writer.finish().map_err(io::Error::other)?;
            encoder.finish()?;
            entry.finish(descriptor).map_err(io::Error::other)?;
        }
        archive.finish().map(drop).map_err(io::Error::other)
    }
}

/// Lists the submissions that get no file.
pub fn note(marks: Marks) -> io::Result<Option<String>> {
    let (mut lines, claims) = (String::new(), claims(marks)?);
    for mark in marks.iter() {
        let mark = mark?;
        if let Err(why) = recipient(&mark, &claims) {
            lines += &format!("\n  {}: {why}", text::name(&mark.submission));
        }
    }
    Ok((!lines.is_empty()).then(|| format!("not in the zip of feedback:{lines}")))
}

/// How many submissions each owner has.
fn claims(marks: Marks) -> io::Result<HashMap<String, usize>> {
    let mut claims = HashMap::new();
    for mark in marks.iter() {
        owner(&mark?).into_iter().for_each(|owner| *claims.entry(owner).or_default() += 1);
    }
    Ok(claims)
}

/// [`owner`], if a file is due. Without a score, it would only replace earlier feedback.
fn recipient(mark: &Mark, claims: &HashMap<String, usize>) -> Result<String, &'static str> {
    let owner = owner(mark).ok_or("it has no id from Moodle's download")?;
    mark.score.ok_or("it has no score")?;
    if claims.get(&owner) == Some(&1) { Ok(owner) } else { Err("another submission has its id") }
}

/// `Name_ID`, as in the download. Moodle takes what follows the first `_` for a participant's or a
/// group's id, and skips a file that starts with `.` or `~`.
pub fn owner(mark: &Mark) -> Option<String> {
    let name = mark.group_name.as_ref().or(mark.student_name.as_ref())?;
    let group_id = || mark.submission.strip_prefix(name)?.strip_prefix('_');
    let id = mark.student_id.as_deref().or_else(group_id).filter(|id| id.parse::<u64>().is_ok())?;
    let name = printable(name).replace(['_', '/', '\\'], " ");
    let name = name.trim_start_matches(['.', '~']).char_indices();
    let name: String = name.take_while(|(start, _)| *start < NAME_BYTES).map(|it| it.1).collect();
    Some(format!("{name}_{id}"))
}
