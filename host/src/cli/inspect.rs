use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;

use super::{setup, terminal};
use crate::catalog::{Catalog, CatalogItem, CatalogItemKind, Plugin};
use crate::home::{self, Home};
use crate::install::{Origin, Source};
use crate::loader;
use crate::model::{Digest, Json, WithheldListingEntry, normalize_plugin_name};
use crate::permissions::{Permission, list_permission_risks};
use crate::text::{quote_shell_words, to_single_line, truncate};

/// Show what a plugin offers, asks for and has
#[derive(Args)]
pub struct InspectCommand {
    /// A plugin of the plugin directory, or a .wasm file anywhere
    #[arg(value_name = "NAME|FILE")]
    plugin: String,
    /// Print JSON, with the tools' schemas
    #[arg(long)]
    json: bool,
}

impl InspectCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let path = Path::new(&self.plugin);
        let is_file = path.components().count() > 1 || (path.extension().is_some() && path.is_file());
        let (catalog, plugin) = if is_file {
            let name = normalize_plugin_name(&path.file_stem().unwrap_or_default().to_string_lossy())?;
            let _spinner = terminal::start_spinner("Compiling");
            let examined =
                loader::load_plugin_file(home, &*setup::load_settings(home)?, &name, home::make_absolute(path)?);
            (None, examined.with_context(|| format!("{} did not load", path.display()))?)
        } else {
            setup::load_plugin(home, &self.plugin).map(|(catalog, plugin)| (Some(catalog), plugin))?
        };
        let report = PluginReport::new(&plugin, catalog.as_deref(), home);
        if self.json { terminal::print_json(&report) } else { terminal::print_line(report.format_text(home, !is_file)) }
    }
}

#[derive(Serialize)]
pub struct PluginReport<'a> {
    #[serde(skip)]
    pub plugin: &'a Plugin,
    pub name: &'a str,
    file: Cow<'a, str>,
    /// Where `toolpen add` got it.
    source: Option<Source>,
    sha256: Digest,
    version: Option<&'a str>,
    summary: &'a str,
    /// With the password of a URL masked.
    args: Vec<String>,
    pub tools: Vec<ReportEntry>,
    pub prompts: Vec<ReportEntry>,
    pub resources: Vec<ReportEntry>,
    pub templates: Vec<ReportEntry>,
    pub withheld: Vec<&'a WithheldListingEntry>,
    pub asks: Vec<ReportedPermissionRequest<'a>>,
    /// What the settings give, which is in force only where this build `is_approved`.
    grants: Vec<Permission>,
    #[serde(rename = "approved")]
    pub is_approved: bool,
    error: Option<&'a str>,
}

#[derive(Serialize)]
pub struct ReportEntry {
    /// The listed name or URI.
    pub name: String,
    pub description: Option<String>,
    #[serde(rename = "inputSchema", skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Json>,
    #[serde(skip)]
    parameters: Option<Vec<(String, bool)>>,
}

#[derive(Serialize)]
pub struct ReportedPermissionRequest<'a> {
    #[serde(rename = "right")]
    permission: &'a Permission,
    reason: &'a str,
    #[serde(rename = "granted")]
    pub is_granted: bool,
}

impl<'a> PluginReport<'a> {
    /// With a catalog, the entries that conflict with other plugins count as withheld.
    pub fn new(plugin: &'a Arc<Plugin>, catalog: Option<&'a Catalog>, home: &Home) -> Self {
        let (listing, policy) = (plugin.listing(), &plugin.policy);
        let mut entries = CatalogItemKind::ALL.map(|_| Vec::new());
        for (key, route) in plugin.list_claimed_routes() {
            let owner = catalog.and_then(|catalog| catalog.get_route(route.kind, &key));
            if catalog.is_none() || owner.is_some_and(|owner| owner.plugin.name() == plugin.name()) {
                entries[route.kind as usize].push(ReportEntry::new(&key, &route.item()));
            }
        }
        let [tools, prompts, resources, templates] = entries;
        let asks = policy.permission_requests.iter();
        let origin = catalog.and_then(|_| Origin::read(home, plugin.name(), Some(policy.digest)).ok().flatten());
        Self {
            plugin,
            name: plugin.name(),
            file: plugin.file.to_string_lossy(),
            source: origin.map(|origin| origin.source),
            sha256: policy.digest,
            version: listing.version.as_deref(),
            summary: &listing.summary,
            args: policy.settings.args.iter().map(|argument| crate::text::mask_url_passwords(argument)).collect(),
            tools,
            prompts,
            resources,
            templates,
            withheld: catalog.map_or_else(
                || listing.withheld.iter().collect(),
                |catalog| catalog.list_withheld_entries(plugin).collect(),
            ),
            asks: asks
                .map(|ask| ReportedPermissionRequest {
                    permission: &ask.permission,
                    reason: &ask.reason,
                    is_granted: !policy.permissions.is_undecided(&ask.permission),
                })
                .collect(),
            grants: policy.settings.list_permissions().iter().cloned().collect(),
            is_approved: policy.is_approved(),
            error: plugin.settings_error.as_deref(),
        }
    }

    fn format_text(&self, home: &Home, is_installed: bool) -> String {
        let title = [self.name, self.version.unwrap_or_default()].join(" ");
        let title = to_single_line(&if self.summary.is_empty() {
            title
        } else {
            format!("{}: {}", title.trim(), self.summary)
        });
        let fields = [["file".into(), self.file.to_string()], ["sha256".into(), self.sha256.to_string()]];
        let fields = fields.into_iter().chain(self.source.iter().map(|source| ["source".into(), source.to_string()]));
        let arguments = (!self.args.is_empty()).then(|| quote_shell_words(self.args.iter().map(String::as_str)));
        let fields = fields.chain(arguments.map(|arguments| ["args".into(), arguments]));
        let mut sections = vec![format!("{title}\n{}", terminal::format_table(fields))];
        sections.extend(self.error.map(|error| format!("It is not loaded: {error}")));
        let mut section = |heading: &str, rows: Vec<[String; 2]>| {
            sections.extend((!rows.is_empty()).then(|| format!("{heading}\n{}", terminal::format_table(rows))));
        };
        section("Tools", self.tools.iter().map(ReportEntry::format_row).collect());
        section("Prompts", self.prompts.iter().map(ReportEntry::format_row).collect());
        section("Resources", self.resources.iter().chain(&self.templates).map(ReportEntry::format_row).collect());
        section("Not listed", self.withheld.iter().map(|it| [it.name.clone(), it.reason.clone()]).collect());
        section(
            "It asks to",
            self.asks.iter().map(|ask| [ask.permission.to_string(), format!("{:?}", ask.reason)]).collect(),
        );
        let heading =
            if self.is_approved { "It may" } else { "Its file has changed since it was approved, so it may no longer" };
        section(
            heading,
            self.grants.iter().map(|permission| [permission.to_string(), get_grant_note(permission).into()]).collect(),
        );

        let permissions: Vec<_> = self.asks.iter().map(|ask| ask.permission).chain(&self.grants).collect();
        sections.push(match (permissions.is_empty(), self.grants.is_empty()) {
            (true, _) => "It asks for nothing, and has no grants.".into(),
            (false, true) => format!("It has no grants yet. {}", list_permission_risks(permissions).join(" ")),
            (false, false) => list_permission_risks(permissions).join(" "),
        });
        if is_installed && (!self.is_approved || self.asks.iter().any(|ask| !ask.is_granted)) {
            sections.push(format!("To allow it: {}", home.format_grant_command(self.name, &[])));
        }
        sections.join("\n\n")
    }
}

fn get_grant_note(permission: &Permission) -> &'static str {
    match permission {
        Permission::Variable { .. } => "it holds this value itself (env)",
        Permission::Secret { .. } => "its variable holds a placeholder",
        _ => "",
    }
}

impl ReportEntry {
    fn new(key: &str, item: &CatalogItem<'_>) -> Self {
        let (description, input_schema, parameters) = match item {
            CatalogItem::Tool(tool) => {
                let schema: serde_json::Value = tool.input_schema.deserialize().unwrap_or_default();
                let is_required =
                    |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
                let names = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
                let parameters = names.map(|name| (name.clone(), is_required(name))).collect();
                (&tool.description, Some(tool.input_schema.clone()), Some(parameters))
            }
            CatalogItem::Prompt(prompt) => (
                &prompt.description,
                None,
                Some(prompt.arguments.iter().map(|it| (it.name.clone(), it.required)).collect()),
            ),
            CatalogItem::Resource(info) | CatalogItem::Template(info) => (&info.description, None, None),
        };
        Self { name: key.into(), description: description.clone(), input_schema, parameters }
    }

    /// `name(required, optional?)`, and the start of the description.
    fn format_row(&self) -> [String; 2] {
        let format_parameter =
            |(name, is_required): &(String, bool)| format!("{name}{}", if *is_required { "" } else { "?" });
        let parameters = self
            .parameters
            .as_ref()
            .map(|all| format!("({})", all.iter().map(format_parameter).collect::<Vec<_>>().join(", ")));
        let description = self.description.as_deref().unwrap_or_default();
        let first_sentence =
            description.split_inclusive(". ").next().and_then(|sentence| sentence.split("\n\n").next());
        [
            truncate(&(self.name.clone() + &parameters.unwrap_or_default()), 80).into(),
            truncate(first_sentence.unwrap_or_default(), 200).into(),
        ]
    }
}
