//! Runs a recipe in an ordinary jail, which holds nothing but the recipe's own files.

use std::collections::BTreeMap;

use jaild_protocol::client::{CapturedFile, Connection, Request};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{CACHES_PATH, FileSpec, Job, Refusal, Verdict};

use super::store::{Locked, SIZE_FILE};
use super::{Cache, CacheState};
use crate::compile::made_files;
use crate::template::OUT;
use crate::{Build, Compiled};

const MAX_BYTES: u64 = 512 * MIB;
const MAX_FILES: usize = 10_000;

impl Cache {
    /// Builds the cache unless it is ready, and removes the language's older ones. Waits for any
    /// other build. Only the owner of the daemon's `cache_dir` can do this.
    pub fn build(&self, connection: &mut Connection) -> Result<(), Refusal> {
        self.build_locked(&self.store.lock()?, connection)
    }

    /// Like [`Self::build`], but only if a build [is due](Self::is_due).
    pub fn build_if_due(&self, connection: &mut Connection) -> Result<(), Refusal> {
        match self.is_due().then(|| self.store.try_lock()).transpose()?.flatten() {
            Some(locked) => self.build_locked(&locked, connection),
            None => Ok(()),
        }
    }

    fn build_locked(&self, locked: &Locked, connection: &mut Connection) -> Result<(), Refusal> {
        if matches!(self.state(), CacheState::Ready(_)) {
            return Ok(());
        }
        let clear = || locked.prune(|language, _| language == self.language.name());
        clear()?;
        locked.note_attempt(&self.name, "")?;
        self.make(connection)
            .and_then(|files| locked.stage(&self.name, &files))
            .and_then(|staged| self.verify(connection, &staged))
            .and_then(|()| locked.publish(&self.name))
            .or_else(|failure| {
                clear()?;
                locked.note_attempt(&self.name, &failure.message)?;
                Err(failure)
            })
    }

    fn make(&self, connection: &mut Connection) -> Result<BTreeMap<String, CapturedFile>, Refusal> {
        let mut request = Request::new(self.job.clone());
        request.job.collect = vec![OUT.into()];
        for (name, text) in self.language.recipe().iter().flat_map(|recipe| &recipe.files) {
            request.files.add_bytes(name, text.as_bytes())?;
        }
        request.files.add(FileSpec::folder(OUT), [])?;
        let run = connection.capture(&request)?;
        if run.outcome.verdict != Verdict::Ok {
            return Err(self.language.broken("build its cache", &run.outcome));
        }
        let files = made_files(run.files);
        let bytes: u64 = files.values().map(|file| file.bytes.len() as u64).sum();
        let is_whole = run.outcome.not_collected.is_empty();
        if !is_whole || !(1..=MAX_FILES).contains(&files.len()) || bytes > MAX_BYTES {
            return Err(Refusal::host(format!(
                "the cache's command must leave 1 to {MAX_FILES} regular files, of at most {}, in \
                 {{out}}: fix the recipe of {}",
                format_size(MAX_BYTES),
                self.language.name()
            )));
        }
        Ok(files)
    }

    /// Checks that jails see the staged files, and that the compiler is unchanged and can use them.
    fn verify(&self, connection: &mut Connection, staged: &str) -> Result<(), Refusal> {
        let mut look = Job::new(["test", "-r", &format!("{CACHES_PATH}/{staged}/{SIZE_FILE}")]);
        look.profile.clone_from(&self.job.profile);
        if connection.capture(&Request::new(look))?.outcome.verdict != Verdict::Ok {
            return Err(Refusal::host(
                "jails don't see the folder of caches: reload jaild, and see its log",
            ));
        }
        // A cache with which the hello does not compile would make every compile take two.
        if let Some(hello) = self.language.hello() {
            let build = Build::new(vec![hello]);
            if let Compiled::Failed(failed) =
                self.language.compile_once(connection, &build, Some(staged))?
            {
                let compiler = failed.compile.as_deref().unwrap_or(&failed);
                return Err(self.language.broken("use its cache", compiler));
            }
        }
        if self.language.cache().is_none_or(|now| now.name != self.name) {
            return Err(Refusal::host("the toolchain changed during the build: build it again"));
        }
        Ok(())
    }
}
