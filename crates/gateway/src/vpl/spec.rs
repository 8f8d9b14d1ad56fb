//! What a `request` asks for, and the files of an `update`.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jaild_protocol::client::Files;
use jaild_protocol::text::quoted;
use jaild_protocol::units::MIB;
use jaild_protocol::{FileSpec, Refusal};
use serde_json::Value;

use super::rpc::Params;

const MAX_NAME: usize = 256;
const MAX_PART: usize = 128;

pub type Contents = BTreeMap<String, Arc<[u8]>>;

pub struct Spec {
    pub contents: Contents,
    pub files: Files,
    /// The teacher's files, which the second phase must not have.
    pub hidden: Vec<String>,
    /// The script of the first phase.
    pub script: String,
    pub settings: Settings,
}

/// What the second phase still needs.
#[derive(Clone)]
pub struct Settings {
    pub is_interactive: bool,
    pub locale: String,
    pub seconds: u64,
    pub memory: u64,
    pub file_size: u64,
    pub processes: u64,
}

impl Spec {
    pub fn parse(mut params: Params) -> Result<Self, Refusal> {
        let contents = contents(&mut params)?;
        let script = text(&params, "execute")?.to_owned();
        if !contents.contains_key(&script) {
            let message = format!("`execute` names {}, which is not in `files`", quoted(&script));
            return Err(Refusal::request(message));
        }
        let limit = |name, unstated| {
            Ok(Some(number(&params, name)?).filter(|&it| it > 0).unwrap_or(unstated))
        };
        let limit: &dyn Fn(&'static str, u64) -> Result<u64, Refusal> = &limit;
        let locale =
            text(&params, "lang").ok().filter(|name| name.len() < 64 && !name.contains('\0'));
        let settings = Settings {
            is_interactive: number(&params, "interactive")? != 0,
            locale: locale.unwrap_or("C.UTF-8").into(),
            seconds: limit("maxtime", 1800)?,
            memory: limit("maxmemory", 2000 * MIB)?,
            file_size: limit("maxfilesize", 64 * MIB)?,
            processes: limit("maxprocesses", 500)?,
        };
        let hidden = map(&mut params, "filestodelete")?.into_iter().map(|(name, _)| name);
        let hidden = hidden.filter(|name| check_name(name).is_ok()).collect();
        Ok(Self { files: files(&contents, &script)?, contents, hidden, script, settings })
    }
}

/// The decoded `files`.
pub fn contents(params: &mut Params) -> Result<Contents, Refusal> {
    let encodings = map(params, "fileencoding")?;
    let decode = |(name, content): (String, Value)| {
        let wrong = |why| Refusal::request(format!("the file {} is not {why}", quoted(&name)));
        let Value::String(content) = content else { return Err(wrong("a string")) };
        let (name, mut bytes) = if number(&encodings, &name)? == 1 {
            let bytes = BASE64_STANDARD.decode(content.split_whitespace().collect::<String>());
            (name.strip_suffix(".b64").unwrap_or(&name), bytes.map_err(|_| wrong("base64"))?)
        } else {
            (name.as_str(), content.into_bytes())
        };
        check_name(name)?;
        if name.ends_with(".sh") {
            if !bytes.contains(&b'\n') {
                bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
            bytes.retain(|&byte| byte != b'\r');
        }
        Ok((name.to_owned(), bytes.into()))
    };
    map(params, "files")?.into_iter().map(decode).collect()
}

/// Shell scripts are executable, and so is `script`.
pub fn files(contents: &Contents, script: &str) -> Result<Files, Refusal> {
    let mut files = Files::default();
    for (name, bytes) in contents {
        let mut file = FileSpec::file(name, 0);
        file.executable = name.ends_with(".sh") || name == script;
        files.add(file, bytes.clone())?;
    }
    // Otherwise a student's folder could take the place of a teacher's file.
    if files.specs().count() < contents.len() {
        return Err(Refusal::request("a file and a folder have the same name: rename one"));
    }
    Ok(files)
}

pub fn text<'a>(params: &'a Params, name: &str) -> Result<&'a str, Refusal> {
    let text = params.get(name).and_then(Value::as_str);
    text.ok_or_else(|| Refusal::request(format!("the call needs the string `{name}`")))
}

/// 0 if it is absent or negative. Moodle sends some numbers as its database gives them, as text.
pub fn number(params: &Params, name: &str) -> Result<u64, Refusal> {
    let number = match params.get(name).unwrap_or(&Value::Null) {
        Value::Null => Some(0.0),
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    let wrong = || Refusal::request(format!("{} must be a number", quoted(name)));
    number.map(|number| number.ceil() as u64).ok_or_else(wrong)
}

/// PHP writes a map as a list if it is empty, or if its keys count up from 0.
fn map(params: &mut Params, name: &str) -> Result<Params, Refusal> {
    match params.remove(name).unwrap_or_default() {
        Value::Null => Ok(Params::new()),
        Value::Object(map) => Ok(map),
        Value::Array(list) => Ok((0..).map(|at: usize| at.to_string()).zip(list).collect()),
        _ => Err(Refusal::request(format!("`{name}` must be a map from file names"))),
    }
}

/// VPL's scripts put names into shell commands, so these are its own server's rules.
fn check_name(name: &str) -> Result<(), Refusal> {
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.len() <= MAX_PART
            && part.trim_matches(' ') == part
            && !part.contains(|c: char| c.is_ascii_control() || "'\"\\^`".contains(c))
    };
    if name.len() <= MAX_NAME && name.split('/').all(is_plain) {
        return Ok(());
    }
    Err(Refusal::request(format!(
        "the file name {} is not allowed: use a relative path of up to {MAX_NAME} bytes, without \
         quotes, backslashes, ^ or spaces at its ends",
        quoted(name)
    )))
}
