//! The order of cases, and the error for a name that matches none.

use jaild_protocol::text::quoted;

/// A key that puts `case2` before `Case10`.
pub fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let lower = name.to_lowercase();
    let runs = lower.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| {
        if !run[0].is_ascii_digit() {
            return (usize::MAX, run.to_vec());
        }
        let digits: Vec<u8> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
        (digits.len(), digits)
    };
    runs.map(key).collect()
}

pub fn no_match<'a>(pattern: &str, names: impl Iterator<Item = &'a str>) -> String {
    let some: Vec<_> = names.take(5).map(quoted).collect();
    format!("no case is named {}: the names are like {}", quoted(pattern), some.join(", "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn numbers_sort_by_value(one: u32, other: u32, width in 0..12usize) {
            let keys = [format!("Case{one:0width$}b"), format!("case{other}B")].map(|it| natural(&it));
            prop_assert_eq!(keys[0].cmp(&keys[1]), one.cmp(&other));
        }
    }
}
