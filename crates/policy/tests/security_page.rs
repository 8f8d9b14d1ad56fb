//! The tables in SECURITY.md are made from the capability table and the built-in profiles.

// Only there does the table keep every call.
#![cfg(target_arch = "x86_64")]

use std::{env, fs};

use jaild_policy::gvisor::Runsc;
use jaild_policy::{Capability, Guard, Policy, Rule, Table};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../SECURITY.md");
const COMMAND: &str = "UPDATE_SECURITY_MD=1 cargo test -p jaild-policy --test security_page";
const GENERAL_PROFILES: [&str; 5] = ["default", "strict", "debug", "jobe", "vpl"];

fn row<T: AsRef<str>>(cells: impl IntoIterator<Item = T>) -> String {
    cells.into_iter().fold("|".to_owned(), |row, cell| row + " " + cell.as_ref() + " |") + "\n"
}

fn head(titles: &[&str]) -> String {
    row(titles) + &row(titles.iter().map(|_| "---"))
}

fn as_code<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}

fn rules(rules: &[Rule]) -> String {
    as_code(rules.iter().map(|rule| &rule.text))
}

fn capabilities(policy: &Policy) -> String {
    let profiles = GENERAL_PROFILES.map(|name| policy.grant(name, &[], &[]).unwrap().profile);
    let titles = GENERAL_PROFILES.map(|name| format!("`{name}`"));
    let mut table =
        head(&[&["Capability", "A job may"][..], &titles.each_ref().map(String::as_str)].concat());
    table += &row(["(base)", &policy.table.base.about].into_iter().chain(profiles.map(|_| "yes")));
    for (index, Capability { name, about, .. }) in policy.table.capabilities.iter().enumerate() {
        let offers = profiles.map(|profile| match &policy.profiles[profile] {
            profile if profile.capabilities.contains(index) => "yes",
            profile if profile.optional.contains(index) => "`--allow`",
            _ => "no",
        });
        table += &row([format!("`{name}`").as_str(), about].into_iter().chain(offers));
    }
    table
}

fn paths(table: &Table) -> String {
    let mut text = head(&["With", "A job can", "Paths"]);
    for capability in [&table.base].into_iter().chain(&table.capabilities) {
        let Capability { name, read, execute, write, hide, .. } = capability;
        let rights = [
            ("read", read),
            ("read and run", execute),
            ("write", write),
            ("read only as empty", hide),
        ];
        for (right, paths) in rights.into_iter().filter(|(_, paths)| !paths.is_empty()) {
            text += &row([name, right, &as_code(paths)]);
        }
    }
    text
}

fn syscalls(table: &Table) -> String {
    let mut text = head(&["Outcome", "Syscalls"]);
    text += &row(["Stops the job", &rules(&table.fatal)]);
    text += &row(["EPERM, as for any user, and listed in `denied`", &rules(&table.privileged)]);
    for (guard, refused) in &table.guards {
        let errno = syscalls::Errno::new(refused.errno).name().unwrap_or("No effect");
        let when = match guard {
            Guard::Workspace => "with a live workspace",
            Guard::CoreHandler => "in any jail",
            Guard::Sockets => "with a live folder, before Landlock ABI 9",
        };
        text += &row([format!("{errno} {when}. {}", refused.about), rules(&refused.syscalls)]);
    }
    text += &row(["Allowed", &rules(&table.base.syscalls)]);
    for Capability { name, syscalls, unrecorded, brokered, .. } in &table.capabilities {
        let direct = [&syscalls[..], unrecorded].concat();
        for (how, listed) in [("Allowed", &direct), ("Done for the job", brokered)] {
            if !listed.is_empty() {
                text += &row([format!("{how} with `{name}`"), rules(listed)]);
            }
        }
    }
    for quiet in &table.quiet {
        let errno = syscalls::Errno::new(quiet.errno).name().unwrap();
        text += &row([format!("Otherwise {errno}. {}", quiet.about), rules(&quiet.syscalls)]);
    }
    text
}

fn runsc() -> String {
    let Runsc { allowed, ignored, .. } = Runsc::built_in().unwrap();
    head(&["Outcome", "Syscalls"])
        + &row(["Allowed", &rules(&allowed)])
        + &row(["No effect", &rules(&ignored)])
}

fn fill(page: String, (name, table): (&str, String)) -> String {
    let (begin, end) = (format!("<!-- generated: {name} -->\n"), "<!-- end -->");
    let (before, rest) = page.split_once(&begin).unwrap_or_else(|| panic!("there is no {begin}"));
    format!("{before}{begin}{table}{end}{}", rest.split_once(end).unwrap().1)
}

#[test]
fn the_tables_in_security_md_are_current() {
    let policy = Policy::built_in().unwrap();
    let tables = [
        ("capabilities", capabilities(&policy)),
        ("paths", paths(&policy.table)),
        ("syscalls", syscalls(&policy.table)),
        ("runsc", runsc()),
    ];
    let read = || fs::read_to_string(PAGE).unwrap();
    let current = tables.into_iter().fold(read(), fill);
    if env::var_os("UPDATE_SECURITY_MD").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(read() == current, "SECURITY.md is stale: run `{COMMAND}`");
    assert!(current.contains(COMMAND), "SECURITY.md does not say how to update it");
}
