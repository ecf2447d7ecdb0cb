//! The checks on a question to the client, whichever kind of guest asks it.

use serde_json::Value;
use url::Url;

use super::denial::Denial;
use crate::audit::CallAudit;
use crate::config::{MIB, Policy};
use crate::model::{
    Answer, ChatMessage, Content, ElicitationResult, Question, SCHEMA_REFERENCE_KEYWORDS, visit_json_objects,
};
use crate::permissions::Endpoint;
use crate::text::{strip_invisible_characters, truncate};

pub const MAX_QUESTIONS_PER_CALL: usize = 32;
pub const MAX_SAMPLING_REQUEST_BYTES: usize = 4 * MIB as usize;
const MAX_QUESTION_MESSAGE_LENGTH: usize = 4096;
const MAX_FORM_SCHEMA_BYTES: usize = 16 * 1024;

pub enum QuestionRefusal {
    Invalid(String),
    Denied(Denial),
}

pub struct FormValidator(jsonschema::Validator);

impl FormValidator {
    pub fn check_answer(&self, answer: &Answer) -> Result<(), QuestionRefusal> {
        let Answer::Elicitation(ElicitationResult::Accepted(fields)) = answer else { return Ok(()) };
        (self.0.validate(&fields.clone().into()))
            .map_err(|error| QuestionRefusal::Invalid(format!("The client's answer does not fit the form: {error}.")))
    }
}

pub fn build_form_question(
    policy: &Policy,
    message: &str,
    schema: &str,
) -> Result<(Question, FormValidator), QuestionRefusal> {
    let (schema, validator) = parse_form_schema(schema)
        .map_err(|reason| QuestionRefusal::Invalid(format!("The form's schema is not valid: {reason}.")))?;
    Ok((Question::Form { message: label_with_plugin_name(policy, message), schema }, FormValidator(validator)))
}

/// The URL's host must be granted, since the URL can carry data there.
pub fn build_url_question(
    policy: &Policy,
    message: &str,
    url: &str,
    audit: Option<&CallAudit>,
) -> Result<Question, QuestionRefusal> {
    let url = Url::parse(url).ok().filter(|url| url.as_str().len() <= MAX_FORM_SCHEMA_BYTES);
    let Some((target, url)) = url.and_then(|url| Some((Endpoint::from_url(&url)?, url))) else {
        return Err(QuestionRefusal::Invalid("Only an http or https URL can be opened.".into()));
    };
    if target.get_allowed_scope(policy.permissions.host_rules()).is_none() {
        return Err(QuestionRefusal::Denied(Denial::Host(target.to_string())));
    }
    audit.inspect(|audit| audit.record_permission_use(&format!("URL elicitation for {target}")));
    Ok(Question::Url { message: label_with_plugin_name(policy, message), url: url.into() })
}

/// `messages` is `None` if they are invalid, or over [`MAX_SAMPLING_REQUEST_BYTES`].
pub fn check_sampling_messages(messages: Option<Vec<ChatMessage>>) -> Result<Vec<ChatMessage>, QuestionRefusal> {
    let is_plain =
        |it: &ChatMessage| matches!(it.content, Content::Text { .. } | Content::Image(_) | Content::Audio(_));
    let reason = "A sampling request holds at most 4 MiB of text, images and audio, and nothing else.";
    messages.filter(|messages| messages.iter().all(is_plain)).ok_or_else(|| QuestionRefusal::Invalid(reason.into()))
}

/// Prefixes `message` with the plugin's name, so that a plugin cannot imitate the host's own questions.
fn label_with_plugin_name(policy: &Policy, message: &str) -> String {
    format!(
        "Plugin {} asks: {}",
        policy.name,
        strip_invisible_characters(&truncate(message, MAX_QUESTION_MESSAGE_LENGTH))
    )
}

/// A form is flat and small, which also keeps checking an answer against it cheap.
fn parse_form_schema(schema: &str) -> Result<(Value, jsonschema::Validator), String> {
    if schema.len() > MAX_FORM_SCHEMA_BYTES {
        return Err(format!("it is over {MAX_FORM_SCHEMA_BYTES} bytes"));
    }
    let mut schema: Value = serde_json::from_str(schema).map_err(|error| error.to_string())?;
    let is_simple =
        |field: &Value| matches!(field["type"].as_str(), Some("string" | "number" | "integer" | "boolean" | "array"));
    let is_flat = schema["type"] == "object"
        && schema["properties"].as_object().is_none_or(|fields| fields.values().all(is_simple));
    let (mut checked, mut has_references) = (schema.clone(), false);
    visit_json_objects(&mut checked, &mut |object| {
        has_references |= SCHEMA_REFERENCE_KEYWORDS.iter().any(|keyword| object.contains_key(*keyword));
        // MCP's forms have no patterns, and compiling one has no bound on its cost.
        object.retain(|key, value| key != "patternProperties" && (key != "pattern" || !value.is_string()));
    });
    if !is_flat || has_references {
        return Err(
            "it must be an object of strings, numbers, integers, booleans and arrays of choices, with no `$ref`".into(),
        );
    }
    if schema.get("properties").is_none() {
        schema["properties"] = serde_json::Map::new().into();
    }
    let validator = jsonschema::options().offline().build(&checked).map_err(|error| error.to_string())?;
    Ok((schema, validator))
}
