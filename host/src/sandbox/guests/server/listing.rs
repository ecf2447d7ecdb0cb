//! Reads a server's lists, and keeps the catalog's copy of them up to date.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::decoding::{DecodeResult, decode_resource, decode_resource_info, take_extra_fields, take_field};
use super::observer::ServerObserver;
use super::session::ServerSession;
use super::value_count::{MAX_JSON_VALUE_COUNT, count_json_values};
use crate::model::*;
use crate::sandbox::outcome::{build_invalid_output_failure, build_timeout_failure};
use crate::text::truncate;

/// A server that announces changes while its client is inactive is listed at most this often.
const BACKGROUND_LISTING_DELAY: Duration = Duration::from_secs(1);

enum ListError {
    /// The server responded with an error, or not in time. It may need a permission that it does not have now.
    Unavailable(String),
    Invalid(String),
}

impl ServerSession {
    /// Publishes the lists after the start and after each change. That waits for the end of a call, so that the first
    /// result does not wait for the lists.
    pub async fn keep_listing_current(self: &Rc<Self>, observer: &dyn ServerObserver) {
        self.handshake.wait().await;
        let versions = &self.instance.listing_versions;
        loop {
            timeout(BACKGROUND_LISTING_DELAY, self.listing_requested.notified()).await.ok();
            let version = versions.borrow().announced;
            match self.read_listing().await {
                Ok(_) if !self.instance.accepts_calls() && self.serves_client() => {}
                Ok(listing) => observer.publish_listing(listing).await,
                Err(_) => crate::log::warn(&format!(
                    "Plugin {} could not refresh its lists; the previous ones stay.",
                    self.policy().name
                )),
            }
            self.update_subscriptions();
            versions.send_modify(|versions| versions.published = version);
            versions.subscribe().wait_for(|versions| versions.published < versions.announced).await.ok();
        }
    }

    pub fn record_list_change(&self) {
        self.instance.listing_versions.send_modify(|versions| versions.announced += 1);
    }

    pub async fn read_listing(&self) -> Result<Listing, CallFailure> {
        let (handshake, remaining_bytes) = (self.handshake.wait().await, Cell::new(MAX_LISTING_SIZE));
        // The lists that fail are empty, so they must not use up the time of the whole listing.
        let list_timeout = self.policy().settings.timeout.0 * 3 / 4;
        let read_list = async |capability: &str, method: &'static str, field: &str| {
            if capability != "tools" && handshake.capabilities.get(capability).is_none() {
                return (method, Ok(Vec::new()));
            }
            let pages = timeout(list_timeout, self.read_pages(method, field, &remaining_bytes)).await;
            (
                method,
                pages.unwrap_or_else(|_| Err(ListError::Unavailable(build_timeout_failure(self.policy()).message))),
            )
        };
        let lists = futures::join!(
            read_list("tools", "tools/list", "tools"),
            read_list("resources", "resources/list", "resources"),
            read_list("resources", "resources/templates/list", "resourceTemplates"),
            read_list("prompts", "prompts/list", "prompts"),
        );
        let (summary, version) = (handshake.summary.clone(), handshake.version.clone());
        let mut listing = Listing { summary, version, is_server: true, ..Listing::default() };
        let withheld = &mut listing.withheld;
        let decode_template = |mut info: Value| decode_resource_info(take_field(&mut info, "uriTemplate")?, info);
        listing.tools = self.decode_entries(lists.0, "name", decode_tool, withheld)?;
        listing.resources = self.decode_entries(lists.1, "uri", decode_resource, withheld)?;
        listing.templates = self.decode_entries(lists.2, "uriTemplate", decode_template, withheld)?;
        listing.prompts = self.decode_entries(lists.3, "name", decode_prompt, withheld)?;
        Ok(listing)
    }

    async fn read_pages(
        &self,
        method: &str,
        field: &str,
        remaining_bytes: &Cell<usize>,
    ) -> Result<Vec<Value>, ListError> {
        let (mut entries, mut params, mut cursors) = (Vec::new(), json!({}), HashSet::new());
        loop {
            let page = match self.connection.send_request(method, self.add_request_meta(params)).await {
                Err(error) if error.code == RpcError::METHOD_NOT_FOUND => return Ok(entries),
                page => page.map_err(|error| ListError::Unavailable(truncate(&error.message, 1000).into()))?,
            };
            let size = page.get().len().max(count_json_values(page.get()) * (MAX_LISTING_SIZE / MAX_JSON_VALUE_COUNT));
            remaining_bytes.set(remaining_bytes.get().checked_sub(size).ok_or_else(|| {
                let limit = MAX_LISTING_SIZE >> 20;
                ListError::Invalid(format!("its lists are over {limit} MiB or {MAX_JSON_VALUE_COUNT} JSON values"))
            })?);
            let mut page: Value =
                serde_json::from_str(page.get()).map_err(|error| ListError::Invalid(error.to_string()))?;
            entries.extend(
                take_field::<Option<Vec<Value>>>(&mut page, field).map_err(ListError::Invalid)?.unwrap_or_default(),
            );
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty() && cursors.insert(cursor.to_string()))
            {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(entries),
            }
        }
    }

    /// An invalid entry is withheld, and the others are listed.
    fn decode_entries<T>(
        &self,
        (method, entries): (&str, Result<Vec<Value>, ListError>),
        key: &str,
        decode: fn(Value) -> DecodeResult<T>,
        withheld: &mut Vec<WithheldListingEntry>,
    ) -> Result<Vec<T>, CallFailure> {
        let entries = match entries {
            Ok(entries) => entries,
            Err(ListError::Invalid(reason)) => return Err(build_invalid_output_failure(self.policy(), &reason)),
            // The tools that the catalog has are better than none.
            Err(ListError::Unavailable(reason)) if method == "tools/list" && self.observer.is_some() => {
                return Err(CallFailureKind::Failed.with_message(reason));
            }
            Err(ListError::Unavailable(reason)) => {
                withheld.push(WithheldListingEntry { name: format!("the result of {method}"), reason });
                Vec::new()
            }
        };
        let decode_entry = |entry: Value| {
            let name = entry[key].as_str().unwrap_or_default().to_owned();
            decode(entry).map_err(|reason| withheld.push(WithheldListingEntry { name, reason })).ok()
        };
        Ok(entries.into_iter().filter_map(decode_entry).collect())
    }
}

fn decode_tool(mut tool: Value) -> DecodeResult<Tool> {
    let annotations: Value = take_field(&mut tool, "annotations")?;
    let get_hint = |name: &str| annotations[name].as_bool();
    let take_schema =
        |tool: &mut Value, name| take_field::<Option<Value>>(tool, name).map(|it| it.as_ref().map(Json::from_value));
    Ok(Tool {
        name: take_field(&mut tool, "name")?,
        title: take_field(&mut tool, "title")?,
        description: take_field(&mut tool, "description")?,
        input_schema: take_schema(&mut tool, "inputSchema")?.ok_or("it has no `inputSchema`")?,
        output_schema: take_schema(&mut tool, "outputSchema")?,
        wraps_output: false,
        hints: ToolHints {
            read_only: get_hint("readOnlyHint"),
            destructive: get_hint("destructiveHint"),
            idempotent: get_hint("idempotentHint"),
            open_world: get_hint("openWorldHint"),
        },
        annotation_title: annotations["title"].as_str().map(Into::into),
        task_support: take_field(&mut take_field(&mut tool, "execution")?, "taskSupport").unwrap_or_default(),
        extra: take_extra_fields(&mut tool),
    })
}

fn decode_prompt(mut prompt: Value) -> DecodeResult<Prompt> {
    let decode_argument = |mut argument: Value| {
        Ok(PromptArgument {
            name: take_field(&mut argument, "name")?,
            description: take_field(&mut argument, "description")?,
            required: argument["required"] == true,
        })
    };
    let arguments: Option<Vec<Value>> = take_field(&mut prompt, "arguments")?;
    Ok(Prompt {
        name: take_field(&mut prompt, "name")?,
        title: take_field(&mut prompt, "title")?,
        description: take_field(&mut prompt, "description")?,
        arguments: arguments.into_iter().flatten().map(decode_argument).collect::<DecodeResult<_>>()?,
        extra: take_extra_fields(&mut prompt),
    })
}
