//! A guest that exports the interfaces of `toolpen:plugin`.

pub mod lift;

use anyhow::bail;
use async_trait::async_trait;
use wasmtime::Result;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, Lift, Lower, TypedFunc};

use self::lift::{GuestValueLifter, RawGuestListing};
use super::{Guest, GuestResult, InstanceHandle};
use crate::model::{CallOutput, CompletionTarget, PluginAction};
use crate::sandbox::bindings::exports::toolpen::plugin::{completion, prompts, resources, tools};
use crate::sandbox::bindings::toolpen::plugin::types::Failure;

pub const WIT_PACKAGE_PREFIX: &str = "toolpen:plugin/";
const WIT_VERSION_SUFFIX: &str = "@0.1.0";

type OptionalExport = Option<ComponentExportIndex>;

pub struct PluginGuest {
    describe: OptionalExport,
    list_tools: OptionalExport,
    call_tool: OptionalExport,
    list_resources: OptionalExport,
    list_templates: OptionalExport,
    read_resource: OptionalExport,
    list_prompts: OptionalExport,
    get_prompt: OptionalExport,
    complete: OptionalExport,
}

impl PluginGuest {
    pub fn new(component: &Component) -> anyhow::Result<Self> {
        let component_type = component.component_type();
        let mut names = component_type.exports(component.engine()).map(|(name, _)| name);
        if let Some(name) = names.find(|name| name.starts_with(WIT_PACKAGE_PREFIX) && !name.contains("@0.1.")) {
            bail!(
                "it exports {name}, and this toolpen knows {WIT_VERSION_SUFFIX}; upgrade toolpen or rebuild the plugin"
            );
        }
        let find_export = |interface: &str, function: &str| {
            let name = format!("{WIT_PACKAGE_PREFIX}{interface}{WIT_VERSION_SUFFIX}");
            component.get_export_index(Some(&component.get_export_index(None, name.as_str())?), function)
        };
        Ok(Self {
            describe: find_export("about", "describe"),
            list_tools: find_export("tools", "list-tools"),
            call_tool: find_export("tools", "call"),
            list_resources: find_export("resources", "list-resources"),
            list_templates: find_export("resources", "list-templates"),
            read_resource: find_export("resources", "read"),
            list_prompts: find_export("prompts", "list-prompts"),
            get_prompt: find_export("prompts", "get"),
            complete: find_export("completion", "complete"),
        })
    }

    /// Whether the component lists tools, resources or prompts itself.
    pub fn has_lists(&self) -> bool {
        [&self.list_tools, &self.list_resources, &self.list_prompts].iter().any(|export| export.is_some())
    }

    /// Calls `about.describe` and the `list` functions, as far as they are exported.
    pub async fn read_listing(&self, handle: &mut InstanceHandle<'_>) -> Result<RawGuestListing> {
        // Every listed entry must be callable, so these exports must exist and have the right types.
        if self.list_tools.is_some() {
            get_exported_function::<(&str, &str), Result<tools::ToolResult, Failure>>(handle, &self.call_tool)?;
        }
        if self.list_resources.is_some() {
            type ReadResult = Result<Vec<resources::Contents>, Failure>;
            get_exported_function::<(&str, &str, &str), ReadResult>(handle, &self.read_resource)?;
        }
        if self.list_prompts.is_some() {
            get_exported_function::<(&str, &str), Result<prompts::PromptResult, Failure>>(handle, &self.get_prompt)?;
        }
        Ok(RawGuestListing {
            description: call_optional_export(handle, &self.describe).await?,
            tools: call_optional_export(handle, &self.list_tools).await?.unwrap_or_default(),
            resources: call_optional_export(handle, &self.list_resources).await?.unwrap_or_default(),
            templates: call_optional_export(handle, &self.list_templates).await?.unwrap_or_default(),
            prompts: call_optional_export(handle, &self.list_prompts).await?.unwrap_or_default(),
            withheld: Vec::new(),
            depends_on_store: handle.store.data_mut().host.active_call()?.has_opened_store,
        })
    }
}

#[async_trait]
impl Guest for PluginGuest {
    async fn execute(&self, mut handle: InstanceHandle<'_>, action: &PluginAction, result_limit: usize) -> GuestResult {
        let (handle, mut lifter) = (&mut handle, GuestValueLifter::new(result_limit));
        Ok(match action {
            PluginAction::CallTool { name, arguments } => {
                let returned = call_export(handle, &self.call_tool, (name.as_str(), arguments.as_str())).await?;
                lifter.lift_result(returned, GuestValueLifter::lift_tool_result).map(CallOutput::Tool)
            }
            PluginAction::ReadResource { listed_uri, uri, variables } => {
                let params = (listed_uri.as_str(), uri.as_str(), variables.as_str());
                let returned = call_export(handle, &self.read_resource, params).await?;
                lifter.lift_result(returned, GuestValueLifter::lift_contents_list).map(CallOutput::Resource)
            }
            PluginAction::GetPrompt { name, arguments } => {
                let returned = call_export(handle, &self.get_prompt, (name.as_str(), arguments.as_str())).await?;
                lifter.lift_result(returned, GuestValueLifter::lift_prompt_result).map(CallOutput::Prompt)
            }
            PluginAction::Complete { .. } if self.complete.is_none() => Ok(CallOutput::Completion(Vec::new())),
            PluginAction::Complete { target, argument, partial_value, context } => {
                let target = match target {
                    CompletionTarget::Prompt(name) => completion::Target::Prompt(name.clone()),
                    CompletionTarget::Template(uri) => completion::Target::Template(uri.clone()),
                };
                let params = (target, argument.as_str(), partial_value.as_str(), context.as_str());
                let returned = call_export(handle, &self.complete, params).await?;
                lifter.lift_result(returned, GuestValueLifter::lift_strings).map(CallOutput::Completion)
            }
            PluginAction::Describe => Box::pin(self.read_listing(handle)).await?.lift(),
        })
    }
}

async fn call_optional_export<Return: Lift + 'static>(
    handle: &mut InstanceHandle<'_>,
    export: &OptionalExport,
) -> Result<Option<Return>> {
    if export.is_some() { call_export(handle, export, ()).await.map(Some) } else { Ok(None) }
}

async fn call_export<Params: ComponentNamedList + Lower, Return: Lift + 'static>(
    handle: &mut InstanceHandle<'_>,
    export: &OptionalExport,
    params: Params,
) -> Result<Return> {
    Ok(get_exported_function::<Params, Return>(handle, export)?.call_async(&mut *handle.store, params).await?.0)
}

fn get_exported_function<Params: ComponentNamedList + Lower, Return: Lift>(
    handle: &mut InstanceHandle<'_>,
    export: &OptionalExport,
) -> Result<TypedFunc<Params, (Return,)>> {
    let Some(export) = export else { wasmtime::bail!("it exports only part of an interface of toolpen:plugin") };
    handle.instance.get_typed_func(&mut *handle.store, export)
}
