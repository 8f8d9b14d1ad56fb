//! For folders that the daemon can't show live: sends a copy, and brings the changes back.

mod apply;
mod plan;
mod sink;
mod tree;

use self::sink::WorkspaceSink;
pub use self::tree::MAX_COPY;
use self::tree::{Entry, Reader, Tree};
use super::shared::{SharedFolder, in_workspace};
use super::{Request, Sink, quoted_path};
use crate::units::{GIB, format_size};
use crate::{
    Copied, FileSpec, FolderSource, Limit, LimitSet, Outcome, Refusal, Status, Verdict,
    WORKSPACE_PATH, name,
};

/// The `disk` limit of a job with a copied workspace, unless the caller sets one.
const COPY_DISK: u64 = GIB;

/// A request whose folders have been read.
pub(super) struct Copy<'a> {
    request: Request<'a>,
    /// The workspace, if it is among them, and what it held.
    workspace: Option<(SharedFolder, Tree)>,
    note: Copied,
}

impl<'a> Copy<'a> {
    /// `places` are the folders to copy, by their paths in the jail.
    pub fn read(asked: &Request<'a>, places: Vec<String>, host: &Status) -> Result<Self, Refusal> {
        let (mut request, mut reader) = (asked.clone(), Reader::default());
        let (mut workspace, mut names) = (None, Vec::new());
        for folder in asked.files.shared.all().filter(|folder| places.contains(&folder.place)) {
            let tree = reader.read(folder)?;
            for (name, entry) in &tree {
                let (spec, bytes) = entry.to_spec(name);
                request.files.add(FileSpec { into: Some(folder.place.clone()), ..spec }, bytes)?;
            }
            request.files.shared.set_source(&folder.place, FolderSource::Copied);
            names.push(quoted_path(&folder.path));
            if folder.place == WORKSPACE_PATH {
                workspace = Some((folder.clone(), tree));
            }
        }
        let mut message =
            format!("{} can't be shared live, so the job got a copy", names.join(", "));
        if workspace.is_some() {
            request.job.collect.push(WORKSPACE_PATH.into());
            request.job.limits = request.job.limits.or(&more_disk(&request, host));
            message += ", and its changes were copied back";
        }
        message += &format!(" (a copy holds {} at most)", format_size(MAX_COPY));
        if let Some((path, why)) = reader.left_out.first() {
            let (count, path) = (reader.left_out.len(), quoted_path(path));
            message += &format!("; {count} left out, such as {path}: {why}");
        }
        Ok(Self { request, workspace, note: Copied { paths: places, message } })
    }

    /// Has `run` run it, and then changes the workspace as the job changed its copy.
    pub fn run(
        mut self,
        sink: &mut dyn Sink,
        run: impl FnOnce(&Request, &mut dyn Sink) -> Result<Outcome, Refusal>,
    ) -> Result<Outcome, Refusal> {
        let mut collected = WorkspaceSink::new(sink);
        let mut outcome = run(&self.request, &mut collected)?;
        if let Some((folder, before)) = &self.workspace {
            let mut after = collected.into_tree();
            self.forget_mount_points(before, &mut after);
            let special = special_files(&outcome);
            if special.is_none() {
                self.note.message += "; not all of it came back, so nothing was deleted";
            }
            let changes = plan::changes(before, &after, special.as_deref());
            for (name, why) in apply::all(folder, &changes)? {
                let name = format!("{WORKSPACE_PATH}/{name}");
                outcome.not_collected.push(name.clone());
                outcome.not_collected_reasons.insert(name, why);
            }
        }
        outcome.copied = Some(self.note);
        Ok(outcome)
    }

    /// Removes the folders that the daemon made as mount points, since the job did not make them.
    fn forget_mount_points(&self, before: &Tree, after: &mut Tree) {
        for place in
            self.request.files.shared.mounts.iter().filter_map(|it| in_workspace(&it.place))
        {
            for name in name::parents(place).chain([place]) {
                if !before.contains_key(name) && after.get(name) == Some(&Entry::Folder) {
                    after.remove(name);
                }
            }
        }
    }
}

/// What a job writes to a copy counts against `disk`, as it would not in the folder itself.
fn more_disk(request: &Request, host: &Status) -> LimitSet {
    let profile = request.job.profile.as_deref().unwrap_or("default");
    let profile = host.profiles.iter().find(|it| it.name.eq_ignore_ascii_case(profile));
    let usual = profile.and_then(|profile| profile.limits.get(Limit::Disk)).unwrap_or(0);
    [(Limit::Disk, host.lowered(Limit::Disk, usual.max(COPY_DISK)))].into_iter().collect()
}

/// The workspace's special files, which can't be collected. None if anything else is missing too.
fn special_files(outcome: &Outcome) -> Option<Vec<&str>> {
    // A cancelled job may have sent any part of it, or none.
    if outcome.verdict == Verdict::Cancelled {
        return None;
    }
    // "..." ends a list that was too long.
    let missing = outcome.not_collected.iter().filter(|it| it.starts_with('/') || *it == "...");
    missing
        .map(|name| in_workspace(name).filter(|_| outcome.special_files.contains(name)))
        .collect()
}
