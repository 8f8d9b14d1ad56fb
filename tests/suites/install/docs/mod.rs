//! The manual's examples work, and its links lead somewhere. `docs/testing.md` has the marks.

mod examples;
mod page;

use std::path::Path;
use std::sync::Mutex;
use std::{env, fs, thread};

use page::{Block, Page, root};

const PAGES_AT_ONCE: usize = 3;
const MAX_PAGES: usize = 20;
const MAX_WORDS: usize = 30_000;

/// Checks every page, or those whose path holds `JAILD_TEST_PAGE`.
fn assert_no_page_has(faults: impl Fn(&Page) -> Vec<String> + Sync) {
    let mut pages = Page::all();
    let wanted = env::var("JAILD_TEST_PAGE").unwrap_or_default();
    pages.retain(|page| page.path.to_string_lossy().contains(&wanted));
    assert!(!pages.is_empty(), "no page's path holds {wanted:?}");
    let pages = Mutex::new(pages.iter());
    let next = || pages.lock().unwrap().next();
    let work = || std::iter::from_fn(next).flat_map(&faults).collect::<Vec<_>>();
    let found: Vec<_> = thread::scope(|scope| {
        let workers = [(); PAGES_AT_ONCE].map(|()| scope.spawn(work));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

/// Why nothing runs the block at this index, if that is so.
fn untested(page: &Page, index: usize) -> Option<String> {
    let block = &page.blocks[index];
    let runs = |block: &Block| block.mark.is_empty() && examples::commands(block).is_some();
    let read = |path: &str| fs::read_to_string(root().join(path)).unwrap_or_default();
    let (holds, otherwise) = match block.mark.split_once('=').unwrap_or((&block.mark, "")) {
        ("", _) => (runs(block), "nothing runs this block"),
        ("output", _) => {
            let before = page.blocks[..index].last();
            (before.is_some_and(|b| runs(b) && b.language == "sh"), "it follows no sh block")
        }
        ("file", _) => (page.blocks[index..].iter().any(runs), "no later command uses the file"),
        ("from", path) => (read(path).contains(&block.text), "that file lacks these lines"),
        ("test", test) => {
            let (path, name) = test.split_once("::").unwrap_or((test, ""));
            let (source, page) = (read(path), page.path.file_name().unwrap().to_string_lossy());
            let found = source.contains(&format!(" {name}(")) && source.contains(&*page);
            (found, "there is no such test, or its file does not read this page")
        }
        _ => (false, "the marks are output, file=, from= and test="),
    };
    (!holds).then(|| format!("{}: {otherwise}", page.place(block)))
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    root().join(&path).exists()
        && (anchor.is_empty() || Page::read(&path).anchors().iter().any(|a| a == anchor))
}

#[test]
fn the_examples_do_what_the_manual_shows() {
    assert_no_page_has(examples::faults);
}

#[test]
fn every_block_is_run_by_a_test() {
    assert_no_page_has(|page| (0..page.blocks.len()).filter_map(|at| untested(page, at)).collect());
}

#[test]
fn every_link_leads_somewhere() {
    assert_no_page_has(|page| {
        let dead = page.links().into_iter().filter(|link| !leads_somewhere(page, link));
        dead.map(|link| format!("{}: {link} leads nowhere", page.path.display())).collect()
    });
}

#[test]
fn the_contents_list_every_page() {
    let contents = Page::read(Path::new("docs/README.md")).links();
    assert_no_page_has(|page| {
        let name = page.path.strip_prefix("docs").ok().filter(|name| !name.ends_with("README.md"));
        let unlisted = name.filter(|name| !contents.iter().any(|link| *name == Path::new(link)));
        Vec::from_iter(unlisted.map(|name| format!("docs/README.md lacks {}", name.display())))
    });
}

/// Counts words as `cat docs/*.md | wc -w` does.
#[test]
fn the_manual_stays_short() {
    let pages: Vec<_> = Page::all().into_iter().filter(|p| p.path.starts_with("docs")).collect();
    let text = |page: &Page| fs::read_to_string(root().join(&page.path)).unwrap();
    let words: usize = pages.iter().map(|page| text(page).split_whitespace().count()).sum();
    assert!((1..=MAX_PAGES).contains(&pages.len()), "docs/ has {} pages: merge some", pages.len());
    assert!(words <= MAX_WORDS, "docs/ has {words} words: cut repeats and what users never need");
}

/// They install packages and run this very test, so only CI can run them.
#[test]
fn ci_runs_the_readmes_two_commands() {
    let readme = Page::read(Path::new("README.md"));
    let commands = readme.blocks[0].text.lines().map(|line| line.split('#').next().unwrap().trim());
    let steps: Vec<_> = commands.map(|it| it.strip_prefix("scripts/").unwrap()).collect();
    let ci = fs::read_to_string(root().join(".ci/run")).unwrap();
    assert!(steps.len() == 2 && ci.contains(&format!(" {}; do", steps.join(" "))), "{steps:?}");
}
