//! `jailctl key`: the keys that the gateway's callers must show.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use jaild_gateway::keys::{self, Key, KeyFile};
use jaild_protocol::client::{Channel, Draft, file_refusal, local_groups, quoted_path};
use jaild_protocol::text::decode_file;
use jaild_protocol::units::{format_size, parse_count, parse_size};
use jaild_protocol::{Boundary, Refusal};
use rustix::fs::{FlockOperation, flock};
use serde_json::json;

use crate::console::Console;
use crate::report::{Report, reporting};

const MAX_KEY: usize = 256;
/// A shorter key could be guessed, or found from its hash.
const SAFE_LENGTH: usize = 16;
const RELOAD: &str = "a running gateway notices on SIGHUP: `systemctl reload jaild-gateway`";

const EXAMPLES: &str = "\
Examples:
  sudo jailctl key add moodle
  sudo jailctl key add cs101 --runs-per-hour 5000 --stdin < jobe-key.txt
  sudo jailctl key list
  sudo jailctl key remove cs101";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The file of keys
    #[arg(long, global = true, value_name = "FILE", default_value = keys::DEFAULT_FILE)]
    keys: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key, and print it. Only its hash is kept
    Add(Addition),
    /// List the keys' names and limits
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a key
    Remove {
        /// The key's name
        name: String,
    },
}

#[derive(clap::Args)]
struct Addition {
    /// Whose key it is, such as a site or a course
    #[arg(value_parser = keys::parse_name)]
    name: String,
    /// How many runs it may ask for in an hour; 0 for no limit
    #[arg(long, value_name = "N", default_value = "0", value_parser = parse_count)]
    runs_per_hour: u64,
    /// The most that its cache of files may hold [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    cache_size: Option<u64>,
    /// With gvisor, all of its jobs run on gVisor
    #[arg(long, value_name = "NAME", default_value = "jail")]
    boundary: Boundary,
    /// Read a key that is already in use from stdin, in place of making one
    #[arg(long)]
    stdin: bool,
}

pub fn main(options: &Options) -> u8 {
    let is_json = matches!(options.action, Action::List { json: true });
    reporting(is_json, |report| {
        let path = &options.keys;
        let done = match &options.action {
            Action::Add(addition) => add(path, addition, &mut report.console),
            Action::List { .. } => list(path, report),
            Action::Remove { name } => edit(path, |path| KeyFile::read(path)?.without(name))
                .and_then(|()| report.console.note(&format!("removed the key; {RELOAD}"))),
        };
        done.map(|()| 0)
    })
}

fn add(path: &Path, addition: &Addition, console: &mut Console) -> Result<(), Refusal> {
    let secret = if addition.stdin { read_key()? } else { keys::generate()? };
    let cache_size = addition.cache_size.unwrap_or(keys::DEFAULT_CACHE_SIZE);
    let mut key = Key::new(&addition.name, secret.as_bytes(), addition.runs_per_hour, cache_size);
    key.boundary = addition.boundary;
    edit(path, |path| {
        let is_new = path.try_exists().is_ok_and(|exists| !exists);
        if is_new { KeyFile::default() } else { KeyFile::read(path)? }.with(&key)
    })?;
    if !addition.stdin {
        console.line(Channel::Stdout, &secret)?;
    } else if secret.len() < SAFE_LENGTH {
        console.note("warning: so short a key can be guessed: make a new one when you can")?;
    }
    let (name, path) = (&key.name, quoted_path(path));
    console.note(&format!("added '{name}' to {path}, which keeps only its hash; {RELOAD}"))
}

fn read_key() -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().take(4 * MAX_KEY as u64);
    input.read_to_end(&mut bytes).map_err(|error| file_refusal("read the key", error))?;
    let key = decode_file(&bytes).trim().to_owned();
    let fits_header = key.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    (fits_header && (1..=MAX_KEY).contains(&key.len())).then_some(key).ok_or_else(|| {
        Refusal::request(format!(
            "stdin holds no key: give one line of 1 to {MAX_KEY} ASCII characters"
        ))
    })
}

fn list(path: &Path, report: &mut Report) -> Result<(), Refusal> {
    let file = KeyFile::read(path)?;
    if report.json {
        let describe = |Key { name, runs_per_hour, cache_size, boundary, .. }: &Key| {
            json!({
                "name": name,
                "runs_per_hour": runs_per_hour,
                "cache_size": cache_size,
                "boundary": boundary,
            })
        };
        return report.print_json(&json!({"keys": file.keys().map(describe).collect::<Vec<_>>()}));
    }
    if file.keys().next().is_none() {
        return report.console.note("there are no keys: make one with `jailctl key add NAME`");
    }
    let rows = file.keys().map(|Key { name, runs_per_hour, cache_size, boundary, .. }| {
        let rate = match runs_per_hour {
            0 => "no limit on runs".into(),
            runs => format!("{runs} runs an hour"),
        };
        let kernel = if *boundary == Boundary::Gvisor { ", on gVisor" } else { "" };
        [name.clone(), format!("{rate}, a cache of {}{kernel}", format_size(*cache_size))]
    });
    report.print_table(&Vec::from_iter(rows))
}

/// Replaces the file in one step. A lock on its folder keeps two edits from losing one.
fn edit(
    named: &Path,
    change: impl FnOnce(&Path) -> Result<KeyFile, Refusal>,
) -> Result<(), Refusal> {
    let action = format!("write the keys file {}", quoted_path(named));
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied => Refusal::request(format!(
            "can't {action}: {error}: use sudo, or name your own with --keys"
        )),
        _ => file_refusal(&action, error),
    };
    let path = fs::canonicalize(named).or_else(|_| std::path::absolute(named)).map_err(failed)?;
    let folder = path.parent().unwrap_or(&path);
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(failed)?;
    flock(&lock, FlockOperation::LockExclusive).map_err(|errno| failed(errno.into()))?;
    let changed = change(&path)?;
    replace(&path, changed.text()).and_then(|()| lock.sync_all()).map_err(failed)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let (owner, group, mode) = match fs::metadata(path) {
        Ok(old) => (Some(old.uid()), Some(old.gid()), old.mode()),
        Err(_) => (None, gateway_group()?, 0o640),
    };
    let draft = Draft::beside(path, None)?;
    // `Draft` tolerates a failed chown, but then the gateway could not read its keys.
    fchown(draft.file(), owner, group)?;
    draft.file().set_permissions(Permissions::from_mode(mode))?;
    draft.file().write_all(text.as_bytes())?;
    draft.file().sync_all()?;
    draft.commit()
}

/// The service reads root's file as a member of the group that may use the daemon.
fn gateway_group() -> io::Result<Option<u32>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    Ok(local_groups()?.into_iter().find(|(name, _)| name == "jaild").map(|(_, id)| id))
}
