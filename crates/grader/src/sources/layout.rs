//! Does for a project what its build file would, so that the language's own command builds it.

use std::collections::HashMap;

use jaild_protocol::text::decode_file;
use jaild_toolchain::source::{extension, split_folder};

use crate::submission::{Tree, overlaps};
use crate::{Submission, SubmittedFile};

/// The most headers that are added, so that the files still fit in a job.
const MAX_FORWARDED: usize = 200;

/// Lets a C or C++ file include a header from another folder, such as `include`, by adding a header
/// beside it that includes the real one. A name that fits several files, or the overlay's, is left.
pub fn forward_headers(own: &mut Submission, overlay: &Tree) {
    let is_header = |name: &str| matches!(&*extension(name), "h" | "hh" | "hpp" | "hxx");
    let is_c =
        |name: &str| is_header(name) || matches!(&*extension(name), "c" | "cc" | "cpp" | "cxx");
    let mut by_ending = HashMap::<&str, Vec<&String>>::new();
    for name in own.files.keys().chain(overlay.keys()).filter(|name| is_header(name)) {
        let starts = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
        starts.for_each(|start| by_ending.entry(&name[start..]).or_default().push(name));
    }
    let mut added = Tree::new();
    for (name, file) in own.files.iter().filter(|(name, _)| is_c(name)) {
        let (folder, text) = (split_folder(name).0, decode_file(&file.bytes));
        for wanted in text.lines().filter_map(included) {
            let Some([real]) = by_ending.get(wanted).map(Vec::as_slice) else { continue };
            let beside = format!("{folder}{wanted}");
            let is_free =
                || !own.files.keys().chain(overlay.keys()).any(|it| overlaps(it, &beside));
            if **real != beside
                && added.len() < MAX_FORWARDED
                && !added.contains_key(&beside)
                && is_free()
            {
                let up = "../".repeat(beside.matches('/').count());
                added.insert(beside, source(format!("#include \"{up}{real}\"\n")));
            }
        }
    }
    own.files.extend(added);
}

fn included(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    Some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0)
}

/// Makes one crate of a Cargo package whose program uses its library, and returns the crate's root.
/// Text is only appended, so that errors keep their lines.
pub fn join_cargo_crates(own: &mut Submission) -> Option<String> {
    let main = own.files.keys().find(|name| format!("/{name}").ends_with("/src/main.rs"))?.clone();
    let root = main.strip_suffix("src/main.rs")?;
    let text = |name: &str| Some(decode_file(&own.files.get(name)?.bytes).to_string());
    let library = format!("{root}src/lib.rs");
    let (program_text, library_text) = (text(&main)?, text(&library)?);
    let manifest: toml::Table = toml::from_str(&text(&format!("{root}Cargo.toml"))?).ok()?;
    let name =
        ["lib", "package"].iter().find_map(|table| manifest.get(*table)?.get("name")?.as_str());
    let name = name?.replace('-', "_");
    if !program_text.contains(&format!("{name}::")) || library_text.contains("fn main(") {
        return None;
    }
    let returns = "impl ::std::process::Termination";
    let program_text = format!("{program_text}\npub fn jaild_main() -> {returns} {{ main() }}\n");
    let library_text = format!(
        "{library_text}\nextern crate self as {name};\n#[path = \"main.rs\"] mod jaild_program;\n\
         fn main() -> {returns} {{ jaild_program::jaild_main() }}\n"
    );
    own.files.extend([(main, source(program_text)), (library.clone(), source(library_text))]);
    Some(library)
}

fn source(text: String) -> SubmittedFile {
    SubmittedFile { bytes: text.into_bytes().into(), executable: false }
}
