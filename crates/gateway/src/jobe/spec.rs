//! Reads the bodies of requests. The texts of most refusals are Jobe's, and clients match on them.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use jaild_protocol::text::excerpt;
use jaild_protocol::{Refusal, name};
use serde_json::Value;

use super::cache::FileId;
use super::language::Language;
use super::parameters::{Parameters, text};
use crate::json::{MAX_VALUES, count_values};

const MIN_LISTED_ID: usize = 8;
/// Leaves room for the suffix `.exe`.
const MAX_SOURCE_NAME: usize = name::MAX_PART - 4;
/// The source's name goes to the shell unquoted, so it may hold none of these.
const NOT_IN_SOURCE_NAME: &str = "|`<>:\"/?*#[]@!$&'()+,;={}^~ \\";

/// A `run_spec`.
#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    pub language: Language,
    pub source: String,
    pub file_name: String,
    pub input: String,
    /// Cached files, and their names in the job.
    pub files: Vec<(FileId, String)>,
    pub parameters: Parameters,
}

impl Spec {
    pub fn parse(body: &[u8], max_cpu_ms: u64) -> Result<Self, Refusal> {
        let Some(Value::Object(mut fields)) = read_json(body)?.get_mut("run_spec").map(Value::take)
        else {
            return Err(Refusal::request("No run_spec attribute found in post data"));
        };
        let mut field = |name: &str| fields.remove(name).unwrap_or_default();
        let mut required = |name: &str| {
            text(field(name)).ok_or_else(|| {
                Refusal::request(format!("run_spec is missing the required attribute '{name}'"))
            })
        };
        let (source, id) = (required("sourcecode")?, required("language_id")?);
        let language = Language::named(&id).ok_or_else(|| {
            Refusal::request(format!("Language '{}' is not known", excerpt(&id, 120)))
        })?;
        let given = field("parameters");
        let mut parameters = Parameters::read(&given, language);
        if given["cputime"].is_null() {
            parameters.allowance.cpu_ms = parameters.allowance.cpu_ms.min(max_cpu_ms);
        }
        if parameters.allowance.cpu_ms > max_cpu_ms {
            return Err(Refusal::request(format!(
                "cputime exceeds maximum allowed on this Jobe server ({} secs)",
                max_cpu_ms as f64 / 1000.0
            )));
        }
        let file_name = text(field("sourcefilename"))
            .filter(|name| !name.is_empty() && name != "prog.java")
            .unwrap_or_else(|| language.default_file_name(&source));
        if !is_source_name(&file_name) {
            return Err(Refusal::request("The sourcefilename for the run_spec is illegal"));
        }
        let files = match field("file_list") {
            Value::Null => Vec::new(),
            Value::Array(files) => files.iter().map(listed_file).collect::<Result<_, _>>()?,
            other => return Err(invalid_file(&other)),
        };
        let input = text(field("input")).unwrap_or_default();
        Ok(Self { language, source, file_name, input, files, parameters })
    }

    /// A spec with no input, no files and the default parameters.
    pub fn with_defaults(language: Language, file_name: String, source: String) -> Self {
        let parameters = Parameters::read(&Value::Null, language);
        Self { language, source, file_name, input: String::new(), files: Vec::new(), parameters }
    }
}

/// Decodes the body of a PUT. Like PHP, this ignores line breaks and missing padding.
pub fn file_contents(body: &[u8]) -> Result<Vec<u8>, Refusal> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let Some(Value::String(encoded)) = read_json(body)?.get_mut("file_contents").map(Value::take)
    else {
        return Err(Refusal::request("No file_contents attribute found in put data"));
    };
    let mut encoded = encoded.into_bytes();
    encoded.retain(|byte| !byte.is_ascii_whitespace());
    (GeneralPurpose::new(&STANDARD, LENIENT).decode(encoded))
        .map_err(|_| Refusal::request("file_contents is not valid base64"))
}

fn read_json(body: &[u8]) -> Result<Value, Refusal> {
    if count_values(body) > MAX_VALUES {
        return Err(Refusal::request(format!(
            "The post data holds more than {MAX_VALUES} JSON values: send such data as a file"
        )));
    }
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .map_err(|_| Refusal::request("Non-JSON post data received"))
}

fn is_source_name(name: &str) -> bool {
    name.len() <= MAX_SOURCE_NAME
        && !name.starts_with(['.', '-'])
        && !name.contains(|c: char| c.is_control() || NOT_IN_SOURCE_NAME.contains(c))
}

fn listed_file(entry: &Value) -> Result<(FileId, String), Refusal> {
    let is_name = |name: &String| {
        name.len() <= name::MAX_PART
            && name.bytes().any(|byte| byte.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let Some([id, name] | [id, name, _]) = entry.as_array().map(Vec::as_slice) else {
        return Err(invalid_file(entry));
    };
    let id = text(id.clone()).filter(|id| id.len() >= MIN_LISTED_ID);
    let name = text(name.clone()).filter(is_name);
    id.and_then(|id| FileId::new(&id)).zip(name).ok_or_else(|| invalid_file(entry))
}

fn invalid_file(entry: &Value) -> Refusal {
    Refusal::request(format!("Invalid file specifier: {}", excerpt(&entry.to_string(), 400)))
}
