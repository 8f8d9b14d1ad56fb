//! Profiles: one TOML file each, which may extend another.

use std::path::{Path, PathBuf};

use jaild_protocol::text::{hex, quoted};
use jaild_protocol::{Boundary, LimitSet, WrittenLimits, image};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};
use syscalls::Sysno;
use toml::Spanned;

use crate::warm::{self, Warm, WarmTable};
use crate::{
    Capability, CapabilitySet, Rule, Source, SourceError, SyscallPolicy, Table, filter, paths,
};

const BUILT_IN: [(&str, &str); 6] = [
    ("default.toml", include_str!("../../../profiles/default.toml")),
    ("strict.toml", include_str!("../../../profiles/strict.toml")),
    ("debug.toml", include_str!("../../../profiles/debug.toml")),
    ("gvisor.toml", include_str!("../../../profiles/gvisor.toml")),
    ("jobe.toml", include_str!("../../../profiles/jobe.toml")),
    ("vpl.toml", include_str!("../../../profiles/vpl.toml")),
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
    pub boundary: Boundary,
    /// The image that its jobs run in, unless they name another.
    pub image: Option<String>,
    /// The file, where it has a `[language]` table. Only clients read that.
    pub language: Option<Source>,
    /// The runtime that its parked jails may start ahead of a job.
    pub warm: Option<Warm>,
}

impl Profile {
    /// Covers all but its description and where its file is, so hosts with one profile agree.
    pub fn digest(&self) -> String {
        let language = self.language.as_ref().map(|file| Source::new("", file.text.clone()));
        let settings = Self { about: String::new(), language, ..self.clone() };
        format!("sha256:{}", hex(&Sha256::digest(format!("{settings:?}"))))
    }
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
    boundary: Option<Boundary>,
    image: Option<Spanned<String>>,
    language: Option<IgnoredAny>,
    warm: Option<WarmTable>,
}

/// Says what is wrong with a path on this host, if anything is.
pub(crate) type PathCheck<'a> = &'a dyn Fn(&Path) -> Result<(), String>;

struct Resolver<'a> {
    table: &'a Table,
    /// Built-in files first. Of two with one name, the later counts.
    files: Vec<(&'a Source, ProfileFile)>,
    check_path: PathCheck<'a>,
    /// What a profile with no parent starts from.
    base: Profile,
}

/// The built-in profiles and those of `own`, by name.
pub(crate) fn resolve_all(
    table: &Table,
    own: &[Source],
    check_path: PathCheck,
) -> Result<Vec<Profile>, SourceError> {
    let built_in = BUILT_IN.map(|(path, text)| Source::new(path, text));
    let files = built_in.iter().chain(own).map(|source| Ok((source, source.parse()?)));
    let files = files.collect::<Result<_, SourceError>>()?;
    let base = Profile { warm: warm::shipped()?, ..Profile::default() };
    let resolver = Resolver { table, files, check_path, base };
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
            None => self.base.clone(),
        };
        self.change_capabilities(source, file, &mut profile)?;
        profile.read.extend(self.paths(source, &file.read)?);
        profile.execute.extend(self.paths(source, &file.execute)?);
        profile.syscalls.extend(self.syscalls(source, &file.syscalls)?);
        if let Some(last) = file.syscalls.last() {
            let policy = SyscallPolicy::new(self.table, profile.capabilities, &profile.syscalls);
            filter::compile(&policy).map_err(|error| {
                source.error(
                    last.span(),
                    &format!("these rules make no filter ({error}): give fewer"),
                )
            })?;
        }
        profile.limits = file.limits.0.or(&profile.limits);
        profile.boundary = file.boundary.unwrap_or(profile.boundary);
        if let Some(name) = &file.image {
            image::check_name(name.get_ref()).map_err(|why| source.error(name.span(), &why))?;
            profile.image = Some(name.get_ref().clone());
        }
        if let Some(table) = &file.warm {
            profile.warm = table.apply(source, profile.warm)?;
        }
        // A parent's sentence may promise what this file has changed.
        let based_on = file.extends.as_ref().map(|_| format!("Based on '{}'.", profile.name));
        profile.about = file.about.clone().or(based_on).unwrap_or_default();
        profile.language = file.language.map(|_| Source::clone(source));
        Ok(Profile { name, ..profile })
    }

    fn change_capabilities(
        &self,
        source: &Source,
        file: &ProfileFile,
        profile: &mut Profile,
    ) -> Result<(), SourceError> {
        let without = self.capabilities(source, &file.without)?;
        let added = self.capabilities(source, &file.capabilities)?;
        let optional = self.capabilities(source, &file.optional)?;
        for name in file.without.iter().chain(&file.optional) {
            if self.capabilities(source, std::slice::from_ref(name))?.is_within(added) {
                return Err(source.error(name.span(), "`capabilities` lists this too: keep one"));
            }
        }
        let dependents = self.table.dependents(without.union(optional));
        let kept = profile.capabilities.without(dependents);
        profile.optional = profile.optional.union(profile.capabilities.without(kept));
        profile.capabilities = kept.without(without.union(optional)).union(added);
        profile.optional = profile.optional.without(without.union(added)).union(optional);
        let changed = file.capabilities.iter().chain(&file.without).chain(&file.optional).next();
        check_needs(self.table, profile.capabilities)
            .map_err(|why| source.error(changed.map(Spanned::span).unwrap_or_default(), &why))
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
            Ok(path.components().collect::<PathBuf>().to_string_lossy().into_owned())
        };
        written.iter().map(check).collect()
    }

    fn syscalls(
        &self,
        source: &Source,
        texts: &[Spanned<String>],
    ) -> Result<Vec<Rule>, SourceError> {
        let mut rules = Vec::new();
        for text in texts {
            for rule in self.table.parse_rules(source, std::slice::from_ref(text))? {
                check_extra(self.table, &rule).map_err(|why| source.error(text.span(), &why))?;
                rules.push(rule);
            }
        }
        Ok(rules)
    }
}

/// Accepts a set in which every capability has those that it needs.
pub(crate) fn check_needs(table: &Table, set: CapabilitySet) -> Result<(), String> {
    for capability in table.members(set) {
        for need in &capability.needs {
            if !table.find(need)?.is_within(set) {
                return Err(format!("'{}' needs '{need}': grant both or neither", capability.name));
            }
        }
    }
    Ok(())
}

/// Accepts a rule that a profile may add.
fn check_extra(table: &Table, rule: &Rule) -> Result<(), String> {
    // Each of these would let a job get around the filter itself, or stall the daemon.
    const NEVER: [Sysno; 8] = [
        Sysno::unshare,
        Sysno::clone3,
        Sysno::seccomp,
        Sysno::io_uring_setup,
        Sysno::io_uring_enter,
        Sysno::splice,
        Sysno::tee,
        Sysno::sendfile,
    ];
    let syscall = rule.syscall;
    let lists_wholly = |rules: &[Rule]| {
        rules.iter().any(|listed| listed.syscall == syscall && listed.is_unconditional())
    };
    if lists_wholly(&table.fatal) || lists_wholly(&table.privileged) || NEVER.contains(&syscall) {
        return Err(format!(
            "no profile can allow {syscall}, which would undo the jail: remove it"
        ));
    }
    if syscall == Sysno::socket && rule.admits(0, libc::AF_VSOCK as u32) {
        return Err(
            "this allows vsock sockets, which no namespace confines: name the family that \
                    you need, as in `socket if arg0 == 16`"
                .into(),
        );
    }
    // Two capabilities share clone, and leave nothing of it over.
    let owns = |capability: &&Capability| match syscall {
        Sysno::clone => capability.syscalls.iter().any(|listed| listed.syscall == syscall),
        _ => lists_wholly(&capability.syscalls),
    };
    let owners: Vec<_> =
        table.capabilities.iter().filter(owns).map(|owner| quoted(&owner.name)).collect();
    if owners.is_empty() {
        return Ok(());
    }
    Err(format!("{syscall} comes with {}: list that under `capabilities`", owners.join(" or ")))
}
