//! Runs one page's code blocks, in order and in one shell, on the throwaway host of `host.sh`.

use std::fs;
use std::path::Path;
use std::process::Command;

use jaild_tests::*;

use super::page::{Block, Page, root};

/// What is wrong with the page's examples. The first command that fails ends the page.
pub fn faults(page: &Page) -> Vec<String> {
    let steps: Vec<_> = page.blocks.iter().filter_map(|b| Some((b, commands(b)?))).collect();
    if steps.is_empty() {
        return Vec::new();
    }
    let scratch = Folder::made_by("mkdir host; touch log");
    let mut script = include_str!("host.sh").to_owned();
    for (block, commands) in &steps {
        let out = scratch.path(&block.line.to_string());
        script += &format!("{{\n{commands}}} >{out} 2>&1\nset -e; touch {out}.done\n");
    }
    // `timeout` ends all that a stuck page has started, and does so before the harness gives up.
    let mut shell = Command::new("timeout");
    shell.args(["--verbose", "--kill-after=5", &(patience().as_secs() - 10).to_string()]);
    shell.args(["unshare", "--mount", "--net", "bash", &scratch.write("script", script)]);
    shell.args([scratch.root(), root()]).args(PROGRAMS.map(binary));
    shell.env_clear().env("LANG", "C.UTF-8");
    let run = execute(shell.env("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"));

    let read = |name: &str| fs::read(scratch.path(name)).unwrap_or_default();
    let mut faults = Vec::new();
    for (block, _) in steps {
        let place = page.place(block);
        let printed = String::from_utf8_lossy(&read(&block.line.to_string())).into_owned();
        if !Path::new(&scratch.path(&format!("{}.done", block.line))).exists() {
            let log = String::from_utf8_lossy(&read("log")).into_owned();
            faults.push(format!("{place} failed:\n{printed}{}-- log:\n{log}", run.err()));
            break;
        }
        if shown(page, block).is_some_and(|shown| !fits(&tidy(&shown), &tidy(&printed))) {
            faults.push(format!("{place} shows something else than it printed:\n{printed}"));
        }
    }
    faults
}

/// The shell commands that a block stands for, if it is one that runs here.
pub fn commands(block: &Block) -> Option<String> {
    if let Some(path) = block.mark.strip_prefix("file=") {
        let write = format!("mkdir -p \"$(dirname {path})\"; cat >{path}");
        return Some(format!("{write} <<'END OF BLOCK'\n{}END OF BLOCK\n", block.text));
    }
    match (block.language.as_str(), block.mark.as_str()) {
        ("sh", "") => Some(block.text.clone()),
        ("console", "") => Some(format!("set +e\n{}", session(&block.text).0)),
        _ => None,
    }
}

/// What the page says that a block prints.
fn shown(page: &Page, block: &Block) -> Option<String> {
    if block.language == "console" {
        return Some(session(&block.text).1);
    }
    let next = page.blocks.iter().find(|next| next.line > block.line)?;
    (next.mark == "output").then(|| next.text.clone())
}

/// What is typed in a `console` block, and what is printed.
fn session(text: &str) -> (String, String) {
    let (mut typed, mut printed) = (String::new(), String::new());
    for line in text.split_inclusive('\n') {
        match line.strip_prefix("$ ") {
            Some(command) => typed += command,
            None if typed.ends_with("\\\n") || typed.ends_with("|\n") => typed += line,
            None => printed += line,
        }
    }
    (typed, printed)
}

/// With runs of spaces as one, since a table's columns move with the figures in them.
fn tidy(text: &str) -> Vec<String> {
    text.trim_end().lines().map(|l| l.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// `...` stands for any text in a line, and alone on a line for any lines.
fn fits(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([gap, rest @ ..], _) if gap == "..." => {
            (0..=printed.len()).any(|skipped| fits(rest, &printed[skipped..]))
        }
        ([a, shown @ ..], [b, printed @ ..]) => line_fits(a, b) && fits(shown, printed),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_fits(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once("...") else { return shown == printed };
    printed.strip_prefix(start).is_some_and(|printed| {
        (0..=printed.len()).filter_map(|at| printed.get(at..)).any(|end| line_fits(rest, end))
    })
}

#[test]
fn a_wrong_output_and_a_failed_command_are_both_found() {
    let text = "```text file=a/b\none two\n```\n```console\n$ cat a/b; false\none ...\n```\n\
        ```sh\ncat a/b\n```\n```text output\none\n```\n<!-- sh\nfalse\ntrue\n-->\n";
    let faults = faults(&Page::parse(Path::new("page"), text));
    assert_eq!(faults.len(), 2, "{faults:?}");
    assert!(faults[0].starts_with("page:8 shows something else"), "{faults:?}");
    assert!(faults[1].starts_with("page:14 failed"), "{faults:?}");
}
