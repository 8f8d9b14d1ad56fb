//! The modules that a Python program imports before it does anything else.
//!
//! Nothing of the program has run by then, so it can't tell whether they were imported earlier. The
//! list ends at the first line that is not plainly an import, a comment or the docstring.

use jaild_protocol::Job;

use crate::source::split_folder;
use crate::stage::File;

const MAX_SCANNED: usize = 64 << 10;
/// How far the program's own modules are followed into each other.
const MAX_DEPTH: usize = 4;

/// `files` start with the entry point. `from a import b` gives `a.b`.
pub fn of(files: &[File]) -> Vec<String> {
    let mut names = Vec::new();
    if let Some(entry) = files.first() {
        follow(entry, split_folder(&entry.0.name).0, files, MAX_DEPTH, &mut names);
    }
    names.truncate(Job::MAX_IMPORTS);
    names
}

/// An own module's first imports come next. The rest of its code then runs, which ends the list.
fn follow(file: &File, folder: &str, files: &[File], depth: usize, names: &mut Vec<String>) {
    let text = String::from_utf8_lossy(&file.1[..file.1.len().min(MAX_SCANNED)]);
    for name in scan(&text) {
        let top = name.split('.').next().unwrap_or_default();
        let paths = [format!("{folder}{top}/__init__.py"), format!("{folder}{top}.py")];
        match paths.iter().find_map(|path| files.iter().find(|file| file.0.name == *path)) {
            Some(own) if depth > 0 => return follow(own, folder, files, depth - 1, names),
            Some(_) => return,
            None => names.push(name),
        }
    }
}

fn scan(text: &str) -> Vec<String> {
    let (mut names, mut rest) = (Vec::new(), text);
    while let Some((line, after)) = rest.split_once('\n') {
        let code = line.split('#').next().unwrap_or_default().trim_end();
        rest = if code.is_empty() {
            after
        } else if let Some(after) = after_string(rest) {
            after
        } else {
            let Some((statement, after)) = logical_line(rest) else { break };
            for part in statement.split(';').filter(|part| !part.trim().is_empty()) {
                let Some(found) = imported_by(part).filter(|_| !line.starts_with([' ', '\t']))
                else {
                    return names;
                };
                names.extend(found);
            }
            after
        };
    }
    names
}

/// Skips a string in triple quotes that stands alone, and has no escape in front of a quote.
fn after_string(text: &str) -> Option<&str> {
    let text = text.strip_prefix(['r', 'R']).unwrap_or(text);
    let quotes = ["\"\"\"", "\'\'\'"].into_iter().find(|quotes| text.starts_with(quotes))?;
    let (inside, after) = text[3..].split_once(quotes)?;
    let (line, after) = after.split_once('\n')?;
    (!inside.ends_with('\\') && line.trim().is_empty()).then_some(after)
}

/// Joins lines within brackets, without their comments. An import holds no string that could hide a `#`.
fn logical_line(mut text: &str) -> Option<(String, &str)> {
    let mut joined = String::new();
    loop {
        let (line, after) = text.split_once('\n')?;
        joined = joined + line.split('#').next()? + " ";
        if !joined.contains('(') || joined.contains(')') {
            return Some((joined, after));
        }
        text = after;
    }
}

fn imported_by(statement: &str) -> Option<Vec<String>> {
    let statement = statement.trim();
    let (prefix, list) = match statement.strip_prefix("from ") {
        Some(rest) => {
            let (module, list) = rest.split_once(" import")?;
            (
                format!("{}.", module.trim()),
                list.trim().trim_start_matches('(').trim_end_matches(')'),
            )
        }
        None => (String::new(), statement.strip_prefix("import ")?),
    };
    let name = |item: &str| match item.split_whitespace().collect::<Vec<_>>()[..] {
        ["*"] => prefix.strip_suffix('.').map(String::from),
        [name] | [name, "as", _] => Some(format!("{prefix}{name}")),
        _ => None,
    };
    let is_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    items.map(|item| name(item).filter(|name| name.split('.').all(is_word))).collect()
}

#[cfg(test)]
mod tests {
    use jaild_protocol::FileSpec;
    use proptest::prelude::*;

    use super::*;

    fn first(files: &[(&str, &str)]) -> String {
        let files =
            files.iter().map(|(name, text)| (FileSpec::file(*name, 0), text.as_bytes().into()));
        of(&Vec::from_iter(files)).join(" ")
    }

    #[test]
    fn the_list_ends_where_other_code_begins() {
        for (text, names) in [
            ("#!/bin/python\n\"\"\"import no\n# \"\"\"\n\nimport a.b as c, d  # e\n", "a.b d"),
            ("from a import (b,  # (\n    c as d,\n)\nfrom e import *\n", "a.b a.c e"),
            ("import a; import b; f()\nimport c\n", "a b"),
            ("import os\nos.environ['A'] = '#'\nimport numpy\n", "os"),
            ("try:\n    import a\n", ""),
            ("  import a\n", ""),
            ("from . import a\nimport b\n", ""),
            ("import a, \\\n b\n", ""),
            ("\"\"\"a\"\"\" and f()\nimport a\n", ""),
            ("\"\"\"a\\\"\"\"\nimport a\n\"\"\"\n", ""),
            ("important = 1\nimport a\n", ""),
        ] {
            assert_eq!(first(&[("main.py", text)]), names, "{text}");
        }
    }

    #[test]
    fn own_modules_are_followed_but_never_named() {
        let main = ("app/main.py", "import sys\nfrom util import f\nimport json\n");
        assert_eq!(first(&[main, ("app/util.py", "import numpy\nx = 1\n")]), "sys numpy");
        assert_eq!(
            first(&[main, ("app/util/__init__.py", "import main\n")]).replace("sys", "").trim(),
            ""
        );
        assert_eq!(first(&[main, ("util.py", "")]), "sys util.f json");
    }

    proptest! {
        #[test]
        fn any_text_gives_only_dotted_names(text in "(import |from |[aé.,;()#*\\\\ \n]|\"\"\"| as ){0,30}") {
            for name in scan(&text) {
                prop_assert!(name.split('.').all(|part| !part.is_empty() && part.chars().all(char::is_alphabetic)));
            }
        }
    }
}
