//! A plugin's description of itself: its tools, prompts, resources and permission requests.

use serde::{Deserialize, Serialize};

use super::{Json, OptionalExtraFields, ResourceInfo};
use crate::permissions::PermissionRequest;

/// The bytes of all of a plugin's lists together.
pub const MAX_LISTING_SIZE: usize = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub summary: String,
    pub version: Option<String>,
    pub permission_requests: Vec<PermissionRequest>,
    pub tools: Vec<Tool>,
    pub resources: Vec<ResourceInfo>,
    pub templates: Vec<ResourceInfo>,
    pub prompts: Vec<Prompt>,
    /// The entries that cannot be listed.
    pub withheld: Vec<WithheldListingEntry>,
    /// The plugin opened its store while listing, so the lists are valid for one user at one time.
    pub depends_on_store: bool,
    /// The plugin is a WASI command that speaks MCP on stdio.
    #[serde(default)]
    pub is_server: bool,
}

impl Listing {
    pub fn is_empty(&self) -> bool {
        self.tools.is_empty() && self.resources.is_empty() && self.templates.is_empty() && self.prompts.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WithheldListingEntry {
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub input_schema: Json,
    pub output_schema: Option<Json>,
    /// The plugin's own output schema does not describe an object, so the value is nested under `result`.
    pub wraps_output: bool,
    pub hints: ToolHints,
    /// The title in a server's `annotations`, which is where it was before revision 2025-06-18.
    pub annotation_title: Option<String>,
    /// From a server's `execution`.
    pub task_support: Option<TaskSupport>,
    pub extra: OptionalExtraFields,
}

/// Whether a server's tool is called as a task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskSupport {
    Forbidden,
    Optional,
    Required,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolHints {
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub idempotent: Option<bool>,
    pub open_world: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub arguments: Vec<PromptArgument>,
    pub extra: OptionalExtraFields,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptArgument {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub required: bool,
}
