//! The uids that a daemon takes where its config names none.

use std::path::Path;

/// How many uids a daemon takes.
pub const COUNT: u32 = 4096;
const ON_A_HOST: u32 = 0x7000_0000;
/// Six daemons fit between this and 65,536, which is all that many containers have.
const IN_A_CONTAINER: u32 = 0xa000;
/// What Docker and Podman leave in a container. Other kinds may have people with any low uid.
const CONTAINER_MARKS: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];

/// The default of `first_uid`, and whether its range exists for this process.
pub fn default_first() -> (u32, bool) {
    let Ok(map) = std::fs::read_to_string("/proc/self/uid_map") else { return (ON_A_HOST, true) };
    choose(&map, CONTAINER_MARKS.iter().any(|mark| Path::new(mark).exists()))
}

fn choose(uid_map: &str, is_container: bool) -> (u32, bool) {
    let is_mapped = |wanted: u32| {
        uid_map.lines().any(|line| {
            let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
            let (start, end) = (u64::from(wanted), u64::from(wanted + COUNT));
            matches!(numbers[..], [first, _, count] if first <= start && end <= first + count)
        })
    };
    let first = if is_container && !is_mapped(ON_A_HOST) { IN_A_CONTAINER } else { ON_A_HOST };
    (first, is_mapped(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_container_without_the_high_uids_gets_low_ones() {
        let (whole, rootless) = ("0 0 4294967295\n", "  0 1000 1\n  1 100000 65536\n");
        assert_eq!(choose(whole, true), (ON_A_HOST, true));
        assert_eq!(choose(rootless, true), (IN_A_CONTAINER, true));
        assert_eq!(choose(rootless, false), (ON_A_HOST, false));
        assert_eq!(choose("0 100000 45055\n", true), (IN_A_CONTAINER, false));
    }
}
