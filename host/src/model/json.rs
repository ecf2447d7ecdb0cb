//! JSON that is stored as text rather than parsed into a tree.

use std::hash::{Hash, Hasher};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Valid JSON. [`Json::parse`] and [`Json::from_value`] produce one line, which can be embedded in a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Validates untrusted text.
    pub fn parse(mut text: String) -> serde_json::Result<Self> {
        // Unlike `RawValue`, this refuses deep nesting and lone surrogates, which clients fail to parse.
        jsonschema::json::JsonText::parse(text.as_bytes())?;
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            // In valid JSON line breaks occur only between tokens.
            text = text.replace(['\n', '\r'], "");
        }
        RawValue::from_string(text).map(Self)
    }

    pub fn from_value(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("toolpen's own values have string keys"))
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }
}

/// An empty object.
impl Default for Json {
    fn default() -> Self {
        Self::from_value(&Map::new())
    }
}

impl From<Json> for String {
    fn from(json: Json) -> Self {
        Box::<str>::from(json.0).into()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl Hash for Json {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

/// The keywords by which one part of a JSON Schema refers to another.
pub const SCHEMA_REFERENCE_KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Visits every object in a value, the inner ones first.
pub fn visit_json_objects(value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_json_objects(item, visit)),
        Value::Object(object) => {
            object.values_mut().for_each(|member| visit_json_objects(member, visit));
            visit(object);
        }
        _ => {}
    }
}

/// Checks the nesting depth, which `serde_json` does not limit inside a `RawValue`.
pub fn is_json_deeper_than(json: &[u8], max_depth: usize) -> bool {
    if memchr::memchr2_iter(b'[', b'{', json).nth(max_depth).is_none() {
        return false;
    }
    let (mut depth, mut index) = (0usize, 0);
    while index < json.len() && depth <= max_depth {
        match json[index] {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => index = find_json_string_end(json, index + 1),
            _ => {}
        }
        index += 1;
    }
    depth > max_depth
}

fn find_json_string_end(json: &[u8], start: usize) -> usize {
    let is_unescaped = |quote: &usize| json[..*quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
    memchr::memchr_iter(b'"', &json[start..]).map(|found| start + found).find(is_unescaped).unwrap_or(json.len())
}
