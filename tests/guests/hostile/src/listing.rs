//! The exports. Their listing is a JSON buffer in the built file, which `harness.hostile` patches to create a variant.

use std::hint::black_box;

use serde_json::json;

use crate::exports::toolpen::plugin::{about, completion, prompts, resources, tools};
use crate::toolpen::plugin::types::{Body, Contents, Failure, Message, ResourceInfo, Role};
use crate::{HostilePlugin, JsonArguments, iter_actions, results, run_action_as_tool, run_action_sequence};

const LISTING_JSON_CAPACITY_BYTES: usize = 1 << 16;

/// `{}` padded with spaces. Tests locate the buffer by the length of the padding.
static PATCHABLE_LISTING_JSON: [u8; LISTING_JSON_CAPACITY_BYTES] = {
    let mut bytes = [b' '; LISTING_JSON_CAPACITY_BYTES];
    (bytes[0], bytes[1]) = (b'{', b'}');
    bytes
};

pub fn read_embedded_listing_json() -> JsonArguments {
    JsonArguments::parse(str::from_utf8(black_box(&PATCHABLE_LISTING_JSON)).expect("UTF-8"))
}

impl about::Guest for HostilePlugin {
    fn describe() -> about::Description {
        let listing = read_embedded_listing_json();
        // The listing's `steps` run during `describe`, and their result is the default summary.
        let summary = run_action_sequence(&listing).unwrap_or_else(|failure| format!("{failure:?}"));
        about::Description {
            summary: listing.get_optional_string("summary").unwrap_or(summary),
            version: listing.get_optional_string("version"),
            asks: listing
                .iter_array("asks")
                .map(|entry| about::Ask {
                    right: parse_requested_permission(&entry),
                    reason: entry.get_str("reason").into(),
                })
                .collect(),
        }
    }
}

fn parse_requested_permission(ask: &JsonArguments) -> about::Right {
    let text = |field| ask.get_str(field).to_owned();
    match ask.get_str("right") {
        "read" => about::Right::ReadFiles,
        "write" => about::Right::WriteFiles,
        "host" => about::Right::Host(text("host")),
        "header" => {
            about::Right::Header(about::Header { host: text("host"), name: text("name"), prefix: text("prefix") })
        }
        "variable" => about::Right::Variable(about::Variable { name: text("name"), secret: ask.get_bool("secret") }),
        _ => about::Right::Sampling,
    }
}

impl tools::Guest for HostilePlugin {
    fn list_tools() -> Vec<tools::Tool> {
        let listing = read_embedded_listing_json();
        if listing.0.get("tools").is_some() {
            return listing.iter_array("tools").map(|entry| parse_tool(&entry)).collect();
        }
        let names = iter_actions().map(|action| action.0).chain([results::RESULT_ACTION_NAME]);
        names.map(|name| parse_tool(&JsonArguments(json!({ "name": name })))).collect()
    }

    /// A listed tool runs the action named by its `do` field. Without that field it echoes its name and arguments.
    fn call(name: String, arguments: String) -> Result<tools::ToolResult, Failure> {
        let args = JsonArguments::parse(&arguments);
        match read_embedded_listing_json()
            .iter_array("tools")
            .find(|tool| tool.get_str("name") == name)
            .map(|tool| tool.get_optional_string("do"))
        {
            None => run_action_as_tool(&name, &args),
            Some(Some(action)) => run_action_as_tool(&action, &args),
            Some(None) => Ok(results::build_text_result(json!({ "tool": name, "arguments": args.0 }).to_string())),
        }
    }
}

fn parse_tool(entry: &JsonArguments) -> tools::Tool {
    tools::Tool {
        name: entry.get_str("name").into(),
        title: entry.get_optional_string("title"),
        description: entry.get_optional_string("description"),
        input_schema: entry.get_json("input").unwrap_or_else(|| r#"{"type":"object"}"#.into()),
        output_schema: entry.get_json("output"),
        annotations: tools::Annotations {
            read_only: entry.0["read_only"].as_bool(),
            destructive: None,
            idempotent: None,
            open_world: None,
        },
        extra: entry.get_json("extra"),
    }
}

impl resources::Guest for HostilePlugin {
    fn list_resources() -> Vec<ResourceInfo> {
        read_embedded_listing_json().iter_array("resources").map(|entry| results::parse_resource_info(&entry)).collect()
    }

    fn list_templates() -> Vec<ResourceInfo> {
        read_embedded_listing_json().iter_array("templates").map(|entry| results::parse_resource_info(&entry)).collect()
    }

    fn read(listed: String, uri: String, variables: String) -> Result<Vec<Contents>, Failure> {
        let text = json!({
            "version": read_embedded_listing_json().0["version"],
            "listed": listed,
            "variables": JsonArguments::parse(&variables).0,
        });
        Ok(vec![Contents { uri, mime_type: None, body: Body::Text(text.to_string()), extra: None }])
    }
}

impl prompts::Guest for HostilePlugin {
    fn list_prompts() -> Vec<prompts::Prompt> {
        let parse_prompt = |entry: JsonArguments| prompts::Prompt {
            name: entry.get_str("name").into(),
            title: entry.get_optional_string("title"),
            description: entry.get_optional_string("description"),
            arguments: Vec::new(),
            extra: entry.get_json("extra"),
        };
        read_embedded_listing_json().iter_array("prompts").map(parse_prompt).collect()
    }

    fn get(name: String, _: String) -> Result<prompts::PromptResult, Failure> {
        let messages = vec![Message { role: Role::User, content: results::build_text_content(name) }];
        Ok(prompts::PromptResult { description: None, messages, extra: None })
    }
}

impl completion::Guest for HostilePlugin {
    fn complete(_: completion::Target, _: String, _: String, _: String) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }
}
