//! A plain component: one without the interfaces of `toolpen:plugin`. Each exported function is a tool.

mod docs;
mod schema;
mod values;

use std::collections::HashMap;

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::Value;
use wasmtime::Result;
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Type, Val};

use super::plugin::{PluginGuest, WIT_PACKAGE_PREFIX};
use super::{Guest, GuestResult, GuestValueLifter, InstanceHandle, is_initialization_export};
use crate::model::{CallOutput, Json, Listing, PluginAction, WithheldListingEntry};
use crate::sandbox::bindings::exports::toolpen::plugin::tools::{Annotations, Tool, ToolResult};
use crate::sandbox::bindings::toolpen::plugin::types::{Content, Failure, Text};

pub struct PlainComponent {
    /// By tool name.
    functions: IndexMap<String, ExportedFunction>,
    /// A plain component may still export `about`, to request permissions.
    about: PluginGuest,
}

#[async_trait]
impl Guest for PlainComponent {
    async fn execute(&self, mut handle: InstanceHandle<'_>, action: &PluginAction, result_limit: usize) -> GuestResult {
        match action {
            PluginAction::CallTool { name, arguments } => {
                let returned = self.call_function(handle, name, arguments).await?;
                Ok(GuestValueLifter::new(result_limit)
                    .lift_result(returned, GuestValueLifter::lift_tool_result)
                    .map(CallOutput::Tool))
            }
            PluginAction::Describe => {
                let mut listing = self.about.read_listing(&mut handle).await?;
                (listing.tools, listing.withheld) = self.list_tools();
                Ok(listing.lift())
            }
            _ => unreachable!("a plain component lists only tools"),
        }
    }

    fn add_embedded_descriptions(&self, wasm: &[u8], listing: &mut Listing) {
        docs::add_tool_descriptions_from_wit(self, wasm, listing);
    }
}

struct ExportedFunction {
    /// The exported interface that contains it, such as `local:math/ops@1.0.0`.
    interface: Option<String>,
    name: String,
    index: ComponentExportIndex,
    ty: ComponentFunc,
}

impl ExportedFunction {
    /// Returns `ops` for `local:math/ops@1.0.0`.
    fn get_short_interface_name(&self) -> Option<&str> {
        self.interface.as_deref()?.split('@').next()?.rsplit('/').next()
    }

    /// Returns its possible tool names, from the shortest to the fully qualified one.
    fn list_candidate_names(&self) -> [String; 3] {
        let qualify = |interface: Option<&str>| {
            interface.map_or(self.name.clone(), |interface| format!("{interface}_{}", self.name))
        };
        [self.name.clone(), qualify(self.get_short_interface_name()), qualify(self.interface.as_deref())]
    }

    /// What the function returns, with the `ok` side of a `result` unwrapped.
    fn get_success_type(&self) -> Option<Type> {
        match self.ty.results().next()? {
            Type::Result(result) => result.ok(),
            other => Some(other),
        }
    }

    fn to_tool(&self, name: &str) -> Result<Tool, String> {
        if self.interface.as_deref().is_some_and(|interface| interface.starts_with("wasi:")) {
            return Err("it is an entry point for another kind of host".into());
        }
        let input = schema::build_parameters_schema(self.ty.params())
            .map_err(|what| format!("it takes {what}, which JSON cannot carry"))?;
        self.ty
            .results()
            .try_for_each(|ty| schema::build_input_schema(&ty).map(drop))
            .map_err(|what| format!("it returns {what}, which JSON cannot carry"))?;
        let output = self
            .get_success_type()
            .filter(|ty| matches!(ty, Type::Record(_)))
            .and_then(|ty| schema::build_output_schema(&ty).ok());
        Ok(Tool {
            name: name.into(),
            title: None,
            description: None,
            input_schema: input.to_string(),
            output_schema: output.map(|schema| schema.to_string()),
            annotations: Annotations { read_only: None, destructive: None, idempotent: None, open_world: None },
            extra: None,
        })
    }
}

impl PlainComponent {
    pub fn new(component: &Component, about: PluginGuest) -> Self {
        let (engine, ty) = (component.engine(), component.component_type());
        let mut functions = Vec::new();
        let mut add = |interface: Option<&str>, name: &str| {
            let within = interface.and_then(|interface| component.get_export_index(None, interface));
            if let Some((ComponentItem::ComponentFunc(ty), index)) = component.get_export(within.as_ref(), name) {
                functions.push(ExportedFunction { interface: interface.map(Into::into), name: name.into(), index, ty });
            }
        };
        for (name, export) in ty.exports(engine) {
            match export.ty {
                _ if is_initialization_export(name) || name.starts_with(WIT_PACKAGE_PREFIX) => {}
                ComponentItem::ComponentInstance(interface) => {
                    interface.exports(engine).for_each(|(function, _)| add(Some(name), function));
                }
                _ => add(None, name),
            }
        }

        // A function that is skipped takes no name from one that is a tool.
        let mut name_counts: HashMap<(usize, String), usize> = HashMap::new();
        for function in functions.iter().filter(|function| function.to_tool("").is_ok()) {
            function
                .list_candidate_names()
                .into_iter()
                .enumerate()
                .for_each(|name| *name_counts.entry(name).or_default() += 1);
        }
        let assign_name = |function: ExportedFunction| {
            let [.., qualified] = function.list_candidate_names();
            let mut unique_names = function
                .list_candidate_names()
                .into_iter()
                .enumerate()
                .filter(|name| name_counts.get(name) == Some(&1));
            let name = function.to_tool("").ok().and_then(|_| unique_names.next()).map_or(qualified, |(_, name)| name);
            (name, function)
        };
        Self { functions: functions.into_iter().map(assign_name).collect(), about }
    }

    fn list_tools(&self) -> (Vec<Tool>, Vec<WithheldListingEntry>) {
        let (mut tools, mut skipped) = (Vec::new(), Vec::new());
        for (name, function) in &self.functions {
            match function.to_tool(name) {
                Ok(tool) => tools.push(tool),
                Err(reason) => skipped.push(WithheldListingEntry { name: name.clone(), reason }),
            }
        }
        (tools, skipped)
    }

    async fn call_function(
        &self,
        InstanceHandle { store, instance }: InstanceHandle<'_>,
        name: &str,
        arguments: &Json,
    ) -> Result<Result<ToolResult, Failure>> {
        let found = self
            .functions
            .get(name)
            .and_then(|function| Some((function, instance.get_func(&mut *store, function.index)?)));
        let Some((function, callable)) = found else {
            return Ok(Err(Failure::NotFound(format!("There is no function {name}."))));
        };
        let params: Vec<_> = match values::parse_wit_fields(function.ty.params(), arguments.deserialize()?) {
            Ok(fields) => fields.into_iter().map(|(_, value)| value).collect(),
            Err(reason) => return Ok(Err(Failure::BadArguments(reason))),
        };
        let mut results = vec![Val::Bool(false); function.ty.results().len()];
        callable.call_async(store, &params, &mut results).await?;

        let (value, is_error) = match results.pop() {
            Some(Val::Result(result)) => {
                let is_error = result.is_err();
                (result.unwrap_or_else(|error| error).map(|value| *value), is_error)
            }
            other => (other, false),
        };
        let is_structured = !is_error && matches!(value, Some(Val::Record(_)));
        let text = match value {
            Some(Val::String(text)) => text,
            Some(other) => Value::to_string(&values::wit_to_json(other)),
            None => if is_error { "The function failed and gave no reason." } else { "ok" }.into(),
        };
        let (content, structured) = if is_structured {
            (Vec::new(), Some(text))
        } else {
            (vec![Content::Text(Text { text, extra: None })], None)
        };
        Ok(Ok(ToolResult { content, structured, is_error, extra: None }))
    }
}
