//! Compiles VPL's tester once, where its scripts would compile it for every evaluation.
//!
//! The jail that compiles it holds only its sources, and the result is found by their bytes, the
//! flags and the toolchain. Nothing that a task's own jail makes is ever shared.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jaild_protocol::client::{Files, Request};
use jaild_protocol::{Limit, Refusal, Status, Verdict};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::plan;
use super::spec::{self, Contents, Spec};
use crate::access::Caller;
use crate::daemon::Work;
use crate::keys::{hash, hex};
use crate::state::Gateway;

const COMPILER: &str = "g++";
const OUTPUT: &str = ".vpl_tester";
const MAX_TESTERS: usize = 32;
const MAX_SIZE: usize = 4 << 20;
/// Only the compiler itself is stamped, so this bounds how long an older library stays in use.
const LIFETIME: Duration = Duration::from_secs(3600);

/// The files for `/program`, or none if the sources don't compile alone.
type Built = Arc<OnceCell<Files>>;

/// The one that was used last is at the back.
#[derive(Default)]
pub struct Testers(Mutex<VecDeque<([u8; 32], Instant, Built)>>);

struct Recipe {
    arguments: Vec<String>,
    sources: Contents,
    /// As `sha256sum` writes them.
    sums: String,
}

impl Testers {
    /// What lets `compile.sh` skip the compiler. Without it, a task compiles its own tester.
    pub async fn files(&self, gateway: &Gateway, caller: &Caller, spec: &Spec) -> Option<Files> {
        let recipe = Recipe::find(spec)?;
        let (info, _) = gateway.daemon.info().await.ok()?;
        let built = self.entry(recipe.identity(caller, &info.status));
        let build = || gateway.daemon.work(caller, None, move |work| recipe.build(work));
        built.get_or_try_init(build).await.ok().cloned()
    }

    fn entry(&self, identity: [u8; 32]) -> Built {
        let mut testers = self.0.lock();
        testers.retain(|(_, made, _)| made.elapsed() < LIFETIME);
        let known = testers.iter().position(|(known, ..)| *known == identity);
        let entry = known.and_then(|at| testers.remove(at));
        let entry = entry.unwrap_or_else(|| (identity, Instant::now(), Built::default()));
        if testers.len() == MAX_TESTERS {
            testers.pop_front();
        }
        testers.push_back(entry.clone());
        entry.2
    }
}

impl Recipe {
    /// From the script's line `g++ SOURCE FLAGS -o .vpl_tester`. It is only a guess, since
    /// `compile.sh` compares the real call with it. A source in a folder takes that folder along.
    fn find(spec: &Spec) -> Option<Self> {
        let script = std::str::from_utf8(&spec.contents[&spec.script]).ok()?;
        let mut calls = script.lines().filter_map(|line| line.trim().strip_prefix("g++ "));
        let words = calls.find(|call| call.contains(OUTPUT))?.split_whitespace();
        // The stock script's variable is empty, except while its author debugs.
        let arguments: Vec<_> =
            words.filter(|word| !word.starts_with('$')).map(String::from).collect();
        let named: Vec<_> =
            arguments.iter().filter(|it| !it.starts_with('-') && *it != OUTPUT).collect();
        let [source] = named[..] else { return None };
        // Other flags may name files that only the task's jail has.
        let is_plain = |word: &String| {
            let kinds = ["-l", "-g", "-O", "-D", "-std=", "-Wall", "-w", "-pthread", "-static"];
            !word.starts_with('-')
                || word == "-o"
                || kinds.iter().any(|kind| word.starts_with(kind))
        };
        if !(spec.contents.contains_key(source) && arguments.iter().all(is_plain)) {
            return None;
        }
        let folder = source.rfind('/').map(|end| &source[..=end]);
        let mut sources = spec.contents.clone();
        sources.retain(|name, _| folder.map_or(name == source, |folder| name.starts_with(folder)));
        if sources.values().map(|bytes| bytes.len()).sum::<usize>() > MAX_SIZE {
            return None;
        }
        let sum = |(name, bytes): (&String, &Arc<[u8]>)| format!("{}  {name}\n", hex(&hash(bytes)));
        Some(Self { arguments, sums: sources.iter().map(sum).collect(), sources })
    }

    fn identity(&self, caller: &Caller, status: &Status) -> [u8; 32] {
        let profile = status.profiles.iter().find(|profile| profile.name == plan::PROFILE);
        let toolchain =
            (jaild_toolchain::tool_stamp(COMPILER), profile.map(|it| &it.digest), &status.images);
        hash(format!("{:?}", (&caller.name, &self.arguments, &self.sums, toolchain)).as_bytes())
    }

    fn build(self, work: &mut Work) -> Result<Files, Refusal> {
        let mut argv =
            [COMPILER, "/program/whole_read.cpp", "-Wl,--wrap=read"].map(String::from).to_vec();
        argv.extend_from_slice(&self.arguments);
        let mut files = spec::files(&self.sources, "")?;
        plan::add_whole_read(&mut files)?;
        let mut job = plan::compiler(argv, &work.info.status);
        job.collect.push(OUTPUT.into());
        job.limits.set(Limit::Output, 1);
        let request = Request { files, ..work.request(job) };
        let mut built = work.connection.capture(&request)?;
        let tester = built.files.remove(OUTPUT).filter(|tester| tester.bytes.len() <= MAX_SIZE);
        let mut files = Files::default();
        if let Some(tester) = tester.filter(|_| built.outcome.verdict == Verdict::Ok) {
            files.add_program("tester", tester.bytes)?;
            files.add_program("tester.args", self.arguments.join(" ").as_bytes())?;
            files.add_program("tester.sums", self.sums.as_bytes())?;
        }
        Ok(files)
    }
}
