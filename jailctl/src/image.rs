//! `jailctl image`: the store of root file systems that jobs can run in.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use jaild_oci::{ImportOptions, Store};
use jaild_protocol::Refusal;
use jaild_protocol::client::{Cancel, Channel, quoted_path};
use jaild_protocol::image::check_name;
use jaild_protocol::units::{format_size, parse_size};
use serde_json::json;

use crate::report::{Report, reporting};
use crate::signals::cancel_on_signals;

const EXAMPLES: &str = "\
Examples:
  docker save python:3.12-slim | sudo jailctl image import python:3.12 -
  sudo jailctl image import cs101 rootfs.tar.gz
  jailctl image list
  jailctl run --image cs101 -- gcc --version";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add an image, or replace the one of that name
    Import {
        /// What --image will call it
        #[arg(value_parser = parse_name)]
        name: String,
        /// An OCI layout, a `docker save` archive, or a root file system; a tar, a folder, or - for stdin
        path: PathBuf,
        /// The most that the files of all its layers may come to
        #[arg(long, value_name = "SIZE", default_value = "16G", value_parser = parse_size)]
        max_size: u64,
        /// Which image to take, where the archive holds several
        #[arg(long)]
        tag: Option<String>,
        /// From a folder, also take what only its owner or group may read. Every job can then read it
        #[arg(long)]
        include_private: bool,
    },
    /// List the images
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove an image. Jobs that are running in it go on
    Remove {
        /// The image's name
        #[arg(value_parser = parse_name)]
        name: String,
    },
    /// The confined half of import
    #[command(hide = true)]
    Unpack { request: String },
}

/// The store has names in lower case, so that two spellings are never two images.
fn parse_name(name: &str) -> Result<String, String> {
    check_name(name).map(|()| name.to_ascii_lowercase())
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    let json = matches!(options.action, Action::List { json: true });
    reporting(json, |report| run(socket, &options.action, report))
}

fn run(socket: Option<&Path>, action: &Action, report: &mut Report) -> Result<u8, Refusal> {
    let notify = &mut |note: &str| report.console.note(note);
    let summary = match *action {
        Action::Unpack { ref request } => return Ok(jaild_oci::unpacker_main(request)),
        Action::List { .. } => return list(&Store::find(socket, notify)?, report).map(|()| 0),
        Action::Import { ref name, ref path, max_size, ref tag, include_private } => {
            let store = Store::find(socket, notify)?;
            let options = ImportOptions { max_size, tag: tag.clone(), include_private };
            let mut unpacker = Command::new("/proc/self/exe");
            unpacker.arg0("jailctl").args(["image", "unpack"]);
            let (source, cancel) = (jaild_oci::open_source(&store, path)?, Cancel::new()?);
            cancel_on_signals(&cancel)?;
            let info = jaild_oci::import(&store, name, source, options, unpacker, &cancel, notify)?;
            format!("Imported {name}: {} in {} entries.", format_size(info.size), info.entries)
        }
        Action::Remove { ref name } => {
            jaild_oci::remove(&Store::find(socket, notify)?, name, notify)?;
            format!("Removed {name}.")
        }
    };
    report.console.line(Channel::Stdout, &summary).map(|()| 0)
}

fn list(store: &Store, report: &mut Report) -> Result<(), Refusal> {
    let images = jaild_oci::list(store)?;
    if report.json {
        return report
            .print_json(&json!({"store": store.path.to_string_lossy(), "images": images}));
    }
    let Some(width) = images.iter().map(|image| image.name.len().max(4)).max() else {
        let store = quoted_path(&store.path);
        let advice =
            format!("No images in {store}. Add one with `jailctl image import NAME PATH`.");
        return report.console.line(Channel::Stdout, &advice);
    };
    let mut row = |name: &str, size: &str, entries: &str| {
        report.console.line(Channel::Stdout, &format!("{name:<width$}  {size:>10}  {entries:>8}"))
    };
    row("NAME", "SIZE", "ENTRIES")?;
    images.iter().try_for_each(|image| match &image.info {
        Some(info) => row(&image.name, &format_size(info.size), &info.entries.to_string()),
        None => row(&image.name, "?", "?"),
    })
}
