//! Where the images are, and who may change them.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{env, fs};

use jaild_protocol::client::{Connection, Engine, file_refusal, quoted_path};
use jaild_protocol::image::{DEFAULT_FOLDER, FOLDER_VARIABLE, check_name};
use jaild_protocol::{DEFAULT_SOCKET, Refusal};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

/// Shows the administrator a note that is not an error.
pub type Notify<'a> = &'a mut dyn FnMut(&str) -> Result<(), Refusal>;

/// The file in an image that holds its [`ImageInfo`].
pub const INFO_FILE: &str = "about.json";

#[derive(Default, Serialize, Deserialize)]
pub struct ImageInfo {
    pub size: u64,
    pub entries: u64,
    /// In seconds since 1970.
    pub imported: u64,
}

#[derive(Serialize)]
pub struct ListedImage {
    pub name: String,
    /// An image that was put there by hand has none.
    #[serde(flatten)]
    pub info: Option<ImageInfo>,
}

pub struct Store {
    pub path: PathBuf,
}

impl Store {
    /// The daemon's store, or the one that a private engine would use.
    pub fn find(named: Option<&Path>, notify: Notify) -> Result<Self, Refusal> {
        let variable = env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty());
        let default = variable.map_or(DEFAULT_FOLDER.into(), PathBuf::from);
        let path = match Engine::selected_socket(named) {
            None => default,
            Some(socket) => match Connection::connect(&socket) {
                Ok(_) => ask_daemon(&socket)?,
                Err(_) if named.is_none() && socket == Path::new(DEFAULT_SOCKET) => {
                    let store = quoted_path(&default);
                    notify(&format!("jaild can't be asked for its store, so this is {store}"))?;
                    default
                }
                Err(refusal) => return Err(refusal),
            },
        };
        if !path.is_absolute() {
            let path = quoted_path(&path);
            return Err(Refusal::request(format!("the store {path} needs an absolute path")));
        }
        Ok(Self { path })
    }

    /// The administrator is root, or the user whose own store this is.
    pub(crate) fn check_administrator(&self) -> Result<(), Refusal> {
        let me = geteuid().as_raw();
        let nearest = self.path.ancestors().find_map(|folder| fs::canonicalize(folder).ok());
        for folder in nearest.iter().flat_map(|nearest| nearest.ancestors()) {
            let found = fs::metadata(folder).map_err(|error| self.refusal("examine", error))?;
            if me != 0 && found.uid() != me && Some(folder) == nearest.as_deref() {
                return Err(Refusal::request(format!(
                    "only the administrator can change the images in {}: use sudo",
                    quoted_path(&self.path)
                )));
            }
            let is_sticky = found.mode() & 0o1000 != 0 && folder != self.path;
            if ![0, me].contains(&found.uid()) || (found.mode() & 0o022 != 0 && !is_sticky) {
                return Err(Refusal::host(format!(
                    "another user could change the images, through {}: make it yours, with mode 755",
                    quoted_path(folder)
                )));
            }
        }
        Ok(())
    }

    /// Every name in the store, including hidden ones.
    pub(crate) fn names(&self) -> Result<Vec<String>, Refusal> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>),
        };
        let entries = entries.map_err(|error| self.refusal("list", error))?;
        let mut names = Vec::from_iter(entries.iter().flat_map(|it| it.file_name().into_string()));
        names.sort();
        Ok(names)
    }

    pub(crate) fn images(&self) -> Result<Vec<ListedImage>, Refusal> {
        let names = self.names()?.into_iter().filter(|name| check_name(name).is_ok());
        let info = |name: &str| {
            serde_json::from_slice(&fs::read(self.path.join(name).join(INFO_FILE)).ok()?).ok()
        };
        Ok(names.map(|name| ListedImage { info: info(&name), name }).collect())
    }

    pub(crate) fn folder_of(&self, name: &str) -> Result<PathBuf, Refusal> {
        let found = self.names()?.into_iter().find(|known| known.eq_ignore_ascii_case(name));
        found.map(|name| self.path.join(name)).ok_or_else(|| {
            Refusal::request(format!("there is no image '{name}': see `jailctl image list`"))
        })
    }

    pub(crate) fn refusal(&self, verb: &str, error: impl Into<std::io::Error>) -> Refusal {
        file_refusal(&format!("{verb} the store {}", quoted_path(&self.path)), error)
    }
}

/// Asks a daemon for its store. Its uid is checked first: anyone can listen on a socket, and must
/// not get to choose where root writes and deletes.
fn ask_daemon(socket: &Path) -> Result<PathBuf, Refusal> {
    let name = quoted_path(socket);
    let lost = |error| file_refusal(&format!("ask jaild at {name}"), error);
    let stream = UnixStream::connect(socket).map_err(lost)?;
    let owner = socket_peercred(&stream).map_err(|errno| lost(errno.into()))?.uid;
    if !owner.is_root() && owner != geteuid() {
        return Err(Refusal::request(format!(
            "the daemon at {name} runs as uid {0}, so its store is not trusted: run this as uid {0}",
            owner.as_raw()
        )));
    }
    let store = Connection::from(stream).status()?.image_dir;
    store.map(PathBuf::from).ok_or_else(|| {
        Refusal::host(format!("the daemon at {name} knows no images: upgrade it, and restart it"))
    })
}
