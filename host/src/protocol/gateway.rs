//! toolpen's own two tools, through which a client can find and call all others.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Revision;
use super::encoding::RevisionSerializer;
use crate::call::{CallContext, CallError, CallTarget, CompletedCall, call, wait_for_plugin_listings};
use crate::catalog::schema::ToolSchema;
use crate::catalog::{CatalogItem, CatalogItemKind};
use crate::model::{CallFailure, CallFailureKind, CallOutput, Content, Json, Tool, ToolHints, ToolResult};

const GATEWAY_FIND_TOOL_NAME: &str = "toolpen_find";
const GATEWAY_CALL_TOOL_NAME: &str = "toolpen_call";

pub const GATEWAY_INSTRUCTIONS: &str =
    "This server may have more tools than it lists. Look for one with toolpen_find, and run it with toolpen_call.";

const DEFAULT_TOOL_SEARCH_RESULT_COUNT: usize = 5;

/// Which tools are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum ToolListingMode {
    /// Every plugin's tools
    #[default]
    All,
    /// Only toolpen_find and toolpen_call, which keeps a long list out of the model's context
    Search,
    /// Those two beside the rest, for clients that never list again
    Both,
}

static GATEWAY_TOOLS: LazyLock<[(Tool, Arc<ToolSchema>); 2]> = LazyLock::new(|| {
    let tool = |name: &str, description: &str, schema, hints| {
        let (name, description, input_schema) = (name.into(), Some(description.into()), Json::from_value(&schema));
        let schema = ToolSchema::new(&input_schema);
        let (title, output_schema, wraps_output, annotation_title, task_support, extra) = Default::default();
        (
            Tool {
                name,
                title,
                description,
                input_schema,
                output_schema,
                wraps_output,
                hints,
                annotation_title,
                task_support,
                extra,
            },
            schema,
        )
    };
    let find = json!({
        "type": "object",
        "properties": {
            "query": { "type": "string", "maxLength": 1000, "description": "Words that the tool's name or description may hold: the action, the thing, the service" },
            "limit": { "type": "integer", "minimum": 1, "maximum": 50, "default": DEFAULT_TOOL_SEARCH_RESULT_COUNT },
        },
        "required": ["query"],
    });
    let call = json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "description": "The tool's name, as toolpen_find gave it" },
            "arguments": { "type": "object", "additionalProperties": true, "description": "What the tool's schema asks for" },
        },
        "required": ["name"],
    });
    [
        tool(
            GATEWAY_FIND_TOOL_NAME,
            "Searches all tools of this server, also those that are not listed or were added later. Returns the best \
             matches with their schemas. Run one with toolpen_call.",
            find,
            ToolHints { read_only: Some(true), open_world: Some(false), ..ToolHints::default() },
        ),
        tool(
            GATEWAY_CALL_TOOL_NAME,
            "Runs any tool that toolpen_find has found.",
            call,
            // A client's one approval of this tool covers every other.
            ToolHints { read_only: Some(false), destructive: Some(true), ..ToolHints::default() },
        ),
    ]
});

pub(super) fn list_tools<'a>() -> impl Iterator<Item = (&'a str, CatalogItem<'a>)> {
    (0..2).map(|index| (GATEWAY_TOOLS[index].0.name.as_str(), CatalogItem::Tool(&GATEWAY_TOOLS[index].0)))
}

pub enum ToolCallResult {
    /// The output of `toolpen_find`.
    Search(CallOutput),
    Plugin(Box<CompletedCall>),
}

/// Calls the tool `name`, which may be one of the gateway's.
pub async fn call_tool(
    context: &mut CallContext<'_>,
    name: &str,
    arguments: Json,
) -> Result<ToolCallResult, CallError> {
    #[derive(Deserialize)]
    struct CallArguments {
        name: String,
        #[serde(default)]
        arguments: Json,
    }
    let result = match name {
        GATEWAY_FIND_TOOL_NAME => {
            return Ok(ToolCallResult::Search(CallOutput::Tool(find_tools(context, arguments).await?)));
        }
        GATEWAY_CALL_TOOL_NAME => {
            let (CallArguments { name, arguments }, _) = parse_gateway_arguments(&GATEWAY_TOOLS[1], arguments)?;
            match call(context, CallTarget::Item { kind: CatalogItemKind::Tool, key: &name }, arguments).await {
                // Here the name is an argument, which the model can correct.
                Err(CallError::UnknownTarget(message)) => Err(CallFailureKind::NotFound.with_message(message).into()),
                result => result,
            }
        }
        _ => call(context, CallTarget::Item { kind: CatalogItemKind::Tool, key: name }, arguments).await,
    };
    result.map(|completed| ToolCallResult::Plugin(completed.into()))
}

/// Also returns the note on unknown arguments.
fn parse_gateway_arguments<T: DeserializeOwned>(
    (tool, schema): &(Tool, Arc<ToolSchema>),
    arguments: Json,
) -> Result<(T, Option<String>), CallFailure> {
    let valid = schema.validate_arguments(arguments, tool.hints.read_only == Some(true));
    let parsed = valid.and_then(|it| Ok((it.arguments.deserialize().map_err(|error| error.to_string())?, it.note)));
    parsed.map_err(|reason| {
        CallFailureKind::BadArguments.with_message(format!("Invalid arguments for {}: {reason}", tool.name))
    })
}

async fn find_tools(context: &CallContext<'_>, arguments: Json) -> Result<ToolResult, CallFailure> {
    #[derive(Deserialize)]
    struct FindArguments {
        query: String,
        limit: Option<f64>,
    }
    let (FindArguments { query, limit }, note) = parse_gateway_arguments(&GATEWAY_TOOLS[0], arguments)?;
    context.services.registry.rescan().await;
    let (catalog, scopes) =
        (wait_for_plugin_listings(context.services, &context.caller.view).await, context.scopes.clone());
    let search = move || {
        let allowed = catalog.search_tools(&query).filter(|(_, route)| scopes.allows_plugin(&route.plugin));
        let matches: Vec<_> =
            allowed.take(limit.map_or(DEFAULT_TOOL_SEARCH_RESULT_COUNT, |limit| limit as usize)).collect();
        let entries: Vec<_> = matches.iter().map(|(name, route)| (name.as_str(), route.item())).collect();
        let structured =
            Json::from_value(&json!({ "tools": RevisionSerializer(Revision::Jun2025, entries.as_slice()) }));
        let hint = entries.is_empty().then_some("No tool matches. Try other words for the same thing.");
        let content = [structured.as_str()].into_iter().chain(hint).chain(note.as_deref()).map(Content::text).collect();
        ToolResult { content, structured: Some(structured), ..ToolResult::default() }
    };
    tokio::task::spawn_blocking(search).await.map_err(|panic| CallFailureKind::Crashed.with_message(panic))
}
