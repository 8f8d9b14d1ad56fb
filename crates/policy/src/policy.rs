//! From what a job asks for to what it is granted.

use std::path::Path;

use jaild_protocol::text::quoted;
use jaild_protocol::{CapabilityInfo, LimitSet, ProfileInfo};

use crate::paths::{self, PathRights};
use crate::{
    Capability, CapabilitySet, Grant, Guard, Profile, Source, SourceError, SyscallPolicy, Table,
    profile,
};

/// The table and every profile.
#[derive(Debug)]
pub struct Policy {
    pub table: Table,
    pub profiles: Vec<Profile>,
}

impl Policy {
    /// The profile of a job that names none.
    pub const DEFAULT_PROFILE: &str = "default";

    /// Only what is compiled in.
    pub fn built_in() -> Result<Self, SourceError> {
        Self::load(&[], &|_| Ok(()))
    }

    /// What is compiled in, and an administrator's `own` profiles. `check_path` says what is
    /// wrong with a path that one of them lists.
    pub fn load(
        own: &[Source],
        check_path: &dyn Fn(&Path) -> Result<(), String>,
    ) -> Result<Self, SourceError> {
        let table = Table::built_in()?;
        let profiles = profile::resolve_all(&table, own, check_path)?;
        Ok(Self { table, profiles })
    }

    /// Applies a job's `allow` and `deny` to its profile.
    pub fn grant(&self, name: &str, allow: &[String], deny: &[String]) -> Result<Grant, String> {
        let index =
            self.profiles.iter().position(|profile| profile.name.eq_ignore_ascii_case(name));
        let index = index.ok_or_else(|| {
            let known: Vec<&str> =
                self.profiles.iter().map(|profile| profile.name.as_str()).collect();
            format!("unknown profile {}: this host has {}", quoted(name), known.join(", "))
        })?;
        let profile = &self.profiles[index];
        let denied = deny.iter().try_fold(CapabilitySet::default(), |set, name| {
            self.table.find(name).map(|one| set.union(one))
        })?;
        let mut capabilities = profile.capabilities.without(self.table.dependents(denied));
        for name in allow {
            let wanted = self.table.find(name)?;
            if !wanted.is_within(profile.capabilities.union(profile.optional)) {
                return Err(format!(
                    "the profile '{}' does not offer {}: choose another profile, or have the \
                     administrator list it under `optional`",
                    profile.name,
                    quoted(name)
                ));
            }
            capabilities = capabilities.union(wanted);
        }
        let capabilities = capabilities.without(denied);
        profile::check_needs(&self.table, capabilities)?;
        Ok(Grant { profile: index, capabilities })
    }

    /// Whether a grant stays within what its profile offers.
    pub fn offers(&self, grant: Grant) -> bool {
        let profile = self.profiles.get(grant.profile);
        profile.is_some_and(|profile| {
            grant.capabilities.is_within(profile.capabilities.union(profile.optional))
        })
    }

    /// The base, and the capabilities of `grant`.
    pub fn granted(&self, grant: Grant) -> impl Iterator<Item = &Capability> {
        [&self.table.base].into_iter().chain(self.table.members(grant.capabilities))
    }

    pub fn paths(&self, grant: Grant) -> PathRights {
        let profile = &self.profiles[grant.profile];
        let mut rights = PathRights::new();
        let mut add = |paths: &[String], write: bool, execute: bool| {
            for path in paths {
                let entry = rights.entry(path.clone()).or_default();
                entry.write |= write;
                entry.execute |= execute;
            }
        };
        add(&profile.read, false, false);
        add(&profile.execute, false, true);
        for capability in self.granted(grant) {
            add(&capability.read, false, false);
            add(&capability.write, true, false);
            add(&capability.execute, false, true);
        }
        rights
    }

    pub fn syscalls(&self, grant: Grant) -> SyscallPolicy {
        SyscallPolicy::new(&self.table, grant.capabilities, &self.profiles[grant.profile].syscalls)
    }

    /// As [`Self::syscalls`], less what `guards` take away.
    pub fn guarded_syscalls(&self, grant: Grant, guards: &[Guard]) -> SyscallPolicy {
        self.guard(self.syscalls(grant), guards)
    }

    pub(crate) fn guard(&self, mut policy: SyscallPolicy, guards: &[Guard]) -> SyscallPolicy {
        let applying = self.table.guards.iter().filter(|(guard, _)| guards.contains(guard));
        applying.for_each(|(_, refused)| policy.refuse_first(&refused.syscalls, refused.errno));
        policy
    }

    /// Every profile, as a status answer shows it.
    pub fn describe_profiles(&self) -> Vec<ProfileInfo> {
        let describe = |(index, profile): (usize, &Profile)| {
            let rights = self.paths(Grant { profile: index, capabilities: profile.capabilities });
            let host_paths = |execute: bool| {
                let is_wanted = |(path, rights): &(&String, &paths::Rights)| {
                    rights.execute == execute && !paths::is_own(path)
                };
                rights.iter().filter(is_wanted).map(|(path, _)| path.clone()).collect()
            };
            ProfileInfo {
                name: profile.name.clone(),
                about: profile.about.clone(),
                capabilities: self.table.names(profile.capabilities),
                optional: self.table.names(profile.optional),
                read: host_paths(false),
                execute: host_paths(true),
                syscalls: profile.syscalls.iter().map(|rule| rule.text.clone()).collect(),
                image: profile.image.clone(),
                boundary: profile.boundary,
                limits: profile.limits.or(&LimitSet::defaults()),
                digest: profile.digest(),
            }
        };
        self.profiles.iter().enumerate().map(describe).collect()
    }

    /// Every capability, as a status answer shows it.
    pub fn describe_capabilities(&self) -> Vec<CapabilityInfo> {
        let describe = |capability: &Capability| CapabilityInfo {
            name: capability.name.clone(),
            about: capability.about.clone(),
        };
        self.table.capabilities.iter().map(describe).collect()
    }
}
