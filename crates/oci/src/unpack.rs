//! The unpacker: a confined process that reads the source on its stdin and fills its working folder.
//!
//! Every source is first rewritten as clean tars, within the limits. umoci then stacks an image's
//! layers and applies their whiteouts; the `tar` crate unpacks a plain root.

mod clean;
mod confine;
mod layers;
mod manifest;
mod source;
mod stream;

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Error, Write};
use std::os::fd::AsFd;
use std::path::Path;

use clean::Cleaner;
use jaild_protocol::EXIT_REFUSED;
use jaild_protocol::image::{ENVIRONMENT, ROOT};
use manifest::Image;
use source::Source;

use crate::options::UnpackRequest;
use crate::staging::IMAGE;

/// Notes go to stdout, and the reason for a failure to stderr.
pub fn unpacker_main(request: &str) -> u8 {
    let Err(error) = unpack(request) else { return 0 };
    // The `tar` crate keeps the reason in the last of a chain of errors.
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    eprintln!("{}", Vec::from_iter(chain.map(ToString::to_string)).join(": "));
    EXIT_REFUSED
}

fn unpack(request: &str) -> io::Result<()> {
    let UnpackRequest { parent_pid, options } = serde_json::from_str(request)?;
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    confine::enter(&input, parent_pid)
        .map_err(|error| Error::other(format!("the unpacker can't be confined: {error}")))?;
    let source = Source::open(input, options.max_size)?;
    let image = Image::find(&source, options.tag.as_deref())?;
    let folder = Path::new(IMAGE);
    fs::create_dir(folder)?;
    let environment = image.as_ref().map_or(Ok(Vec::new()), Image::environment)?;
    fs::write(folder.join(ENVIRONMENT), environment)?;
    let mut cleaner = Cleaner::new(&options, image.is_some());
    if let Some(image) = image {
        layers::rewrite(&source, &image, &mut cleaner)?;
        source.close()?;
        cleaner.print_notes()?;
        return Err(layers::exec_umoci(&folder.join(ROOT)));
    }
    let mut clean = tar::Builder::new(BufWriter::new(File::create_new("root.tar")?));
    source.copy_root(&mut cleaner, &mut clean)?;
    clean.into_inner()?.flush()?;
    source.close()?;
    cleaner.print_notes()?;
    tar::Archive::new(BufReader::new(File::open("root.tar")?)).unpack(folder.join(ROOT))?;
    fs::remove_file("root.tar")
}
