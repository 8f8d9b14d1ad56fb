//! Tells a failed job's reader of a path that the host has and the jail lacks.
//!
//! A job chooses the paths that it prints, so this runs in the client and never in the daemon, and
//! what it may look at depends on who reads the result.

mod mentions;
mod mounts;
mod walk;

use std::path::PathBuf;

use jaild_policy::Policy;
use jaild_protocol::client::{Connection, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Outcome, Verdict};

use self::mentions::{Mention, Origin};
use self::walk::{Depth, View, is_jails_own};

/// How the note starts.
const OPENING: &str = " The host has ";

/// Who reads a result's message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// Someone with no account on the host, who may learn only which packages it has.
    Student,
    /// The user who runs this process, and who wrote the command.
    Caller,
}

/// The sentence that [`note_host_path`] added, after a space, or else nothing.
pub fn host_path_note(outcome: &Outcome) -> &str {
    outcome.message.rfind(OPENING).map_or("", |start| &outcome.message[start..])
}

/// Changes only `message` and `diagnosed`. `output` is the end of stdout and of stderr.
pub fn note_host_path(
    outcome: &mut Outcome,
    request: &Request,
    output: [&[u8]; 2],
    reader: Reader,
    connection: &mut Connection,
) {
    if !matches!(outcome.verdict, Verdict::Exit | Verdict::Signal) || connection.is_remote() {
        return;
    }
    let mut mentions = mentions::find(&request.job.argv, outcome.not_started.is_some(), output);
    mentions.retain(|it| !is_jails_own(&it.path) || it.is_missing && reader == Reader::Caller);
    if let Some(note) = note(&mentions, request, reader, connection) {
        outcome.message.push_str(&note);
        outcome.diagnosed = outcome.verdict == Verdict::Exit;
    }
}

fn note(
    mentions: &[Mention],
    Request { job, files, .. }: &Request,
    reader: Reader,
    connection: &mut Connection,
) -> Option<String> {
    // An image may have any path, and a client can't look into it.
    if mentions.is_empty() || job.image.is_some() {
        return None;
    }
    let name = job.profile.as_deref().unwrap_or(Policy::DEFAULT_PROFILE);
    let mut profiles = connection.status().ok()?.profiles.into_iter();
    let profile = profiles.find(|it| it.name.eq_ignore_ascii_case(name) && it.image.is_none())?;
    let mounts = job.mounts.iter().map(|mount| mount.path.as_str()).chain(files.mount_places());
    let view = View {
        shown: [profile.read, profile.execute].concat(),
        mounted: mounts.map(PathBuf::from).collect(),
        slow: mounts::slow()?,
    };
    let (mention, lacking) = mentions.iter().find_map(|mention| {
        let depth = match (reader, mention.origin) {
            (Reader::Student, _) => Depth::Package,
            (Reader::Caller, Origin::Output) => Depth::Public,
            (Reader::Caller, Origin::Command) => Depth::Any,
        };
        Some((mention, view.lacking(&mention.path, depth)?))
    })?;
    let (path, profile) = (quoted(&lacking.to_string_lossy()), quoted(&profile.name));
    let list = format!("list it under `read` or `execute` in the profile {profile}");
    Some(match reader {
        Reader::Student => format!(
            "{OPENING}{path}, but the jail shows none or only part of it. If the program needs \
             something there, an administrator can {list}."
        ),
        Reader::Caller if is_jails_own(&lacking) => {
            format!("{OPENING}{path}, but the jail does not: send it with --file or --mount.")
        }
        Reader::Caller if mention.path.starts_with(&lacking) => format!(
            "{OPENING}{path}, but the jail does not: send it with --file or --mount, or {list}."
        ),
        Reader::Caller => format!(
            "{OPENING}{path}, which {} leads to, but the jail does not: {list}.",
            quoted(&mention.path.to_string_lossy())
        ),
    })
}
