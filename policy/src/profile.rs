//! Profiles: one TOML file each, which may extend another.

use std::path::Path;

use jaild_protocol::text::quoted;
use jaild_protocol::{LimitSet, WrittenLimits};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use crate::{CapabilitySet, Rule, Source, SourceError, Table, paths};

const BUILT_IN: [(&str, &str); 3] = [
    ("default.toml", include_str!("../../profiles/default.toml")),
    ("strict.toml", include_str!("../../profiles/strict.toml")),
    ("debug.toml", include_str!("../../profiles/debug.toml")),
];

/// What a job may see and do, with all that it extends folded in.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub name: String,
    pub about: String,
    pub capabilities: CapabilitySet,
    /// What a job may add with `allow`.
    pub optional: CapabilitySet,
    /// Host paths beyond the table's.
    pub read: Vec<String>,
    pub execute: Vec<String>,
    /// Allowed beyond what its capabilities list.
    pub syscalls: Vec<Rule>,
    pub limits: LimitSet,
    /// The file, where it has a `[language]` table. Only clients read that.
    pub language: Option<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProfileFile {
    about: Option<String>,
    extends: Option<Spanned<String>>,
    capabilities: Vec<Spanned<String>>,
    without: Vec<Spanned<String>>,
    optional: Vec<Spanned<String>>,
    read: Vec<Spanned<String>>,
    execute: Vec<Spanned<String>>,
    syscalls: Vec<Spanned<String>>,
    limits: WrittenLimits,
    language: Option<IgnoredAny>,
}

/// Says what is wrong with a path on this host, if anything is.
pub(crate) type PathCheck<'a> = &'a dyn Fn(&Path) -> Result<(), String>;

struct Resolver<'a> {
    table: &'a Table,
    /// Built-in files first. Of two with one name, the later counts.
    files: Vec<(&'a Source, ProfileFile)>,
    check_path: PathCheck<'a>,
}

/// The built-in profiles and those of `own`, by name.
pub(crate) fn resolve_all(
    table: &Table,
    own: &[Source],
    check_path: PathCheck,
) -> Result<Vec<Profile>, SourceError> {
    let built_in = BUILT_IN.map(|(path, text)| Source::new(path, text));
    let files = built_in.iter().chain(own).map(|source| Ok((source, source.parse()?)));
    let resolver =
        Resolver { table, files: files.collect::<Result<_, SourceError>>()?, check_path };
    let mut profiles: Vec<Profile> = Vec::new();
    for index in 0..resolver.files.len() {
        let profile = resolver.resolve(index, &[])?;
        profiles.retain(|earlier| earlier.name != profile.name);
        profiles.push(profile);
    }
    profiles.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(profiles)
}

impl Resolver<'_> {
    /// `children` are the files that led here through `extends`.
    fn resolve(&self, index: usize, children: &[usize]) -> Result<Profile, SourceError> {
        let (source, file) = &self.files[index];
        let name = source.stem();
        if name.is_empty()
            || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.+".contains(&c))
        {
            return Err(source.error(
                0..0,
                "the file's name is the profile's: rename it to letters, digits, '-' and '_'",
            ));
        }
        let mut profile = match &file.extends {
            Some(parent) => {
                let chain = [children, &[index]].concat();
                self.resolve(self.parent_of(index, parent, &chain)?, &chain)?
            }
            None => Profile::default(),
        };
        let without = self.capabilities(source, &file.without)?;
        let added = self.capabilities(source, &file.capabilities)?;
        let optional = self.capabilities(source, &file.optional)?;
        profile.capabilities = profile.capabilities.without(without).union(added);
        profile.optional =
            profile.optional.without(without).union(optional).without(profile.capabilities);
        profile.read.extend(self.paths(source, &file.read)?);
        profile.execute.extend(self.paths(source, &file.execute)?);
        profile.syscalls.extend(self.syscalls(source, &file.syscalls)?);
        profile.limits = file.limits.0.or(&profile.limits);
        profile.about = file.about.clone().unwrap_or(profile.about);
        profile.language = file.language.map(|_| Source::clone(source));
        Ok(Profile { name, ..profile })
    }

    /// A file that extends its own name builds on the file that it replaces.
    fn parent_of(
        &self,
        index: usize,
        parent: &Spanned<String>,
        chain: &[usize],
    ) -> Result<usize, SourceError> {
        let name_of = |index: usize| self.files[index].0.stem();
        let wanted = parent.get_ref().to_lowercase();
        let candidates = if wanted == name_of(index) { index } else { self.files.len() };
        let problem = match (0..candidates).rev().find(|&other| name_of(other) == wanted) {
            Some(found) if !chain.contains(&found) => return Ok(found),
            None if wanted != name_of(index) => {
                let mut known: Vec<String> = (0..self.files.len()).map(name_of).collect();
                known.sort();
                known.dedup();
                format!(
                    "unknown profile {}: the profiles are {}",
                    quoted(&wanted),
                    known.join(", ")
                )
            }
            _ => {
                let names: Vec<String> = chain.iter().copied().map(name_of).collect();
                format!(
                    "profiles extend each other in a cycle ({} -> {wanted}): remove one `extends`",
                    names.join(" -> ")
                )
            }
        };
        Err(self.files[index].0.error(parent.span(), &problem))
    }

    fn capabilities(
        &self,
        source: &Source,
        names: &[Spanned<String>],
    ) -> Result<CapabilitySet, SourceError> {
        names.iter().try_fold(CapabilitySet::default(), |set, name| {
            let found = self.table.find(name.get_ref());
            Ok(set.union(found.map_err(|why| source.error(name.span(), &why))?))
        })
    }

    fn paths(
        &self,
        source: &Source,
        written: &[Spanned<String>],
    ) -> Result<Vec<String>, SourceError> {
        let check = |written: &Spanned<String>| {
            let path = Path::new(written.get_ref());
            paths::check_shareable(path)
                .and_then(|()| (self.check_path)(path))
                .map_err(|why| source.error(written.span(), &why))?;
            Ok(path.components().as_path().to_string_lossy().into_owned())
        };
        written.iter().map(check).collect()
    }

    fn syscalls(
        &self,
        source: &Source,
        texts: &[Spanned<String>],
    ) -> Result<Vec<Rule>, SourceError> {
        // Each of these would let a job get around the filter itself.
        const NEVER: [&str; 4] = ["clone3", "seccomp", "io_uring_setup", "io_uring_enter"];
        let mut rules = Vec::new();
        for text in texts {
            for rule in self.table.parse_rules(source, std::slice::from_ref(text))? {
                let is_fatal =
                    |fatal: &Rule| fatal.syscall == rule.syscall && fatal.is_unconditional();
                if self.table.fatal.iter().any(is_fatal) || NEVER.contains(&rule.syscall.name()) {
                    let why = format!(
                        "no profile can allow {}, which would undo the jail: remove it",
                        rule.syscall
                    );
                    return Err(source.error(text.span(), &why));
                }
                rules.push(rule);
            }
        }
        Ok(rules)
    }
}
