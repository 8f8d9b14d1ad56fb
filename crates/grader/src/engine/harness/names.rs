//! How commands and sources refer to files.

use jaild_toolchain::source::{extension, split_extension, split_folder};

const COMPILED: [&str; 19] = [
    "c", "cc", "cpp", "cxx", "h", "hpp", "hh", "inc", "s", "o", "a", "java", "kt", "scala", "rs",
    "go", "pas", "f90", "ts",
];
const DATA: [&str; 7] = ["in", "out", "ans", "txt", "csv", "json", "dat"];

/// Whether `word` is in `text`, and is no part of a longer name.
pub fn has_word(text: &str, word: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    !word.is_empty()
        && text.match_indices(word).any(|(at, _)| {
            !text[..at].ends_with(is_part) && !text[at + word.len()..].starts_with(is_part)
        })
}

/// Whether Python source imports the module.
pub fn imports(source: &str, module: &str) -> bool {
    let mut lines = source.lines().map(str::trim_start);
    lines.any(|line| match line.strip_prefix("from ") {
        Some(rest) => rest.split(['.', ' ']).next() == Some(module),
        None => line.starts_with("import ") && has_word(line, module),
    })
}

/// A file's own name up to its first dot, or up to the `$` of a Java class within another.
pub fn stem(name: &str) -> &str {
    split_folder(name).1.split(['.', '$']).next().unwrap_or_default()
}

/// Whether frameworks take a file of this name for one of tests.
pub fn is_test_file(name: &str) -> bool {
    let own = split_folder(name).1.rsplit_once('.').map_or("", |(own, _)| own);
    own.starts_with("test")
        || own.strip_prefix("Test").is_some_and(|rest| !rest.starts_with(char::is_lowercase))
        || ["_test", "_tests", "_spec", ".test", ".spec", "Test", "Tests"]
            .iter()
            .any(|it| own.ends_with(it))
}

/// Whether a build may make something of it.
pub fn is_compiled(name: &str) -> bool {
    COMPILED.contains(&&*extension(name))
}

pub fn is_within(name: &str, folder: &str) -> bool {
    name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

pub fn is_script(name: &str) -> bool {
    matches!(&*extension(name), "" | "sh" | "bash")
}

/// The words that may be paths, from `/work`. A pattern counts as far as its `*`.
pub fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_-./+".contains(c));
    let paths = words.map(|word| {
        word.trim_start_matches("/work/")
            .trim_start_matches(['.', '/'])
            .trim_end_matches(['.', '/'])
    });
    paths.filter(|path| !path.is_empty())
}

/// By its path or the end of that, as a module or a class, or as the program that is built from it.
pub fn names_file(text: &str, name: &str) -> bool {
    let ends_with = |whole: &str, end: &str| {
        whole == end || whole.strip_suffix(end).is_some_and(|it| it.ends_with('/'))
    };
    let (module, is_code) = (split_extension(name).0, !DATA.contains(&&*extension(name)));
    let fits = |path: &str| {
        // `test_a.Case` names `test_a.py`, but `data.out` does not name `data.py`.
        let dotted = path.replace('.', "/");
        let mut starts = dotted
            .match_indices('/')
            .filter(|(at, _)| !dotted[at + 1..].starts_with(char::is_lowercase));
        ends_with(name, path)
            || ends_with(path, name)
            || is_code
                && (ends_with(module, &dotted)
                    || starts.any(|(at, _)| ends_with(module, &dotted[..at])))
            || is_compiled(name) && split_folder(path).1 == stem(name)
    };
    // `$DIR/x.txt` says no more than the file's own name.
    let is_loose = |start: &str| text.contains(&format!("{start}/{}", split_folder(name).1));
    has_word(text, stem(name)) && paths_in(text).any(fits)
        || [")", "}", "\"", "DIR", "dir"].into_iter().any(is_loose)
        || is_code && imports(text, stem(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_by_path_module_or_program() {
        for (text, name, is_named) in [
            ("pytest checks/test_a.py::test_b", "checks/test_a.py", true),
            ("pytest open/test_a.py", "checks/test_a.py", false),
            ("cd checks && pytest test_a.py", "checks/test_a.py", true),
            ("python3 -m unittest checks.test_a.Case", "checks/test_a.py", true),
            ("java org.junit.runner.JUnitCore StackTest", "StackTest.java", true),
            ("build/growth", "harness/growth.c", true),
            ("cat \"$DIR/words.txt\"", "data/words.txt", true),
            ("./calc", "calc.in", false),
            ("cat data.out", "data.py", false),
        ] {
            assert_eq!(names_file(text, name), is_named, "{text}");
        }
    }
}
