use std::path::{Component, Path};

use jaild_protocol::{name, text};
use proptest::prelude::*;

use crate::assert_says;

#[test]
fn names_as_students_write_them_are_accepted() {
    for good in ["main.c", "-rf", "My Lab (2).py", ".gitignore", "a..b", "é/漢.txt", "a\\b:c"] {
        assert_eq!(name::check(good), Ok(()));
    }
}

#[test]
fn a_bad_name_gets_its_reason() {
    for (bad, reason) in [
        ("", "is empty"),
        ("/etc/passwd", "is absolute"),
        ("a/../../b", "leads out"),
        ("a\0b", "NUL"),
        (".", "not plain"),
        ("a//b", "not plain"),
        ("a/", "not plain"),
    ] {
        assert_says(name::check(bad).unwrap_err(), reason);
    }
}

#[test]
fn length_and_depth_end_exactly_at_their_limits() {
    let long = format!("{}/", "a".repeat(199)).repeat(5) + &"a".repeat(24);
    for (most, more, reason) in [
        ("a".repeat(name::MAX_PART), "a", "too long"),
        (long, "a", "too long"),
        (["a"; name::MAX_DEPTH].join("/"), "/a", "too deep"),
    ] {
        assert_eq!(name::check(&most), Ok(()));
        assert_says(name::check(&(most + more)).unwrap_err(), reason);
    }
}

#[test]
fn text_files_are_read_as_editors_save_them() {
    for saved in [&b"\xef\xbb\xbf\xc3\xa9"[..], b"\xff\xfe\xe9\x00", b"\xfe\xff\x00\xe9"] {
        assert_eq!(text::decode_file(saved), "é");
    }
}

proptest! {
    #[test]
    fn a_name_is_accepted_exactly_when_it_is_a_plain_relative_path(written in "[a./]{1,7}") {
        let plain: Vec<_> = Path::new(&written).components().filter_map(|part| match part {
            Component::Normal(part) => part.to_str(),
            _ => None,
        }).collect();
        prop_assert_eq!(name::check(&written).is_ok(), plain.join("/") == written);
    }

    #[test]
    fn parents_are_the_folders_on_the_way(written in "[ab]{1,3}(/[ab]{1,3}){0,5}") {
        let mut expected: Vec<_> =
            Path::new(&written).ancestors().skip(1).filter_map(Path::to_str).collect();
        expected.pop();
        expected.reverse();
        prop_assert_eq!(name::parents(&written).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn quoted_text_is_short_and_has_no_controls(written in "(?s).{0,300}") {
        let quoted = text::quoted(&written);
        prop_assert!(!quoted.chars().any(char::is_control));
        prop_assert!(quoted.len() < 1300);
    }
}
