//! The default validator's arguments.

use jaild_protocol::text::quoted;

use crate::{Comparison, LetterCase, Spacing};

pub fn comparison(arguments: &[String]) -> Result<Comparison, String> {
    let mut comparison = Comparison {
        spacing: Spacing::Tokens,
        letter_case: LetterCase::IgnoredInAscii,
        is_literal: true,
        ..Comparison::default()
    };
    let mut words = arguments.iter().flat_map(|argument| argument.split_whitespace());
    while let Some(flag) = words.next() {
        let mut tolerance = || {
            let number = words.next().and_then(|word| word.parse().ok());
            let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
            number.map(Some).ok_or_else(|| format!("{flag} lacks its number: write `{flag} 1e-6`"))
        };
        match flag.to_lowercase().as_str() {
            "case_sensitive" => comparison.letter_case = LetterCase::Matters,
            "space_change_sensitive" => comparison.spacing = Spacing::Exact,
            "float_absolute_tolerance" => comparison.absolute_tolerance = tolerance()?,
            "float_relative_tolerance" => comparison.relative_tolerance = tolerance()?,
            "float_tolerance" => {
                comparison.absolute_tolerance = tolerance()?;
                comparison.relative_tolerance = comparison.absolute_tolerance;
            }
            _ => {
                return Err(format!(
                    "the default validator has no flag {}: it has case_sensitive, \
                     space_change_sensitive, float_tolerance, float_absolute_tolerance and \
                     float_relative_tolerance",
                    quoted(flag)
                ));
            }
        }
    }
    Ok(comparison)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flag_changes_what_is_accepted() {
        for (flags, answer, right, wrong) in [
            ("", "Yes 1", " yES\x0b\r\n1\n", "Yes 1.0"),
            ("", "é", "é", "É"),
            ("case_sensitive", "Yes", "Yes\n", "yes"),
            ("space_change_sensitive", "a b\n", "A B\n", "a b"),
            ("float_absolute_tolerance 0.5", "100", "1.004e2", "101"),
            ("float_relative_tolerance 0.1", "100 0", "109 0", "100 0.01"),
            ("float_tolerance 0.1", "100 0", "109 0.01", "100 zero"),
        ] {
            let comparison = comparison(&[flags.into()]).unwrap();
            let accepts =
                |got: &str| comparison.compare(answer.as_bytes(), got.as_bytes()).is_none();
            assert!(accepts(right) && !accepts(wrong), "{flags}: {answer}");
        }
    }

    #[test]
    fn a_bad_flag_is_named() {
        for flags in ["float_tolerance", "float_tolerance -1", "float_tolerance nan", "float_tol 1"]
        {
            assert!(comparison(&[flags.into()]).unwrap_err().contains("float_tol"));
        }
    }
}
