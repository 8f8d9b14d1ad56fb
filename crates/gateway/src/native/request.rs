//! The body of `POST /v1/runs`, as it is written.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jaild_protocol::client::Files;
use jaild_protocol::{FileSpec, InputEnd, LimitSet, Network, OutputPolicy, Refusal, WindowSize};
use jaild_toolchain::SourceFile;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::json::{Object, present, whole};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunBody {
    #[serde(deserialize_with = "present")]
    pub argv: Option<Vec<String>>,
    #[serde(deserialize_with = "present")]
    pub sources: Option<Vec<Object<Source>>>,
    #[serde(deserialize_with = "present")]
    pub language: Option<String>,
    #[serde(deserialize_with = "present")]
    pub args: Option<Vec<String>>,
    #[serde(deserialize_with = "present")]
    pub compile_flags: Option<Vec<String>>,
    #[serde(deserialize_with = "present")]
    pub compile_limits: Option<LimitSet>,
    #[serde(deserialize_with = "present")]
    pub forbid_imports: Option<Vec<String>>,
    pub files: Vec<Object<File>>,
    pub collect: Vec<String>,
    pub stdin: Stdin,
    #[serde(deserialize_with = "present")]
    pub inputs: Option<Vec<Object<Case>>>,
    pub stdin_end: InputEnd,
    pub tty: bool,
    #[serde(deserialize_with = "window_size")]
    pub window_size: Option<WindowSize>,
    pub limits: LimitSet,
    pub on_output_limit: OutputPolicy,
    pub env: Object<BTreeMap<String, String>>,
    pub profile: Option<String>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub network: Network,
    pub image: Option<String>,
    #[serde(deserialize_with = "whole")]
    pub priority: i32,
    #[serde(rename = "workspace", alias = "mounts", deserialize_with = "no_folders")]
    _folders: (),
    #[serde(rename = "queue_key", deserialize_with = "no_queue_key")]
    _queue_key: (),
}

/// One of `inputs`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    #[serde(deserialize_with = "present")]
    pub stdin: Option<Stdin>,
    pub args: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    name: String,
    #[serde(default, deserialize_with = "present")]
    text: Option<String>,
    #[serde(default, deserialize_with = "present")]
    base64: Option<Base64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    name: String,
    #[serde(default, deserialize_with = "present")]
    text: Option<String>,
    #[serde(default, deserialize_with = "present")]
    base64: Option<Base64>,
    #[serde(default)]
    folder: bool,
    #[serde(default)]
    executable: bool,
    #[serde(default)]
    program: bool,
    mtime: Option<f64>,
}

/// A string, or an object with `text` or `base64`.
#[derive(Default)]
pub struct Stdin(pub Vec<u8>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    #[serde(default, deserialize_with = "present")]
    text: Option<String>,
    #[serde(default, deserialize_with = "present")]
    base64: Option<Base64>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Base64(Vec<u8>);

impl Source {
    pub fn read(self) -> Result<SourceFile, String> {
        let Self { name, text, base64 } = self;
        Ok(SourceFile::new(name, Content { text, base64 }.into_bytes()?))
    }
}

impl File {
    pub fn read(self) -> Result<(FileSpec, Arc<[u8]>), String> {
        let Self { name, text, base64, folder, executable, program, mtime } = self;
        let bytes = match (folder, text, base64) {
            (true, None, None) => Vec::new(),
            (true, ..) => return Err("a folder has no content: leave out text and base64".into()),
            (false, text, base64) => Content { text, base64 }.into_bytes()?,
        };
        let mut spec = FileSpec::file(name, 0);
        (spec.folder, spec.executable) = (folder, executable);
        (spec.program, spec.mtime) = (program, mtime);
        Ok((spec, bytes.into()))
    }
}

/// Reads each item of the list at `key`. An error starts with the item's path.
pub fn read_each<T, U>(
    key: &str,
    items: Vec<Object<T>>,
    read: fn(T) -> Result<U, String>,
) -> Result<Vec<U>, String> {
    let read = |(at, Object(item))| read(item).map_err(|why| format!("{key}[{at}]: {why}"));
    items.into_iter().enumerate().map(read).collect()
}

pub fn tree(entries: Vec<(FileSpec, Arc<[u8]>)>) -> Result<Files, Refusal> {
    let mut files = Files::default();
    entries.into_iter().try_for_each(|(spec, bytes)| files.add(spec, bytes))?;
    Ok(files)
}

impl Content {
    fn into_bytes(self) -> Result<Vec<u8>, &'static str> {
        match (self.text, self.base64) {
            (Some(text), None) => Ok(text.into()),
            (None, Some(Base64(bytes))) => Ok(bytes),
            (None, None) => Err("it has no content: give text or base64"),
            (Some(_), Some(_)) => Err("it has both text and base64: keep one"),
        }
    }
}

impl TryFrom<String> for Base64 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut text = text.into_bytes();
        // base64(1) and MIME encoders break lines.
        text.retain(|byte| !matches!(byte, b'\r' | b'\n'));
        let bytes = BASE64.decode(text);
        bytes.map(Self).map_err(|_| "this is not base64: use A-Z a-z 0-9 + /, padded with =")
    }
}

impl<'de> Deserialize<'de> for Stdin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StdinVisitor).map(Self)
    }
}

struct StdinVisitor;

impl<'de> Visitor<'de> for StdinVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, or an object with text or base64")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<u8>, A::Error> {
        let content = Content::deserialize(MapAccessDeserializer::new(map))?;
        content.into_bytes().map_err(de::Error::custom)
    }
}

fn window_size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<WindowSize>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        #[serde(deserialize_with = "whole")]
        rows: i32,
        #[serde(deserialize_with = "whole")]
        columns: i32,
    }
    let Object(Written { rows, columns }) = Object::deserialize(from)?;
    let within = |count| {
        u16::try_from(count).map_err(|_| de::Error::custom("give rows and columns from 0 to 65535"))
    };
    Ok(Some(WindowSize { rows: within(rows)?, columns: within(columns)? }))
}

fn no_folders<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom(
        "the gateway shares no folder of its host: send `files`, and fetch results with `collect`",
    ))
}

fn no_queue_key<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom("each key has one queue: leave this out, and order jobs by `priority`"))
}
