//! Implements the WIT exports from the registered declarations.

use crate::bindings::types::{Contents, Failure, ResourceInfo};
use crate::bindings::{about, completion, prompts, resources, tools};
use crate::registry::{
    CompleterDeclaration, CompletionTarget, PluginDeclaration, PromptDeclaration, ResourceDeclaration, ToolDeclaration,
    find_declaration, list_enabled_declarations,
};
use crate::{Error, Result};

pub struct Plugin;

/// Runs the plugin author's handler. A panic traps, and the host adds the stderr output to the call's error.
fn run_plugin_handler<T>(function: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    function().map_err(Error::into_failure)
}

fn create_not_found_failure(kind: &str, name: &str) -> Failure {
    Failure::NotFound(format!("This plugin has no {kind} {name}."))
}

impl about::Guest for Plugin {
    fn describe() -> about::Description {
        let about = find_declaration::<PluginDeclaration>(|_| true);
        about::Description {
            summary: about.map_or("", |about| about.summary).into(),
            version: about.map(|about| about.version.into()),
            asks: about.into_iter().flat_map(|about| (about.asks)()).map(|ask| ask.0).collect(),
        }
    }
}

impl tools::Guest for Plugin {
    fn list_tools() -> Vec<tools::Tool> {
        let describe = |tool: &ToolDeclaration| tools::Tool {
            name: tool.listing.name.into(),
            title: tool.listing.title(),
            description: tool.listing.description(),
            input_schema: (tool.input_schema)().to_string(),
            output_schema: (tool.output_schema)().map(|schema| schema.to_string()),
            annotations: tool.annotations,
            extra: tool.listing.extra(),
        };
        list_enabled_declarations::<ToolDeclaration>(|tool| &tool.listing).map(describe).collect()
    }

    fn call(name: String, arguments: String) -> Result<tools::ToolResult, Failure> {
        let tool = find_declaration::<ToolDeclaration>(|tool| tool.listing.name == name)
            .ok_or_else(|| create_not_found_failure("tool", &name))?;
        Ok(run_plugin_handler(|| (tool.handler)(&arguments))?.0)
    }
}

fn list_resource_infos(is_template: bool) -> Vec<ResourceInfo> {
    let describe = |resource: &ResourceDeclaration| ResourceInfo {
        uri: resource.uri.into(),
        name: resource.listing.name.into(),
        title: resource.listing.title(),
        description: resource.listing.description(),
        mime_type: resource.mime_type.map(Into::into),
        extra: resource.listing.extra(),
    };
    let resources = list_enabled_declarations::<ResourceDeclaration>(|resource| &resource.listing);
    resources.filter(|resource| resource.uri.contains('{') == is_template).map(describe).collect()
}

impl resources::Guest for Plugin {
    fn list_resources() -> Vec<ResourceInfo> {
        list_resource_infos(false)
    }

    fn list_templates() -> Vec<ResourceInfo> {
        list_resource_infos(true)
    }

    fn read(listed: String, uri: String, variables: String) -> Result<Vec<Contents>, Failure> {
        let resource = find_declaration::<ResourceDeclaration>(|resource| resource.uri == listed)
            .ok_or_else(|| create_not_found_failure("resource", &uri))?;
        let apply_defaults = |crate::Contents(contents)| Contents {
            uri: if contents.uri.is_empty() { uri.clone() } else { contents.uri },
            mime_type: contents.mime_type.or_else(|| resource.mime_type.map(Into::into)),
            ..contents
        };
        Ok(run_plugin_handler(|| (resource.handler)(&variables))?.0.into_iter().map(apply_defaults).collect())
    }
}

fn list_prompt_arguments(prompt: &PromptDeclaration) -> Vec<prompts::Argument> {
    let schema = (prompt.schema)();
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, property)| prompts::Argument {
            name: name.clone(),
            description: property["description"].as_str().map(Into::into),
            required: schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name)),
        })
        .collect()
}

impl prompts::Guest for Plugin {
    fn list_prompts() -> Vec<prompts::Prompt> {
        let describe = |prompt: &PromptDeclaration| prompts::Prompt {
            name: prompt.listing.name.into(),
            title: prompt.listing.title(),
            description: prompt.listing.description(),
            arguments: list_prompt_arguments(prompt),
            extra: prompt.listing.extra(),
        };
        list_enabled_declarations::<PromptDeclaration>(|prompt| &prompt.listing).map(describe).collect()
    }

    fn get(name: String, arguments: String) -> Result<prompts::PromptResult, Failure> {
        let prompt = find_declaration::<PromptDeclaration>(|prompt| prompt.listing.name == name)
            .ok_or_else(|| create_not_found_failure("prompt", &name))?;
        Ok(run_plugin_handler(|| (prompt.handler)(&arguments))?.0)
    }
}

impl completion::Guest for Plugin {
    fn complete(
        target: completion::Target,
        argument: String,
        typed: String,
        context: String,
    ) -> Result<Vec<String>, Failure> {
        let target = match &target {
            completion::Target::Prompt(name) => CompletionTarget::Prompt(name),
            completion::Target::Template(uri) => CompletionTarget::Template(uri),
        };
        match find_declaration::<CompleterDeclaration>(|completer| {
            completer.target == target && completer.argument == argument
        }) {
            Some(completer) => Ok(run_plugin_handler(|| (completer.handler)(typed, &context))?.0),
            None => Ok(Vec::new()),
        }
    }
}
