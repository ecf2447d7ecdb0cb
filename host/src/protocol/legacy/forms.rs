//! Converts elicitation forms for the revisions before 2025-11-25, and their results back.

use serde_json::{Map, Value, json};

use crate::model::Question;
use crate::protocol::Revision;

pub fn downgrade_form_schema(schema: &mut Value) {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    fields.for_each(downgrade_form_field);
}

/// Returns the values of an enum, and their titles.
fn list_enum_options(field: &Value) -> (Vec<&str>, Vec<&str>) {
    let listed = ["enum", "oneOf", "anyOf"].iter().find_map(|keyword| field[keyword].as_array()).into_iter().flatten();
    let values = listed.filter_map(|choice| Some((choice, choice.as_str().or(choice["const"].as_str())?)));
    values.map(|(choice, value)| (value, choice["title"].as_str().unwrap_or(value))).unzip()
}

/// Before 2025-11-25, titles go under `enumNames`, and several choices can only be typed as text.
fn downgrade_form_field(field: &mut Value) {
    let mut simple = json!({ "type": "string" });
    let description = field["description"].as_str().unwrap_or_default();
    if field["type"] == "array" {
        let (values, _) = list_enum_options(&field["items"]);
        simple["description"] =
            format!("{description} Any of these, with commas between: {}", values.join(", ")).trim().into();
    } else if field.get("oneOf").is_some() {
        let (values, titles) = list_enum_options(field);
        (simple["enum"], simple["enumNames"], simple["description"]) =
            (values.into(), titles.into(), description.into());
    } else {
        return;
    }
    if let Some(title) = field.get("title") {
        simple["title"] = title.clone();
    }
    *field = simple;
}

/// Converts the result of a downgraded form to that of the original form.
pub fn normalize_form_result(revision: Revision, question: &Question, mut result: Value) -> Value {
    if let (Question::Form { schema, .. }, true) = (question, revision < Revision::Nov2025) {
        for (name, value) in result.get_mut("content").and_then(Value::as_object_mut).into_iter().flatten() {
            if let (Some(text), true) = (value.as_str(), schema["properties"][name]["type"] == "array") {
                *value = text.split(',').map(str::trim).filter(|choice| !choice.is_empty()).collect();
            }
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::questions::encode_question;

    #[test]
    fn form_round_trips_through_an_older_revision() {
        let titled = json!([{ "const": "r", "title": "Red" }, { "const": "g", "title": "Green" }]);
        let properties = json!({
            "one": { "type": "string", "oneOf": titled },
            "many": { "type": "array", "items": { "anyOf": titled } },
        });
        let question =
            Question::Form { message: String::new(), schema: json!({ "type": "object", "properties": properties }) };
        let sent = &encode_question(Revision::Jun2025, &question).1["requestedSchema"]["properties"];
        assert_eq!((&sent["one"]["enum"], &sent["one"]["enumNames"]), (&json!(["r", "g"]), &json!(["Red", "Green"])));
        assert_eq!(sent["many"], json!({ "type": "string", "description": "Any of these, with commas between: r, g" }));

        let result =
            normalize_form_result(Revision::Jun2025, &question, json!({ "content": { "one": "r", "many": "r, g" } }));
        assert_eq!(result["content"], json!({ "one": "r", "many": ["r", "g"] }));
    }
}
