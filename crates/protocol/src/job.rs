//! A job as a client asks for it.

mod check;

use std::collections::BTreeMap;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::json::object_or_empty_list;
use crate::text::{excerpt, quoted};
use crate::{FolderSource, LimitSet, MountSpec, Refusal, RefusalCode, VERSION, WORKSPACE_PATH};

/// The payload of a `J` frame.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Job {
    pub v: u32,
    pub argv: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    /// The least that it gets. Its profile or the daemon's config may ask for more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub boundary: Boundary,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: LimitSet,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "environment")]
    pub env: BTreeMap<String, String>,
    /// The modules that the program imports before it does anything else, in order. A warm runtime
    /// may have imported them already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imports: Vec<String>,
    /// Their bytes follow in `F` frames. A later one replaces an earlier one of the same name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileSpec>,
    /// Files and folders of `/work` to send back; `.` is all of it, and `/workspace` all of a copied
    /// workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collect: Vec<String>,
    /// `I` frames follow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin: bool,
    /// The input is a seekable file of this many bytes, which follow those of `files`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin_size: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin_end: InputEnd,
    /// The input of `stdin_size` comes through a pipe, a piece each time that the job waits for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub typed_input: Option<TypedInput>,
    /// The job's three streams are one terminal of its own, and all output arrives as stdout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_output_limit: OutputPolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deny: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// A writable folder at `/workspace`, where the job then starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<FolderSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mounts: Vec<MountSpec>,
    /// Waiting jobs of one caller take turns by this key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue_key: Option<String>,
    /// Higher goes first, among the caller's own waiting jobs of the same `queue_key`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    /// Two jobs of one caller that give the same name share a slot, and each reads the other's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pair: Option<String>,
    /// Asks for an `S` frame when the job leaves the queue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub announce_start: bool,
    /// Asks for a `Z` frame whenever a job with `tty` gives up its slot, or regains one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub announce_idle: bool,
    /// A job with `tty` never goes idle, so the limits on idle terminals can't refuse it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_slot: bool,
}

/// What stands between a job and the host's kernel, the weaker first.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Boundary {
    #[default]
    Jail,
    /// gVisor's kernel, inside a jail.
    Gvisor,
}

impl std::str::FromStr for Boundary {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Jail, Self::Gvisor].into_iter();
        all.find(|it| it.name().eq_ignore_ascii_case(name))
            .ok_or("a boundary is \"jail\" or \"gvisor\"")
    }
}

impl Boundary {
    /// What gVisor's own processes get on top of a job's memory limit.
    pub const GVISOR_MEMORY: u64 = 24 << 20;

    /// Its name in JSON and TOML.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jail => "jail",
            Self::Gvisor => "gvisor",
        }
    }
}

/// The payload of a `Z` frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Idle {
    pub idle: bool,
}

/// The payload of a client's `A` frame: files for the `/work` of a running job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Update {
    /// Their bytes follow in `F` frames.
    pub files: Vec<FileSpec>,
}

impl Update {
    /// These keep short the time for which a jail's init does nothing else.
    pub const MAX_FILES: usize = 1000;
    pub const MAX_BYTES: u64 = 64 << 20;

    /// Reads the payload, which is yet to be checked.
    pub fn parse(payload: &[u8]) -> Result<Self, Refusal> {
        serde_json::from_slice(payload).map_err(|error| {
            let cause = excerpt(&error.to_string(), 200);
            let hint = r#"send {"files": [{"name": "main.py", "size": 12}]}"#;
            Refusal::new(
                RefusalCode::Malformed,
                format!("an A frame is not valid ({cause}): {hint}"),
            )
        })
    }

    /// How many bytes follow in `F` frames.
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).fold(0, u64::saturating_add)
    }
}

/// One file or folder that a job starts with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSpec {
    pub name: String,
    #[serde(default)]
    pub size: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub executable: bool,
    /// Seconds since 1970.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mtime: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: bool,
    /// It goes into `/program`, which is read-only and always executable, and not into `/work`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub program: bool,
    /// It goes into the copied folder at this path, and not into `/work`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub into: Option<String>,
    /// It is a symbolic link to this. In `/work`, a link must lead into one of the job's mounts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: Option<String>,
}

/// What a read past the end of the input does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputEnd {
    #[default]
    Eof,
    Stop,
}

/// How an input is handed over as a person would type it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TypedInput {
    pub unit: TypedUnit,
    /// Written to the job's stdout before each piece, and before the input's end.
    pub sign: String,
}

impl TypedInput {
    /// The longest `sign`, in bytes.
    pub const MAX_SIGN: usize = 16;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TypedUnit {
    Line,
    Word,
}

impl TypedUnit {
    /// Whether a piece ends between these two bytes. A word takes the rest of its line's spacing along.
    pub fn splits(self, before: u8, after: u8) -> bool {
        before == b'\n'
            || self == Self::Word && before.is_ascii_whitespace() && !after.is_ascii_whitespace()
    }
}

/// What happens to a job that writes past the output cap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputPolicy {
    #[default]
    Discard,
    Kill,
}

/// The network that a job can reach.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// `Loopback` where the job has the capability `network`, and otherwise `None`.
    #[default]
    #[serde(skip)]
    Unstated,
    None,
    Loopback,
    Bridge,
}

/// The payload of a `T` frame: the size of a job's terminal, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

impl Default for WindowSize {
    fn default() -> Self {
        Self { rows: 24, columns: 80 }
    }
}

impl WindowSize {
    pub fn parse(payload: &[u8]) -> Result<Self, Refusal> {
        serde_json::from_slice(payload).map_err(|error| {
            let cause = excerpt(&error.to_string(), 200);
            let hint = r#"send {"rows": 24, "columns": 80}, with numbers up to 65535"#;
            Refusal::new(
                RefusalCode::Malformed,
                format!("a T frame is not valid ({cause}): {hint}"),
            )
        })
    }
}

impl FileSpec {
    pub fn file(name: impl Into<String>, size: u64) -> Self {
        let name = name.into();
        Self {
            name,
            size,
            executable: false,
            mtime: None,
            folder: false,
            program: false,
            into: None,
            link: None,
        }
    }

    pub fn folder(name: impl Into<String>) -> Self {
        Self { folder: true, ..Self::file(name, 0) }
    }
}

impl Job {
    /// The most entries in `files`, in `collect`, and in what is collected.
    pub const MAX_FILES: usize = 10_000;
    /// The longest argument or `KEY=VALUE`, in bytes. It is the kernel's limit.
    pub const MAX_ARGUMENT: usize = 128 * 1024 - 1;
    /// The longest `queue_key`, in bytes.
    pub const MAX_QUEUE_KEY: usize = 256;
    /// The most names in `imports`.
    pub const MAX_IMPORTS: usize = 256;
    /// The most names in `allow`, and in `deny`.
    pub const MAX_CAPABILITIES: usize = 64;

    /// A job that runs `argv` with every default.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            v: VERSION,
            argv: argv.into_iter().map(Into::into).collect(),
            profile: None,
            boundary: Boundary::Jail,
            limits: LimitSet::default(),
            env: BTreeMap::new(),
            imports: Vec::new(),
            files: Vec::new(),
            collect: Vec::new(),
            stdin: false,
            stdin_size: None,
            stdin_end: InputEnd::Eof,
            typed_input: None,
            tty: false,
            on_output_limit: OutputPolicy::Discard,
            deny: Vec::new(),
            allow: Vec::new(),
            network: Network::Unstated,
            image: None,
            workspace: None,
            mounts: Vec::new(),
            queue_key: None,
            priority: 0,
            pair: None,
            announce_start: false,
            announce_idle: false,
            keep_slot: false,
        }
    }

    /// Reads and checks the payload of a `J` frame.
    pub fn parse(payload: &[u8]) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        let job: Self = from_json(payload)
            .map_err(|error| {
                // A newer client's keys are unknown here; its version is the real cause.
                match serde_json::from_slice::<Versioned>(payload) {
                    Ok(Versioned { v }) if v != VERSION => wrong_version(v),
                    _ => format!("the job is not valid: {}", excerpt(&error, 600)),
                }
            })
            .map_err(|message| Refusal::new(RefusalCode::Malformed, message))?;
        job.check()?;
        Ok(job)
    }

    /// How many bytes follow in `F` frames.
    pub fn upload_size(&self) -> u64 {
        self.files.iter().map(|file| file.size).chain(self.stdin_size).fold(0, u64::saturating_add)
    }

    /// The workspace and then the mounts: where each is in the jail, and how it gets there.
    pub fn folders(&self) -> impl Iterator<Item = (&str, FolderSource)> {
        let mounts = self.mounts.iter().map(|mount| (mount.path.as_str(), mount.source));
        self.workspace.map(|source| (WORKSPACE_PATH, source)).into_iter().chain(mounts)
    }
}

/// Parses one JSON object, with the path of the offending key in any error.
fn from_json<T: DeserializeOwned>(payload: &[u8]) -> Result<T, String> {
    // serde would take a list for a struct, field by field.
    if !payload.trim_ascii_start().starts_with(b"{") {
        return Err("it must be a JSON object, such as {\"v\": 1, \"argv\": [\"true\"]}".into());
    }
    let mut json = serde_json::Deserializer::from_slice(payload);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| error.to_string())?;
    json.end().map_err(|error| error.to_string())?;
    Ok(value)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn environment<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let variable = |(key, value): (String, Value)| match value {
        Value::String(text) => Ok((key, text)),
        _ => Err(de::Error::custom(format!("the value of {} must be a string", quoted(&key)))),
    };
    object_or_empty_list(deserializer)?.into_iter().map(variable).collect()
}

fn wrong_version(v: u32) -> String {
    format!(
        "this daemon speaks protocol version {VERSION}, not {v}: send \"v\": {VERSION}, or upgrade jaild"
    )
}
