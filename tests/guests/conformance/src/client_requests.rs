//! Tools that send one elicitation or sampling request.

use toolpen::client::{self, Reply, Sampling};
use toolpen::{Result, Value, json, tool};

fn elicit_with_schema(message: &str, schema: Value) -> Result<String> {
    Ok(match client::ask_form_with::<Value>("form", message, &schema)? {
        Reply::Accepted(content) => format!("action=accept, content={content}"),
        Reply::Declined => "action=decline".into(),
        Reply::Cancelled => "action=cancel".into(),
    })
}

fn elicit_with_properties(message: &str, properties: Value) -> Result<String> {
    Ok(format!(
        "Elicitation completed: {}",
        elicit_with_schema(message, json!({ "type": "object", "properties": properties }))?
    ))
}

/// Asks the client's model.
#[tool]
fn test_sampling(prompt: String) -> Result<String> {
    Ok(format!("LLM response: {}", client::sample("answer", Sampling::from(prompt).max_tokens(100))?.text()))
}

/// Requires the sampling capability.
#[tool]
fn test_missing_capability() -> Result<String> {
    test_sampling("Say something.".into())
}

/// Asks for a name and an address.
#[tool]
fn test_elicitation(message: String) -> Result<String> {
    let properties = json!({
        "username": { "type": "string", "description": "User's response" },
        "email": { "type": "string", "description": "User's email address" },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["username", "email"] });
    Ok(format!("User response: {}", elicit_with_schema(&message, schema)?))
}

/// Reports progress and then asks.
#[tool]
fn test_streaming_elicitation() -> Result<String> {
    toolpen::progress(1.0, 2.0, None);
    let answer = test_elicitation("Who are you?".into())?;
    toolpen::progress(2.0, 2.0, None);
    Ok(answer)
}

/// Asks with a default for each type.
#[tool]
fn test_elicitation_sep1034_defaults() -> Result<String> {
    let properties = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    });
    elicit_with_properties("Are these right?", properties)
}

/// Asks with each form of enum schema.
#[tool]
fn test_elicitation_sep1330_enums() -> Result<String> {
    let untitled = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled: Value =
        (1..=3).map(|n| json!({ "const": format!("value{n}"), "title": format!("Value {n}") })).collect();
    let properties = json!({
        "untitledSingle": untitled,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"] },
        "untitledMulti": { "type": "array", "items": untitled },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    elicit_with_properties("Make your choices.", properties)
}
