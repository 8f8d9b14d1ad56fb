//! Reads the arguments `SRC[:NAME]`, `NAME[:DEST]` and `DIR:PATH`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jaild_protocol::Refusal;
use jaild_protocol::client::{Area, file_refusal, quoted_path};

use super::collect::Target;

/// The SRC of `SRC[:NAME]`: the longest prefix that exists, so a colon in it needs no escape.
pub fn source_path(arg: &OsStr) -> &Path {
    let bytes = arg.as_bytes();
    let colons = || (0..bytes.len()).rev().filter(|&index| bytes[index] == b':');
    let exists = |end: &usize| path_of(&bytes[..*end]).symlink_metadata().is_ok();
    let end = [bytes.len()].into_iter().chain(colons()).find(exists);
    path_of(&bytes[..end.or_else(|| colons().next()).unwrap_or(bytes.len())])
}

/// The path and the name in the jail, from `SRC[:NAME]`.
pub fn source(arg: &OsStr, area: Area) -> Result<(PathBuf, String), Refusal> {
    let path = source_path(arg);
    let (bytes, end) = (arg.as_bytes(), path.as_os_str().len());
    let unreadable = |error| file_refusal(&format!("read {}", quoted_path(path)), error);
    let is_folder = path.metadata().map_err(unreadable)?.is_dir();
    let own_name = || match path.file_name() {
        Some(name) if !path.as_os_str().as_bytes().ends_with(b"/.") => {
            utf8(name.as_bytes(), "give another, as in SRC:NAME").map(str::to_owned)
        }
        _ => Ok(".".into()),
    };
    let Some(written) = bytes.get(end + 1..) else { return Ok((path.into(), own_name()?)) };
    let written = utf8(written, "give another")?;
    let name = normalize(written, if area == Area::Program { "/program" } else { "/work" });
    let name = match name.as_str() {
        "." if !is_folder => own_name()?,
        _ if !is_folder && written.ends_with('/') => format!("{name}/{}", own_name()?),
        _ => name,
    };
    Ok((path.into(), name))
}

/// Reads `NAME[:DEST]`. The first colon ends NAME, and `\:` is a colon in it.
pub fn target(arg: &OsStr) -> Result<Target, Refusal> {
    let bytes = arg.as_bytes();
    let is_divider = |&index: &usize| bytes[index] == b':' && !bytes[..index].ends_with(b"\\");
    let end = (0..bytes.len()).find(is_divider).unwrap_or(bytes.len());
    let name = utf8(&bytes[..end], "have the job rename the file")?.replace("\\:", ":");
    let destination = bytes.get(end + 1..);
    if destination.is_some_and(<[u8]>::is_empty) {
        return Err(Refusal::request(format!(
            "--collect {} has nothing after its colon: give a destination, or drop the colon",
            quoted_path(Path::new(arg))
        )));
    }
    let destination = destination.map(|path| path_of(path).into());
    Ok(Target::new(normalize(&name, "/work"), destination))
}

/// Reads `DIR:PATH`. PATH starts at the last `:/`, so a colon in DIR needs no escape.
pub fn mount(arg: &OsStr) -> Result<(&Path, String), Refusal> {
    let refuse = |why| Refusal::request(format!("--mount {}: {why}", quoted_path(Path::new(arg))));
    // Accept the `:ro` of docker's `-v`.
    let bytes = arg.as_bytes().strip_suffix(b":ro").unwrap_or(arg.as_bytes());
    if bytes.ends_with(b":rw") {
        return Err(refuse("a mount is read-only: use --workspace for the folder to write to"));
    }
    let colon = bytes.windows(2).rposition(|pair| pair == b":/").filter(|&colon| colon > 0);
    let colon = colon.ok_or_else(|| {
        refuse("write a folder, a colon and an absolute path, as in --mount data:/data")
    })?;
    let place = normalize(utf8(&bytes[colon + 1..], "give another")?, "");
    Ok((path_of(&bytes[..colon]), if place == "." { "/".into() } else { format!("/{place}") }))
}

/// `a/b` for `./a//b/` or `ROOT/a/b`. What is not inside `root` is left for the name check.
fn normalize(written: &str, root: &str) -> String {
    let relative = match written.strip_prefix(root) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => rest,
        _ if written.is_empty() || written.starts_with('/') => return written.into(),
        _ => written,
    };
    let parts: Vec<_> = relative.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn utf8<'a>(name: &'a [u8], hint: &str) -> Result<&'a str, Refusal> {
    std::str::from_utf8(name).map_err(|_| {
        let name = quoted_path(path_of(name));
        Refusal::request(format!("the name {name} is not UTF-8, as a job's must be: {hint}"))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_source_gets_its_name() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("dir")).unwrap();
        fs::write(folder.path().join("12:30.txt"), "").unwrap();
        for (arg, name) in [
            ("12:30.txt", "12:30.txt"),
            ("12:30.txt:a:b", "a:b"),
            ("12:30.txt:.", "12:30.txt"),
            ("12:30.txt:./in/", "in/12:30.txt"),
            ("12:30.txt:/work/a", "a"),
            ("12:30.txt:/workshop", "/workshop"),
            ("dir/", "dir"),
            ("dir/.", "."),
            ("dir:.", "."),
            ("dir:lib/", "lib"),
        ] {
            let (_, found) = source(folder.path().join(arg).as_os_str(), Area::Work).unwrap();
            assert_eq!(found, name, "{arg}");
        }
    }

    #[test]
    fn a_name_that_is_not_utf8_needs_another() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(path_of(b"caf\xe9"));
        fs::write(&path, "").unwrap();
        let mut arg = path.clone().into_os_string();
        assert!(source(&arg, Area::Work).unwrap_err().message.contains("not UTF-8"));
        arg.push(":cafe");
        assert_eq!(source(&arg, Area::Work).unwrap(), (path, "cafe".into()));
    }

    #[test]
    fn a_target_splits_at_its_first_bare_colon() {
        let read = |arg| target(OsStr::new(arg)).map(|found| (found.name, found.destination));
        assert_eq!(read("./out/"), Ok(("out".into(), None)));
        assert_eq!(read(r"a\:b:c:d"), Ok(("a:b".into(), Some("c:d".into()))));
        assert!(read("a:").unwrap_err().message.contains("give a destination"));
    }
}
