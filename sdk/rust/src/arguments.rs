//! Deserializes the host's JSON arguments into a function's parameters.

use crate::{Error, Result};
use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::Value;
use std::collections::BTreeMap;

/// Deserializes JSON that matches the schema of `T`.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&convert_whole_floats_to_integers(json)?))
        .map_err(to_arguments_error)
}

/// Rewrites `3.0` as `3`: JSON Schema accepts both as integers, but serde does not.
fn convert_whole_floats_to_integers(json: &str) -> serde_json::Result<String> {
    fn convert_whole_floats_in_place(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(convert_whole_floats_in_place),
            Value::Object(fields) => fields.values_mut().for_each(convert_whole_floats_in_place),
            Value::Number(number) if number.is_f64() => {
                let whole_number = number.as_f64().filter(|float| float.fract() == 0.0);
                if let Some(integer) = whole_number.and_then(|float| serde_json::Number::from_i128(float as i128)) {
                    *number = integer;
                }
            }
            _ => {}
        }
    }
    let mut value = serde_json::from_str(json)?;
    convert_whole_floats_in_place(&mut value);
    serde_json::to_string(&value)
}

/// Deserializes a JSON object of strings, parsing each string as the type of its field.
pub fn from_strings<T: DeserializeOwned>(json: &str) -> Result<T> {
    let strings: BTreeMap<String, String> = serde_json::from_str(json).map_err(to_arguments_error)?;
    let fields = strings.iter().map(|(name, text)| (name.as_str(), StringArgument(text)));
    T::deserialize(MapDeserializer::new(fields)).map_err(to_arguments_error)
}

struct StringArgument<'a>(&'a str);

impl<'a> IntoDeserializer<'a, serde_plain::Error> for StringArgument<'a> {
    type Deserializer = serde_plain::Deserializer<'a>;

    fn into_deserializer(self) -> Self::Deserializer {
        serde_plain::Deserializer::new(self.0)
    }
}

fn to_arguments_error(error: impl std::fmt::Display) -> Error {
    Error::bad_arguments(format!("Invalid arguments: {error}"))
}
