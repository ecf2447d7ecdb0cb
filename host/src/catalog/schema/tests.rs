use proptest::prelude::*;
use serde_json::json;

use super::*;

fn validate_arguments_value(schema: &Value, arguments: &Value) -> Result<Value, String> {
    let valid = ToolSchema::new(&Json::from_value(schema)).validate_arguments(Json::from_value(arguments), false)?;
    Ok(valid.arguments.deserialize().unwrap())
}

fn build_example_schema() -> Value {
    let tagged = |tag: &str, payload: Value| json!({ "type": "object", "properties": { tag: payload }, "required": [tag], "additionalProperties": false });
    json!({
        "type": "object",
        "properties": {
            "max_depth": { "type": "integer", "minimum": 1 },
            "limit": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
            "dry": { "type": "boolean" },
            "note": { "type": "string" },
            "sort": { "anyOf": [{ "type": "string", "enum": ["by-name", "by-size"] }, { "type": "null" }] },
            "shape": { "anyOf": [tagged("circle", json!({ "type": "number" })), tagged("label", json!({ "type": "string" }))] },
            "children": { "type": "array", "items": { "$ref": "#" } },
        },
        "additionalProperties": false,
    })
}

#[test]
fn unambiguous_arguments_are_coerced() {
    let cases = [
        (json!({ "maxDepth": "3", "limit": "4", "dry": "True" }), json!({ "max_depth": 3, "limit": 4, "dry": true })),
        (json!({ "note": null, "limit": null, "sort": "BY_NAME" }), json!({ "limit": null, "sort": "by-name" })),
        (json!({ "shape": { "circle": "1.5" }, "note": "2" }), json!({ "shape": { "circle": 1.5 }, "note": "2" })),
        (json!(r#"{"children": "[{\"dry\": \"false\"}]"}"#), json!({ "children": [{ "dry": false }] })),
    ];
    for (provided, expected) in cases {
        assert_eq!(validate_arguments_value(&build_example_schema(), &provided), Ok(expected));
    }
}

#[test]
fn errors_name_the_field_and_the_allowed_values() {
    let mistakes = [
        json!({ "max_depth": "007", "note": 1.10 }),
        json!({ "max_depth": 0, "depth": 1 }),
        json!({ "limit": "123456789012345678901234567890" }),
        json!({ "sort": "date" }),
        json!({ "shape": { "square": 1 } }),
        json!({ "children": [{ "shape": { "circle": [] } }] }),
        json!([]),
    ];
    let errors = mistakes.map(|mistake| {
        format!("{mistake}\n=> {}", validate_arguments_value(&build_example_schema(), &mistake).unwrap_err())
    });
    insta::assert_snapshot!(errors.join("\n\n"));
}

#[test]
fn reference_chain_cannot_overflow_the_stack() {
    let mut links: serde_json::Map<_, _> =
        (0..200).map(|n| (format!("d{n}"), json!({ "minItems": 0, "$ref": format!("#/$defs/d{}", n + 1) }))).collect();
    links.insert("d200".into(), json!({ "items": { "$ref": "#/$defs/d0" } }));
    let deep = (0..120).fold(json!([]), |inner, _| json!([inner]));
    let schema = json!({ "$ref": "#/$defs/d0", "$defs": links });
    assert!(validate_arguments_value(&schema, &json!([[]])).is_ok());
    assert!(validate_arguments_value(&schema, &deep).unwrap_err().contains("too complex"));
}

#[test]
fn draft_7_marker_is_kept_only_if_it_changes_the_meaning() {
    let keeps_marker = |property: Value| {
        let schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": { "a": property } });
        normalize::normalize_input_schema(&Json::from_value(&schema)).unwrap().as_str().contains("$schema")
    };
    assert!(!keeps_marker(json!({ "items": { "type": "string" } })));
    assert!(keeps_marker(json!({ "items": [{ "type": "string" }] })));
}

#[test]
fn wrapping_an_output_schema_preserves_its_references() {
    let (schema, wraps) =
        normalize::normalize_output_schema(&Json::from_value(&json!({ "type": "array", "items": { "$ref": "#" } })))
            .unwrap();
    let is_valid =
        |value: Value| ToolSchema::new(&schema).validate(Json::from_value(&json!({ "result": value }))).is_ok();
    assert!(wraps && is_valid(json!([[], [[]]])) && !is_valid(json!([{ "result": [] }])));
}

#[test]
fn output_pattern_invalid_in_javascript_is_removed() {
    let is_kept = |pattern: &str| {
        let (schema, _) =
            normalize::normalize_output_schema(&Json::from_value(&json!({ "type": "string", "pattern": pattern })))
                .unwrap();
        schema.as_str().contains("pattern")
    };
    assert!(is_kept(r"^\d+\.\\-$") && !is_kept(r"^\d+\-\d+$") && !is_kept("(?P<name>a)"));
}

#[test]
fn errors_are_not_collected_if_they_could_exhaust_memory() {
    let nulls = vec![json!({ "type": "null" }); 200];
    let reason = |schema: Value| validate_arguments_value(&schema, &json!(vec![1; 30_000])).unwrap_err();
    assert_eq!(reason(json!({ "items": { "allOf": nulls } })), "`0` must be null.");
    assert!(reason(json!({ "anyOf": [{ "items": { "allOf": nulls } }] })).contains("too large to say where"));
}

#[test]
fn known_fields_of_a_self_referencing_schema_have_bounded_size() {
    let properties: serde_json::Map<_, _> =
        (0..20_000).map(|index| (format!("p{index}"), json!({ "$ref": "#" }))).collect();
    // Without the bound this would copy 400 million names.
    let fields = KnownSchemaFields::new(&json!({ "properties": properties }));
    assert!(fields.has_unknown_fields(&Json::from_value(&json!({ "other": 1 }))));
    assert!(!fields.has_unknown_fields(&Json::from_value(&json!({ "p19999": 1 }))));
}

proptest! {
    #![proptest_config(crate::seeded_proptest_config())]

    #[test]
    fn unknown_field_is_rejected_at_any_depth(depth in 0usize..6, name in "[x-z]{1,4}") {
        let node = json!({ "properties": { "max_depth": {}, "children": { "items": { "$ref": "#/$defs/node" } } } });
        let schema = json!({ "allOf": [{ "$ref": "#/$defs/node" }], "$defs": { "node": node } });
        let nest = |leaf: Value| (0..depth).fold(leaf, |inner, _| json!({ "children": [inner] }));
        let renamed = validate_arguments_value(&schema, &nest(json!({ "maxDepth": 1 })));
        prop_assert_eq!(renamed, Ok(nest(json!({ "max_depth": 1 }))));
        let error = validate_arguments_value(&schema, &nest(json!({ &name: 1 }))).unwrap_err();
        let expected = format!("There is no field `{}{name}`.", "children.0.".repeat(depth));
        prop_assert!(error.starts_with(&expected), "{}", error);
    }

    #[test]
    fn quoted_integer_is_coerced_only_for_an_integer_field(number: i64) {
        let text = number.to_string();
        let accepted = validate_arguments_value(&build_example_schema(), &json!({ "limit": text, "note": text }));
        prop_assert_eq!(accepted, Ok(json!({ "limit": number, "note": text })));
    }
}
