//! The names of files that cross into or out of a jail.

use crate::text::quoted;

/// The longest name, in bytes.
pub const MAX_LENGTH: usize = 1024;
/// The longest part between slashes, in bytes.
pub const MAX_PART: usize = 255;
/// The most parts in a name.
pub const MAX_DEPTH: usize = 32;

/// A name that is not a plain relative path.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the file name {name} {problem}")]
pub struct NameError {
    name: String,
    problem: &'static str,
}

/// Accepts only names such as `main.c` or `src/util.c`, which can't leave the folder they are in.
pub fn check(name: &str) -> Result<(), NameError> {
    let any_part = |is_bad: fn(&str) -> bool| name.split('/').any(is_bad);
    let problem = if name.is_empty() {
        "is empty: give a name such as main.c"
    } else if name.starts_with('/') {
        "is absolute: give it relative to /work, such as src/main.c"
    } else if name.contains('\0') {
        "holds a NUL character: remove it"
    } else if any_part(|part| part == "..") {
        "leads out of its folder: give it without '..'"
    } else if any_part(|part| part.is_empty() || part == ".") {
        "is not plain: give it without './', '//' or a slash at the end"
    } else if name.len() > MAX_LENGTH || any_part(|part| part.len() > MAX_PART) {
        "is too long: keep it within 1024 bytes, and each part within 255"
    } else if name.split('/').count() > MAX_DEPTH {
        "is too deep: keep it within 32 levels"
    } else {
        return Ok(());
    };
    Err(NameError { name: quoted(name), problem })
}

/// The folders that lead to `name`, outermost first: `a` and `a/b` for `a/b/c`.
pub fn parents(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}
