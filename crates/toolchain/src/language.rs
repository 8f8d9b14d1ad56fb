//! A language on one host: its definition, and the jobs that follow from it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jaild_policy::Policy;
use jaild_protocol::client::{Captured, Connection, Request};
use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{
    Boundary, Job, LimitSet, Limits, Outcome, ProfileInfo, Refusal, RefusalCode, Status, Verdict,
    WrittenLimits,
};

use crate::definition::{Definition, Recipe, Step};
use crate::host_paths::Reader;
use crate::source::extension;
use crate::template::{self, Values};

/// Cheap to clone, and shared between threads.
#[derive(Debug, Clone)]
pub struct Language(pub(crate) Arc<Inner>);

#[derive(Debug, Clone)]
pub(crate) struct Inner {
    pub name: String,
    /// The administrator's file, which is also a profile of the same name.
    pub file: Option<String>,
    pub definition: Arc<Definition>,
    pub host: Arc<Status>,
    /// Overrides the image of the language's profiles.
    pub image: Option<String>,
    pub missed_cache: Arc<AtomicBool>,
    pub reader: Reader,
    /// For a framework that compiles as its language does: that language, whose cache it uses.
    pub base: Option<Language>,
}

impl Language {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn about(&self) -> &str {
        &self.0.definition.about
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

    /// What `job` or its profile asks for.
    pub(crate) fn boundary_of(&self, job: &Job) -> Result<Boundary, Refusal> {
        let profile = self.find_profile(job.profile.as_deref().unwrap_or(self.profile()))?;
        Ok(profile.boundary.max(job.boundary))
    }

    /// The language with the toolchain that `job` sees: that of its image, or of its profile's.
    pub fn for_job(self, job: &Job) -> Result<Self, Refusal> {
        let profile = self.find_profile(job.profile.as_deref().unwrap_or(self.profile()))?;
        let Some(image) = job.image.clone().or_else(|| profile.image.clone()) else {
            return Ok(self);
        };
        Ok(Self(Arc::new(Inner {
            image: Some(image),
            missed_cache: Arc::default(),
            ..Inner::clone(&self.0)
        })))
    }

    /// The language with results that are meant for `reader`. The default is a student.
    #[must_use]
    pub fn read_by(self, reader: Reader) -> Self {
        Self(Arc::new(Inner { reader, ..Arc::unwrap_or_clone(self.0) }))
    }

    /// The image that holds the toolchain. None for the host's own.
    pub(crate) fn image(&self) -> Option<&str> {
        let of_profile = || self.find_profile(self.toolchain_profile()).ok()?.image.as_deref();
        self.0.image.as_deref().or_else(of_profile)
    }

    /// The toolchain's version, or None if it is not installed.
    pub fn version(&self, connection: &mut Connection) -> Result<Option<String>, Refusal> {
        self.version_with(connection, Request::new(Job::new([""; 0])))
    }

    /// Like [`Self::version`]. `request` has no command, but may choose the profile and the queue.
    pub fn version_with(
        &self,
        connection: &mut Connection,
        mut request: Request,
    ) -> Result<Option<String>, Refusal> {
        request.job.argv = template::expand(&self.definition().version, &self.values());
        request.job.profile.get_or_insert_with(|| self.toolchain_profile().into());
        request.job.image.clone_from(&self.0.image);
        let Captured { outcome, stdout, stderr, .. } = connection.capture(&request)?;
        match outcome.verdict {
            _ if outcome.not_started.is_some() => Ok(None),
            Verdict::Ok => Ok(Some(excerpt(
                version_in(&String::from_utf8_lossy(&[stdout, stderr].concat())),
                40,
            ))),
            Verdict::Cancelled => Err(Refusal::busy(outcome.message)),
            _ => Err(self.broken("tell its version", &outcome)),
        }
    }

    /// The limits that a run of `job` gets, or the reason why it will be refused.
    pub fn run_limits(&self, job: &Job) -> Result<Limits, Refusal> {
        let mut job = job.clone();
        let limits = self.apply_defaults(&self.definition().run, &mut job)?;
        let profile = self.find_profile(job.profile.as_deref().unwrap_or_default())?;
        let offered = [&profile.capabilities[..], &profile.optional].concat();
        let known: Vec<_> = self.0.host.capabilities.iter().map(|it| it.name.clone()).collect();
        let unknown = job.deny.iter().find(|name| !has_capability(&known, name));
        match job.allow.iter().find(|name| !has_capability(&offered, name)).or(unknown) {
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

    /// Turns `job`, whose `argv` holds only arguments, into a job of `step`. Whatever `job`
    /// already sets is kept.
    pub(crate) fn complete(
        &self,
        step: &Step,
        values: &Values,
        job: &mut Job,
    ) -> Result<(), Refusal> {
        let limits = self.apply_defaults(step, job)?;
        let reserved = step.reserve.map_or(0, |size| size.0) + limits.memory / 16;
        let values = Values {
            memory_mb: limits.memory / MIB,
            heap_mb: (limits.memory.saturating_sub(reserved).max(limits.memory / 4) / MIB).max(4),
            // A runtime can explain an overflow of its own stack limit, so that must be the lowest.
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
        let lacks = |name| {
            has_capability(&job.deny, name)
                || !(has_capability(granted, name) || has_capability(&job.allow, name))
        };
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
        let hint = match (self.image(), &self.definition().package) {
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
            format!("the toolchain for {name} is missing. {cause} {hint}"),
        )
    }

    /// The refusal for a toolchain that failed at a `task` that involves no student's code.
    pub(crate) fn broken(&self, task: &str, outcome: &Outcome) -> Refusal {
        let output = [&outcome.stderr, &outcome.stdout].map(|stream| stream.text.as_deref());
        let output: Vec<_> = output.into_iter().flatten().flat_map(str::split_whitespace).collect();
        let hint = match (self.image(), self.file(), &self.definition().package) {
            (Some(image), ..) => format!("Check the toolchain in the image {}", quoted(image)),
            (_, Some(file), _) => format!("Check the toolchain, and {}", quoted(file)),
            (_, None, package) => format!(
                "Install all of `{}`, and check the host's ceilings",
                package.as_deref().unwrap_or_default()
            ),
        };
        Refusal::new(
            RefusalCode::ToolchainBroken,
            format!(
                "the toolchain for {} can't {task}. {} It said: \"{}\". {hint}",
                self.name(),
                outcome.message,
                excerpt(&output.join(" "), 400),
            ),
        )
    }

    /// Gives `job` the step's profile and limits where it has none. Those are defaults, so they
    /// are lowered to what the host allows.
    fn apply_defaults(&self, step: &Step, job: &mut Job) -> Result<Limits, Refusal> {
        let ceilings = &self.0.host.ceilings;
        job.image = job.image.take().or_else(|| self.0.image.clone());
        let profile = job.profile.get_or_insert_with(|| self.profile_of(step).into());
        let profile = self.find_profile(profile)?;
        let lower = |(limit, amount)| (limit, self.0.host.lowered(limit, amount));
        job.limits = job.limits.or(&step.limits.0.iter().map(lower).collect::<LimitSet>());
        Limits::resolve(&job.limits, &profile.limits, ceilings).map_err(Refusal::request)
    }

    fn toolchain_profile(&self) -> &str {
        self.profile_of(self.definition().compile.as_ref().unwrap_or(&self.definition().run))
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

fn has_capability(capabilities: &[String], name: &str) -> bool {
    capabilities.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

/// The first number with a dot in it, or else the first line.
fn version_in(output: &str) -> &str {
    let mut numbers = output.split(|c: char| !c.is_ascii_digit() && c != '.');
    let dotted = numbers.find(|word| word.trim_matches('.').contains('.'));
    dotted
        .map_or_else(|| output.trim().lines().next().unwrap_or("?"), |word| word.trim_matches('.'))
}
