//! Templates: what all jails of one kind are copies of. Each is built when it is first needed.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::OwnedFd;

use jaild::common::error::{Error, Result};
use jaild::common::query::{Answer, Offers, Query, TemplateKey};
use jaild::common::request::{Generation, JailSpec, Stamp};

use crate::network::NetworkTemplate;
use crate::policy::{PolicyProcess, unexpected_answer};
use crate::rootfs;

/// `deny` and `allow` can make many kinds. Past this many, the kept ones are built anew.
const MAX_KEPT: usize = 64;

pub struct Template {
    /// The mount namespace of the jail's root.
    pub root: OwnedFd,
    /// A sealed memfd, for init.
    pub sandbox: OwnedFd,
    pub network: Option<NetworkTemplate>,
    pub has_loopback: bool,
    pub stamp: Stamp,
    profile: usize,
}

pub struct Templates {
    pub policy: PolicyProcess,
    generations: BTreeMap<Generation, (Offers, HashMap<TemplateKey, Template>)>,
}

impl Templates {
    pub fn new(policy: PolicyProcess) -> Self {
        Self { policy, generations: BTreeMap::new() }
    }

    pub fn add_generation(&mut self, generation: Generation, offers: Offers) {
        self.generations.insert(generation, (offers, HashMap::new()));
    }

    pub fn forget(&mut self, generation: Generation) -> Result<()> {
        self.generations.remove(&generation);
        self.policy.send(&Query::Forget(generation))
    }

    /// Checks the supervisor's request against the config. Also returns the environment file of the
    /// jail's image, whose lock keeps that from being deleted.
    pub fn get(
        &mut self,
        generation: Generation,
        spec: &JailSpec,
    ) -> Result<(&Template, Option<OwnedFd>)> {
        let (_, kept) = (self.generations.get_mut(&generation))
            .filter(|(offers, _)| is_offered(offers, spec))
            .ok_or_else(|| Error::new("build a jail", "the config does not offer it"))?;
        // The stamp is taken before the build, so that a change meanwhile shows in the next one.
        let (key, stamp, image) = resolve(&mut self.policy, generation, spec)?;
        // Every stale template of the profile goes, since each holds the replaced files on disk.
        kept.retain(|_, it| it.profile != spec.grant.profile || it.stamp == stamp);
        if !kept.contains_key(&key) {
            if kept.len() >= MAX_KEPT {
                kept.clear();
            }
            let template = build(&mut self.policy, generation, spec, stamp)?;
            // An image is bound by path, so it must still be the one that was locked.
            if resolve(&mut self.policy, generation, spec)?.0 != key {
                let cause = "its image or name server has just been replaced";
                return Err(Error::new("build a jail", cause).hint("Run the job again"));
            }
            kept.insert(key.clone(), template);
        }
        Ok((&kept[&key], image))
    }
}

fn is_offered(offers: &Offers, spec: &JailSpec) -> bool {
    let offered = offers.capabilities.get(spec.grant.profile);
    offered.is_some_and(|offered| spec.grant.capabilities.is_within(*offered))
        && spec
            .folders
            .iter()
            .all(|it| if it.is_workspace() { offers.workspaces } else { offers.mounts })
        && (offers.bridge || !spec.has_bridge)
}

pub fn resolve(
    policy: &mut PolicyProcess,
    generation: Generation,
    spec: &JailSpec,
) -> Result<(TemplateKey, Stamp, Option<OwnedFd>)> {
    match policy.ask(&Query::Resolve(generation, spec.clone()))? {
        (Answer::Resolved(key, stamp), mut fds) => {
            Ok((key, stamp, spec.image.as_ref().map(|_| fds.take()).transpose()?))
        }
        _ => Err(unexpected_answer()),
    }
}

fn build(
    policy: &mut PolicyProcess,
    generation: Generation,
    spec: &JailSpec,
    stamp: Stamp,
) -> Result<Template> {
    let (Answer::Template(template), mut fds) =
        policy.ask(&Query::Describe(generation, spec.clone()))?
    else {
        return Err(unexpected_answer());
    };
    let sandbox = fds.take()?;
    let network = template
        .network_helper_root
        .map(|root| Ok(NetworkTemplate { root: rootfs::build(&root)?, config: fds.take()? }));
    Ok(Template {
        root: rootfs::build(&template.root)?,
        sandbox,
        network: network.transpose()?,
        has_loopback: template.has_loopback,
        stamp,
        profile: spec.grant.profile,
    })
}
