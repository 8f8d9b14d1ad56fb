//! `jailctl caches`: what speeds compilers up on this host, and building it.

mod background;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jaild_protocol::Refusal;
use jaild_protocol::client::Engine;
use jaild_protocol::units::format_size;
use jaild_toolchain::{Cache, CacheState, Language, Languages};
use nix::unistd::{Gid, Uid, geteuid, setgid, setgroups, setuid};
use serde::Serialize;

pub use self::background::build_later;
use crate::report::{Report, reporting};

const EXAMPLES: &str = "\
Programs compile without a cache too, only more slowly. With `build`, the exit status is 1 if a
build fails, or if a language that you named can't have a cache.

Examples:
  jailctl caches
  sudo jailctl caches build
  sudo jailctl caches build cpp java";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    /// Build only what is due, and say nothing
    #[arg(long, hide = true)]
    unasked: bool,
    /// What to do
    #[arg(value_enum, default_value = "list")]
    action: Action,
    /// Only these languages [default: all]
    #[arg(value_name = "LANGUAGE")]
    names: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Show the state of each cache
    List,
    /// Build those that are not ready, wait for them, and remove stale ones
    Build,
}

#[derive(Serialize)]
struct Listing {
    cache_dir: Option<String>,
    cache_error: Option<String>,
    caches: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    language: String,
    state: &'static str,
    path: Option<String>,
    bytes: Option<u64>,
    error: Option<String>,
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    reporting(options.json, |report| {
        if options.unasked {
            background::build(socket, &options.names).map(|()| 0)
        } else {
            show(socket, options, report)
        }
    })
}

fn show(socket: Option<&Path>, options: &Options, report: &mut Report) -> Result<u8, Refusal> {
    let engine = Engine::select(socket)?;
    let status = engine.connect()?.status()?;
    let (cache_dir, cache_error) = (status.cache_dir.clone(), status.cache_error.clone());
    let languages = choose(&Languages::new(status), &options.names)?;
    let is_building = options.action == Action::Build;
    if let Some(folder) = cache_dir.as_deref().map(Path::new).filter(|_| is_building) {
        become_owner(folder, engine.socket())?;
        if options.names.is_empty() {
            Cache::prune(folder, &Vec::from_iter(languages.iter().filter_map(Language::cache)))?;
        }
    }
    let mut caches = Vec::new();
    for language in &languages {
        let failure = match language.cache().filter(|_| is_building) {
            Some(cache) => cache.build(&mut engine.connect()?).err(),
            None => None,
        };
        caches.push(Entry::new(language, cache_dir.is_some(), failure));
    }
    let fails = |entry: &Entry| {
        entry.state != "ready" && (entry.path.is_some() || !options.names.is_empty())
    };
    let failed = is_building && (cache_error.is_some() || caches.iter().any(fails));
    Listing { cache_dir, cache_error, caches }.print(report)?;
    Ok(failed.into())
}

/// With no names, the languages that have a cache recipe. `jailctl languages` reports broken ones.
fn choose(languages: &Languages, names: &[String]) -> Result<Vec<Language>, Refusal> {
    if names.is_empty() {
        let sound = languages.names().into_iter().flat_map(|name| languages.named(name));
        return Ok(sound.filter(Language::has_cache_recipe).collect());
    }
    names.iter().map(|name| languages.named(name)).collect()
}

/// Root builds as the folder's owner, so that the owner can later remove what it made. It keeps
/// the socket's group, to reach the daemon.
fn become_owner(folder: &Path, socket: Option<&Path>) -> Result<(), Refusal> {
    let Some(folder) = folder.metadata().ok().filter(|it| it.uid() != 0 && geteuid().is_root())
    else {
        return Ok(());
    };
    let switch = || {
        let socket = socket.map(Path::metadata).transpose()?;
        setgroups(socket.map(|socket| Gid::from_raw(socket.gid())).as_slice())?;
        setgid(Gid::from_raw(folder.gid()))?;
        std::io::Result::Ok(setuid(Uid::from_raw(folder.uid()))?)
    };
    switch().map_err(|error| {
        let owner = folder.uid();
        Refusal::host(format!(
            "can't become uid {owner}, who owns the caches: {error}. Run this as that user"
        ))
    })
}

impl Entry {
    fn new(language: &Language, is_on: bool, failure: Option<Refusal>) -> Self {
        let cache = language.cache();
        let failure = failure.map(|failure| CacheState::Failed(failure.message));
        let (state, bytes, error) = match failure.or_else(|| cache.as_ref().map(Cache::state)) {
            None if !language.has_cache_recipe() => ("no-recipe", None, None),
            None if !is_on => ("off", None, None),
            None => ("no-toolchain", None, None),
            Some(CacheState::Ready(bytes)) => ("ready", Some(bytes), None),
            Some(CacheState::Missing) => ("missing", None, None),
            Some(CacheState::Unfinished) => ("unfinished", None, None),
            Some(CacheState::Damaged) => ("damaged", None, None),
            Some(CacheState::Failed(why)) => ("failed", None, Some(why)),
        };
        let path = cache.map(|cache| cache.path().to_string_lossy().into_owned());
        Self { language: language.name().into(), state, path, bytes, error }
    }

    fn describe(&self) -> String {
        match (self.bytes, &self.error) {
            (Some(bytes), _) => format!("ready, {}", format_size(bytes)),
            (_, Some(why)) => format!("failed: {why}"),
            _ if self.path.is_some() => format!("{}: run `jailctl caches build`", self.state),
            _ => self.state.replace('-', " "),
        }
    }
}

impl Listing {
    fn print(&self, report: &mut Report) -> Result<(), Refusal> {
        if report.json {
            return report.print_json(self);
        }
        let folder = match (&self.cache_dir, &self.cache_error) {
            (Some(folder), _) => folder.clone(),
            (_, Some(why)) => format!("none, because of {why}"),
            _ => "none: `cache_dir` is \"off\"".into(),
        };
        let rows = self.caches.iter().map(|entry| (entry.language.as_str(), entry.describe()));
        let rows: Vec<_> = [("folder", folder)].into_iter().chain(rows).collect();
        let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or_default();
        rows.iter()
            .try_for_each(|(label, text)| report.print_beside(&format!("{label:width$}  "), text))
    }
}
