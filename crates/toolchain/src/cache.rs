//! Compiler caches, such as a precompiled header, which are built once from the host's toolchain.
//!
//! A cache's folder is named after its recipe and its toolchain, so a stale one is never found.
//! That name differs from host to host, so a remote client uses the alias `@LANGUAGE-HASH@`. Its
//! hash is the recipe's, so a client of another release never gets a cache made for other flags.

mod build;
mod stamp;
mod store;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use jaild_protocol::{CACHES_PATH, Job, Refusal};

pub use self::store::CacheState;
use self::store::Store;
use crate::definition::Recipe;
use crate::template::{self, Values};
use crate::{Language, Languages};

/// One language's cache, for the toolchain as it was when this was made.
#[derive(Debug, Clone)]
pub struct Cache {
    language: Language,
    store: Store,
    /// The name of the cache's folder.
    name: String,
    /// The job that builds the cache.
    job: Job,
}

/// A number that changes when the host's `tool` does. None if a jail would not find it.
pub fn tool_stamp(tool: &str) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    stamp::hash(tool, &[], &mut hasher).map(|()| hasher.finish())
}

impl Language {
    /// Whether its definition has a recipe for a cache.
    pub fn has_cache_recipe(&self) -> bool {
        self.recipe().is_some()
    }

    /// None if it has no recipe, the daemon has no `cache_dir`, or the toolchain is missing.
    pub fn cache(&self) -> Option<Cache> {
        let (recipe, definition) = (self.recipe()?, self.definition());
        let store = Store::new(self.0.host.cache_dir.as_ref()?);
        let mut hasher = DefaultHasher::new();
        stamp::hash(&definition.tool, &recipe.stamp, &mut hasher)?;
        let job = self.hash_recipe(&mut hasher)?;
        let name = store::folder_name(self.name(), hasher.finish());
        Some(Cache { language: self.clone(), store, name, job })
    }

    /// Hashes the recipe, without the toolchain, and gives the job that builds the cache.
    fn hash_recipe(&self, hasher: &mut impl Hasher) -> Option<Job> {
        let recipe = self.recipe()?;
        let values = Values { flags: self.definition().flags.clone(), ..self.values() };
        let job = self.recipe_job(recipe, &values).ok()?;
        (&job.argv, &job.env, &job.profile, &recipe.files).hash(hasher);
        Some(job)
    }

    /// Whether a compile has had to do without its cache, which [`Cache::build`] might fix.
    pub fn has_missed_cache(&self) -> bool {
        self.0.missed_cache.load(Ordering::Relaxed)
    }

    pub(crate) fn note_missed_cache(&self) {
        self.0.missed_cache.store(true, Ordering::Relaxed);
    }

    /// The cache's folder as a jail sees it, if the cache has been built.
    pub fn cache_folder(&self) -> Option<String> {
        self.built_cache().map(|name| format!("{CACHES_PATH}/{name}"))
    }

    fn built_cache(&self) -> Option<String> {
        let cache = self.cache()?;
        if !cache.store.has(&cache.name) {
            self.note_missed_cache();
            return None;
        }
        Some(cache.name)
    }

    fn cache_alias(&self) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        self.hash_recipe(&mut hasher)?;
        Some(format!("@{}@", store::folder_name(self.name(), hasher.finish())))
    }

    /// The name of the folder that a compile with the caller's `flags` may use.
    pub(crate) fn usable_cache(&self, flags: &[String], is_remote: bool) -> Option<String> {
        let serves = self.recipe()?.serves.as_ref();
        if !flags.iter().all(|flag| serves.is_some_and(|pattern| pattern.0.is_match(flag))) {
            return None;
        }
        if is_remote {
            return self.cache_alias().filter(|_| !self.has_missed_cache());
        }
        self.built_cache()
    }

    pub(crate) fn recipe(&self) -> Option<&Recipe> {
        let definition = self.definition();
        // Caches are made from the host's toolchain.
        definition.compile.as_ref().filter(|_| self.image().is_none())?;
        definition.cache.as_ref().filter(|recipe| !recipe.command.is_empty())
    }
}

impl Languages {
    /// Puts this host's folder in the place of the alias in a job's command and environment.
    /// Where it has no such cache the job is refused, and its client compiles without.
    pub fn resolve_cache_alias(&self, job: &mut Job) -> Result<(), Refusal> {
        let Some(inside) = alias_in(job) else { return Ok(()) };
        let alias = format!("@{inside}@");
        let cache = (inside.rsplit_once('-').and_then(|(name, _)| self.named(name).ok()))
            .filter(|language| language.cache_alias().as_ref() == Some(&alias))
            .and_then(|language| language.built_cache())
            .ok_or_else(|| Refusal::request("this host has no such cache: compile without it"))?;
        for text in job.argv.iter_mut().chain(job.env.values_mut()) {
            *text = text.replace(&alias, &cache);
        }
        Ok(())
    }
}

/// The alias without its `@`s.
fn alias_in(job: &Job) -> Option<&str> {
    let start = format!("{CACHES_PATH}/@");
    let mut texts = job.argv.iter().chain(job.env.values());
    texts.find_map(|text| Some(text.split_once(&start)?.1.split_once('@')?.0))
}

impl Recipe {
    /// Makes a compile use the cache in `folder`. Call it before [`Language::complete`].
    pub(crate) fn apply(&self, folder: &str, values: &mut Values, job: &mut Job) {
        values.cache = format!("{CACHES_PATH}/{folder}");
        values.before = template::expand(&self.before, values);
        values.flags.extend(self.flags.iter().map(|flag| flag.fill(values)).collect::<Vec<_>>());
        job.env.extend(self.env.iter().map(|(key, text)| (key.clone(), text.fill(values))));
    }
}

impl Cache {
    /// Its folder on the host, which may not exist yet.
    pub fn path(&self) -> PathBuf {
        self.store.path(&self.name)
    }

    /// Reads the size of every file in the cache.
    pub fn state(&self) -> CacheState {
        self.store.state(&self.name)
    }

    /// Whether to build it in the background: this user may, no build is under way, and none has
    /// failed lately.
    pub fn is_due(&self) -> bool {
        self.store.is_due(&self.name)
    }

    /// Removes the caches in `cache_dir` whose names are not among those to `keep`.
    pub fn prune(cache_dir: &Path, keep: &[Self]) -> Result<(), Refusal> {
        let store = Store::new(cache_dir);
        store.lock()?.prune(|_, name| keep.iter().all(|cache| cache.name != name))
    }
}
