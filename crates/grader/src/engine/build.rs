//! The job that turns sources into a program: a language's compiler, or the course's own build.

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{FileSpec, Job, Outcome, Verdict};
use jaild_toolchain::source::extension;
use jaild_toolchain::{Build, Compiled, Language, Program, SourceFile};

use super::kept::Kept;
use super::recipe::{Halt, invalid};
use super::{Recipe, Zero, add_tree, blame, not_cancelled, started};
use crate::GradeVerdict;

/// The most that a build may leave, which is held in memory.
const MAX_BUILT: u64 = 256 * MIB;
/// How many characters of a compiler's messages a student is shown.
const MAX_MESSAGES: usize = 8000;
/// A job takes no links, so those that a build made travel in this archive.
pub const LINKS: &str = ".jaild-links.tar";

impl Recipe {
    pub(super) fn compile(
        &self,
        language: &Language,
        mut build: Build,
        connection: &mut Connection,
    ) -> Result<Program, Halt> {
        if language.is_compiled() {
            (build.flags, build.limits) = (self.flags.clone(), self.compile_limits.clone());
            add_tree(&mut build.files, &self.data)?;
        }
        match language.compile(connection, &build) {
            Ok(Compiled::Program(program)) => Ok(*program),
            Ok(Compiled::Failed(outcome)) => {
                let Outcome { message, compile, .. } = not_cancelled(*outcome)?;
                let Outcome { stdout, stderr, .. } = *compile.unwrap_or_default();
                let said: String = [stdout.text, stderr.text].into_iter().flatten().collect();
                Err(self.not_built(&message, &said))
            }
            Err(refusal) => {
                let kind = extension(&build.sources[0].name);
                build.sources = vec![SourceFile::new(format!("main.{kind}"), [])];
                Err(invalid(blame(refusal, || language.compile(connection, &build).map(drop))?))
            }
        }
    }

    pub(super) fn run_build(
        &self,
        job: &Job,
        files: Files,
        connection: &mut Connection,
    ) -> Result<Files, Halt> {
        let mut request = Request { files, ..Request::new(job.clone()) };
        let mut run = |request: &Request| {
            let mut kept = Kept::new(MAX_BUILT);
            let outcome = connection.run(request, &mut kept).and_then(started);
            Ok::<_, Halt>((outcome.map_err(|refusal| self.blame(refusal, job, connection))?, kept))
        };
        let (mut outcome, mut kept) = run(&request)?;
        if outcome.verdict == Verdict::Ok && !outcome.not_collected.is_empty() {
            let pack = format!("find . -type l -print0 | tar --null -T - -cf {LINKS}");
            request.job.argv[2] = format!("({}\n) && {pack}", job.argv[2]);
            let again = run(&request)?;
            if again.0.verdict == Verdict::Ok {
                (outcome, kept) = again;
            }
        }
        let said = String::from_utf8_lossy(&kept.stdout);
        let failure = match outcome.verdict {
            Verdict::Ok if kept.too_large.is_empty() => None,
            Verdict::Ok => {
                Some(format!("The build left more than {} of files.", format_size(MAX_BUILT)))
            }
            Verdict::Exit => Some("The build failed. Start with the first error.".into()),
            _ => Some(format!("The build was stopped. {}", outcome.message)),
        };
        if let Some(failure) = failure {
            return Err(self.not_built(&failure, &said));
        }
        let mut built = Files::default();
        let folders = kept.folders.into_iter().map(|name| (FileSpec::folder(name), Vec::new()));
        let files = kept.files.into_iter().map(|(name, file)| {
            let mut spec = FileSpec::file(name, 0);
            (spec.executable, spec.mtime) = (file.executable, file.mtime);
            (spec, file.bytes)
        });
        let added = folders.chain(files).try_for_each(|(spec, bytes)| built.add(spec, bytes));
        added.map(|()| built).map_err(|refusal| self.blame(refusal, job, connection))
    }

    fn not_built(&self, message: &str, said: &str) -> Halt {
        let said = self.harness.without_secrets(said);
        let end = said.char_indices().nth(MAX_MESSAGES).map_or(said.len(), |(end, _)| end);
        let text =
            format!("{message}\n{}{}", &said[..end], if end < said.len() { "..." } else { "" });
        Halt::Zero(Zero {
            verdict: GradeVerdict::Run(Verdict::Compile),
            message: text.trim_end().into(),
        })
    }
}
