//! How commands and sources refer to files.

use jaild_toolchain::source::{extension, split_extension, split_folder};

const COMPILED: [&str; 19] = [
    "c", "cc", "cpp", "cxx", "h", "hpp", "hh", "inc", "s", "o", "a", "java", "kt", "scala", "rs",
    "go", "pas", "f90", "ts",
];
const TEST_SUFFIXES: [&str; 7] = ["_test", "_tests", "_spec", ".test", ".spec", "Test", "Tests"];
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

/// Whether test frameworks collect a file of this name.
pub fn is_test_file(name: &str) -> bool {
    let own = split_folder(name).1.rsplit_once('.').map_or("", |(own, _)| own);
    own.starts_with("test")
        || own.strip_prefix("Test").is_some_and(|rest| !rest.starts_with(char::is_lowercase))
        || TEST_SUFFIXES.iter().any(|suffix| own.ends_with(suffix))
}

/// Whether the file may be a compiler's or linker's input.
pub fn is_compiled(name: &str) -> bool {
    COMPILED.contains(&&*extension(name))
}

pub fn is_within(name: &str, folder: &str) -> bool {
    name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

pub fn is_script(name: &str) -> bool {
    matches!(&*extension(name), "" | "sh" | "bash")
}

/// The words that may be paths, relative to `/work`. A glob is cut at its `*`.
pub fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_-./+".contains(c));
    let paths = words.map(|word| {
        word.trim_start_matches("/work/")
            .trim_start_matches(['.', '/'])
            .trim_end_matches(['.', '/'])
    });
    paths.filter(|path| !path.is_empty())
}

/// Whether `text` refers to the file: by path, as a module or class, or as the program built from
/// it.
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
    // In a path such as `$DIR/x.txt`, only the base name can be matched.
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
