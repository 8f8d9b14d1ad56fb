//! The values by which a question differs from student to student.

use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::decode_file;
use jaild_protocol::units::MIB;
use serde_json::value::RawValue;

use crate::files::BoundedReader;
use crate::{Result, Ungradable};

const MAX_BYTES: u64 = 16 * MIB;

/// JSON, kept as text so that large integers and the order of keys survive, and its file.
#[derive(Debug, Clone)]
pub struct Params(Box<RawValue>, pub(crate) PathBuf);

/// PrairieLearn's `data.json`. It holds the right answers too, which must not reach the student.
#[derive(serde::Deserialize)]
struct QuestionData {
    params: Box<RawValue>,
    #[expect(dead_code, reason = "its presence marks the format")]
    correct_answers: serde::de::IgnoredAny,
}

impl Params {
    pub fn read(path: &Path) -> Result<Self> {
        let file = BoundedReader::new("--params", MAX_BYTES).read(path);
        let text = decode_file(&file.map_err(|it| Ungradable::Assignment(it.to_string()))?.bytes);
        let whole: Box<RawValue> = serde_json::from_str(&text).map_err(|error| {
            Ungradable::Assignment(format!("{} is not JSON: {error}", quoted_path(path)))
        })?;
        let question = whole.get().starts_with('{').then(|| serde_json::from_str(whole.get()).ok());
        Ok(Self(question.flatten().map_or(whole, |it: QuestionData| it.params), path.into()))
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }
}
