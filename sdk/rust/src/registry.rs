//! The declarations that the macros register. They are constant data, so a call evaluates only its own handler.

use crate::bindings::tools::Annotations;
use crate::results::{CompletionValues, ResourceResult};
use crate::{Ask, PromptResult, Result, ToolResult};
use serde_json::Value;

pub struct PluginDeclaration {
    pub summary: &'static str,
    pub version: &'static str,
    pub asks: fn() -> Vec<Ask>,
}

pub struct ListingFields {
    pub name: &'static str,
    pub title: Option<&'static str>,
    pub description: &'static str,
    pub extra: fn() -> Option<Value>,
    pub when: fn() -> bool,
    /// The module and line of the declaration.
    pub source_position: (&'static str, u32),
}

impl ListingFields {
    pub(crate) fn title(&self) -> Option<String> {
        self.title.map(Into::into)
    }

    pub(crate) fn description(&self) -> Option<String> {
        (!self.description.is_empty()).then(|| self.description.into())
    }

    pub(crate) fn extra(&self) -> Option<String> {
        (self.extra)().map(|fields| fields.to_string())
    }
}

pub struct ToolDeclaration {
    pub listing: ListingFields,
    pub annotations: Annotations,
    pub input_schema: fn() -> Value,
    pub output_schema: fn() -> Option<Value>,
    pub handler: fn(&str) -> Result<ToolResult>,
}

pub struct ResourceDeclaration {
    pub listing: ListingFields,
    pub uri: &'static str,
    pub mime_type: Option<&'static str>,
    pub handler: fn(&str) -> Result<ResourceResult>,
}

pub struct PromptDeclaration {
    pub listing: ListingFields,
    pub schema: fn() -> Value,
    pub handler: fn(&str) -> Result<PromptResult>,
}

#[derive(PartialEq)]
pub enum CompletionTarget<'a> {
    Prompt(&'a str),
    Template(&'a str),
}

pub struct CompleterDeclaration {
    pub target: CompletionTarget<'static>,
    pub argument: &'static str,
    pub handler: fn(String, &str) -> Result<CompletionValues>,
}

inventory::collect!(PluginDeclaration);
inventory::collect!(ToolDeclaration);
inventory::collect!(ResourceDeclaration);
inventory::collect!(PromptDeclaration);
inventory::collect!(CompleterDeclaration);

pub(crate) fn find_declaration<T: inventory::Collect>(matches: impl Fn(&T) -> bool) -> Option<&'static T> {
    inventory::iter::<T>.into_iter().find(|item| matches(item))
}

/// Returns the declarations whose `when` predicate is true, in source order.
pub(crate) fn list_enabled_declarations<T: inventory::Collect>(
    listing: fn(&T) -> &ListingFields,
) -> impl Iterator<Item = &'static T> {
    let mut items: Vec<_> = inventory::iter::<T>.into_iter().filter(|item| (listing(item).when)()).collect();
    items.sort_unstable_by_key(|item| listing(item).source_position);
    items.into_iter()
}
