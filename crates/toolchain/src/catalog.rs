//! The shipped languages and the administrator's. A mistake in one file spoils only that language.

mod extensions;
mod file;
mod load;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use jaild_policy::Source;
use jaild_protocol::client::Connection;
use jaild_protocol::text::quoted;
use jaild_protocol::{Refusal, RefusalCode, Status};

use self::file::{FRAMEWORKS, File, SHIPPED};
use crate::framework::Framework;
use crate::language::{Inner, Language};

/// The languages that one daemon offers.
#[derive(Debug)]
pub struct Languages {
    host: Arc<Status>,
    /// Shipped files first. Of two with one name, the later counts.
    files: Vec<File>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Language,
    Framework,
}

impl Languages {
    pub fn new(host: Status) -> Self {
        let shipped = SHIPPED.into_iter().chain(FRAMEWORKS);
        let shipped = shipped.map(|(name, text)| Source::new(format!("{name}.toml"), text));
        let own = host.language_files.iter().map(|file| Source::new(&file.path, &file.text));
        let files = shipped.chain(own).enumerate().map(|(index, source)| File {
            name: source.stem(),
            source,
            is_shipped: index < SHIPPED.len() + FRAMEWORKS.len(),
            table: OnceLock::new(),
            language: OnceLock::new(),
        });
        Self { files: files.collect(), host: Arc::new(host) }
    }

    /// The shipped languages, without any host's own files.
    pub fn shipped() -> Self {
        Self::new(Status::default())
    }

    /// The language that `choose` picks. To save time, the shipped file is parsed while the daemon
    /// answers. The choice is made again if the administrator has language files.
    pub fn fetch_one(
        connection: &mut Connection,
        choose: impl Fn(&Self) -> Result<Language, Refusal>,
    ) -> Result<Language, Refusal> {
        let mut shipped = None;
        let host = connection.status_while(|| shipped = choose(&Self::shipped()).ok())?;
        match shipped.and_then(|language| Arc::into_inner(language.0)) {
            Some(inner) if host.language_files.is_empty() => {
                Ok(Language(Arc::new(Inner { host: Arc::new(host), ..inner })))
            }
            _ => choose(&Self::new(host)),
        }
    }

    /// In alphabetical order, without the test frameworks.
    pub fn names(&self) -> Vec<&str> {
        self.names_of(Kind::Language)
    }

    pub fn framework_names(&self) -> Vec<&str> {
        self.names_of(Kind::Framework)
    }

    fn names_of(&self, kind: Kind) -> Vec<&str> {
        let names = BTreeSet::from_iter(self.files.iter().map(|file| &*file.name));
        names.into_iter().filter(|name| self.kind_of(name) == kind).collect()
    }

    /// A file is a framework if it has that table, or extends a file that has.
    fn kind_of(&self, name: &str) -> Kind {
        let lineage =
            self.latest(name, self.files.len()).into_iter().flat_map(|it| self.lineage(it));
        for index in lineage {
            let file = &self.files[index];
            // Shipped files are told apart unparsed, since a run needs only one.
            if file.is_shipped && index < SHIPPED.len() {
                break;
            } else if file.is_shipped || file.table().contains_key("framework") {
                return Kind::Framework;
            }
        }
        Kind::Language
    }

    /// The file, and those that it extends. The bound ends a cycle.
    fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.parent(index)).take(self.files.len())
    }

    fn parent(&self, index: usize) -> Option<usize> {
        let file = &self.files[index];
        let wanted = file.table().get("extends")?.as_str()?.to_lowercase();
        // A file that extends its own name builds on the one that it replaces.
        self.latest(&wanted, if wanted == file.name { index } else { self.files.len() })
    }

    /// By its name or an alias, in any letter case.
    pub fn named(&self, name: &str) -> Result<Language, Refusal> {
        self.find(name, Kind::Language)
    }

    /// Like [`Self::named`]. Spaces and hyphens don't count, so `JUnit 5` is found too.
    pub fn framework(&self, name: &str) -> Result<Framework, Refusal> {
        let find = |name: &str| self.find(name, Kind::Framework);
        let language = find(name).or_else(|unknown| match unknown.code {
            RefusalCode::ToolchainBroken => Err(unknown),
            _ => find(&name.replace([' ', '-', '_'], "")).map_err(|_| unknown),
        })?;
        Framework::new(language)
            .ok_or_else(|| Refusal::request(format!("{} is no framework", quoted(name))))
    }

    fn find(&self, name: &str, kind: Kind) -> Result<Language, Refusal> {
        let wanted = name.to_lowercase();
        let has_alias = |file: &&File| {
            file.may_list(&wanted) && file.list("aliases").any(|a| a.to_lowercase() == wanted)
        };
        let is_of_kind = |file: &&File| self.kind_of(&file.name) == kind;
        let known = self.files.iter().rev().find(|file| file.name == wanted).filter(is_of_kind);
        let by_alias = || self.files.iter().rev().filter(has_alias).find(is_of_kind);
        let found = known.filter(|file| file.rank() == 0).or_else(by_alias).or(known);
        let file = found.ok_or_else(|| {
            let (name, known) = (quoted(name), self.names_of(kind).join(", "));
            let kind = if kind == Kind::Language { "language" } else { "framework" };
            Refusal::request(format!("unknown {kind} {name}: the {kind}s are {known}"))
        })?;
        let index = self.latest(&file.name, self.files.len()).unwrap_or_default();
        self.files[index].language.get_or_init(|| self.load(index)).clone()
    }

    fn latest(&self, name: &str, before: usize) -> Option<usize> {
        self.files[..before].iter().rposition(|file| file.name == name)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use jaild_protocol::{LanguageFile, frame};

    use super::*;
    use crate::definition::Definition;

    fn with(files: &[(&str, &str)]) -> Languages {
        let file = |(name, text): &(&str, &str)| LanguageFile {
            path: format!("/p/{name}.toml"),
            text: format!("[language]\n{text}"),
        };
        Languages::new(Status {
            language_files: files.iter().map(file).collect(),
            ..Status::default()
        })
    }

    #[test]
    fn every_file_of_the_folder_is_shipped_whole() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../profiles/languages");
        let languages = with(&[]);
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let files = paths.filter(|path| path.extension().is_some_and(|end| end == "toml"));
        assert_eq!(files.count(), languages.names().len());
        for name in languages.names() {
            let language = languages.named(name).unwrap();
            assert!(
                language.definition().package.is_some() && !language.definition().hello.is_empty()
            );
        }
    }

    #[test]
    fn a_framework_is_no_language_and_can_be_replaced_or_added() {
        let newer = "extends = 'junit5'\ntool = '/opt/jdk/bin/java'";
        let languages = with(&[("junit5", newer), ("boost", "extends = 'catch2'")]);
        assert_eq!(languages.names(), with(&[]).names());
        assert_eq!(languages.framework_names().len(), FRAMEWORKS.len() + 1);
        for name in languages.framework_names() {
            assert!(languages.framework(name).unwrap().language().definition().package.is_some());
            assert!(languages.named(name).unwrap_err().message.contains("unknown language"));
        }
        let replaced = languages.framework("JUnit 5").unwrap();
        assert_eq!(replaced.language().definition().tool, "/opt/jdk/bin/java");
        assert!(
            languages.framework("java").unwrap_err().message.contains("the frameworks are boost")
        );
    }

    #[test]
    fn each_shipped_alias_and_extension_selects_its_language() {
        let languages = with(&[]);
        for file in &languages.files[..SHIPPED.len()] {
            let by_alias = file.list("aliases").map(|alias| languages.named(alias));
            let names = file.list("extensions").map(|extension| format!("a.{extension}"));
            for found in by_alias.chain(names.map(|name| languages.for_file(&name))) {
                assert_eq!(found.unwrap().name(), file.name);
            }
        }
    }

    #[test]
    fn a_run_parses_no_other_shipped_language() {
        let languages = with(&[]);
        languages.for_file("a.py").unwrap();
        let parsed = languages.files.iter().filter(|file| file.table.get().is_some());
        assert_eq!(parsed.map(|file| &*file.name).collect::<Vec<_>>(), ["python"]);
    }

    #[test]
    fn a_fetched_language_has_the_daemons_status_and_files() {
        for (files, tool) in
            [(&[][..], "python3"), (&[("python", "extends = 'python'\ntool = 'pypy3'")], "pypy3")]
        {
            let host = Status { version: "fetched".into(), ..Status::clone(&with(files).host) };
            let mut answer = Vec::new();
            frame::encode_json(frame::QUERY, &host, &mut answer).unwrap();
            let (ours, mut daemon) = UnixStream::pair().unwrap();
            daemon.write_all(&answer).unwrap();
            let found = Languages::fetch_one(&mut ours.into(), |all| all.for_file("a.py")).unwrap();
            assert_eq!((&*found.definition().tool, &*found.0.host.version), (tool, "fetched"));
        }
    }

    #[test]
    fn a_variant_takes_an_extension_only_by_listing_it() {
        let owner = |files| with(files).for_file("A.PY").map(|found| found.name().to_owned());
        assert_eq!(owner(&[("sci", "extends = 'python'")]).unwrap(), "python");
        let claim = "extends = 'python'\nextensions = ['.py']";
        let (one, two) = ([("sci", claim)], [("a", claim), ("b", claim)]);
        assert_eq!(owner(&one).unwrap(), "sci");
        assert!(owner(&two).unwrap_err().message.contains("a or b"));
    }

    #[test]
    fn a_file_may_replace_the_shipped_language_that_it_extends() {
        let languages = with(&[("python", "extends = 'Python'\ntool = 'pypy3'\nrun.env.A = 'b'")]);
        for language in [languages.for_file("a.py"), languages.named("Python3")] {
            let language = language.unwrap();
            let Definition { tool, run, .. } = language.definition();
            assert_eq!(tool, "pypy3");
            assert!(run.env.contains_key("A") && run.env.contains_key("MPLBACKEND"));
        }
    }

    #[test]
    fn a_hosts_own_octave_and_pascal_keep_their_names_and_files() {
        let own = |more| format!("tool = 'own'\nrun.command = ['own']\n{more}");
        let (matlab, pascal) =
            (own("aliases = ['Octave']\nextensions = ['m']"), own("extensions = ['p']"));
        let languages = with(&[("matlab", &matlab), ("pascal", &pascal)]);
        for found in
            [languages.named("octave"), languages.named("pascal"), languages.for_file("a.m")]
        {
            assert_eq!(found.unwrap().definition().tool, "own");
        }
        let names = ["a.m", "a.p", "a.pas", "a.py"].map(String::from);
        assert_eq!(languages.recognized_sources(&names), ["a.m", "a.p", "a.py"]);
        assert_eq!(with(&[]).recognized_sources(&names), ["a.py"]);
        assert_eq!(with(&[]).recognized_sources(&names[..3]), ["a.m", "a.pas"]);
    }

    #[test]
    fn a_mistake_names_its_line_and_spoils_no_other_language() {
        for (text, expected) in [
            ("extends = 'c'\ntoll = 'x'", "x.toml:3:1: unknown key `toll`"),
            ("extends = 'pyton'", "x.toml:2:11: unknown language 'pyton'"),
            ("extends = 'c'\nrun.command = ['{file}']", "unknown placeholder 'file'"),
            ("extends = 'c'\nout_of_memory = '('", "x.toml:3:17: not a regular expression"),
            ("extends = 'c'\nrun.limits.wall = 'soon'", "x.toml:3:19: 'soon' is not a time"),
            ("extends = 'y'", "in a cycle"),
            ("extensions = ['x']", "x.toml: the language lacks `run.command`"),
        ] {
            let languages = with(&[("x", text), ("y", "extends = 'x'")]);
            let message = languages.named("x").unwrap_err().message;
            assert!(message.contains(expected), "{message}");
            assert!(languages.for_file("a.c").is_ok());
        }
    }

    #[test]
    fn a_broken_file_never_gives_way_to_the_language_that_it_overrides() {
        for file in [("python", "toll = 1"), ("sci", "extensions = 'py'")] {
            assert!(with(&[file]).for_file("a.py").unwrap_err().message.starts_with("/p/"));
        }
    }
}
