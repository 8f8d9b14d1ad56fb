//! Spellings that read the same, and that a student can hardly choose between.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Joins letters and their accents.
pub fn composed(text: Cow<[u8]>) -> Cow<[u8]> {
    match std::str::from_utf8(&text) {
        Ok(text) if !text.is_ascii() && !is_nfc(text) => {
            String::from_iter(text.nfc()).into_bytes().into()
        }
        _ => text,
    }
}

/// Puts `instead` in place of the sign of each `-0` and `-0.00`.
pub fn unsigned_zeros<'a>(text: &'a [u8], instead: &[u8]) -> Cow<'a, [u8]> {
    // After these, a minus is an operator or a hyphen.
    let ends_operand = |byte: &u8| byte.is_ascii_alphanumeric() || b")]}.-_".contains(byte);
    let is_sign = |at: &usize| {
        text[*at] == b'-'
            && !text[..*at].last().is_some_and(ends_operand)
            && is_zero(&text[at + 1..])
    };
    let (mut plain, mut from) = (Vec::new(), 0);
    for at in (0..text.len()).filter(is_sign) {
        plain.extend([&text[from..at], instead].concat());
        from = at + 1;
    }
    if from == 0 { text.into() } else { [&plain, &text[from..]].concat().into() }
}

/// Whether the text starts with a number that is zero. `0,5`, `0:30` and `0x1f` are not.
fn is_zero(text: &[u8]) -> bool {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let are_zeros = |digits: &[u8]| digits.iter().all(|digit| *digit == b'0');
    let (whole, rest) = text.split_at(digits(text));
    !whole.is_empty()
        && are_zeros(whole)
        && match rest {
            [b'.' | b',' | b':', fraction @ ..] => are_zeros(&fraction[..digits(fraction)]),
            _ => !rest.first().is_some_and(u8::is_ascii_alphabetic),
        }
}
