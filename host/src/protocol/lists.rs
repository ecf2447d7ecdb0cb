//! The paginated lists of tools, prompts, resources and templates.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::ser::SerializeMap;

use super::client::McpClient;
use super::dispatch::{HandlerResult, RequestContext};
use super::encoding::{JsonObjectWriter, WriteJsonFields};
use super::reply::ResultKind;
use super::{RpcError, ToolListingMode, gateway};
use crate::call::{wait_for_plugin_listings, wait_for_server_listings};
use crate::catalog::{CatalogItem, CatalogItemKind};

/// Some clients read only the first page, so it is a long one.
const MAX_LIST_PAGE_ITEMS: usize = 1000;
/// Some clients close the connection on a message of over 10 MiB.
const MAX_LIST_PAGE_BYTES: usize = 8 << 20;

/// A cursor holds the last name of its page, so it stays valid across reloads and replicas.
const PAGINATION_CURSOR_PREFIX: &str = "after ";

struct ListPage<'a> {
    kind: CatalogItemKind,
    entries: Vec<(&'a str, CatalogItem<'a>)>,
    next_cursor: Option<String>,
}

impl WriteJsonFields for ListPage<'_> {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        object.write_list(["tools", "prompts", "resources", "resourceTemplates"][self.kind as usize], &self.entries)?;
        object.write_optional("nextCursor", self.next_cursor.as_ref())
    }
}

impl RequestContext {
    pub(super) async fn handle_list(&self, kind: CatalogItemKind, cursor: Option<String>) -> HandlerResult {
        let after = cursor.filter(|cursor| !cursor.is_empty()).map(|cursor| decode_cursor(&cursor)).transpose()?;
        let mode = if kind == CatalogItemKind::Tool { self.session.server.tool_mode } else { ToolListingMode::All };
        let list_gateway_tools = || gateway::list_tools().filter(|_| mode != ToolListingMode::All && after.is_none());
        if mode == ToolListingMode::Search {
            return self.build_reply(
                ResultKind::Cacheable,
                &ListPage { kind, entries: list_gateway_tools().collect(), next_cursor: None },
            );
        }
        wait_for_server_listings(&mut self.create_call_context(&mut McpClient::new(self, None))).await;
        let catalog = wait_for_plugin_listings(&self.session.server.services, self.session.view()).await;
        let mut length = MAX_LIST_PAGE_ITEMS;
        loop {
            let mut listed = catalog
                .list_routes(kind, after.as_deref())
                .filter(|(_, route)| self.scopes.allows_plugin(&route.plugin));
            let mut entries: Vec<(&str, CatalogItem<'_>)> = list_gateway_tools().collect();
            entries.extend(listed.by_ref().take(length).map(|(key, route)| (key, route.item())));
            let last = listed.next().and(entries.last());
            let next_cursor =
                last.map(|(key, _)| BASE64_URL_SAFE_NO_PAD.encode(format!("{PAGINATION_CURSOR_PREFIX}{key}")));
            let reply = self.build_reply(ResultKind::Cacheable, &ListPage { kind, entries, next_cursor })?;
            if reply.json.len() <= MAX_LIST_PAGE_BYTES || length == 1 {
                return Ok(reply);
            }
            length = length.div_ceil(4);
        }
    }
}

fn decode_cursor(cursor: &str) -> Result<String, RpcError> {
    let text = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let after = text.and_then(|text| Some(text.strip_prefix(PAGINATION_CURSOR_PREFIX)?.to_owned()));
    after.ok_or_else(|| RpcError::invalid_params("The cursor is not one of this server's; list again without it."))
}
