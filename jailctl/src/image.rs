//! `jailctl image`: the store of root file systems that jobs can run in.

mod digest;
mod import;
mod seal;
mod stage;
mod store;
mod unpack;

use std::path::{Path, PathBuf};

use jaild_protocol::Refusal;
use jaild_protocol::client::{Channel, quoted_path};
use jaild_protocol::image::check_name;
use jaild_protocol::units::format_size;
use serde_json::json;

use crate::console::Console;
use crate::report::Report;
use store::Store;

const MAX_ENTRIES: u64 = 2_000_000;
const MAX_DEPTH: usize = 128;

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
        #[command(flatten)]
        choices: unpack::Choices,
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
    Unpack { order: String },
}

/// The store has names in lower case, so that two spellings are never two images.
fn parse_name(name: &str) -> Result<String, String> {
    check_name(name).map(|()| name.to_ascii_lowercase())
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    let json = matches!(options.action, Action::List { json: true });
    let mut report = Report::new(Console::new(None), json);
    let mut store = || Store::find(socket, &mut report.console);
    let result = match &options.action {
        Action::Unpack { order } => return unpack::main(order),
        Action::Import { name, path, choices } => {
            store().and_then(|store| import::run(&store, name, path, choices, &mut report.console))
        }
        Action::List { .. } => store().and_then(|store| list(&store, &mut report)),
        Action::Remove { name } => {
            store().and_then(|store| remove(&store, name, &mut report.console))
        }
    };
    report.finish(result.map(|()| 0))
}

fn list(store: &Store, report: &mut Report) -> Result<(), Refusal> {
    if store.check_administrator().is_ok() {
        stage::sweep(store)?;
    }
    let images = store.images()?;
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
    images.iter().try_for_each(|image| match &image.about {
        Some(about) => row(&image.name, &format_size(about.size), &about.entries.to_string()),
        None => row(&image.name, "?", "?"),
    })
}

fn remove(store: &Store, name: &str, console: &mut Console) -> Result<(), Refusal> {
    store.check_administrator()?;
    stage::sweep(store)?;
    let image = store.folder_of(name)?;
    let stage = stage::Stage::new(store)?;
    let withdrawn = stage.withdraw(&image);
    stage.close(console)?;
    withdrawn?;
    console.line(Channel::Stdout, &format!("Removed {name}."))
}
