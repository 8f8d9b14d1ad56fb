//! A language on one host: its definition, and the jobs that follow from it.

mod catalog;
pub(crate) mod definition;
mod survey;
pub(crate) mod template;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jaild_policy::Policy;
use jaild_protocol::client::{Connection, Request};
use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{
    Job, LimitSet, Limits, Outcome, ProfileInfo, Refusal, RefusalCode, Status, Verdict,
    WrittenLimits,
};

pub use self::catalog::Languages;
use self::definition::{Definition, Recipe, Step};
pub use self::survey::Survey;
use self::template::Values;
use crate::source::extension;

/// Cheap to clone, and shared between threads.
#[derive(Debug, Clone)]
pub struct Language(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    name: String,
    /// The administrator's file, which is also a profile of the same name.
    file: Option<String>,
    definition: Arc<Definition>,
    host: Arc<Status>,
    /// The image whose toolchain it uses, whatever its profiles say.
    image: Option<String>,
    missed_cache: AtomicBool,
}

impl Language {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn about(&self) -> &str {
        &self.0.definition.about
    }

    /// The Debian packages of its toolchain.
    pub fn package(&self) -> Option<&str> {
        self.0.definition.package.as_deref()
    }

    /// The administrator's file that defines it. A shipped language has none.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub fn is_compiled(&self) -> bool {
        self.0.definition.compile.is_some()
    }

    /// Whether the name ends like one of its source files, in any letter case.
    pub fn is_source(&self, file_name: &str) -> bool {
        self.0.definition.extensions.iter().any(|known| known.0 == extension(file_name))
    }

    /// The profile that its programs run under, unless the caller names another.
    pub fn profile(&self) -> &str {
        self.profile_of(&self.0.definition.run)
    }

    /// The language with the toolchain that `job` sees: that of its image, or of its profile's.
    pub fn for_job(self, job: &Job) -> Result<Self, Refusal> {
        let profile = self.find_profile(job.profile.as_deref().unwrap_or(self.profile()))?;
        let Some(image) = job.image.clone().or_else(|| profile.image.clone()) else {
            return Ok(self);
        };
        Ok(Self(Arc::new(Inner {
            name: self.0.name.clone(),
            file: self.0.file.clone(),
            definition: self.0.definition.clone(),
            host: self.0.host.clone(),
            image: Some(image),
            missed_cache: AtomicBool::new(false),
        })))
    }

    /// The image that its toolchain is in. None for the host's.
    pub(crate) fn image(&self) -> Option<&str> {
        let step = self.definition().compile.as_ref().unwrap_or(&self.definition().run);
        let of_profile = || self.find_profile(self.profile_of(step)).ok()?.image.as_deref();
        self.0.image.as_deref().or_else(of_profile)
    }

    /// The version of the toolchain that a jail sees. None if it is not installed.
    pub fn version(&self, connection: &mut Connection) -> Result<Option<String>, Refusal> {
        let definition = self.definition();
        let step = definition.compile.as_ref().unwrap_or(&definition.run);
        let mut job = Job::new(template::expand(&definition.version, &self.values()));
        (job.profile, job.image) = (Some(self.profile_of(step).into()), self.0.image.clone());
        let asked = connection.capture(&Request::new(job))?;
        if asked.outcome.not_started.is_some() {
            return Ok(None);
        }
        if asked.outcome.verdict != Verdict::Ok {
            return Err(self.broken("tell its version", &asked.outcome));
        }
        let said = String::from_utf8_lossy(&[asked.stdout, asked.stderr].concat()).into_owned();
        Ok(Some(excerpt(version_in(&said), 40)))
    }

    /// The limits that a run of `job` gets, or the reason why it will be refused.
    pub fn run_limits(&self, job: &Job) -> Result<Limits, Refusal> {
        let mut job = job.clone();
        let limits = self.settle(&self.definition().run, &mut job)?;
        let profile = self.find_profile(job.profile.as_deref().unwrap_or_default())?;
        let offered = [&profile.capabilities[..], &profile.optional].concat();
        let known: Vec<_> = self.0.host.capabilities.iter().map(|it| it.name.clone()).collect();
        let unknown = job.deny.iter().find(|name| !lists(&known, name));
        match job.allow.iter().find(|name| !lists(&offered, name)).or(unknown) {
            None => Ok(limits),
            Some(name) => Err(Refusal::request(format!(
                "the profile {} does not offer the capability {}: it offers {}",
                quoted(&profile.name),
                quoted(name),
                offered.join(", ")
            ))),
        }
    }

    pub fn definition(&self) -> &Definition {
        &self.0.definition
    }

    pub(crate) fn missed_cache(&self) -> &AtomicBool {
        &self.0.missed_cache
    }

    pub(crate) fn host(&self) -> &Status {
        &self.0.host
    }

    /// The job that makes a cache: the compiler's, with the recipe's command and limits.
    pub(crate) fn recipe_job(&self, recipe: &Recipe, values: &Values) -> Result<Job, Refusal> {
        let compile = self.definition().compile.clone().unwrap_or_default();
        let limits = WrittenLimits(recipe.limits.0.or(&compile.limits.0));
        let step = Step { command: recipe.command.clone(), limits, ..compile };
        let mut job = Job::new([""; 0]);
        job.priority = i32::MIN;
        self.complete(&step, values, &mut job).map(|()| job)
    }

    pub(crate) fn values(&self) -> Values {
        Values { tool: self.0.definition.tool.clone(), ..Values::default() }
    }

    /// Turns `job`, whose `argv` holds only arguments, into one of `step`. What it sets is kept.
    pub(crate) fn complete(
        &self,
        step: &Step,
        values: &Values,
        job: &mut Job,
    ) -> Result<(), Refusal> {
        let limits = self.settle(step, job)?;
        let spare = step.reserve.map_or(0, |size| size.0) + limits.memory / 16;
        let values = Values {
            memory_mb: limits.memory / MIB,
            heap_mb: (limits.memory.saturating_sub(spare).max(limits.memory / 4) / MIB).max(4),
            // A runtime must meet its own limit, which it can explain, before one of the jail's.
            stack_kb: (limits.stack / 8 * 7).min(limits.memory / 2).clamp(256 * KIB, 1024 * MIB)
                / KIB,
            cpus: (limits.cpus.ceil() as usize).clamp(1, self.0.host.host.cores.max(1)),
            ..values.clone()
        };
        job.argv.splice(
            ..0,
            [values.before.clone(), template::expand(&step.command, &values)].concat(),
        );
        let granted = &self.find_profile(job.profile.as_deref().unwrap_or_default())?.capabilities;
        let lacks =
            |name| lists(&job.deny, name) || !(lists(granted, name) || lists(&job.allow, name));
        let conditional = step.env_without.iter().filter(|(capability, _)| lacks(capability));
        for (key, word) in conditional.flat_map(|(_, env)| env).chain(&step.env) {
            job.env.entry(key.clone()).or_insert_with(|| word.fill(&values));
        }
        Ok(())
    }

    /// The refusal for a tool that never started.
    pub(crate) fn missing(&self, job: &Job, outcome: &Outcome) -> Refusal {
        let command = job.argv.first().map_or("", String::as_str);
        let profile = quoted(job.profile.as_deref().unwrap_or_default());
        let cure = match (self.image(), self.package()) {
            (Some(image), _) => format!("Add it to the image {}, or use another", quoted(image)),
            (_, Some(package)) if !command.starts_with('/') => {
                format!("Install it with `sudo apt-get install {package}`")
            }
            _ => format!(
                "Install it, and if it is outside /usr, list its folder under `execute` in the \
                 profile {profile}; then reload jaild"
            ),
        };
        let (name, cause) = (self.name(), &outcome.message);
        Refusal::new(
            RefusalCode::ToolchainMissing,
            format!("the toolchain for {name} is missing. {cause} {cure}"),
        )
    }

    /// The refusal for a toolchain that failed at a `task` that has nothing of a student's in it.
    pub(crate) fn broken(&self, task: &str, outcome: &Outcome) -> Refusal {
        let said = [&outcome.stderr, &outcome.stdout].map(|stream| stream.text.as_deref());
        let said: Vec<_> = said.into_iter().flatten().flat_map(str::split_whitespace).collect();
        let cure = match (self.image(), self.file(), self.package()) {
            (Some(image), ..) => format!("Check the toolchain in the image {}", quoted(image)),
            (_, Some(file), _) => format!("Check the toolchain, and {}", quoted(file)),
            (_, None, package) => format!(
                "Install all of `{}`, and check the host's ceilings",
                package.unwrap_or_default()
            ),
        };
        Refusal::new(
            RefusalCode::ToolchainBroken,
            format!(
                "the toolchain for {} can't {task}. {} It said: \"{}\". {cure}",
                self.name(),
                outcome.message,
                excerpt(&said.join(" "), 400),
            ),
        )
    }

    /// Gives `job` the step's profile and limits where it has none. Those are defaults, so they
    /// are lowered to what the host allows.
    fn settle(&self, step: &Step, job: &mut Job) -> Result<Limits, Refusal> {
        let ceilings = &self.0.host.ceilings;
        job.image = job.image.take().or_else(|| self.0.image.clone());
        let profile = job.profile.get_or_insert_with(|| self.profile_of(step).into());
        let profile = self.find_profile(profile)?;
        let lower = |(limit, amount)| (limit, self.0.host.lowered(limit, amount));
        job.limits = job.limits.or(&step.limits.0.iter().map(lower).collect::<LimitSet>());
        Limits::resolve(&job.limits, &profile.limits, ceilings).map_err(Refusal::request)
    }

    fn profile_of<'a>(&'a self, step: &'a Step) -> &'a str {
        let own = if self.file().is_some() { self.name() } else { Policy::DEFAULT_PROFILE };
        step.profile.as_deref().unwrap_or(own)
    }

    fn find_profile(&self, name: &str) -> Result<&ProfileInfo, Refusal> {
        let profiles = &self.0.host.profiles;
        profiles.iter().find(|profile| profile.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known: Vec<_> = profiles.iter().map(|profile| profile.name.as_str()).collect();
            let (name, known) = (quoted(name), known.join(", "));
            Refusal::request(format!("unknown profile {name}: the profiles are {known}"))
        })
    }
}

fn lists(capabilities: &[String], name: &str) -> bool {
    capabilities.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

/// The first number with a dot in it, or else the first line.
fn version_in(said: &str) -> &str {
    let mut numbers = said.split(|c: char| !c.is_ascii_digit() && c != '.');
    let dotted = numbers.find(|word| word.trim_matches('.').contains('.'));
    dotted.map_or_else(|| said.trim().lines().next().unwrap_or("?"), |word| word.trim_matches('.'))
}
