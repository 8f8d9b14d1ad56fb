//! What a class's compiles have in common: the objects of the overlay's sources, and the knowledge
//! that the toolchain works.

use std::collections::BTreeSet;
use std::iter::once;
use std::sync::{Arc, Mutex};

use jaild_protocol::Refusal;
use jaild_protocol::client::Host;
use jaild_toolchain::source::split_folder;
use jaild_toolchain::{Build, Compiled, Language, SourceFile};

use super::mtime::add_tree;
use crate::memo::{Memo, lock};
use crate::sources::layout::include_flags;
use crate::submission::Tree;

/// A language's name, and a host's id.
type Toolchain = (String, String);

#[derive(Default)]
pub struct Compiles {
    proven: Mutex<BTreeSet<Toolchain>>,
    /// By the source's name. None for one that needs a file of the student's.
    objects: Memo<(Toolchain, String), Option<Arc<[u8]>>>,
}

impl Compiles {
    /// `build.sources` has the overlay's files too, and `build.files` nothing of a student's.
    pub fn compile(
        &self,
        language: &Language,
        build: &Build,
        overlay: &Tree,
        host: &mut Host,
    ) -> Result<Compiled, Refusal> {
        let toolchain = (language.name().to_owned(), host.id().to_owned());
        let is_toolchain_proven = lock(&self.proven).contains(&toolchain);
        let mut build = Build { is_toolchain_proven, ..build.clone() };
        for source in independent_sources(language, &build, overlay) {
            // The jail holds only the instructor's files, so no student's code reaches another.
            let precompile = || {
                let mut alone = Build { sources: vec![source.clone()], ..build.clone() };
                alone.objects.clear();
                let ours = overlay.iter().map(|(name, it)| SourceFile::new(name, it.bytes.clone()));
                let ours = ours.filter(|it| it.name != source.name);
                alone
                    .flags
                    .extend(include_flags(&Vec::from_iter(once(source.clone()).chain(ours))));
                add_tree(&mut alone.files, overlay)?;
                language.precompile(host.connection(), alone)
            };
            let object = self.objects.get((toolchain.clone(), source.name.clone()), precompile)?;
            build.objects.extend(object.map(|object| (source.name, object)));
        }
        if language.is_compiled() {
            build.flags.extend(include_flags(&build.sources));
        }
        // A failure comes back only if the language's hello compiles.
        let compiled = language.compile(host.connection(), &build)?;
        lock(&self.proven).insert(toolchain);
        Ok(compiled)
    }
}

/// The overlay's sources, unless the student's files could change what they compile to.
fn independent_sources(language: &Language, build: &Build, overlay: &Tree) -> Vec<SourceFile> {
    let is_ours =
        |file: &&SourceFile| overlay.get(&file.name).is_some_and(|it| it.bytes == file.bytes);
    let (ours, theirs): (Vec<_>, Vec<_>) = build.sources.iter().partition(is_ours);
    let sources = ours.iter().filter(|it| language.is_compiled() && language.is_source(&it.name));
    let sources = Vec::from_iter(sources.map(|it| (*it).clone()));
    // These write or read files beside the object.
    let has_side_files = |flag: &String| flag.contains("coverage") || flag.contains("profile");
    if sources.is_empty() || build.flags.iter().any(has_side_files) {
        return Vec::new();
    }
    // A student's file can take the place of a system's header.
    let names_theirs = |file: &&SourceFile| {
        let text = String::from_utf8_lossy(&file.bytes);
        let mut includes = text.lines().filter(|line| line.contains("include"));
        includes.any(|line| theirs.iter().any(|it| line.contains(split_folder(&it.name).1)))
    };
    if ours.iter().any(names_theirs) { Vec::new() } else { sources }
}
