//! The key by which `--resume` knows a mark: a digest of all that the mark depends on.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use jaild_policy::Policy;
use jaild_protocol::client::Request;
use jaild_protocol::text::hex;
use jaild_protocol::{
    Boundary, Job, Limit, ProfileInfo, Refusal, RefusalCode, RefusalKind, Verdict,
};
use sha2::{Digest, Sha256};

use crate::engine::{Loaded, shell};
use crate::files::{files_below, is_junk, unreadable};
use crate::memo::Memo;
use crate::submission::Solution;
use crate::{Jails, Params, Result, Submission};

/// Lists the tools and libraries that a jail sees. A package keeps its files' sizes and times on
/// every host of a fleet. The arguments are the profile's own folders.
const LIST_TOOLS: &str = r#"
list() { find -L "$@" -name __pycache__ -prune -o -type f -printf '%p %s %Ts\n' -o -print; }
{
    list /usr/bin /usr/local/bin /usr/local/lib /usr/include /usr/share/java \
        /usr/lib/*-linux-gnu /usr/lib/python3*/*-packages /usr/share/nodejs \
        /usr/lib/node_modules /usr/lib/R/site-library -maxdepth 1
    list /usr/local/include /usr/local/lib/python3*/*-packages /usr/local/lib/node_modules -maxdepth 2
    [ $# = 0 ] || list "$@" -maxdepth 6
} 2>/dev/null | LC_ALL=C sort | sha256sum"#;
const LIST_MS: u64 = 60_000;

pub struct Keys {
    /// The digest of everything that is the same for every submission.
    common: Sha256,
    /// The assignment's profile and image.
    job: Job,
    language: Option<String>,
    /// For each profile, a fingerprint of its image or of the tools that it shows.
    toolchains: Memo<String, String>,
}

impl Keys {
    pub fn new(loaded: &Loaded, jails: &Jails) -> Result<Self> {
        let (status, suite) = (&jails.status, &loaded.suite);
        let mut common = Sha256::new();
        for input in &loaded.inputs {
            let files = files_below(input, is_junk)?;
            for (_, path) in files.iter().filter(|(_, path)| path.is_file()) {
                // Names start from the assignment's folder, so that a copy has the same key.
                let name = path.strip_prefix(&loaded.root).unwrap_or(path);
                common.update(name.as_os_str().as_encoded_bytes());
                common.update(digest_of(path).map_err(unreadable(path))?);
            }
        }
        let limits: Vec<_> = suite.cases.iter().map(|case| &case.job.limits).collect();
        let profiles: Vec<_> =
            status.profiles.iter().map(|it| (&it.name, &it.digest, &it.limits)).collect();
        let languages: Vec<_> = status.language_files.iter().map(|file| &file.text).collect();
        let versions = (env!("CARGO_PKG_VERSION"), &status.version);
        common.update(format!("{:?}", (versions, limits, profiles, languages, &status.ceilings)));
        if jails.boundary() != Boundary::Jail {
            common.update(jails.boundary().name());
        }
        let (job, language) = (suite.recipe.job.clone(), suite.recipe.language.clone());
        Ok(Self { common, job, language, toolchains: Memo::default() })
    }

    pub fn with(mut self, params: Option<&Params>) -> Self {
        self.common.update(params.map_or("", Params::as_str));
        self
    }

    pub fn of(&self, solution: &Solution, jails: &Jails) -> Result<String> {
        let mut digest = self.common.clone();
        let language = self.language.clone().or_else(|| solution.language_in(&jails.languages));
        let language = language.and_then(|name| jails.languages.named(&name).ok());
        let profile = self.job.profile.as_deref().or(language.as_ref().map(|it| it.profile()));
        let profile = profile.unwrap_or(Policy::DEFAULT_PROFILE);
        digest.update(self.toolchains.get(profile.into(), || self.toolchain(profile, jails))?);
        add_files(&mut digest, &solution.files);
        Ok(hex(&digest.finalize()[..16]))
    }

    fn toolchain(&self, name: &str, jails: &Jails) -> Result<String, Refusal> {
        let (status, profile) = (&jails.status, jails.profile(name));
        if let Some(image) = self.job.image.as_ref().or(profile.and_then(|it| it.image.as_ref())) {
            return Ok(format!("{:?}", status.images.get(&image.to_lowercase())));
        }
        let usual = jails.profile(Policy::DEFAULT_PROFILE);
        let is_system = |path: &str| {
            ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"].contains(&path)
        };
        let shown = profile.iter().flat_map(|it| it.read.iter().chain(&it.execute));
        let own: Vec<_> =
            shown.filter(|path| !is_system(path) && !path.starts_with("/etc/")).cloned().collect();
        let mut job = Job::new(shell::argv(LIST_TOOLS, &[]).into_iter().chain(own));
        // A profile that starts no process can't run the script, and mostly shows the same files.
        let spawns = |it: &&ProfileInfo| it.capabilities.iter().any(|it| it == "spawn");
        job.profile = profile.filter(spawns).or(usual).map(|it| it.name.clone());
        for limit in [Limit::Wall, Limit::Cpu] {
            job.limits.set(limit, status.lowered(limit, LIST_MS));
        }
        job.limits.set(Limit::Pids, status.lowered(Limit::Pids, 16));
        job.limits.set(Limit::Memory, status.lowered(Limit::Memory, 256 << 20));
        match jails.with(|connection| connection.capture(&Request::new(job.clone()))) {
            Ok(listed) if listed.outcome.verdict == Verdict::Ok => {
                Ok(String::from_utf8_lossy(&listed.stdout).into())
            }
            Err(refusal)
                if refusal.kind != RefusalKind::Request
                    && refusal.code != RefusalCode::HostRefused =>
            {
                Err(refusal)
            }
            // The tools may have changed, so use a value that matches no earlier key.
            _ => Ok(format!("{:?}", SystemTime::now())),
        }
    }
}

pub fn add_files(digest: &mut Sha256, submission: &Submission) {
    for (name, file) in &submission.files {
        digest.update(format!("{name}\0{} {}\0", file.executable, file.bytes.len()));
        digest.update(&file.bytes);
    }
}

fn digest_of(path: &Path) -> io::Result<impl AsRef<[u8]> + use<>> {
    let (mut file, mut digest, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let read @ 1.. = file.read(&mut chunk)? {
        digest.update(&chunk[..read]);
    }
    Ok(digest.finalize())
}
