//! What the jails of one kind hold: their root for the builder, and their fences for init.

use std::os::fd::OwnedFd;
use std::path::Path;

use jaild::common::cgroup::Version;
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::query::{TUN_DEVICE, TUN_HINT, TemplateKey, TemplateSpec};
use jaild::common::request::{Folder, JailSpec};
use jaild::common::sys::Filter;
use jaild::common::{channel, fsutil, log};
use jaild::unprivileged::landlock;
use jaild::unprivileged::sandbox::{
    GUEST_FOLDER, GvisorConfig, RUNSC, SandboxConfig, own_namespaces,
};
use jaild_policy::paths::{PathRights, Rights};
use jaild_policy::{Guard, Profile, Source};
use jaild_protocol::WORKSPACE_PATH;
use rustix::fs::CWD;

use super::images::Image;
use super::layout::Layout;
use super::trust::Trust;
use super::{cache_dir, filters, root, runsc};
use crate::network::helper::HelperConfig;
use crate::network::name_servers::NameServers;
use crate::settings::{Host, Settings};

/// What HTTPS needs of the host, on Debian and on Red Hat. Private keys are kept elsewhere.
const CERTIFICATES: [&str; 3] =
    ["/etc/ssl/certs", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted"];
/// The JVM takes a cgroup v1 for real only if it finds all of these.
const V1_MARKERS: [&str; 4] = ["memory", "cpu", "cpuacct", "cpuset"];
/// All that a network helper and its tools see of the host.
const HELPER_PROGRAMS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
const HELPER_FILES: [&str; 3] = ["/etc/ld.so.cache", "/dev/null", TUN_DEVICE];

/// One load of the config and the profiles.
pub struct Catalog {
    pub settings: Settings,
    pub config: Source,
    pub host: Host,
    pub trust: Trust,
}

/// A [`JailSpec`], with what it names looked up on the host as that is now.
pub struct Resolved<'a> {
    catalog: &'a Catalog,
    spec: &'a JailSpec,
    guards: Vec<Guard>,
    pub image: Option<Image>,
    /// Those of its bridge, if it has one.
    name_servers: Option<NameServers>,
}

impl Catalog {
    /// Refuses what the config and the profiles don't offer.
    pub fn resolve<'a>(&'a self, spec: &'a JailSpec) -> Result<Resolved<'a>> {
        let settings = &self.settings;
        if !settings.policy.offers(spec.grant) {
            return Err(Error::new("build a jail", "no profile offers it"));
        }
        settings.allow_folders(&spec.folders).map_err(Error::request)?;
        settings.allow_bridge(spec).map_err(Error::request)?;
        if spec.has_gvisor {
            runsc::check(self.trust, Path::new(&settings.runsc))?;
        }
        let passed = || spec.folders.iter().filter(|folder| folder.is_passed);
        let mut guards = vec![Guard::CoreHandler];
        guards.extend(passed().any(Folder::is_workspace).then_some(Guard::Workspace));
        // gVisor leads no socket of a job's to one of the host's.
        let fences_sockets = spec.has_gvisor || landlock::fences_sockets(self.host.landlock_abi);
        if passed().next().is_some() && !fences_sockets {
            guards.push(Guard::Sockets);
        }
        let find_image = |name: &String| Image::find(self.trust, &settings.image_dir, name);
        let name_servers = || {
            let file = fsutil::optional(fsutil::read(CWD, "/etc/resolv.conf"))?;
            Ok(NameServers::choose(&settings.bridge, &file.unwrap_or_default()))
        };
        Ok(Resolved {
            catalog: self,
            spec,
            guards,
            image: spec.image.as_ref().map(find_image).transpose()?,
            name_servers: spec.has_bridge.then(name_servers).transpose()?,
        })
    }
}

impl Resolved<'_> {
    /// Covers all that [`Self::describe`] depends on, apart from the host's paths.
    pub fn key(&self) -> Result<TemplateKey> {
        let image = self.image.as_ref().map(|image| image.version);
        let JailSpec { grant, has_gvisor, .. } = self.spec;
        let parts =
            (grant, has_gvisor, &self.guards, image, self.has_workspace(), &self.name_servers);
        postcard::to_stdvec(&parts).map_err(|error| Error::new("name a template", error))
    }

    fn has_workspace(&self) -> bool {
        self.spec.folders.iter().any(Folder::is_workspace)
    }

    /// Returns the memfds for init and for the network helper too.
    pub fn describe(&self, init_filter: &Filter) -> Result<(TemplateSpec, Vec<OwnedFd>)> {
        const STEP: &str = "store a jail's config";
        let (Catalog { settings, host, config, .. }, grant) = (self.catalog, self.spec.grant);
        let (policy, mut layout) = (&settings.policy, self.layout()?);
        let program = Rights { write: false, execute: true };
        if self.spec.has_gvisor {
            layout.sources.insert(RUNSC.into(), settings.runsc.clone());
            layout.paths.insert(RUNSC.into(), program);
        }
        let loopback = policy.granted(grant).any(|capability| capability.loopback);
        let lacks_resolver = loopback && !policy.paths(grant).contains_key("/etc/resolv.conf");
        let resolv_conf = (self.name_servers.as_ref().map(NameServers::file_for_job))
            .or(lacks_resolver.then(|| root::NO_NAME_SERVER.into()));
        let mut root = root::describe(&layout, resolv_conf);
        if host.cgroup == Version::V1 {
            root.cgroup_markers = V1_MARKERS.map(Into::into).into();
        }
        root.folders.extend(self.has_workspace().then(|| WORKSPACE_PATH.into()));
        let (job_filter, gvisor) = self.filters()?;
        if gvisor.is_some() {
            root.folders.push(GUEST_FOLDER.into());
            layout.paths.insert(GUEST_FOLDER.into(), program);
        }
        let sandbox = SandboxConfig {
            paths: layout.paths,
            hidden: policy.granted(grant).flat_map(|capability| capability.hide.clone()).collect(),
            loopback,
            job_filter,
            gvisor,
            init_filter: init_filter.clone(),
            landlock_abi: host.landlock_abi,
            cgroup: host.cgroup,
            rootless: host.rootless,
            max_workspace_growth: settings.max_workspace_growth,
            host_namespaces: own_namespaces()?,
        };
        let mut memfds = vec![channel::to_memfd(&sandbox).context(STEP)?];
        let mut network_helper_root = None;
        if let Some(servers) = &self.name_servers {
            network_helper_root =
                Some(root::describe(&helper_layout()?, Some(servers.file_for_stack())));
            let helper = HelperConfig {
                config: config.clone(),
                servers: servers.clone(),
                filter: filters::network_helper()?,
                landlock_abi: host.landlock_abi,
            };
            memfds.push(channel::to_memfd(&helper).context(STEP)?);
        }
        Ok((TemplateSpec { root, network_helper_root, has_loopback: sandbox.loopback }, memfds))
    }

    /// The job process's filter, and with gVisor what goes on inside that.
    fn filters(&self) -> Result<(Filter, Option<GvisorConfig>)> {
        let (Settings { policy, runsc, .. }, grant) = (&self.catalog.settings, self.spec.grant);
        if !self.spec.has_gvisor {
            return Ok((filters::compile(&policy.guarded_syscalls(grant, &self.guards))?, None));
        }
        let syscalls = policy.gvisor_syscalls(grant, &self.guards).map_err(Error::explained)?;
        let gvisor = GvisorConfig {
            is_recent: runsc::is_recent(Path::new(runsc))?,
            guest_filter: filters::compile(&syscalls.guest)?,
            traced: syscalls.traced,
        };
        Ok((filters::compile(&syscalls.runsc)?, Some(gvisor)))
    }

    fn layout(&self) -> Result<Layout> {
        let Catalog { settings: Settings { policy, cache_dir, .. }, trust, .. } = self.catalog;
        let mut listed = policy.paths(self.spec.grant);
        if self.name_servers.is_some() {
            // The made-up one takes the place of any that a profile lists.
            listed.remove("/etc/resolv.conf");
            listed.extend(CERTIFICATES.map(|path| (path.into(), Rights::default())));
        }
        let profile = &policy.profiles[self.spec.grant.profile];
        check_own_paths(*trust, profile)?;
        if let Some(image) = &self.image {
            return Layout::of_image(&image.root, listed, profile);
        }
        let caches = cache_dir.as_deref().filter(|it| {
            let warn =
                |why: &String| log::warn(format_args!("compilers get no caches, because of {why}"));
            cache_dir::check(*trust, Path::new(it)).inspect_err(warn).is_ok()
        });
        Ok(Layout::of(&listed, Some(profile))?.with_caches(caches))
    }
}

fn helper_layout() -> Result<Layout> {
    // Fail now, or a root without the device would be kept even after the device appears.
    rustix::fs::stat(TUN_DEVICE).context(format_args!("find {TUN_DEVICE}")).hint(TUN_HINT)?;
    let programs =
        HELPER_PROGRAMS.map(|path| (path.into(), Rights { write: false, execute: true }));
    let files = HELPER_FILES.map(|path| (path.into(), Rights::default()));
    Layout::of(&programs.into_iter().chain(files).collect::<PathRights>(), None)
}

/// They may have changed since the profile was loaded, and a job that lacked one would lose its mark.
fn check_own_paths(trust: Trust, profile: &Profile) -> Result<()> {
    profile.read.iter().chain(&profile.execute).try_for_each(|path| {
        trust.check_path(Path::new(path)).map_err(|why| {
            Error::explained(format!("the profile {} lists {path}, but {why}", profile.name))
        })
    })
}
