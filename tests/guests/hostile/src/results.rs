//! Builds arbitrary tool results from a call's arguments.

use crate::JsonArguments;
use crate::exports::toolpen::plugin::tools::ToolResult;
use crate::toolpen::plugin::types::{Body, Content, Contents, Failure, Media, ResourceInfo, Text};

pub const RESULT_ACTION_NAME: &str = "result";

/// Returns the result or failure that `args` specifies.
pub fn build_result_from_arguments(args: &JsonArguments) -> Result<ToolResult, Failure> {
    let text = args.get_str("text").to_owned();
    match args.get_str("failure") {
        "bad-arguments" => Err(Failure::BadArguments(text)),
        "not-found" => Err(Failure::NotFound(text)),
        "failed" => Err(Failure::Failed(text)),
        "unanswered" => Err(Failure::Unanswered),
        _ => Ok(ToolResult {
            content: args.iter_array("content").map(|entry| parse_content(&entry)).collect(),
            structured: args.get_json("structured"),
            is_error: args.get_bool("is_error"),
            extra: args.get_json("extra"),
        }),
    }
}

pub fn build_text_result(text: String) -> ToolResult {
    ToolResult { content: vec![build_text_content(text)], structured: None, is_error: false, extra: None }
}

pub fn build_text_content(text: String) -> Content {
    Content::Text(Text { text, extra: None })
}

pub fn parse_resource_info(entry: &JsonArguments) -> ResourceInfo {
    ResourceInfo {
        uri: entry.get_str("uri").into(),
        name: "thing".into(),
        title: entry.get_optional_string("title"),
        description: entry.get_optional_string("description"),
        mime_type: None,
        extra: entry.get_json("extra"),
    }
}

fn parse_content(entry: &JsonArguments) -> Content {
    let (text, extra) = (entry.get_str("text").to_owned(), entry.get_json("extra"));
    match entry.get_str("type") {
        "image" => Content::Image(Media { data: text.into(), mime_type: "image/png".into(), extra }),
        "audio" => Content::Audio(Media { data: text.into(), mime_type: "audio/wav".into(), extra }),
        "embedded" => Content::Embedded(Contents {
            uri: entry.get_str("uri").into(),
            mime_type: None,
            body: Body::Text(text),
            extra,
        }),
        "link" => Content::Link(parse_resource_info(entry)),
        _ => Content::Text(Text { text, extra }),
    }
}
