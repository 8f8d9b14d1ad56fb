//! How a client on another machine names a cache, whose folder differs from host to host.
//!
//! An alias is `@LANGUAGE-HASH@`. The hash is the recipe's, so a client of another release, whose
//! flags may differ, never gets a cache that was not made for them.

use std::hash::{DefaultHasher, Hasher};

use jaild_protocol::{CACHES_PATH, Job, Refusal};

use super::store::folder_name;
use crate::{Language, Languages};

impl Language {
    pub(super) fn cache_alias(&self) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        self.hash_recipe(&mut hasher)?;
        Some(format!("@{}@", folder_name(self.name(), hasher.finish())))
    }
}

impl Languages {
    /// Whether [`Self::resolve_cache_alias`] has work to do, which means looking at many files.
    pub fn has_cache_alias(job: &Job) -> bool {
        alias_in(job).is_some()
    }

    /// Puts this host's folder in the place of the alias in a job's command and environment.
    /// Where it has no such cache the job is refused, and its client compiles without.
    pub fn resolve_cache_alias(&self, job: &mut Job) -> Result<(), Refusal> {
        let Some(inside) = alias_in(job) else { return Ok(()) };
        let alias = format!("@{inside}@");
        let cache = (inside.rsplit_once('-').and_then(|(name, _)| self.named(name).ok()))
            .filter(|language| language.cache_alias().as_ref() == Some(&alias))
            .and_then(|language| language.cache())
            .filter(|cache| cache.store.has(&cache.name))
            .ok_or_else(|| Refusal::request("this host has no such cache: compile without it"))?;
        for text in job.argv.iter_mut().chain(job.env.values_mut()) {
            *text = text.replace(&alias, &cache.name);
        }
        Ok(())
    }
}

/// Without its `@`s.
fn alias_in(job: &Job) -> Option<&str> {
    let start = format!("{CACHES_PATH}/@");
    let mut texts = job.argv.iter().chain(job.env.values());
    texts.find_map(|text| Some(text.split_once(&start)?.1.split_once('@')?.0))
}
