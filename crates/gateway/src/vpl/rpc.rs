//! A call and its answer, in JSON-RPC or XML-RPC.

use axum::http::HeaderValue;
use jaild_protocol::{Refusal, RefusalCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::xml;
use crate::json::{self, Object};

pub type Params = Map<String, Value>;

pub struct Call {
    pub method: String,
    pub params: Params,
    pub form: Form,
}

/// What the answer must match.
pub enum Form {
    Json { id: Value },
    Xml,
}

#[derive(Deserialize)]
struct JsonCall {
    method: String,
    params: Option<Object<Params>>,
    #[serde(default)]
    id: Value,
}

impl Call {
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
        let call = if body.starts_with(b"<") {
            xml::parse(body).map(|(method, params)| Self { method, params, form: Form::Xml })
        } else {
            json::parse(body).map(|JsonCall { method, params, id }| Self {
                method,
                params: params.unwrap_or_default().0,
                form: Form::Json { id },
            })
        };
        call.map_err(|why| {
            let message = format!("the call can't be read ({why}): send JSON-RPC or XML-RPC");
            Refusal::new(RefusalCode::Malformed, message)
        })
    }
}

impl Form {
    /// The content type and the body. `result` is an object of strings and whole numbers.
    pub fn answer(self, result: &Value) -> (HeaderValue, String) {
        let (content_type, body) = match self {
            Self::Json { id } => {
                let answer = json!({"jsonrpc": "2.0", "result": result, "id": id});
                ("application/json", answer.to_string())
            }
            Self::Xml => ("text/xml; charset=utf-8", xml::answer(result)),
        };
        (HeaderValue::from_static(content_type), body)
    }
}
