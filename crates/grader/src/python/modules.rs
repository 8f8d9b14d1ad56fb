//! Which of the modules that tests import are the student's.

use std::collections::BTreeMap;

use jaild_toolchain::SourceFile;
use jaild_toolchain::imports::is_identifier;
use jaild_toolchain::source::{extension, split_extension, split_folder};
use serde::{Deserialize, Serialize};

use super::TestInputs;

/// The tests' jail completes this as it lists the tests, from what they import.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Modules {
    /// The entry point is loaded under the first name, if the submission has no such module.
    pub names: Vec<String>,
    /// Whether the first is a package, whose folder is unwrapped if it is handed in alone.
    pub is_package: bool,
    /// For each module, the names that `import *` takes from the reference solution.
    pub stars: BTreeMap<String, Vec<String>>,
    /// Whether the assignment leaves the main module's name to the tests.
    pub is_unnamed: bool,
    /// Names inside the reference's packages. One counts if tests import it and the host lacks it.
    pub inner: Vec<String>,
}

impl Modules {
    /// `reference` has its entry point first.
    pub fn expected(inputs: &TestInputs, reference: &[SourceFile]) -> Self {
        let given = || inputs.overlay.keys().chain(inputs.data.keys()).map(String::as_str);
        let is_helper = |name: &str| inputs.helpers.names().any(|it| it == stem(name));
        let own = reference.iter().map(|file| file.name.as_str());
        let own = Vec::from_iter(own.filter(|name| {
            extension(name) == "py" && !is_helper(name) && !given().any(|it| it == *name)
        }));
        let is_package = own.contains(&"__init__.py");
        let is_renamed = own.len() == 1 && !inputs.expected.is_empty();
        let solved = own.iter().copied().filter(|_| !is_package && !is_renamed);
        let all =
            Vec::from_iter(inputs.expected.iter().map(String::as_str).chain(solved).chain(given()));
        let mut names: Vec<String> = Vec::new();
        for name in
            all.iter().filter(|it| extension(it) == "py").flat_map(|it| importable(it, &all))
        {
            if is_identifier(name) && !name.starts_with("__") && !names.iter().any(|it| it == name)
            {
                names.push(name.into());
            }
        }
        let is_unnamed = inputs.expected.is_empty() && (own.len() <= 1 || is_package);
        let inner = own.iter().flat_map(|name| name.split('/')).map(|it| stem(it).into()).collect();
        Self { names, is_package, is_unnamed, inner, ..Self::default() }
    }
}

fn stem(path: &str) -> &str {
    split_extension(split_folder(path).1).0
}

/// The top-level names by which a file can be imported: its package's or its own, and its top
/// folder's.
fn importable<'a>(path: &'a str, all: &[&str]) -> [&'a str; 2] {
    let mut folders = path.match_indices('/').map(|(at, _)| &path[..at]);
    let package = folders.find(|it| all.contains(&&*format!("{it}/__init__.py")));
    [
        package.map_or(stem(path), |it| split_folder(it).1),
        stem(path.split('/').next().unwrap_or(path)),
    ]
}
