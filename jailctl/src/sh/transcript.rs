//! The text that `jailctl sh` prints. Scripts compare it byte for byte.

pub const MAX_BYTES: usize = 50_000;
const ENDING: &str = "... [truncated]";

pub fn write(status: u8, stdout: &str, stderr: &str) -> String {
    let (body, end) = (stdout.trim_end_matches('\n'), if stdout.is_empty() { "" } else { "\n" });
    let mut text = format!("exit={status}\n--- stdout ---\n{body}{end}--- stderr ---\n{stderr}");
    if text.len() > MAX_BYTES {
        let cut = (0..=MAX_BYTES - ENDING.len()).rfind(|&index| text.is_char_boundary(index));
        text.replace_range(cut.unwrap_or(0).., ENDING);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_is_the_whole_text_or_the_longest_start_that_fits(
            status: u8,
            filler in prop_oneof![0..3usize, 49_930..49_990usize],
            tail in "[aé€😀\n]{0,12}[aé€😀]",
            newlines in 0..4usize,
            stderr in "[aé€😀\n]{0,12}",
        ) {
            let body = "x".repeat(filler) + &tail;
            let whole = format!("exit={status}\n--- stdout ---\n{body}\n--- stderr ---\n{stderr}");
            let text = write(status, &(body + &"\n".repeat(newlines)), &stderr);
            if whole.len() <= 50_000 {
                prop_assert_eq!(text, whole);
            } else {
                let rest = whole.strip_prefix(text.strip_suffix("... [truncated]").unwrap());
                let next = rest.unwrap().chars().next().unwrap();
                prop_assert!(text.len() <= 50_000 && text.len() + next.len_utf8() > 50_000);
            }
        }
    }
}
