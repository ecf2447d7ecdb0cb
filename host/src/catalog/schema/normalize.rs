//! Normalizes a plugin's schema for listing, by removing what clients fail on.

use serde_json::{Map, Value, json};

use super::build_schema_validator;
use crate::catalog::sanitize::strip_and_truncate_descriptions;
use crate::model::{Json, is_json_deeper_than, visit_json_objects};

const MAX_SCHEMA_SIZE: usize = 1 << 20;
/// With the message around it, this stays within what clients parse.
const MAX_SCHEMA_DEPTH: usize = 64;

/// The keywords that only one of draft-07 and 2020-12 knows.
const DRAFT_SPECIFIC_SCHEMA_KEYWORDS: [&str; 11] = [
    "dependencies",
    "additionalItems",
    "prefixItems",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedItems",
    "unevaluatedProperties",
    "minContains",
    "maxContains",
    "$anchor",
    "$dynamicRef",
];

/// An error completes "its schema …".
pub fn normalize_input_schema(source: &Json) -> Result<Json, String> {
    let mut schema = parse_schema(source)?;
    if schema["type"] != "object" {
        return Err(r#"must have "type": "object""#.into());
    }
    let is_trivial_keyword = |(key, value): (&String, &Value)| {
        ["type", "title", "description"].contains(&key.as_str()) || (key == "additionalProperties" && value == false)
    };
    if schema.as_object().is_some_and(|keywords| keywords.iter().all(is_trivial_keyword)) {
        schema["properties"] = json!({});
    }
    finalize_schema(schema)
}

/// Also returns whether the schema was nested under the property `result` to make it describe an object.
pub fn normalize_output_schema(source: &Json) -> Result<(Json, bool), String> {
    let mut schema = parse_schema(source)?;
    // The TypeScript SDK compiles every output schema of a list, and fails the list over one pattern.
    let mut unusable = None;
    visit_json_objects(&mut schema, &mut |object| {
        object.retain(|keyword, value| keyword != "pattern" || value.as_str().is_none_or(is_valid_javascript_pattern));
        let patterns = object.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        unusable =
            unusable.take().or(patterns.into_iter().find(|pattern| !is_valid_javascript_pattern(pattern)).cloned());
    });
    if let Some(pattern) = unusable {
        return Err(format!("has the pattern {pattern}, which JavaScript clients cannot compile"));
    }
    let wraps = schema["type"] != "object";
    Ok((finalize_schema(if wraps { wrap_in_object_schema(schema) } else { schema })?, wraps))
}

/// With the `u` flag, which allows an escape only where one is needed.
fn is_valid_javascript_pattern(pattern: &str) -> bool {
    let unescaped = pattern.replace(r"\\", "");
    let is_needed =
        |after: &str| after.starts_with(|c: char| c.is_ascii_alphanumeric() || "^$.*+?()[]{}|/".contains(c));
    jsonschema_regex::is_valid_ecma_regex(pattern) && unescaped.split('\\').skip(1).all(is_needed)
}

fn parse_schema(source: &Json) -> Result<Value, String> {
    if source.as_str().len() > MAX_SCHEMA_SIZE {
        return Err("is over 1 MiB".into());
    }
    if is_json_deeper_than(source.as_str().as_bytes(), MAX_SCHEMA_DEPTH) {
        return Err(format!("is nested more than {MAX_SCHEMA_DEPTH} deep"));
    }
    let mut schema: Value = source.deserialize().map_err(|error| format!("is not valid JSON: {error}"))?;
    visit_json_objects(&mut schema, &mut |object| {
        let texts = object.iter_mut().filter(|(key, _)| *key == "description" || *key == "title");
        strip_and_truncate_descriptions(
            texts.filter_map(|(_, text)| if let Value::String(text) = text { Some(text) } else { None }),
        );
    });
    if schema["$schema"].as_str().is_some_and(|marker| marker.contains("draft-07"))
        && is_equivalent_in_2020_12(&mut schema)
    {
        schema.as_object_mut().map(|keywords| keywords.shift_remove("$schema"));
    }
    Ok(schema)
}

fn is_equivalent_in_2020_12(draft_7: &mut Value) -> bool {
    let mut differs = false;
    visit_json_objects(draft_7, &mut |object| {
        // Draft-07 ignores the siblings of a reference.
        let is_annotation =
            |key: &String| ["$ref", "title", "description", "default", "examples"].contains(&key.as_str());
        differs |= object.get("$ref").is_some_and(Value::is_string) && !object.keys().all(is_annotation);
        differs |= object.get("items").is_some_and(Value::is_array);
        differs |= object.get("$id").and_then(Value::as_str).is_some_and(|id| id.starts_with('#'));
        differs |= DRAFT_SPECIFIC_SCHEMA_KEYWORDS.iter().any(|keyword| object.contains_key(*keyword));
    });
    !differs
}

fn wrap_in_object_schema(mut inner: Value) -> Value {
    visit_json_objects(&mut inner, &mut |object| {
        if let Some(Value::String(target)) = object.get_mut("$ref")
            && (target == "#" || (target.starts_with("#/") && !target.starts_with("#/$defs/")))
        {
            target.insert_str(1, "/properties/result");
        }
    });
    let mut outer = json!({ "type": "object" });
    for keyword in ["$schema", "$defs"] {
        if let Some(value) = inner.as_object_mut().and_then(|inner| inner.shift_remove(keyword)) {
            outer[keyword] = value;
        }
    }
    outer["properties"] = json!({ "result": inner });
    outer["required"] = json!(["result"]);
    outer
}

fn finalize_schema(mut schema: Value) -> Result<Json, String> {
    // MCP's own schema requires an object for each property, and clients reject a whole list over `true`.
    for property in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        if let Value::Bool(allows) = property {
            *property = if *allows { json!({}) } else { json!({ "not": {} }) };
        }
    }
    build_schema_validator(schema.clone()).map_err(|error| format!("is not valid: {error}"))?;
    Ok(Json::from_value(&schema))
}
