//! The students' reports in one zip, for Moodle's upload of feedback files.
//!
//! Moodle goes by the id in a file's name. Since 4.1 a group's download has the group's id, but the
//! first of those releases still import it as a participant's number, and no download shows which
//! release made it. So a group's file gets its id only if no reading leads to a stranger.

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
use crate::intake::{Lms, Pending};
use crate::{Mark, MatchedRoster};

/// Leaves room for the rest of a file name of 255 bytes.
const NAME_BYTES: usize = 160;
const BY_HAND: &str = "by hand";

pub struct FeedbackZip {
    pub destination: Destination,
    layout: Layout,
    /// By the submission's name.
    addresses: HashMap<String, Address>,
    has_roster: bool,
}

enum Address {
    /// The file's name without its extension, from which Moodle reads the recipient.
    Moodle(String),
    /// A name that Moodle skips, and why staff must attach the file.
    ByHand(String, &'static str),
    None(&'static str),
}

impl FeedbackZip {
    pub fn create(path: &Path, layout: Layout) -> Result<Self, String> {
        let destination = Destination::open(Some(path))?;
        Ok(Self { destination, layout, addresses: HashMap::new(), has_roster: false })
    }

    pub fn address(
        &mut self,
        class: &[Pending],
        roster: Option<&MatchedRoster>,
    ) -> Result<(), String> {
        let is_moodles = |it: &&Pending| it.lms == Some(Lms::Moodle);
        if !class.iter().any(|it| is_moodles(&it)) {
            let cause = "a zip of feedback is for Moodle, and no submission is from its download: \
                         give --feedback a folder";
            return Err(cause.into());
        }
        let id_of = |it: &Pending| it.group_id.clone().or(it.student_id.clone());
        let mut claims = HashMap::<_, usize>::new();
        for id in class.iter().filter(is_moodles).map(id_of) {
            *claims.entry(id).or_default() += 1;
        }
        let address = |it: &Pending| {
            let name = it.group_name.as_ref().or(it.student_name.as_ref());
            let (name, id) = (plain(name.map_or("", |it| it)), id_of(it));
            if !is_moodles(&it) {
                return Address::None("it is not from Moodle's download");
            } else if claims[&id] > 1 {
                return Address::None("another submission has its id");
            }
            let Some(id) = id else {
                return Address::ByHand(name, "Moodle imports no file for the default group");
            };
            let risk = match roster {
                _ if it.group_name.is_none() => None,
                Some(roster) => roster.is_outsider(&id, &it.name).then_some(
                    "some versions of Moodle would give it to the student who has the group's id",
                ),
                None => Some("only --roster can show that its id is no other student's"),
            };
            match risk {
                Some(why) => Address::ByHand(format!("{name} ({id})"), why),
                None => Address::Moodle(format!("{name}_{id}_assignsubmission_file_feedback")),
            }
        };
        self.addresses = class.iter().map(|it| (it.name.clone(), address(it))).collect();
        self.has_roster = roster.is_some();
        Ok(())
    }

    fn address_of(&self, mark: &Mark) -> &Address {
        // Without a score, a file would only replace earlier feedback.
        let address = mark.score.and(self.addresses.get(&mark.submission));
        address.unwrap_or(&Address::None("it has no score"))
    }

    /// Lists the submissions to which Moodle will give no file.
    pub fn notes(&self, marks: Marks) -> io::Result<Vec<String>> {
        let (mut missing, mut by_hand, mut may_be_groups) = (String::new(), String::new(), false);
        for mark in marks.iter() {
            let mark = mark?;
            let line = |why| format!("\n  {}: {why}", text::name(&mark.submission));
            match self.address_of(&mark) {
                Address::Moodle(_) => may_be_groups = !self.has_roster,
                Address::ByHand(_, why) => by_hand += &line(why),
                Address::None(why) => missing += &line(why),
            }
        }
        let unchecked = "the zip of feedback takes each folder for one student's. If they are \
                         groups, add --roster, so that no page can reach a stranger";
        let notes = [
            (!missing.is_empty()).then(|| format!("not in the zip of feedback:{missing}")),
            (!by_hand.is_empty()).then(|| {
                format!("attach these yourself, from the zip's folder '{BY_HAND}':{by_hand}")
            }),
            may_be_groups.then(|| unchecked.into()),
        ];
        Ok(notes.into_iter().flatten().collect())
    }

    pub fn write(&self, marks: Marks) -> Result<(), String> {
        self.destination.write(|out| self.fill(out, marks))
    }

    fn fill(&self, out: &mut dyn Write, marks: Marks) -> io::Result<()> {
        let mut archive = ZipArchiveWriter::new(out);
        let now = UtcDateTime::from_unix(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64);
        for mark in marks.iter() {
            let mark = mark?;
            let extension = self.layout.format.extension();
            let name = match self.address_of(&mark) {
                Address::Moodle(name) => format!("{name}.{extension}"),
                Address::ByHand(name, _) => format!("{BY_HAND}/{name}.{extension}"),
                Address::None(_) => continue,
            };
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

/// Moodle takes what follows the first `_` for an id, and skips a file that starts with `.` or `~`.
fn plain(name: &str) -> String {
    let name = printable(name).replace(['_', '/', '\\'], " ");
    let name = name.trim_start_matches(['.', '~']).char_indices();
    name.take_while(|(start, _)| *start < NAME_BYTES).map(|it| it.1).collect()
}
