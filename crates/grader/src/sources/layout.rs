//! Does for a project what its build file would, so that the language's own command builds it.

use std::collections::{BTreeSet, HashMap};

use jaild_protocol::text::decode_file;
use jaild_toolchain::source::{extension, split_folder};

use crate::submission::{Tree, overlaps};
use crate::{SourceFile, Submission, SubmittedFile};

/// The most headers that are added, so that the files still fit in a job.
const MAX_FORWARDED: usize = 200;
const MAX_FOLDERS: usize = 20;

/// Lets a C or C++ file include a header from another folder, such as `include`, by adding a header
/// beside it that includes the real one. A name that fits several files, or the overlay's, is left.
pub fn forward_headers(own: &mut Submission, overlay: &Tree) {
    let names = || own.files.keys().chain(overlay.keys());
    let (headers, mut added) = (by_ending(names()), Tree::new());
    for (name, file) in own.files.iter().filter(|(name, _)| is_c(name)) {
        for wanted in included(&file.bytes, ['"', '"'], &headers) {
            let [real] = headers[wanted][..] else { continue };
            let beside = format!("{}{wanted}", split_folder(name).0);
            if *real != beside
                && added.len() < MAX_FORWARDED
                && !added.contains_key(&beside)
                && !names().any(|it| overlaps(it, &beside))
            {
                let up = "../".repeat(beside.matches('/').count());
                added.insert(beside, source(format!("#include \"{up}{real}\"\n")));
            }
        }
    }
    own.files.extend(added);
}

/// The compiler's flags for a C or C++ project's own headers in `#include <…>`. The system's headers
/// come first, so that a student can't replace one under the instructor's code.
pub fn include_flags(sources: &[SourceFile]) -> Vec<String> {
    let (headers, mut folders) = (by_ending(sources.iter().map(|it| &it.name)), BTreeSet::new());
    for file in sources.iter().filter(|it| is_c(&it.name) && is_c(&sources[0].name)) {
        for wanted in included(&file.bytes, ['<', '>'], &headers) {
            // A forwarding header may have the same name.
            let real = headers[wanted].iter().min_by_key(|it| !it.contains("include/"));
            folders.extend(real.and_then(|it| it.strip_suffix(wanted)));
        }
    }
    let folders = folders.into_iter().take(MAX_FOLDERS);
    folders.flat_map(|folder| ["-idirafter".into(), format!("./{folder}")]).collect()
}

fn is_header(name: &str) -> bool {
    matches!(&*extension(name), "h" | "hh" | "hpp" | "hxx")
}

fn is_c(name: &str) -> bool {
    is_header(name) || matches!(&*extension(name), "c" | "cc" | "cpp" | "cxx")
}

/// The headers that each name in an `#include` may stand for.
type Headers<'a> = HashMap<&'a str, Vec<&'a String>>;

fn by_ending<'a>(names: impl Iterator<Item = &'a String>) -> Headers<'a> {
    let mut headers = Headers::new();
    for name in names.filter(|name| is_header(name)) {
        let starts = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
        starts.for_each(|start| headers.entry(&name[start..]).or_default().push(name));
    }
    headers
}

/// The names among `headers` that a source includes between these quotes.
fn included<'a>(
    bytes: &[u8],
    [open, close]: [char; 2],
    headers: &Headers<'a>,
) -> BTreeSet<&'a str> {
    let name = |line: &str| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        let name = rest.trim_start().strip_prefix(open)?.split_once(close)?.0;
        Some(*headers.get_key_value(name)?.0)
    };
    decode_file(bytes).lines().filter_map(name).collect()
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
