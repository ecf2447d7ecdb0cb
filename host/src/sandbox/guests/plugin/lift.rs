//! Converts a guest's return values into the types of `model`, validating their JSON and counting their size.

use url::Url;

use crate::config::{HeaderHost, HeaderKey, is_variable_name};
use crate::model::*;
use crate::permissions::{Access, HostRule, Permission, PermissionRequest};
use crate::sandbox::bindings::exports::toolpen::plugin::{about, prompts, tools};
use crate::sandbox::bindings::toolpen::plugin::types;
use crate::sandbox::guests::GuestError;

/// Roughly what a value costs in a message beyond its text, so that many empty values count too.
const PER_VALUE_OVERHEAD_BYTES: usize = 8;
const MAX_PERMISSION_REQUESTS: usize = 32;

/// The return values of a guest's `describe` and `list` functions.
pub struct RawGuestListing {
    pub description: Option<about::Description>,
    pub tools: Vec<tools::Tool>,
    pub resources: Vec<types::ResourceInfo>,
    pub templates: Vec<types::ResourceInfo>,
    pub prompts: Vec<prompts::Prompt>,
    pub withheld: Vec<WithheldListingEntry>,
    pub depends_on_store: bool,
}

impl RawGuestListing {
    pub fn lift(self) -> LiftResult<CallOutput> {
        Ok(CallOutput::Listing(GuestValueLifter::new(MAX_LISTING_SIZE).lift_listing(self)?.into()))
    }
}

type LiftResult<T> = Result<T, GuestError>;

pub struct GuestValueLifter {
    remaining_bytes: usize,
}

impl GuestValueLifter {
    pub fn new(limit: usize) -> Self {
        Self { remaining_bytes: limit }
    }

    pub fn lift_result<T, U>(
        &mut self,
        returned: Result<T, types::Failure>,
        lift_value: fn(&mut Self, T) -> LiftResult<U>,
    ) -> LiftResult<U> {
        match returned {
            Ok(value) => lift_value(self, value),
            Err(types::Failure::BadArguments(message)) => {
                Err(GuestError::Reported(CallFailureKind::BadArguments, message))
            }
            Err(types::Failure::NotFound(message)) => Err(GuestError::Reported(CallFailureKind::NotFound, message)),
            Err(types::Failure::Failed(message)) => Err(GuestError::Reported(CallFailureKind::Failed, message)),
            Err(types::Failure::Unanswered) => Err(GuestError::Unanswered),
        }
    }

    fn count_bytes<T: AsRef<[u8]>>(&mut self, value: T) -> LiftResult<T> {
        self.remaining_bytes = self
            .remaining_bytes
            .checked_sub(value.as_ref().len() + PER_VALUE_OVERHEAD_BYTES)
            .ok_or(GuestError::OutputTooLarge)?;
        Ok(value)
    }

    fn count_optional_bytes(&mut self, text: Option<String>) -> LiftResult<Option<String>> {
        text.map(|text| self.count_bytes(text)).transpose()
    }

    fn lift_json(&mut self, label: &str, text: String) -> LiftResult<Json> {
        Json::parse(self.count_bytes(text)?)
            .map_err(|error| GuestError::InvalidOutput(format!("its {label} is not valid JSON: {error}")))
    }

    fn lift_extra_fields(&mut self, extra: Option<String>) -> LiftResult<OptionalExtraFields> {
        let Some(json) = self.count_optional_bytes(extra)? else { return Ok(None) };
        let fields = ExtraFields::parse(&json)
            .map_err(|error| GuestError::InvalidOutput(format!("its extra fields are not valid: {error}")))?;
        Ok(Some(fields.into()))
    }

    fn lift_uri(&mut self, uri: String) -> LiftResult<String> {
        let invalid =
            || GuestError::InvalidOutput(format!("`{}` is not an absolute URI", crate::text::truncate(&uri, 200)));
        Url::parse(&uri).map_err(|_| invalid())?;
        self.count_bytes(uri)
    }

    fn lift_list_items<T, U>(
        &mut self,
        items: Vec<T>,
        lift_item: fn(&mut Self, T) -> LiftResult<U>,
    ) -> LiftResult<Vec<U>> {
        items.into_iter().map(|item| lift_item(self, item)).collect()
    }

    pub fn lift_strings(&mut self, strings: Vec<String>) -> LiftResult<Vec<String>> {
        self.lift_list_items(strings, Self::count_bytes)
    }

    pub fn lift_tool_result(&mut self, result: tools::ToolResult) -> LiftResult<ToolResult> {
        Ok(ToolResult {
            content: self.lift_list_items(result.content, Self::lift_content)?,
            structured: result.structured.map(|json| self.lift_json("structured output", json)).transpose()?,
            is_error: result.is_error,
            extra: self.lift_extra_fields(result.extra)?,
        })
    }

    pub fn lift_prompt_result(&mut self, result: prompts::PromptResult) -> LiftResult<PromptResult> {
        Ok(PromptResult {
            description: self.count_optional_bytes(result.description)?,
            messages: self.lift_messages(result.messages)?,
            extra: self.lift_extra_fields(result.extra)?,
        })
    }

    pub fn lift_messages(&mut self, messages: Vec<types::Message>) -> LiftResult<Vec<ChatMessage>> {
        self.lift_list_items(messages, |this, message| {
            let role = match message.role {
                types::Role::User => Role::User,
                types::Role::Assistant => Role::Assistant,
            };
            Ok(ChatMessage { role, content: this.lift_content(message.content)? })
        })
    }

    fn lift_content(&mut self, content: types::Content) -> LiftResult<Content> {
        Ok(match content {
            types::Content::Text(text) => {
                Content::Text { text: self.count_bytes(text.text)?, extra: self.lift_extra_fields(text.extra)? }
            }
            types::Content::Image(media) => Content::Image(self.lift_media(media)?),
            types::Content::Audio(media) => Content::Audio(self.lift_media(media)?),
            types::Content::Embedded(contents) => Content::Embedded(self.lift_contents(contents)?),
            types::Content::Link(link) => Content::Link(self.lift_resource(link)?),
        })
    }

    fn lift_media(&mut self, media: types::Media) -> LiftResult<Media> {
        Ok(Media {
            data: self.count_bytes(media.data)?,
            mime_type: self.count_bytes(media.mime_type)?,
            extra: self.lift_extra_fields(media.extra)?,
        })
    }

    pub fn lift_contents_list(&mut self, contents: Vec<types::Contents>) -> LiftResult<Vec<ResourceContents>> {
        self.lift_list_items(contents, Self::lift_contents)
    }

    fn lift_contents(&mut self, contents: types::Contents) -> LiftResult<ResourceContents> {
        Ok(ResourceContents {
            uri: self.lift_uri(contents.uri)?,
            mime_type: self.count_optional_bytes(contents.mime_type)?,
            body: match contents.body {
                types::Body::Text(text) => ResourceBody::Text(self.count_bytes(text)?),
                types::Body::Bytes(bytes) => ResourceBody::Bytes(self.count_bytes(bytes)?),
            },
            extra: self.lift_extra_fields(contents.extra)?,
        })
    }

    fn lift_resource(&mut self, mut info: types::ResourceInfo) -> LiftResult<ResourceInfo> {
        info.uri = self.lift_uri(info.uri)?;
        self.lift_template(info)
    }

    fn lift_template(&mut self, info: types::ResourceInfo) -> LiftResult<ResourceInfo> {
        Ok(ResourceInfo {
            uri: self.count_bytes(info.uri)?,
            name: self.count_bytes(info.name)?,
            title: self.count_optional_bytes(info.title)?,
            description: self.count_optional_bytes(info.description)?,
            mime_type: self.count_optional_bytes(info.mime_type)?,
            extra: self.lift_extra_fields(info.extra)?,
        })
    }

    fn lift_tool(&mut self, tool: tools::Tool) -> LiftResult<Tool> {
        let tools::Annotations { read_only, destructive, idempotent, open_world } = tool.annotations;
        Ok(Tool {
            name: self.count_bytes(tool.name)?,
            title: self.count_optional_bytes(tool.title)?,
            description: self.count_optional_bytes(tool.description)?,
            input_schema: self.lift_json("input schema", tool.input_schema)?,
            output_schema: tool.output_schema.map(|json| self.lift_json("output schema", json)).transpose()?,
            wraps_output: false,
            hints: ToolHints { read_only, destructive, idempotent, open_world },
            annotation_title: None,
            task_support: None,
            extra: self.lift_extra_fields(tool.extra)?,
        })
    }

    fn lift_prompt(&mut self, prompt: prompts::Prompt) -> LiftResult<Prompt> {
        Ok(Prompt {
            name: self.count_bytes(prompt.name)?,
            title: self.count_optional_bytes(prompt.title)?,
            description: self.count_optional_bytes(prompt.description)?,
            arguments: self.lift_list_items(
                prompt.arguments,
                |this, prompts::Argument { name, description, required }| {
                    Ok(PromptArgument {
                        name: this.count_bytes(name)?,
                        description: this.count_optional_bytes(description)?,
                        required,
                    })
                },
            )?,
            extra: self.lift_extra_fields(prompt.extra)?,
        })
    }

    /// An invalid entry is withheld, and the others are listed.
    fn lift_listing(&mut self, raw: RawGuestListing) -> LiftResult<Listing> {
        let RawGuestListing { description, tools, resources, templates, prompts, withheld, depends_on_store } = raw;
        let mut listing = Listing { withheld, depends_on_store, ..Listing::default() };
        if let Some(about::Description { summary, version, asks }) = description {
            if asks.len() > MAX_PERMISSION_REQUESTS {
                return Err(GuestError::InvalidOutput(format!(
                    "it asks for more than {MAX_PERMISSION_REQUESTS} permissions"
                )));
            }
            (listing.summary, listing.version) = (self.count_bytes(summary)?, self.count_optional_bytes(version)?);
            listing.permission_requests = self.lift_list_items(asks, |this, ask| {
                let permission = lift_permission(ask.right)
                    .map_err(|error| GuestError::InvalidOutput(format!("it asks for something invalid: {error}")))?;
                Ok(PermissionRequest { permission, reason: this.count_bytes(ask.reason)? })
            })?;
        }
        let withheld = &mut listing.withheld;
        listing.tools = self.lift_valid_entries(tools, |tool| &tool.name, Self::lift_tool, withheld)?;
        listing.resources =
            self.lift_valid_entries(resources, |resource| &resource.uri, Self::lift_resource, withheld)?;
        listing.templates =
            self.lift_valid_entries(templates, |template| &template.uri, Self::lift_template, withheld)?;
        listing.prompts = self.lift_valid_entries(prompts, |prompt| &prompt.name, Self::lift_prompt, withheld)?;
        Ok(listing)
    }

    fn lift_valid_entries<T, U>(
        &mut self,
        entries: Vec<T>,
        get_name: fn(&T) -> &str,
        lift_item: fn(&mut Self, T) -> LiftResult<U>,
        withheld: &mut Vec<WithheldListingEntry>,
    ) -> LiftResult<Vec<U>> {
        let mut valid = Vec::new();
        for entry in entries {
            let name = self.count_bytes(get_name(&entry).to_owned())?;
            match lift_item(self, entry) {
                Err(GuestError::InvalidOutput(reason)) => withheld.push(WithheldListingEntry { name, reason }),
                lifted => valid.push(lifted?),
            }
        }
        Ok(valid)
    }
}

/// The result is shown to the user and written to the settings, so every field is validated.
fn lift_permission(right: about::Right) -> anyhow::Result<Permission> {
    let check_length =
        |text: String| if text.len() <= 255 { Ok(text) } else { Err(anyhow::anyhow!("a name is over 255 bytes")) };
    Ok(match right {
        about::Right::ReadFiles => Permission::Files(Access::Read),
        about::Right::WriteFiles => Permission::Files(Access::Write),
        about::Right::Host(host) => Permission::Host(check_length(host)?.parse()?),
        about::Right::Header(about::Header { host, name, prefix }) => {
            anyhow::ensure!(
                prefix.bytes().all(|byte| matches!(byte, b' '..=b'~')),
                "a header's prefix must be printable ASCII"
            );
            let host = HeaderHost::try_from(check_length(host)?.parse::<HostRule>()?)?.0;
            // A `$` at its end would escape the `${file:…}` reference that follows it.
            anyhow::ensure!(!prefix.contains('$'), "a header's prefix cannot contain a `$`");
            Permission::Header {
                host,
                name: HeaderKey::try_from(check_length(name)?)?.0,
                prefix: check_length(prefix)?,
            }
        }
        about::Right::Variable(about::Variable { name, secret }) => {
            anyhow::ensure!(is_variable_name(&name), "a variable's name has only ASCII letters, digits and `_`");
            Permission::Variable { name: check_length(name)?, secret }
        }
        about::Right::Sampling => Permission::Sampling,
    })
}
