//! The code blocks, headings and links of a Markdown page.

use std::fs;
use std::path::{Path, PathBuf};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Page {
    /// From the root of the clone.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// The lines outside the blocks.
    prose: Vec<String>,
}

#[derive(Default)]
pub struct Block {
    pub line: usize,
    pub language: String,
    /// The word after the language, such as `file=a.toml`.
    pub mark: String,
    pub text: String,
}

impl Page {
    /// Every page in the root and below `docs/`.
    pub fn all() -> Vec<Self> {
        let entries = ["", "docs"].map(|folder| fs::read_dir(root().join(folder)).unwrap());
        let mut paths: Vec<_> = entries.into_iter().flatten().map(|e| e.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
        paths.sort();
        paths.iter().map(|path| Self::read(path.strip_prefix(root()).unwrap())).collect()
    }

    pub fn read(path: &Path) -> Self {
        Self::parse(path, &fs::read_to_string(root().join(path)).unwrap())
    }

    pub fn parse(path: &Path, text: &str) -> Self {
        let mut page = Self { path: path.into(), blocks: Vec::new(), prose: Vec::new() };
        let mut lines = text.lines().zip(1..);
        while let Some((opening, line)) = lines.next() {
            let bare = opening.trim_start();
            let (info, end) = match bare.strip_prefix("```") {
                Some(info) => (info, "```"),
                None if bare == "<!-- sh" => ("sh", "-->"),
                None => {
                    let starts_paragraph = page.prose.last().is_some_and(String::is_empty);
                    if starts_paragraph && opening.starts_with("    ") {
                        // An indented block, which has no language and so is never run.
                        page.blocks.push(Block { line, ..Block::default() });
                    }
                    page.prose.push(opening.into());
                    continue;
                }
            };
            let indent = &opening[..opening.len() - bare.len()];
            let body = lines.by_ref().map(|(text, _)| text).take_while(|text| text.trim() != end);
            let text = body.flat_map(|text| [text.strip_prefix(indent).unwrap_or(text), "\n"]);
            let (language, mark) = info.split_once(' ').unwrap_or((info, ""));
            let (language, mark) = (language.into(), mark.into());
            page.blocks.push(Block { line, language, mark, text: text.collect() });
        }
        page
    }

    pub fn place(&self, block: &Block) -> String {
        format!("{}:{}", self.path.display(), block.line)
    }

    /// What GitHub calls its headings.
    pub fn anchors(&self) -> Vec<String> {
        let headings = self.prose.iter().filter(|line| line.starts_with('#'));
        let anchor = |heading: &String| {
            let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect()
        };
        headings.map(anchor).collect()
    }

    /// The targets of its links within the clone.
    pub fn links(&self) -> Vec<String> {
        let prose: String = self.prose.join("\n").split('`').step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        targets.filter(|target| !target.contains("://")).map(String::from).collect()
    }
}
