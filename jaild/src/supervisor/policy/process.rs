//! The policy process's start-up and main loop. It answers the builder, and can only read the host.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use jaild::common::channel::{self, Channel};
use jaild::common::error::{Context, Error, Result};
use jaild::common::layer::Layer;
use jaild::common::log;
use jaild::common::query::{Answer, DaemonConfig, Environment, Invocation, Offers, Query};
use jaild::common::request::Generation;
use jaild::unprivileged::{confine, landlock};
use jaild_policy::{Policy, Source};
use jaild_protocol::DEFAULT_SOCKET;
use rustix::thread::CapabilitySet;

use super::filters::Filters;
use super::sources::ConfigReader;
use super::templates::Catalog;
use super::trust::{Checked, Trust, shown};
use super::{cache_dir, host, images};
use crate::config::Config;
use crate::settings::{Host, Settings, Sources, SupervisorConfig};
use crate::stamp::HostWatch;

type Builder = Channel<Result<Answer>, Query>;
type Reply = Result<(Answer, Vec<OwnedFd>)>;

struct Server<'a> {
    builder: &'a Builder,
    reader: ConfigReader,
    host: Host,
    watch: HostWatch,
    filters: Filters,
    refused_calls: Vec<String>,
    catalogs: BTreeMap<Generation, Catalog>,
}

pub fn main(channel: OwnedFd) -> Result<()> {
    let builder = Builder::from(channel);
    let mut server = match recv(&builder)? {
        Some(Query::Check(invocation)) => return send(&builder, check(invocation)),
        Some(Query::Start(invocation, found)) => {
            match Server::start(&builder, invocation, &found) {
                Ok((server, reply)) => send(&builder, reply).map(|()| server)?,
                Err(error) => return send(&builder, Err(error)),
            }
        }
        _ => return Ok(()),
    };
    while let Some(query) = recv(&builder)? {
        match query {
            Query::Forget(generation) => drop(server.catalogs.remove(&generation)),
            query => send(&builder, server.answer(query))?,
        }
    }
    Ok(())
}

fn recv(builder: &Builder) -> Result<Option<Query>> {
    Ok(builder.recv().context("receive from the builder")?.map(|query| query.message))
}

fn send(builder: &Builder, reply: Reply) -> Result<()> {
    let sent = match reply {
        Ok((answer, fds)) => {
            builder.send(&Ok(answer), &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>())
        }
        Err(error) => builder.send(&Err(error), &[]),
    };
    sent.context("answer the builder")
}

/// Keeps the one capability that lets this process see what root sees.
fn drop_privileges(invocation: &Invocation) -> Result<ConfigReader> {
    let is_root = invocation.uid == 0;
    confine::drop_privileges(if is_root {
        CapabilitySet::DAC_OVERRIDE
    } else {
        CapabilitySet::empty()
    })?;
    Ok(ConfigReader {
        path: invocation.config.clone(),
        trust: Trust { daemon_uid: invocation.uid },
    })
}

/// It leaves Landlock out, so that a config can be checked on a host that can't run jails.
fn check(invocation: Invocation) -> Reply {
    let reader = drop_privileges(&invocation)?;
    confine::apply_filter(Layer::PolicyFilter, &Filters::new()?.policy)?;
    let (config, sources) = reader.read()?;
    cache_dir::check_named(&config, reader.trust, &sources)?;
    let policy = Policy::load(&sources.profiles, &|path| reader.trust.check_path(path));
    let names = policy.map_err(Error::explained)?.profiles.into_iter().map(|profile| profile.name);
    Ok((Answer::Valid(names.collect()), Vec::new()))
}

impl<'a> Server<'a> {
    fn start(
        builder: &'a Builder,
        invocation: Invocation,
        found: &Environment,
    ) -> Result<(Self, Reply)> {
        let reader = drop_privileges(&invocation)?;
        let makes_socket = !invocation.is_private && !invocation.is_activated;
        let socket_gid =
            if makes_socket && invocation.uid == 0 { host::socket_gid()? } else { None };
        let (landlock_abi, filters) = (landlock::working_version()?, Filters::new()?);
        landlock::allow_only_reading(landlock_abi)?;
        let refused_calls = confine::apply_filter(Layer::PolicyFilter, &filters.policy)?;

        let (config, sources) = if invocation.is_private {
            (Config::parse(&Source::default()).map_err(Error::explained)?, Sources::default())
        } else {
            log::enable();
            reader.read()?
        };
        let cores = host::choose_cores(&config, invocation.is_private)?;
        let mut server = Self {
            builder,
            reader,
            host: host::survey(&invocation, found, landlock_abi)?,
            watch: HostWatch::new()?,
            filters,
            refused_calls,
            catalogs: BTreeMap::new(),
        };
        let socket = invocation.socket.or(config.socket.clone()).unwrap_or(DEFAULT_SOCKET.into());
        let (offers, memfd) = server.load(0, &config, sources)?;
        let daemon = DaemonConfig {
            socket: makes_socket.then(|| server.prepare_socket_folder(socket)).transpose()?,
            socket_gid,
            first_uid: config.first_uid.unwrap_or_else(|| jaild_policy::uids::default_first().0),
            cores,
            folder_helper_filter: server.filters.folder_helper.clone(),
        };
        Ok((server, Ok((Answer::Started(daemon, offers), vec![memfd]))))
    }

    fn answer(&mut self, query: Query) -> Reply {
        match query {
            Query::Reload(generation) => {
                let (config, sources) = self.reader.read()?;
                let (offers, memfd) = self.load(generation, &config, sources)?;
                Ok((Answer::Reloaded(offers), vec![memfd]))
            }
            Query::Resolve(generation, spec) => {
                let catalog = self.catalog(generation)?;
                let resolved = catalog.resolve(&spec)?;
                let stamp = self.watch.stamp(&catalog.settings, spec.grant.profile)?;
                let answer = Answer::Resolved(resolved.key()?, stamp);
                Ok((answer, resolved.image.into_iter().map(|image| image.environment).collect()))
            }
            Query::Describe(generation, spec) => {
                let resolved = self.catalog(generation)?.resolve(&spec)?;
                let (template, memfds) = resolved.describe(&self.filters.init)?;
                Ok((Answer::Template(template), memfds))
            }
            Query::ListImages(generation) => {
                let images = images::digests(&self.catalog(generation)?.settings.image_dir)?;
                Ok((Answer::Images(images), Vec::new()))
            }
            _ => Err(Error::new("answer the builder", "its question is out of place")),
        }
    }

    fn catalog(&self, generation: Generation) -> Result<&Catalog> {
        let catalog = self.catalogs.get(&generation);
        catalog.ok_or_else(|| Error::new("find the profiles", "they are no longer loaded"))
    }

    /// Returns what the builder may grant, and a memfd for the supervisor.
    fn load(
        &mut self,
        generation: Generation,
        config: &Config,
        mut sources: Sources,
    ) -> Result<(Offers, OwnedFd)> {
        let (host, trust) = (self.host, self.reader.trust);
        cache_dir::prepare(config, trust, &mut sources, |folder| self.create_folder(folder))?;
        let settings = Settings::new(&sources, &host, &|path| trust.check_path(path))?;
        let profiles = settings.policy.profiles.iter();
        let offers = Offers {
            capabilities: profiles.map(|it| it.capabilities.union(it.optional)).collect(),
            workspaces: settings.workspaces,
            mounts: settings.mounts,
            bridge: settings.bridge.enabled && !host.rootless,
        };
        let catalog = Catalog { settings, config: sources.config.clone(), host, trust };
        let (filter, policy_refused_calls) =
            (self.filters.supervisor.clone(), self.refused_calls.clone());
        let memfd =
            channel::to_memfd(&SupervisorConfig { host, sources, filter, policy_refused_calls })
                .context("store the supervisor's config")?;
        self.catalogs.insert(generation, catalog);
        Ok((offers, memfd))
    }

    /// Whoever could replace the socket would get every caller's jobs, and forge their verdicts.
    fn prepare_socket_folder(&self, socket: PathBuf) -> Result<PathBuf> {
        let (folder, step) =
            (socket.parent().unwrap_or(&socket), format!("listen on {}", shown(&socket)));
        let refuse = |why| {
            Error::explained(format!("could not {step}: {why}, or give another path with --socket"))
        };
        // Checked first too, so that root creates nothing behind another user's link.
        let existing = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
        self.reader.trust.check_socket_folder(existing).map_err(refuse)?;
        self.create_folder(folder).map_err(|why| {
            Error::new(&step, why)
                .hint("Give a path in a folder that jaild may write, with --socket")
        })?;
        self.reader.trust.check_socket_folder(folder).map_err(refuse)?;
        Ok(socket)
    }

    fn create_folder(&self, folder: &Path) -> Checked {
        let asked = send(self.builder, Ok((Answer::CreateFolder(folder.into()), Vec::new())));
        match asked.and_then(|()| recv(self.builder)) {
            Ok(Some(Query::Created(created))) => created,
            _ => Err("the builder has gone".into()),
        }
    }
}
