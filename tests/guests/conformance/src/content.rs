//! Each kind of content, from tools, resources and prompts.

use toolpen::{Content, Contents, Message, Result, Value, complete, json, prompt, resource, tool};

/// One red pixel.
const SAMPLE_PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde\
    \0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\x03\x01\x01\0\xc9\xfe\x92\xef\0\0\0\0IEND\xaeB`\x82";

/// Two samples of silence.
const SAMPLE_WAV: &[u8] = b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0\
    data\x02\0\0\0\x80\x80";

fn embed_plain_text(uri: &str, text: &str) -> Content {
    Content::embedded(uri, Contents::text(text).mime_type("text/plain"))
}

/// Returns text.
#[tool]
fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Returns an image.
#[tool]
fn test_image_content() -> Content {
    Content::image(SAMPLE_PNG, "image/png")
}

/// Returns audio.
#[tool]
fn test_audio_content() -> Content {
    Content::audio(SAMPLE_WAV, "audio/wav")
}

/// Returns an embedded resource.
#[tool]
fn test_embedded_resource() -> Content {
    embed_plain_text("test://embedded-resource", "This is an embedded resource content.")
}

/// Returns text, an image and an embedded resource.
#[tool]
fn test_multiple_content_types() -> Vec<Content> {
    let data = Contents::text(json!({ "test": "data", "value": 123 }).to_string()).mime_type("application/json");
    let embedded = Content::embedded("test://mixed-content-resource", data);
    vec!["Multiple content types test:".into(), test_image_content(), embedded]
}

/// Always fails.
#[tool]
fn test_error_handling() -> Result<()> {
    Err("This tool intentionally returns an error for testing".into())
}

/// A fixed text.
#[resource("test://static-text", mime_type = "text/plain")]
fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// A fixed image.
#[resource("test://static-binary", mime_type = "image/png")]
fn static_binary() -> Vec<u8> {
    SAMPLE_PNG.into()
}

/// The data of one id.
#[resource("test://template/{id}/data")]
fn template(id: String) -> Value {
    json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") })
}

/// Has more suggestions than one result can hold.
#[complete(template = "test://template/{id}/data", argument = "id")]
fn complete_id(prefix: String) -> Vec<String> {
    (100..250).map(|id| id.to_string()).filter(|id| id.starts_with(&prefix)).collect()
}

/// A prompt without arguments.
#[prompt]
fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// A prompt that repeats its arguments.
#[prompt]
fn test_prompt_with_arguments(arg1: String, arg2: String) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

#[complete(prompt = "test_prompt_with_arguments", argument = "arg1")]
fn complete_arg1(prefix: String) -> Vec<&'static str> {
    ["paris", "park", "party", "test"].into_iter().filter(|word| word.starts_with(&prefix)).collect()
}

/// A prompt with an embedded resource.
#[prompt]
fn test_prompt_with_embedded_resource(#[serde(rename = "resourceUri")] uri: String) -> Vec<Message> {
    let resource = embed_plain_text(&uri, "Embedded resource content for testing.");
    vec![resource.into(), "Please process the embedded resource above.".into()]
}

/// A prompt with an image.
#[prompt]
fn test_prompt_with_image() -> Vec<Message> {
    vec![test_image_content().into(), "Please analyze the image above.".into()]
}
