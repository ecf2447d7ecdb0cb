//! Generates JSON Schemas from Rust types, in the subset that every client accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

pub fn build_input_schema<T: JsonSchema>() -> Value {
    let mut schema =
        generate_schema::<T>(create_schema_settings().with_transform(RecursiveTransform(remove_optional_nulls)));
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

/// Returns the schema of `T` as serialized, for the `output_schema` of a tool that returns a [`ToolResult`](crate::ToolResult).
pub fn schema_of<T: JsonSchema>() -> Value {
    generate_schema::<T>(create_schema_settings().for_serialize())
}

/// Returns `None` for a type that accepts any value, such as `Value`.
pub fn build_output_schema<T: JsonSchema>() -> Option<Value> {
    Some(schema_of::<T>()).filter(|schema| *schema != json!({}))
}

/// Returns the input schema of `T`, with enums in the forms that MCP elicitation allows.
pub fn build_form_schema<T: JsonSchema>() -> Value {
    let mut schema = build_input_schema::<T>();
    for field in schema["properties"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        if let Some(choices) = build_titled_choices(field) {
            field["type"] = json!("string");
            field["oneOf"] = choices;
        } else if let Some(choices) = build_titled_choices(&field["items"]) {
            field["items"] = json!({ "anyOf": choices });
        }
    }
    schema
}

/// Schemars writes an enum as a `oneOf` if a variant has a doc comment. That comment becomes the title.
fn build_titled_choices(schema: &Value) -> Option<Value> {
    let choices = schema["oneOf"].as_array()?.iter().flat_map(|variant| {
        let values = variant["enum"].as_array().into_iter().flatten().chain(variant.get("const"));
        let title = variant.get("title").or(variant.get("description"));
        values.map(move |value| json!({ "const": value, "title": title.unwrap_or(value) }))
    });
    Some(choices.collect())
}

fn create_schema_settings() -> SchemaSettings {
    // MCP requires an object for each property's schema, so `true` is written `{}`.
    let mut replace_bool_schemas = ReplaceBoolSchemas::default();
    replace_bool_schemas.skip_additional_properties = true;
    let mut settings = SchemaSettings::draft2020_12()
        .with_transform(replace_bool_schemas)
        .with_transform(RecursiveTransform(remove_number_format));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings
}

fn generate_schema<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // The title is only the Rust type's name.
    schema.as_object_mut().map(|keywords| keywords.shift_remove("title"));
    schema.to_value()
}

/// Validators in clients warn about formats such as `uint32`, which JSON Schema does not define.
fn remove_number_format(schema: &mut Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if ["int", "uint", "float", "double"].contains(&format.trim_end_matches(|c: char| c.is_ascii_digit())) {
        schema.ensure_object().shift_remove("format");
    }
}

/// Lists an `Option` as an optional property that is not nullable, because some clients reject a list of types.
fn remove_optional_nulls(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let (false, Some(keywords)) = (required.iter().any(|other| other == name), property.as_object_mut()) {
            remove_null_type(keywords);
        }
    }
}

fn remove_null_type(keywords: &mut Map<String, Value>) {
    if keywords.get("default") == Some(&Value::Null) {
        keywords.shift_remove("default");
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = keywords.get("type")
        && let [non_null, null] = &types[..]
        && null == "null"
    {
        keywords["type"] = non_null.clone();
    }
    if let Some(Value::Array(choices)) = keywords.get("anyOf")
        && let [Value::Object(non_null), null] = &choices[..]
        && null["type"] == "null"
    {
        let non_null = non_null.clone();
        keywords.shift_remove("anyOf");
        for (keyword, value) in non_null {
            keywords.entry(keyword).or_insert(value);
        }
    }
}
