//! Coerces invalid arguments whose intended value is unambiguous, such as `"3"` for an integer.
//!
//! Only values that the schema rejects are changed. A number does not become a string, since `1.10` would
//! arrive as `"1.1"`.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::types::JsonType;
use serde_json::{Map, Value};

use super::errors::{list_expected_types, list_schema_branch_errors, list_validation_error_causes};
use super::get_only_item;
use crate::model::{Json, visit_json_objects};

/// Returns `None` if no value can be coerced.
pub fn coerce_arguments(schema: &Json, arguments: &Json, errors: &[ValidationError<'_>]) -> Option<Json> {
    let (mut arguments, mut names) = (arguments.deserialize::<Value>().ok()?, BTreeSet::new());
    visit_json_objects(&mut schema.deserialize().ok()?, &mut |object| {
        names.extend(object.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys).cloned());
    });
    let coerced_count = errors
        .iter()
        .flat_map(list_validation_error_causes)
        .filter_map(|error| coerce_one_value(&mut arguments, &names, error))
        .count();
    (coerced_count > 0).then(|| Json::from_value(&arguments))
}

fn coerce_one_value(arguments: &mut Value, names: &BTreeSet<String>, error: &ValidationError<'_>) -> Option<()> {
    let path = error.instance_path();
    match (arguments.pointer_mut(path.as_str())?, error.kind()) {
        // `null` for a field means that it is left out, and for all the arguments that there are none.
        (Value::Null, _) if path.as_str().is_empty() => *arguments = Map::new().into(),
        (Value::Null, _) => {
            let (parent, _) = path.as_str().rsplit_once('/')?;
            arguments.pointer_mut(parent)?.as_object_mut()?.shift_remove(&path.iter().last()?.to_string())?;
        }
        (Value::Object(object), Kind::Required { property }) => {
            let expected = property.as_str()?;
            let provided = get_only_item(
                object.keys().filter(|key| differ_only_in_case_style(key, expected) && !names.contains(*key)),
            )?
            .clone();
            rename_field(object, &provided, expected)?;
        }
        (Value::Object(object), Kind::AdditionalProperties { unexpected }) => {
            let rename_to_known = |provided: &String| {
                rename_field(
                    object,
                    provided,
                    get_only_item(names.iter().filter(|name| differ_only_in_case_style(name, provided)))?,
                )
            };
            (unexpected.iter().filter_map(rename_to_known).count() > 0).then_some(())?;
        }
        (value, _) => *value = coerce_string_to_schema(value.as_str()?, error)?,
    }
    Some(())
}

/// Returns the value that `text` denotes, if the schema expects another type or spelling.
fn coerce_string_to_schema(text: &str, error: &ValidationError<'_>) -> Option<Value> {
    let is_equivalent = |option: &&Value| match option {
        Value::String(option) => differ_only_in_case_style(option, text),
        other => parse_json_literal(text).as_ref() == Some(other),
    };
    match error.kind() {
        Kind::Type { kind } => parse_json_literal(text)
            .filter(|value| list_expected_types(kind).into_iter().any(|kind| has_json_type(value, kind))),
        Kind::Enum { options } => get_only_item(options.as_array()?.iter().filter(is_equivalent)).cloned(),
        Kind::Constant { expected_value } => Some(&**expected_value).filter(is_equivalent).cloned(),
        _ => {
            let mut candidates: Vec<_> = list_schema_branch_errors(error)
                .iter()
                .flatten()
                .filter_map(|inner| coerce_string_to_schema(text, inner))
                .collect();
            candidates.dedup();
            get_only_item(candidates.into_iter())
        }
    }
}

fn parse_json_literal(text: &str) -> Option<Value> {
    let value: Value =
        text.trim().to_ascii_lowercase().parse::<bool>().map(Value::Bool).or_else(|_| text.parse()).ok()?;
    let lost_digits = value.is_f64() && !text.contains(['.', 'e', 'E']);
    (!lost_digits).then_some(value)
}

fn has_json_type(value: &Value, kind: JsonType) -> bool {
    JsonType::from(value) == kind
        || (kind == JsonType::Integer && value.as_f64().is_some_and(|number| number.fract() == 0.0))
}

/// Matches `maxDepth`, `max_depth` and `max-depth`. A leading `-` may be a sign, so it is significant.
pub fn differ_only_in_case_style(a: &str, b: &str) -> bool {
    let letters = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    a.starts_with('-') == b.starts_with('-') && a.contains(char::is_alphabetic) && letters(a) == letters(b)
}

fn rename_field(object: &mut Map<String, Value>, from: &str, to: &str) -> Option<()> {
    (!object.contains_key(to)).then_some(())?;
    let value = object.shift_remove(from)?;
    object.insert(to.into(), value);
    Some(())
}
