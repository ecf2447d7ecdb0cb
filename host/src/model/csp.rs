//! Restricts the content security policy that a plugin declares for an app that a client renders.
//!
//! The client lets the app's page send requests to each origin in the policy, which would bypass the `net` setting.

use serde_json::Value;

use super::{CallOutput, Content, Listing, OptionalExtraFields};
use crate::permissions::PermissionSet;

/// Where `_meta` holds a policy: in MCP Apps, and in the Apps SDK that preceded it.
const CSP_META_LOCATIONS: [(&str, &str); 2] = [("ui", "/csp"), ("openai/widgetCSP", "")];

impl Listing {
    /// Returns a copy without the origins that `permissions` do not allow, or `None` if no entry has a policy.
    pub fn restrict_csp_origins(&self, permissions: &PermissionSet) -> Option<Self> {
        let resources = self.resources.iter().chain(&self.templates).map(|info| &info.extra);
        if !self.tools.iter().map(|tool| &tool.extra).chain(resources).any(has_content_security_policy) {
            return None;
        }
        let mut listing = self.clone();
        let resources = listing.resources.iter_mut().chain(&mut listing.templates).map(|info| &mut info.extra);
        let extras = listing.tools.iter_mut().map(|tool| &mut tool.extra).chain(resources);
        extras.for_each(|extra| restrict_csp_origins_in_meta(extra, permissions));
        Some(listing)
    }
}

impl CallOutput {
    /// Removes the origins that `permissions` do not allow from every resource in this output.
    pub fn restrict_csp_origins(&mut self, permissions: &PermissionSet) {
        let restrict_content = |content: &mut Content| match content {
            Content::Embedded(contents) => restrict_csp_origins_in_meta(&mut contents.extra, permissions),
            Content::Link(info) => restrict_csp_origins_in_meta(&mut info.extra, permissions),
            Content::Text { .. } | Content::Image(_) | Content::Audio(_) => {}
        };
        match self {
            Self::Tool(result) => {
                restrict_csp_origins_in_meta(&mut result.extra, permissions);
                result.content.iter_mut().for_each(restrict_content);
            }
            Self::Prompt(result) => result.messages.iter_mut().map(|it| &mut it.content).for_each(restrict_content),
            Self::Resource(contents) => {
                contents.iter_mut().for_each(|it| restrict_csp_origins_in_meta(&mut it.extra, permissions))
            }
            Self::Completion(_) | Self::Listing(_) => {}
        }
    }
}

fn has_content_security_policy(extra: &OptionalExtraFields) -> bool {
    let meta = extra.as_ref().and_then(|extra| extra.meta.as_ref());
    CSP_META_LOCATIONS.iter().any(|(key, pointer)| meta.and_then(|meta| meta.get(*key)?.pointer(pointer)).is_some())
}

fn restrict_csp_origins_in_meta(extra: &mut OptionalExtraFields, permissions: &PermissionSet) {
    let Some(meta) = extra.as_mut().and_then(|extra| extra.meta.as_mut()) else { return };
    let is_allowed = |origin: &&Value| origin.as_str().is_some_and(|origin| permissions.allows_csp_source(origin));
    for (key, pointer) in CSP_META_LOCATIONS {
        let Some(policy) = meta.get_mut(key).and_then(|value| value.pointer_mut(pointer)) else { continue };
        let directives = policy.as_object().into_iter().flatten().filter_map(|(directive, origins)| {
            Some((directive.clone(), origins.as_array()?.iter().filter(is_allowed).cloned().collect::<Value>()))
        });
        *policy = directives.collect();
    }
}
