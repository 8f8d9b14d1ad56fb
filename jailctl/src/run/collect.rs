//! Where collected files go, and which of them can't go there.

mod writer;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::{CollectedFile, Refusal};

use self::writer::{FileWriter, open_folder};
use crate::overwrite::{FileId, Inputs};
use crate::workspace::{Anchored, refusal};

const REPORT_IN_THE_WAY: &str = "it would replace the file that jailctl reports to";

/// One `--collect`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub name: String,
    /// None puts the file in the current folder, under its own name.
    pub destination: Option<PathBuf>,
    /// The destination, as resolved before the job started.
    anchored: Option<Anchored>,
}

pub struct Collector {
    targets: Vec<Target>,
    /// One for each target that wants the file that is being received.
    writers: Vec<FileWriter>,
    /// No job may replace these files: those that jailctl reports to, those that it sent, and
    /// those that it has already collected.
    reports: Vec<FileId>,
    inputs: Inputs,
    collected: HashSet<FileId>,
    /// The reason for each name that was received but could not be written.
    pub skipped: BTreeMap<String, String>,
}

impl Collector {
    pub fn new(targets: Vec<Target>, reports: Vec<FileId>, inputs: Inputs) -> Self {
        let (writers, collected, skipped) = Default::default();
        Self { targets, writers, reports, inputs, collected, skipped }
    }

    /// The names to ask for, each once.
    pub fn names(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let names = self.targets.iter().map(|target| &target.name);
        names.filter(|name| seen.insert(*name)).cloned().collect()
    }

    pub fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.places(name, true)
            .iter()
            .try_for_each(|(base, below)| open_folder(base, below).map(drop))
    }

    pub fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        let begin = |(base, below): (PathBuf, PathBuf)| match below.as_os_str().is_empty() {
            true => FileWriter::at_named_path(&base, file),
            false => FileWriter::below(&base, &below, file),
        };
        self.writers =
            self.places(&file.name, false).into_iter().map(begin).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The job chooses what is a file and what a folder, so a clash skips that name and is no error.
    fn places(&mut self, name: &str, is_folder: bool) -> Vec<(PathBuf, PathBuf)> {
        let mut places: Vec<_> =
            self.targets.iter().filter_map(|target| target.locate(name, is_folder)).collect();
        places.retain(|(base, below)| {
            let obstacle = self.obstacle(base, below, is_folder);
            self.skipped.extend(obstacle.map(|why| (name.into(), why.into())));
            obstacle.is_none()
        });
        places
    }

    pub fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.writers.iter_mut().try_for_each(|writer| writer.write(bytes))
    }

    pub fn end_file(&mut self) -> Result<(), Refusal> {
        for writer in self.writers.drain(..) {
            self.collected.extend(writer.finish()?);
        }
        Ok(())
    }

    fn obstacle(&self, base: &Path, below: &Path, is_folder: bool) -> Option<&'static str> {
        let find = |below: &Path| match below.as_os_str().is_empty() {
            true => fs::metadata(base).ok(),
            false => fs::symlink_metadata(base.join(below)).ok(),
        };
        let folders = || below.ancestors().skip(usize::from(!is_folder));
        if folders().filter_map(find).any(|found| !found.is_dir()) {
            return Some("a file or a link is where it needs a folder");
        }
        let is_report = |file: &FileId| self.reports.contains(file);
        let is_new_report = |it| {
            find(it).is_none() && FileId::of(&joined(base, it)).is_some_and(|it| is_report(&it))
        };
        if folders().any(is_new_report) {
            return Some(REPORT_IN_THE_WAY);
        }
        if is_folder {
            return None;
        }
        if find(below).is_some_and(|found| found.is_dir()) {
            return Some("a folder is in its place");
        }
        match FileId::replaced_by(&joined(base, below))? {
            file if is_report(&file) => Some(REPORT_IN_THE_WAY),
            file if self.inputs.contains(&file) => {
                Some("it would replace a file that the job was given")
            }
            file if self.collected.contains(&file) => {
                Some("it would replace another collected file")
            }
            _ => None,
        }
    }
}

impl Target {
    pub fn new(name: String, destination: Option<PathBuf>) -> Self {
        Self { name, destination, anchored: None }
    }

    /// Resolves the destination now, so that a link made by the job in `workspace` can't redirect it.
    pub fn anchored_against(self, workspace: Option<&Path>) -> Result<Self, Refusal> {
        let anchor = |path: &PathBuf| {
            Anchored::new(path, workspace)
                .map_err(|error| refusal(&format!("collect into {}", quoted_path(path)), error))
        };
        Ok(Self { anchored: self.destination.as_ref().map(anchor).transpose()?, ..self })
    }

    /// Where it goes if the job makes it a file.
    pub fn file(&self) -> Option<PathBuf> {
        let (base, below) = self.locate(&self.name, false).filter(|_| self.name != ".")?;
        Some(joined(&base, &below))
    }

    /// Where `name` goes, if this target wants it: a trusted path, and the rest below that.
    fn locate(&self, name: &str, is_folder: bool) -> Option<(PathBuf, PathBuf)> {
        let below = match name.strip_prefix(&self.name) {
            _ if self.name == "." => name,
            Some("") => "",
            rest => rest?.strip_prefix('/')?,
        };
        let Some(base) = &self.destination else { return Some((PathBuf::new(), name.into())) };
        // As with `cp`, `DEST/` takes the name inside it. So a job that makes `plot.png` a folder
        // can't choose the names beside it.
        let asks_for_inside = base.as_os_str().as_bytes().ends_with(b"/") || base == Path::new(".");
        let goes_inside = asks_for_inside || (below.is_empty() && !is_folder && base.is_dir());
        let own_name = Path::new(&self.name).file_name().filter(|_| goes_inside);
        let (base, way) =
            self.anchored.as_ref().map_or((base, Path::new("")), |it| (&it.base, &it.below));
        Some((base.clone(), way.iter().chain(own_name).chain(Path::new(below)).collect()))
    }
}

/// Without the final slash that `join` gives an empty `below`.
fn joined(base: &Path, below: &Path) -> PathBuf {
    base.iter().chain(below).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;

    fn collector(name: &str, destination: &Path) -> Collector {
        Collector::new(
            vec![Target::new(name.into(), Some(destination.into()))],
            Vec::new(),
            Inputs::default(),
        )
    }

    fn begin(collector: &mut Collector, name: &str) -> Result<(), Refusal> {
        let file = CollectedFile { name: name.into(), size: 3, executable: true, mtime: Some(9.0) };
        collector.begin_file(&file)?;
        collector.file_bytes(b"new")
    }

    fn deliver(collector: &mut Collector, name: &str) -> Result<(), Refusal> {
        begin(collector, name).and_then(|()| collector.end_file())
    }

    #[test]
    fn files_land_where_they_were_asked_to() {
        let root = tempfile::tempdir().unwrap();
        for (wanted, destination, name, lands) in [
            ("a", "x/renamed", "a", "x/renamed"),
            ("in/a", "y/", "in/a", "y/a"),
            ("b", "y", "b", "y/b"),
            ("out", "z", "out/deep/a", "z/deep/a"),
            (".", "all", "out/a", "all/out/a"),
        ] {
            deliver(&mut collector(wanted, &root.path().join(destination)), name).unwrap();
            let found = fs::metadata(root.path().join(lands)).unwrap();
            assert_eq!((found.len(), found.mtime(), found.mode() & 0o100), (3, 9, 0o100));
        }
    }

    #[test]
    fn no_link_below_the_destination_is_followed() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let victim = outside.path().join("victim");
        fs::write(&victim, "old").unwrap();
        symlink(&victim, root.path().join("file")).unwrap();
        symlink(outside.path(), root.path().join("dir")).unwrap();
        let mut collector = collector(".", root.path());

        deliver(&mut collector, "file").unwrap();
        assert_eq!(fs::read(root.path().join("file")).unwrap(), b"new");
        deliver(&mut collector, "dir/victim").unwrap();
        assert!(collector.skipped["dir/victim"].contains("link"));
        assert_eq!(fs::read(victim).unwrap(), b"old");
    }

    #[test]
    fn an_unfinished_file_leaves_the_old_one_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("a"), "old").unwrap();
        begin(&mut collector(".", root.path()), "a").unwrap();
        assert_eq!(fs::read(root.path().join("a")).unwrap(), b"old");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
