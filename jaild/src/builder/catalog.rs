//! One load of the profiles, and the templates and blueprints made from it.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::Path;

use jaild_policy::{Grant, Guard, Profile, filter};

use super::bridge::{self, Bridge};
use super::images::{self, Image};
use super::layout::Layout;
use super::sources::check_path;
use crate::bridge::NameServers;
use crate::failure::{Failure, Result};
use crate::host_watch::Stamp;
use crate::jail::{self, Blueprint, landlock_rules};
use crate::message::{Design, Folder};
use crate::settings::{Host, Settings};

/// `deny` and `allow` can make many grants. Past this many, the kept ones are made anew.
const MAX_KEPT: usize = 64;

pub struct Catalog {
    pub settings: Settings,
    host: Host,
    made: HashMap<Key, Model>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    grant: Grant,
    guards: Vec<Guard>,
    image: Option<images::Stamp>,
    has_workspace: bool,
    /// Those of its bridge, if it has one.
    name_servers: Option<NameServers>,
}

/// What the jails of one grant are copies of.
pub struct Model {
    pub blueprint: Blueprint,
    pub template: OwnedFd,
    pub bridge: Option<Bridge>,
    pub stamp: Stamp,
}

impl Catalog {
    pub fn new(settings: Settings, host: Host) -> Self {
        Self { settings, host, made: HashMap::new() }
    }

    /// Checks the supervisor's word against the config and the profiles, and finds the image.
    pub fn admit(&self, design: &Design) -> Result<Option<Image>> {
        if !self.settings.policy.offers(design.grant) {
            return Err(Failure::new("build a jail", "no profile offers what was ordered"));
        }
        self.settings.allow_folders(&design.folders).map_err(Failure::request)?;
        self.settings.allow_bridge(design).map_err(Failure::request)?;
        design.image.as_ref().map(|name| Image::find(&self.settings.image_dir, name)).transpose()
    }

    pub fn model(
        &mut self,
        design: &Design,
        image: Option<&Image>,
        stamp: Stamp,
    ) -> Result<&Model> {
        let passed = || design.folders.iter().filter(|folder| folder.is_passed);
        let is_exposed =
            passed().next().is_some() && !landlock_rules::fences_sockets(self.host.landlock_abi);
        let guards =
            [(Guard::Workspace, passed().any(Folder::is_workspace)), (Guard::Sockets, is_exposed)];
        let key = Key {
            grant: design.grant,
            guards: guards
                .into_iter()
                .filter_map(|(guard, applies)| applies.then_some(guard))
                .collect(),
            image: image.map(|image| image.stamp),
            has_workspace: design.folders.iter().any(Folder::is_workspace),
            name_servers: design
                .has_bridge
                .then(|| bridge::name_servers(&self.settings.bridge))
                .transpose()?,
        };
        // All of the grant's go, since each holds the replaced files on disk.
        self.made.retain(|made, model| made.grant != key.grant || model.stamp == stamp);
        if !self.made.contains_key(&key) {
            if self.made.len() >= MAX_KEPT {
                self.made.clear();
            }
            let model = self.make(&key, image, stamp)?;
            image.map_or(Ok(()), Image::confirm_in_place)?;
            self.made.insert(key.clone(), model);
            crate::sys::compact_heap();
        }
        Ok(&self.made[&key])
    }

    fn make(&self, key: &Key, image: Option<&Image>, stamp: Stamp) -> Result<Model> {
        let (grant, Settings { policy, cache_dir, .. }) = (key.grant, &self.settings);
        let (mut listed, servers) = (policy.paths(grant), key.name_servers.as_ref());
        if servers.is_some() {
            // The made-up one takes the place of any that a profile lists.
            listed.remove("/etc/resolv.conf");
            listed.extend(bridge::CERTIFICATES.map(|path| (path.into(), Default::default())));
        }
        let profile = &policy.profiles[grant.profile];
        check_own_paths(profile)?;
        let caches = cache_dir.as_deref().filter(|it| {
            let checked = super::cache_dir::check(Path::new(it));
            checked
                .inspect_err(|why| tracing::warn!("compilers get no caches, because of {why}"))
                .is_ok()
        });
        let mut layout = match image {
            Some(image) => Layout::of_image(&image.root, listed, profile)?,
            None => Layout::of(&listed, Some(profile))?.with_caches(caches),
        };
        layout.has_workspace = key.has_workspace;
        let template = layout.build_template(servers.map(NameServers::file_for_job).as_deref())?;
        let bridge =
            servers.map(|servers| Bridge::new(&self.settings.bridge, servers)).transpose()?;
        let filter =
            filter::compile(&policy.guarded_syscalls(grant, &key.guards)).map_err(|error| {
                Failure::new("compile the seccomp filter", error)
                    .cure("Give the profile fewer syscall rules")
            })?;
        let blueprint = Blueprint {
            paths: layout.paths,
            hidden: policy.granted(grant).flat_map(|capability| capability.hide.clone()).collect(),
            loopback: policy.granted(grant).any(|capability| capability.loopback),
            filter,
            landlock_abi: self.host.landlock_abi,
            rootless: self.host.rootless,
            host_namespaces: jail::own_namespaces()?,
        };
        Ok(Model { blueprint, template, bridge, stamp })
    }
}

/// They may have changed since the profile was loaded, and a job that lacked one would lose its mark.
fn check_own_paths(profile: &Profile) -> Result<()> {
    profile.read.iter().chain(&profile.execute).try_for_each(|path| {
        check_path(Path::new(path)).map_err(|why| {
            Failure::explained(format!("the profile {} lists {path}, but {why}", profile.name))
        })
    })
}
