//! Converts a server's results into the types of `model`, which `protocol` encodes for the client's own revision.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use crate::model::*;
use crate::text::truncate;

/// The error completes "Plugin NAME returned something invalid:".
pub type DecodeResult<T> = Result<T, String>;

pub fn decode_call_output(action: &PluginAction, result: &RawValue) -> DecodeResult<CallOutput> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct CallResult<'a> {
        content: Option<Vec<Value>>,
        #[serde(borrow)]
        structured_content: Option<&'a RawValue>,
        is_error: Option<bool>,
        contents: Option<Vec<Value>>,
        description: Option<String>,
        messages: Option<Vec<Value>>,
        completion: Option<Completion>,
        #[serde(rename = "_meta")]
        meta: Option<Value>,
    }
    #[derive(Deserialize)]
    struct Completion {
        values: Vec<String>,
    }
    let result: CallResult<'_> =
        serde_json::from_str(result.get()).map_err(|error| truncate(&error.to_string(), 300).into_owned())?;
    let extra = result.meta.and_then(|meta| take_extra_fields(&mut Value::from_iter([("_meta", meta)])));
    Ok(match action {
        PluginAction::CallTool { .. } => {
            let structured = result.structured_content.map(|json| Json::parse(json.get().into())).transpose();
            CallOutput::Tool(ToolResult {
                content: decode_list(result.content.unwrap_or_default(), decode_content)?,
                structured: structured.map_err(|error| format!("its structured output is not valid JSON: {error}"))?,
                is_error: result.is_error.unwrap_or_default(),
                extra,
            })
        }
        PluginAction::ReadResource { .. } => {
            CallOutput::Resource(decode_list(result.contents.ok_or("it has no `contents`")?, decode_resource_contents)?)
        }
        PluginAction::GetPrompt { .. } => {
            let messages = decode_messages(result.messages.ok_or("it has no `messages`")?)?;
            CallOutput::Prompt(PromptResult { description: result.description, messages, extra })
        }
        PluginAction::Complete { .. } => {
            CallOutput::Completion(result.completion.ok_or("it has no `completion`")?.values)
        }
        PluginAction::Describe => unreachable!("a listing takes several requests"),
    })
}

fn decode_list<T>(items: Vec<Value>, decode: fn(Value) -> DecodeResult<T>) -> DecodeResult<Vec<T>> {
    items.into_iter().map(decode).collect()
}

/// A missing field is `null`, which an `Option` accepts.
pub fn take_field<T: DeserializeOwned>(object: &mut Value, name: &str) -> DecodeResult<T> {
    let value = object.get_mut(name).map(Value::take).unwrap_or_default();
    T::deserialize(value).map_err(|error| format!("its `{name}` is not valid: {}", truncate(&error.to_string(), 300)))
}

/// These fields are optional, so an invalid one is omitted.
pub fn take_extra_fields(object: &mut Value) -> OptionalExtraFields {
    let fields = ExtraFields {
        annotations: take_field(object, "annotations").unwrap_or_default(),
        icons: take_field(object, "icons").unwrap_or_default(),
        size: take_field(object, "size").unwrap_or_default(),
        meta: take_field(object, "_meta").unwrap_or_default(),
    };
    if fields == ExtraFields::default() {
        return None;
    }
    let mut fields =
        fields.clone().sanitize().or_else(|_| ExtraFields { annotations: None, ..fields }.sanitize()).ok()?;
    fields.meta.take_if(|meta| meta.is_empty());
    fields.icons.take_if(|icons| icons.is_empty());
    Some(fields.into())
}

/// A message with several blocks becomes several messages.
pub fn decode_messages(messages: Vec<Value>) -> DecodeResult<Vec<ChatMessage>> {
    let mut decoded = Vec::new();
    for mut message in messages {
        let role = take_field(&mut message, "role")?;
        let blocks = match message["content"].take() {
            Value::Array(blocks) => blocks,
            block => vec![block],
        };
        decoded.extend(decode_list(blocks, decode_content)?.into_iter().map(|content| ChatMessage { role, content }));
    }
    Ok(decoded)
}

fn decode_content(mut block: Value) -> DecodeResult<Content> {
    let take_media = |block: &mut Value| -> DecodeResult<_> {
        let data = decode_base64(&take_field::<String>(block, "data")?)?;
        Ok(Media { data, mime_type: take_field(block, "mimeType")?, extra: take_extra_fields(block) })
    };
    Ok(match take_field::<String>(&mut block, "type")?.as_str() {
        "text" => Content::Text { text: take_field(&mut block, "text")?, extra: take_extra_fields(&mut block) },
        "image" => Content::Image(take_media(&mut block)?),
        "audio" => Content::Audio(take_media(&mut block)?),
        "resource_link" => Content::Link(decode_resource(block)?),
        "resource" => {
            let mut contents = decode_resource_contents(block["resource"].take())?;
            if let Some(outer) = take_extra_fields(&mut block) {
                let inner = contents.extra.get_or_insert_default();
                (inner.annotations, inner.meta) = (outer.annotations, inner.meta.take().or(outer.meta));
            }
            Content::Embedded(contents)
        }
        other => return Err(format!("`{}` is not a type of content", truncate(other, 100))),
    })
}

fn decode_resource_contents(mut contents: Value) -> DecodeResult<ResourceContents> {
    Ok(ResourceContents {
        uri: check_uri(take_field(&mut contents, "uri")?)?,
        mime_type: take_field(&mut contents, "mimeType")?,
        body: match take_field(&mut contents, "text")? {
            Some(text) => ResourceBody::Text(text),
            None => ResourceBody::Bytes(decode_base64(&take_field::<String>(&mut contents, "blob")?)?),
        },
        extra: take_extra_fields(&mut contents),
    })
}

pub fn decode_resource(mut info: Value) -> DecodeResult<ResourceInfo> {
    decode_resource_info(check_uri(take_field(&mut info, "uri")?)?, info)
}

pub fn decode_resource_info(uri: String, mut info: Value) -> DecodeResult<ResourceInfo> {
    Ok(ResourceInfo {
        uri,
        name: take_field(&mut info, "name")?,
        title: take_field(&mut info, "title")?,
        description: take_field(&mut info, "description")?,
        mime_type: take_field(&mut info, "mimeType")?,
        extra: take_extra_fields(&mut info),
    })
}

fn check_uri(uri: String) -> DecodeResult<String> {
    Url::parse(&uri).map_err(|_| format!("`{}` is not an absolute URI", truncate(&uri, 200)))?;
    Ok(uri)
}

/// Accepts what JavaScript's `atob` does, which is how the official SDK validates it.
fn decode_base64(text: &str) -> DecodeResult<Vec<u8>> {
    let config = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, config);
    let decoded = engine.decode(text).or_else(|_| engine.decode(text.split_ascii_whitespace().collect::<String>()));
    decoded.map_err(|error| format!("its binary data is not base64: {error}"))
}
