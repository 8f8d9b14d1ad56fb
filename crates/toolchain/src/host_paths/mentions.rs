//! The absolute paths in a job's command and at the end of its output.

use std::path::{Path, PathBuf};

use jaild_protocol::JOB_PATH;

/// How much of the command, and of the end of each stream, is searched.
const SEARCHED_BYTES: usize = 8 << 10;
/// The most paths that are taken from the command, and from each stream.
const MAX_PATHS: usize = 16;
const MAX_PATH_BYTES: usize = 512;

/// How tools say that a file is not there, and that anything else went wrong.
const MISSING: [&str; 5] = ["no such", "not found", "not exist", "n't exist", "not find"];
const FAILED: [&str; 7] = ["error", "exception", "fail", "cannot", "can't", "unable", "missing"];
const QUOTES: [char; 7] = ['\'', '"', '`', '‘', '’', '“', '”'];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Command,
    Output,
}

#[derive(Debug)]
pub struct Mention {
    pub path: PathBuf,
    pub origin: Origin,
    /// The job said that it is not there.
    pub is_missing: bool,
}

/// The likeliest cause of the failure comes first.
pub fn find(argv: &[String], never_started: bool, [stdout, stderr]: [&[u8]; 2]) -> Vec<Mention> {
    let mut found = Vec::new();
    let words = argv.iter().take(if never_started { 1 } else { argv.len() });
    let words = words.scan(0, |used, word| {
        *used += word.len() + 1;
        (*used <= SEARCHED_BYTES).then_some(word.as_str())
    });
    let in_command = words.flat_map(|word| {
        let whole = (never_started || word.starts_with('/')).then(|| as_command(word));
        whole.into_iter().flatten().chain(paths_in(word).map(PathBuf::from))
    });
    add(&mut found, Origin::Command, in_command.map(|path| (path, never_started)));
    for (stream, is_all_errors) in [(stderr, true), (stdout, false)] {
        let end = String::from_utf8_lossy(&stream[stream.len().saturating_sub(SEARCHED_BYTES)..]);
        let lines = end.lines().rev().filter(|line| {
            line.contains('/') && (is_all_errors || has_any(line, &FAILED))
                || has_any(line, &MISSING)
        });
        let paths = lines.flat_map(|line| {
            let is_missing = has_any(line, &MISSING);
            let command = unfound_command(line).into_iter().flat_map(as_command);
            command.chain(paths_in(line).map(PathBuf::from)).map(move |path| (path, is_missing))
        });
        add(&mut found, Origin::Output, paths);
    }
    found.sort_by_key(|mention| !mention.is_missing);
    found
}

fn add(found: &mut Vec<Mention>, origin: Origin, paths: impl Iterator<Item = (PathBuf, bool)>) {
    let most = found.len() + MAX_PATHS;
    for (path, is_missing) in paths.filter(|(path, _)| path.as_os_str().len() <= MAX_PATH_BYTES) {
        match found.iter().position(|known| known.path == path) {
            Some(known) => found[known].is_missing |= is_missing,
            None if found.len() < most => found.push(Mention { path, origin, is_missing }),
            None => {}
        }
    }
}

fn has_any(line: &str, words: &[&str]) -> bool {
    let line = line.to_ascii_lowercase();
    words.iter().any(|word| line.contains(word))
}

/// The name in a shell's "sh: 1: mvn: not found".
fn unfound_command(line: &str) -> Option<&str> {
    let start = line.strip_suffix(": not found").or(line.strip_suffix(": command not found"))?;
    start.rsplit(": ").next()
}

/// Where a job would look for a command.
fn as_command(name: &str) -> Vec<PathBuf> {
    match name.find('/') {
        Some(0) => vec![name.into()],
        Some(_) => Vec::new(),
        None => JOB_PATH.split(':').map(|folder| Path::new(folder).join(name)).collect(),
    }
}

/// A path in quotes may have spaces.
fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let is_edge = |c: char| c.is_whitespace() || QUOTES.contains(&c) || "=:;,()[]<>|&".contains(c);
    text.match_indices('/').flat_map(move |(start, _)| {
        let (before, rest) = text.split_at(start);
        let lead = before.rsplit(is_edge).next().unwrap_or_default();
        let is_start = ["", "-I", "-L", "//"].contains(&lead) && !rest.starts_with("//");
        let in_quotes = rest.split(QUOTES).next().filter(|_| before.ends_with(QUOTES));
        let bare = rest.split(is_edge).next().map(|path| path.trim_end_matches('.'));
        in_quotes.into_iter().chain(bare).filter(move |path| is_start && path.len() > 1)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_path_is_found_as_tools_print_it() {
        for (line, path) in [
            ("No such file or directory: '/srv/my data/a.csv'", "/srv/my data/a.csv"),
            ("cat: /srv/a: No such file or directory", "/srv/a"),
            ("FileNotFoundException: /srv/a (No such file or directory)", "/srv/a"),
            ("ls: cannot access ‘/srv/é’", "/srv/é"),
            ("can't import file:///opt/a.mjs.", "/opt/a.mjs"),
            ("cc -I/opt/include a/b.c", "/opt/include"),
            ("sh: 1: mvn: not found", "/usr/local/bin/mvn"),
        ] {
            assert_eq!(find(&[], false, [b"", line.as_bytes()])[0].path, Path::new(path));
        }
        assert!(find(&[], false, [b"/srv/listed\n", b"a/b 1 / 2 http://srv/a"]).is_empty());
    }

    proptest! {
        #[test]
        fn any_output_gives_a_few_short_absolute_paths(
            text in "(/|/[a-c]{1,2}|[ '‘é.:\n]|: not found|x{300}){0,200}",
            never_started: bool,
        ) {
            let found = find(std::slice::from_ref(&text), never_started, [text.as_bytes(); 2]);
            prop_assert!(found.len() <= 3 * MAX_PATHS);
            for Mention { path, .. } in found {
                prop_assert!(path.is_absolute() && path.as_os_str().len() <= MAX_PATH_BYTES);
            }
        }
    }
}
