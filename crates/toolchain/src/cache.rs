//! What a compiler would otherwise work out anew for every program, made once from the toolchain.
//!
//! A cache's folder is named after its recipe and its toolchain, so a stale one is never found.

mod alias;
mod build;
mod stamp;
mod store;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use jaild_protocol::{CACHES_PATH, Job};

pub use self::store::CacheState;
use self::store::Store;
use crate::Language;
use crate::language::definition::Recipe;
use crate::language::template::{self, Values};

/// One language's cache, for the toolchain as it was when this was made.
#[derive(Debug, Clone)]
pub struct Cache {
    language: Language,
    store: Store,
    /// Of its folder.
    name: String,
    /// The job that makes it.
    job: Job,
}

impl Language {
    /// Whether its definition has a recipe for a cache.
    pub fn has_cache_recipe(&self) -> bool {
        self.recipe().is_some()
    }

    /// None if it has no recipe, the daemon has no `cache_dir`, or the toolchain is missing.
    pub fn cache(&self) -> Option<Cache> {
        let (recipe, definition) = (self.recipe()?, self.definition());
        let store = Store::new(self.host().cache_dir.as_ref()?);
        let mut hasher = DefaultHasher::new();
        stamp::hash(&definition.tool, &recipe.stamp, &mut hasher)?;
        let job = self.hash_recipe(&mut hasher)?;
        let name = store::folder_name(self.name(), hasher.finish());
        Some(Cache { language: self.clone(), store, name, job })
    }

    /// Hashes all that goes into the cache but the toolchain, and gives the job that makes it.
    fn hash_recipe(&self, hasher: &mut impl Hasher) -> Option<Job> {
        let recipe = self.recipe()?;
        let values = Values { flags: self.definition().flags.clone(), ..self.values() };
        let job = self.recipe_job(recipe, &values).ok()?;
        (&job.argv, &job.env, &job.profile, &recipe.files).hash(hasher);
        Some(job)
    }

    /// Whether a compile has had to do without its cache, which [`Cache::build`] might cure.
    pub fn has_missed_cache(&self) -> bool {
        self.missed_cache().load(Ordering::Relaxed)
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
        let cache = self.cache()?;
        if !cache.store.has(&cache.name) {
            self.missed_cache().store(true, Ordering::Relaxed);
            return None;
        }
        Some(cache.name)
    }

    pub(crate) fn recipe(&self) -> Option<&Recipe> {
        let definition = self.definition();
        // Caches are made from the host's toolchain.
        definition.compile.as_ref().filter(|_| self.image().is_none())?;
        definition.cache.as_ref().filter(|recipe| !recipe.command.is_empty())
    }
}

impl Recipe {
    /// Has a compile use the cache in `folder`. The `job` is still to be completed from `values`.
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

    /// Looks at all of its files.
    pub fn state(&self) -> CacheState {
        self.store.state(&self.name)
    }

    /// Whether to build it unasked: this user may, no build is under way, and none failed lately.
    pub fn is_due(&self) -> bool {
        self.store.is_due(&self.name)
    }

    /// Removes the caches in `cache_dir` whose names are not among those to `keep`.
    pub fn prune(cache_dir: &Path, keep: &[Self]) -> Result<(), jaild_protocol::Refusal> {
        let store = Store::new(cache_dir);
        store.lock()?.prune(|_, name| keep.iter().all(|cache| cache.name != name))
    }
}
