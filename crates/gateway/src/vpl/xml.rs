//! XML-RPC, read into JSON's values and written from them.

use base64::prelude::{BASE64_STANDARD, Engine};
use jaild_protocol::text::{excerpt, quoted};
use quick_xml::Reader;
use quick_xml::escape::{partial_escape, resolve_xml_entity};
use quick_xml::events::Event;
use serde_json::{Map, Value};

use crate::json::MAX_VALUES;

/// VPL's calls go ten elements deep.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
struct Element {
    name: String,
    children: Vec<Element>,
    text: String,
    /// Whether a character beyond ASCII came other than as a reference up to `&#255;`.
    has_wide_text: bool,
}

/// The method's name, and the members of its one parameter.
pub fn parse(body: &[u8]) -> Result<(String, Map<String, Value>), String> {
    let mut document = read(body).map_err(|error| excerpt(&error.to_string(), 200))?;
    let mut call = document.take("methodCall")?;
    let method = call.take("methodName")?.text.trim().into();
    let param = call.take("params").and_then(|mut params| params.take("param"));
    match param.ok().map(|mut param| param.take("value")?.into_value()).transpose()? {
        Some(Value::Object(members)) => Ok((method, members)),
        Some(Value::Array(list)) if list.is_empty() => Ok((method, Map::new())),
        None => Ok((method, Map::new())),
        Some(_) => Err("its parameter is no struct".into()),
    }
}

fn read(body: &[u8]) -> Result<Element, Box<dyn std::error::Error>> {
    let mut reader = Reader::from_reader(body);
    reader.config_mut().expand_empty_elements = true;
    let (mut parents, mut open, mut count) = (Vec::new(), Element::default(), 0);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => {
                count += 1;
                if parents.len() == MAX_DEPTH || count > MAX_VALUES {
                    return Err("it has too many elements, or they nest too deeply".into());
                }
                let name = String::from_utf8_lossy(tag.name().as_ref()).into();
                parents.push(std::mem::replace(&mut open, Element { name, ..Element::default() }));
            }
            Event::End(_) => {
                let parent = parents.pop().ok_or("an element ends that never began")?;
                let closed = std::mem::replace(&mut open, parent);
                open.children.push(closed);
            }
            // Line ends stay as they are, since the text is a user's file.
            Event::Text(text) => open.push(&text.decode()?),
            Event::CData(text) => open.push(&text.decode()?),
            Event::GeneralRef(reference) => match reference.resolve_char_ref()? {
                Some(character) => {
                    open.has_wide_text |= character > '\u{ff}';
                    open.text.push(character);
                }
                None => {
                    open.push(resolve_xml_entity(&reference.decode()?).ok_or("unknown entity")?)
                }
            },
            Event::DocType(_) => return Err("it has a DOCTYPE".into()),
            Event::Eof if parents.is_empty() => return Ok(open),
            Event::Eof => return Err("it is cut off".into()),
            _ => {}
        }
    }
}

impl Element {
    fn push(&mut self, text: &str) {
        self.has_wide_text |= !text.is_ascii();
        self.text.push_str(text);
    }

    fn take(&mut self, name: &str) -> Result<Self, String> {
        let found = self.children.iter().position(|child| child.name == name);
        found.map(|at| self.children.swap_remove(at)).ok_or_else(|| format!("<{name}> is missing"))
    }

    /// By default, PHP writes each byte of a UTF-8 sequence as a reference of its own.
    fn into_text(self) -> String {
        if self.has_wide_text || self.text.is_ascii() {
            return self.text;
        }
        String::from_utf8(self.text.chars().map(|byte| byte as u8).collect()).unwrap_or(self.text)
    }

    /// For a `<value>`.
    fn into_value(mut self) -> Result<Value, String> {
        let Some(mut inner) = self.children.pop() else { return Ok(self.into_text().into()) };
        let wrong =
            |inner: &Self| format!("a value of the type {} is not valid", quoted(&inner.name));
        match inner.name.as_str() {
            "string" | "dateTime.iso8601" => Ok(inner.into_text().into()),
            "int" | "i4" | "i8" | "boolean" | "double" => {
                inner.text.trim().parse::<f64>().map(Value::from).map_err(|_| wrong(&inner))
            }
            "nil" => Ok(Value::Null),
            "base64" => {
                let bytes =
                    BASE64_STANDARD.decode(inner.text.split_whitespace().collect::<String>());
                let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
                text.map(Value::from).ok_or_else(|| wrong(&inner))
            }
            "array" => {
                let values = inner.take("data").map_or(Vec::new(), |data| data.children);
                values.into_iter().map(Self::into_value).collect()
            }
            "struct" => (inner.children.into_iter())
                .map(|mut it| Ok((it.take("name")?.into_text(), it.take("value")?.into_value()?)))
                .collect(),
            _ => Err(wrong(&inner)),
        }
    }
}

/// `result` is an object of strings and whole numbers.
pub fn answer(result: &Value) -> String {
    let member = |(name, value): (&String, &Value)| {
        let (kind, text) = match value {
            Value::String(text) => ("string", escape(text)),
            _ if value.as_u64() > Some(i32::MAX as u64) => ("double", value.to_string()),
            _ => ("int", value.to_string()),
        };
        format!("<member><name>{name}</name><value><{kind}>{text}</{kind}></value></member>\n")
    };
    let members: String = result.as_object().into_iter().flatten().map(member).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<methodResponse><params><param><value><struct>\n\
         {members}</struct></value></param></params></methodResponse>\n"
    )
}

/// XML can't carry most control characters, and one of them would cost the whole answer.
fn escape(text: &str) -> String {
    let is_illegal = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    partial_escape(text.replace(is_illegal, "\u{fffd}")).replace('\r', "&#13;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn call(value: &str) -> String {
        format!(
            "<methodCall><methodName>m</methodName><params><param><value><struct><member>\
             <name>a</name><value>{value}</value></member></struct></value></param></params>\
             </methodCall>"
        )
    }

    #[test]
    fn references_are_characters_unless_they_spell_utf_8() {
        for written in
            ["ñ", "&#241;", "&#195;&#177;", "<string>&#xf1;</string>", "<base64>w7E=</base64>"]
        {
            assert_eq!(parse(call(written).as_bytes()).unwrap().1["a"], "ñ", "{written}");
        }
        let deep = "<array><data><value>".repeat(100_000);
        assert!(parse(call(&deep).as_bytes()).unwrap_err().contains("too deeply"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn text_survives_and_damage_causes_no_panic(text in "[ -~\r\n\tñ€😀]{0,40}", at: usize, byte: u8) {
            let mut body = call(&format!("<string>{}</string>", escape(&text))).into_bytes();
            prop_assert_eq!(&parse(&body).unwrap().1["a"], &Value::from(text));
            let at = at % body.len();
            prop_assert!(parse(&body[..at]).is_err());
            body[at] = byte;
            drop(parse(&body));
        }
    }
}
