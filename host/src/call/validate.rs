//! Validates the input and output of a call against what its plugin lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::execute::run_blocking_task;
use super::route::ResolvedCallTarget;
use super::{CallContext, CallError, CallTarget};
use crate::catalog::schema::{ToolSchema, ValidArguments};
use crate::catalog::{CatalogItem, Route};
use crate::config::Policy;
use crate::model::{
    CallFailure, CallFailureKind, CallOutput, CompletionTarget, Content, Json, PluginAction, Prompt, ToolResult,
};
use crate::text::truncate;

pub struct ValidatedCallInput {
    pub action: Arc<PluginAction>,
    /// A remark on the arguments, for the result.
    pub note: Option<String>,
}

/// Returns `None` for a completion of an item that has no arguments to complete.
pub async fn validate_call_input(
    context: &mut CallContext<'_>,
    target: &ResolvedCallTarget<'_>,
    arguments: Json,
) -> Result<Option<ValidatedCallInput>, CallError> {
    let (action, note) = match (&target.target, &target.route) {
        (&CallTarget::Item { key, .. }, Some(route)) => {
            build_action_for_catalog_item(context, route, key, arguments).await?
        }
        (&CallTarget::Completion { argument, partial_value, .. }, Some(route)) => {
            let target = match route.item() {
                CatalogItem::Prompt(prompt) => CompletionTarget::Prompt(prompt.name.clone()),
                CatalogItem::Template(template) => CompletionTarget::Template(template.uri.clone()),
                CatalogItem::Tool(_) | CatalogItem::Resource(_) => return Ok(None),
            };
            let (argument, partial_value) = (argument.into(), partial_value.into());
            (PluginAction::Complete { target, argument, partial_value, context: arguments }, None)
        }
        _ => (PluginAction::Describe, None),
    };
    let action = Arc::new(action);
    target.route.iter().try_for_each(|route| context.client.begin_call(route, &action))?;
    Ok(Some(ValidatedCallInput { action, note }))
}

/// `key` is the name or URI that led to `route`.
async fn build_action_for_catalog_item(
    context: &CallContext<'_>,
    route: &Route,
    key: &str,
    arguments: Json,
) -> Result<(PluginAction, Option<String>), CallFailure> {
    let name = route.unprefixed_name().to_owned();
    let reject = |reason| CallFailureKind::BadArguments.with_message(format!("Invalid arguments for {key}: {reason}"));
    let action = match route.item() {
        CatalogItem::Tool(tool) => {
            let is_read_only = tool.hints.read_only == Some(true);
            let is_server = route.plugin.listing().is_server;
            // A server gets arguments that fit its schema unchanged, as it would without toolpen.
            let validate = move |schema: &ToolSchema, arguments| match is_server && schema.is_valid(&arguments) {
                true => Ok(ValidArguments { arguments, note: None }),
                false => schema.validate_arguments(arguments, is_read_only),
            };
            let schema = &route.tool_schemas().input;
            let validated =
                run_schema_validation(context, route, context.caller.is_local, schema, arguments, validate).await?;
            let ValidArguments { arguments, note } = validated.map_err(reject)?;
            return Ok((PluginAction::CallTool { name, arguments }, note));
        }
        CatalogItem::Prompt(prompt) => {
            PluginAction::GetPrompt { name, arguments: validate_prompt_arguments(prompt, &arguments).map_err(reject)? }
        }
        CatalogItem::Resource(_) => {
            PluginAction::ReadResource { listed_uri: name, uri: key.into(), variables: Json::default() }
        }
        CatalogItem::Template(_) => {
            let variables = route.uri_template().extract_variables(key).map_err(reject)?;
            PluginAction::ReadResource { listed_uri: name, uri: key.into(), variables: Json::from_value(&variables) }
        }
    };
    Ok((action, None))
}

/// A prompt takes strings, so a number or boolean is converted to one.
fn validate_prompt_arguments(prompt: &Prompt, arguments: &Json) -> Result<Json, String> {
    let mut arguments: Map<String, Value> =
        arguments.deserialize().map_err(|_| "they must be an object of strings.")?;
    arguments.retain(|_, value| !value.is_null());
    for (name, value) in &mut arguments {
        match value {
            Value::String(_) => {}
            Value::Number(_) | Value::Bool(_) => *value = json!(value.to_string()),
            _ => return Err(format!("`{}` must be a string.", truncate(name, 100))),
        }
    }
    match prompt.arguments.iter().find(|argument| argument.required && !arguments.contains_key(&argument.name)) {
        Some(missing) => Err(format!("`{}` is required.", missing.name)),
        None => Ok(Json::from_value(&arguments)),
    }
}

pub async fn validate_call_output(
    context: &CallContext<'_>,
    target: &ResolvedCallTarget<'_>,
    policy: &Policy,
    mut output: CallOutput,
    note: Option<String>,
) -> Result<CallOutput, CallFailure> {
    output.restrict_csp_origins(&policy.permissions);
    if let (CallOutput::Tool(result), Some(route)) = (&mut output, &target.route) {
        validate_tool_result(context, route, result).await?;
        result.content.extend(note.and_then(|note| context.client.intercept_argument_note(note)).map(Content::text));
    }
    Ok(output)
}

/// Also completes the result for clients that read only its text, or only its structured content.
async fn validate_tool_result(
    context: &CallContext<'_>,
    route: &Route,
    result: &mut ToolResult,
) -> Result<(), CallFailure> {
    let CatalogItem::Tool(tool) = route.item() else { unreachable!("only a tool returns a tool result") };
    let schema = route.tool_schemas().output.as_ref();
    let reject =
        |what: &str| CallFailureKind::Failed.with_message(format!("Plugin {} returned {what}", route.plugin.name()));
    let Some(mut value) = result.structured.take() else {
        let is_missing = schema.is_some() && !result.is_error;
        return if is_missing {
            Err(reject("no structured output, though the tool has a schema for it."))
        } else {
            Ok(())
        };
    };
    let is_server = route.plugin.listing().is_server;
    if !result.content.iter().any(|content| is_server || matches!(content, Content::Text { .. })) {
        result.content.push(Content::text(value.as_str()));
    }
    if tool.wraps_output || (schema.is_none() && !value.is_object()) {
        value = Json::from_value(&BTreeMap::from([("result", value)]));
    }
    result.structured = match schema {
        None => Some(value),
        // Clients also validate the structured content of an error, so it is omitted if it is invalid.
        Some(schema) => match run_schema_validation(context, route, true, schema, value, ToolSchema::validate).await? {
            Err(reason) if !result.is_error => {
                return Err(reject(&format!("output that does not fit its schema: {reason}")));
            }
            validated => validated.ok(),
        },
    };
    Ok(())
}

async fn run_schema_validation<T: Send + 'static>(
    context: &CallContext<'_>,
    route: &Route,
    ignores_queue_limit: bool,
    schema: &Arc<ToolSchema>,
    value: Json,
    validate: impl FnOnce(&ToolSchema, Json) -> T + Send + 'static,
) -> Result<T, CallFailure> {
    if schema.is_cheap_to_validate(&value) {
        return Ok(validate(schema, value));
    }
    let schema = schema.clone();
    let task = move || validate(&schema, value);
    Box::pin(run_blocking_task(context.services, &route.plugin.policy, ignores_queue_limit, task)).await
}
