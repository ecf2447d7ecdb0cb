//! Schemas that must reach the client unchanged.

use toolpen::{json, tool};

/// Tool with JSON Schema 2020-12 features
#[tool(input_schema = json!({
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": { "street": { "type": "string" }, "city": { "type": "string" } },
        },
    },
    "properties": {
        "name": { "type": "string" },
        "address": { "$ref": "#/$defs/address" },
        "contactMethod": { "type": "string", "enum": ["phone", "email"] },
        "phone": { "type": "string" },
        "email": { "type": "string" },
    },
    "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
    "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
    "then": { "required": ["phone"] },
    "else": { "required": ["email"] },
    "additionalProperties": false,
}))]
fn json_schema_2020_12_tool(name: Option<String>) -> String {
    format!("Noted {}.", name.as_deref().unwrap_or("a contact"))
}

/// Returns an argument that is also sent in a header.
#[tool]
fn test_custom_header(#[schemars(extend("x-mcp-header" = "Region"))] region: String) -> String {
    region
}
