//! Patterns for the names of cases, tests and files.

/// Matches in any letter case. A `*` stands for any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    let step = |left, piece| str::split_once(left, piece).map(|(_, after)| after);
    between.is_some_and(|between| middle.split('*').try_fold(between, step).is_some())
}

/// Like `matches`, but `**/` may also stand for no folder at all.
pub fn matches_path(pattern: &str, path: &str) -> bool {
    matches(&pattern.replace("**/", "*"), path)
}

/// The folder that holds every path that matches, or the path itself if it has no `*`.
pub fn root_of(pattern: &str) -> &str {
    let Some((head, _)) = pattern.split_once('*') else { return pattern };
    head.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_star_stands_for_any_text(pattern in "[abA*]{0,5}", name in "[abB]{0,5}") {
            let regex = regex_lite::Regex::new(&format!("(?i)^{}$", pattern.replace('*', ".*")));
            prop_assert_eq!(matches(&pattern, &name), regex.unwrap().is_match(&name));
        }
    }
}
