//! A plugin as it is served: one build, under one name, with the current settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::schema::ToolSchema;
use super::template::UriTemplate;
use super::{CatalogItemKind, Route, names};
use crate::config::Policy;
use crate::model::{Digest, Listing, ResourceInfo, Tool};
use crate::permissions::Permission;
use crate::sandbox::CompiledCode;

/// The result of compiling a file, whatever its name and settings.
pub struct PluginBuild {
    pub digest: Digest,
    pub validated_listing: Arc<ListingWithValidators>,
    pub code: Arc<CompiledCode>,
}

impl PluginBuild {
    /// `listing` must come from [`super::sanitize_plugin_listing`].
    pub fn new(digest: Digest, listing: Listing, code: Arc<CompiledCode>) -> Arc<Self> {
        Arc::new(Self { digest, validated_listing: ListingWithValidators::new(listing), code })
    }
}

pub struct ListingWithValidators {
    pub listing: Listing,
    pub(super) tool_schemas: Vec<ToolSchemas>,
    pub(super) templates: Vec<UriTemplate>,
}

pub struct ToolSchemas {
    pub input: Arc<ToolSchema>,
    pub output: Option<Arc<ToolSchema>>,
}

impl ListingWithValidators {
    pub fn new(listing: Listing) -> Arc<Self> {
        let tool_schemas = listing.tools.iter().map(|tool| ToolSchemas {
            input: ToolSchema::new(&tool.input_schema),
            output: tool.output_schema.as_ref().map(ToolSchema::new),
        });
        let templates = listing.templates.iter().map(|info| info.uri.parse().expect("the listing is sanitized"));
        Arc::new(Self { tool_schemas: tool_schemas.collect(), templates: templates.collect(), listing })
    }
}

/// When a file with a given name first appeared in the plugin directory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RouteFirstSeenTimes {
    /// The time of the first scan that found it.
    pub scanned_at: SystemTime,
    /// The change time that its directory entry had then.
    pub created_at: SystemTime,
}

#[derive(Clone)]
pub struct Plugin {
    pub policy: Arc<Policy>,
    pub file: PathBuf,
    pub first_seen: RouteFirstSeenTimes,
    pub build: Arc<PluginBuild>,
    /// That of the build, unless it depends on the user or the permissions.
    pub(super) validated_listing: Arc<ListingWithValidators>,
    /// Why its settings cannot be applied. Such a plugin lists nothing.
    pub settings_error: Option<String>,
    /// The OAuth scope that a caller needs.
    pub scope: Option<String>,
    routes: Vec<(Arc<str>, CatalogItemKind, usize)>,
}

impl Plugin {
    pub fn new(
        policy: Policy,
        file: PathBuf,
        first_seen: RouteFirstSeenTimes,
        build: Arc<PluginBuild>,
        settings_error: Option<String>,
    ) -> Arc<Self> {
        let default_scope = || (!policy.permissions.is_empty()).then(|| format!("toolpen:{}", policy.name));
        let scope = policy.settings.scope.clone().or_else(default_scope).filter(|scope| !scope.is_empty());
        let (policy, validated_listing) = (Arc::new(policy), build.validated_listing.clone());
        Self { policy, file, first_seen, build, validated_listing, settings_error, scope, routes: Vec::new() }
            .apply_policy()
    }

    pub fn name(&self) -> &str {
        &self.policy.name
    }

    pub fn listing(&self) -> &Listing {
        &self.validated_listing.listing
    }

    pub(super) fn with_listing(&self, validated_listing: Arc<ListingWithValidators>) -> Arc<Self> {
        Self { validated_listing, ..self.clone() }.apply_policy()
    }

    /// Restricts the listing to the granted origins, and builds the routes that pass the `tools` filter.
    fn apply_policy(mut self) -> Arc<Self> {
        if let Some(restricted) = self.listing().restrict_csp_origins(&self.policy.permissions) {
            self.validated_listing = ListingWithValidators::new(restricted);
        }
        let (listing, settings) = (self.listing(), &self.policy.settings);
        let prefix = names::build_plugin_name_prefix(self.name(), settings);
        let tool_names = names::build_listed_names(&prefix, listing.tools.iter().map(|tool| tool.name.as_str()));
        let prompt_names = names::build_listed_names(&prefix, listing.prompts.iter().map(|it| it.name.as_str()));
        let is_tool_listed =
            |index: usize| settings.passes_tool_filter([&listing.tools[index].name, &tool_names[index]]);

        let hides_file_contents =
            self.may_access_files() && list_file_reading_tools(&listing.tools).any(|index| !is_tool_listed(index));
        let mut routes = Vec::new();
        let tools = tool_names.iter().enumerate().filter(|(index, _)| is_tool_listed(*index));
        routes.extend(tools.map(|(index, name)| (name.clone(), CatalogItemKind::Tool, index)));
        routes.extend(prompt_names.into_iter().enumerate().map(|(index, name)| (name, CatalogItemKind::Prompt, index)));
        for (kind, entries) in
            [(CatalogItemKind::Resource, &listing.resources), (CatalogItemKind::Template, &listing.templates)]
        {
            let is_listed = |info: &ResourceInfo| !hides_file_contents || settings.passes_tool_filter([&info.uri; 2]);
            let entries = entries.iter().enumerate().filter(|(_, info)| is_listed(info));
            routes.extend(entries.map(|(index, info)| (info.uri.as_str().into(), kind, index)));
        }
        self.routes = routes;
        Arc::new(self)
    }

    /// Whether it has a file permission, or can get one through consent during a call.
    fn may_access_files(&self) -> bool {
        let requested = self.policy.permission_requests.iter().map(|request| &request.permission);
        self.policy.permissions.iter().chain(requested).any(|it| matches!(it, Permission::Files(_)))
    }

    /// Returns what it lists if no other plugin conflicts, by listed name or URI.
    pub fn list_claimed_routes(self: &Arc<Self>) -> impl Iterator<Item = (Arc<str>, Route)> {
        let routes = self.routes.iter().filter(|_| self.settings_error.is_none());
        routes.map(|(key, kind, index)| (key.clone(), Route { plugin: self.clone(), kind: *kind, index: *index }))
    }
}

/// Returns the indices of the tools that may return the contents of files: those whose names start with `read`, or if
/// there are none, all that are not annotated as writing.
fn list_file_reading_tools(tools: &[Tool]) -> impl Iterator<Item = usize> {
    let is_named_read = |tool: &Tool| tool.name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("read"));
    let has_named_read = tools.iter().any(is_named_read);
    let is_reading = move |tool| if has_named_read { is_named_read(tool) } else { tool.hints.read_only != Some(false) };
    tools.iter().enumerate().filter_map(move |(index, tool)| is_reading(tool).then_some(index))
}
