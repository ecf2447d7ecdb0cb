//! Encodes elicitation, sampling and roots requests for each revision, and decodes their results.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Revision;
use super::encoding::RevisionSerializer;
use super::legacy::forms::downgrade_form_schema;
use crate::model::{
    Answer, ChatMessage, Content, ElicitationResult, Media, Question, Role, Root, generate_random_token,
};

/// Returns the method and params of the request that asks `question`.
pub fn encode_question(revision: Revision, question: &Question) -> (&'static str, Value) {
    match question {
        Question::Roots => ("roots/list", json!({})),
        Question::Form { message, schema } => {
            let mut params = json!({ "message": message, "requestedSchema": schema });
            if revision >= Revision::Nov2025 {
                params["mode"] = "form".into();
            } else {
                downgrade_form_schema(&mut params["requestedSchema"]);
            }
            ("elicitation/create", params)
        }
        Question::Url { message, url } => {
            let mut params = json!({ "mode": "url", "message": message, "url": url });
            if revision == Revision::Nov2025 {
                params["elicitationId"] = generate_random_token().into();
            }
            ("elicitation/create", params)
        }
        Question::Sampling { messages, system_prompt, max_tokens, options } => {
            let downgrade_message = |message: &ChatMessage| match &message.content {
                Content::Audio(_) if revision < Revision::Mar2025 => ChatMessage {
                    role: message.role,
                    content: Content::text("(a sound, which this client cannot pass on)"),
                },
                _ => message.clone(),
            };
            let mut params = json!(options);
            params["messages"] = json!(RevisionSerializer(
                revision,
                messages.iter().map(downgrade_message).collect::<Vec<_>>().as_slice()
            ));
            params["maxTokens"] = (*max_tokens).into();
            if let Some(prompt) = system_prompt {
                params["systemPrompt"] = prompt.as_str().into();
            }
            ("sampling/createMessage", params)
        }
    }
}

/// Reads a client's result. Its shape says which kind of question it answers.
pub fn decode_answer(result: &Value) -> Option<Answer> {
    if let Some(roots) = result["roots"].as_array() {
        return Some(Answer::Roots(roots.iter().filter_map(|root| Deserialize::deserialize(root).ok()).collect()));
    }
    if let Some(action) = result["action"].as_str() {
        return Some(Answer::Elicitation(match action {
            "accept" => ElicitationResult::Accepted(Option::deserialize(&result["content"]).ok()?.unwrap_or_default()),
            "decline" => ElicitationResult::Declined,
            "cancel" => ElicitationResult::Cancelled,
            _ => return None,
        }));
    }
    let message = ChatMessage {
        role: Role::deserialize(&result["role"]).ok()?,
        content: decode_sampled_content(&result["content"])?,
    };
    let (model, stop_reason) = (result["model"].as_str().unwrap_or_default(), result["stopReason"].as_str());
    Some(Answer::Sampled { message, model: model.into(), stop_reason: stop_reason.map(Into::into) })
}

/// Of several blocks, the texts are joined.
fn decode_sampled_content(content: &Value) -> Option<Content> {
    let media = || {
        let data = BASE64_STANDARD.decode(content["data"].as_str()?).ok()?;
        Some(Media { data, mime_type: content["mimeType"].as_str()?.into(), extra: None })
    };
    match (content.as_array().map(Vec::as_slice), content["type"].as_str()) {
        (Some([only]), _) => decode_sampled_content(only),
        (Some(blocks), _) => {
            Some(Content::text(blocks.iter().filter_map(|block| block["text"].as_str()).collect::<String>()))
        }
        (_, Some("text")) => content["text"].as_str().map(Content::text),
        (_, Some("image")) => media().map(Content::Image),
        (_, Some("audio")) => media().map(Content::Audio),
        _ => None,
    }
}

/// A missing or invalid `result` means no roots.
pub fn decode_roots(result: Option<&Value>) -> Arc<[Root]> {
    if let Some(Answer::Roots(roots)) = result.and_then(decode_answer) { roots.into() } else { Arc::default() }
}
