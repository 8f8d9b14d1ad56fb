use jaild_protocol::units::*;
use proptest::prelude::*;

use crate::assert_says;

#[test]
fn times_and_sizes_are_read_as_people_write_them() {
    for (text, ms) in [("1.5s", 1500), ("500MS", 500), ("2m", 120_000), ("3", 3000), (".1", 100)] {
        assert_eq!(parse_time(text), Ok(ms), "{text}");
    }
    for (text, bytes) in [("512k", 512 * KIB), ("1.5 GiB", 1536 * MIB), ("2Mb", 2 * MIB), ("9", 9)]
    {
        assert_eq!(parse_size(text), Ok(bytes), "{text}");
    }
}

#[test]
fn a_mistyped_amount_is_never_guessed_at() {
    for text in ["", ".", "M", "1.2.3", "1e3", "1,5", "256MM", "+1", "inf", "0x10", "1 2", "１"] {
        assert_says(parse_size(text).unwrap_err(), "is not a size");
        assert_says(parse_time(text).unwrap_err(), "is not a time");
    }
    assert_says(parse_count("1.0").unwrap_err(), "whole number");
    assert_says(parse_size("-1").unwrap_err(), "negative");
    assert_says(parse_size("17179869184G").unwrap_err(), "too large");
}

#[test]
fn sizes_read_well_in_a_sentence() {
    let written = [1, 100, 1536, 100 * MIB, 10 * GIB].map(format_size);
    assert_eq!(written, ["1 byte", "100 bytes", "1.5 KB", "100 MB", "10 GB"]);
}

proptest! {
    #[test]
    fn what_is_written_reads_back(number: u64, drop in 0..64u32, shift in 0..41u32) {
        let amount = (number >> drop) << shift;
        prop_assert_eq!(parse_size(&spell_size(amount)), Ok(amount));
        prop_assert_eq!(parse_time(&format_time(amount)), Ok(amount));
    }

    #[test]
    fn a_huge_amount_is_refused_and_never_wraps(number: u128, drop in 0..128u32) {
        let number = number >> drop;
        let exact = number.checked_mul(GIB.into()).and_then(|bytes| u64::try_from(bytes).ok());
        prop_assert_eq!(parse_size(&format!("{number}G")).ok(), exact);
    }

    #[test]
    fn letter_case_never_matters(text in "[0-9.é]{0,25} ?[kmgsib]{0,3}") {
        let upper = text.to_ascii_uppercase();
        prop_assert_eq!(parse_size(&text).ok(), parse_size(&upper).ok());
        prop_assert_eq!(parse_time(&text).ok(), parse_time(&upper).ok());
    }
}
