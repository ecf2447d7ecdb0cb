//! Encodes the types of `model` for each revision. What a revision lacks is omitted or converted to something it has.

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Revision::{self, Jun2025, Mar2025, Nov2024, Nov2025};
use crate::catalog::CatalogItem;
use crate::model::*;

/// A value that is written as a JSON object.
pub trait WriteJsonFields {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error>;

    /// Returns the `_meta` of a result, to which the envelope adds its own entries.
    fn result_meta(&self) -> Option<&Map<String, Value>> {
        None
    }

    /// Estimates the encoded size, so that a large result is not copied while its buffer grows.
    fn size_hint(&self) -> usize {
        0
    }
}

pub struct JsonObjectWriter<M> {
    map: M,
    pub revision: Revision,
}

impl<M: SerializeMap> JsonObjectWriter<M> {
    pub fn write_field(&mut self, key: &str, value: impl Serialize) -> Result<(), M::Error> {
        self.map.serialize_entry(key, &value)
    }

    pub fn write_optional(&mut self, key: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
        self.write_field_since_revision(Nov2024, key, value)
    }

    pub fn write_field_since_revision(
        &mut self,
        first: Revision,
        key: &str,
        value: Option<impl Serialize>,
    ) -> Result<(), M::Error> {
        value.filter(|_| self.revision >= first).map_or(Ok(()), |value| self.write_field(key, value))
    }

    pub fn write_list(&mut self, key: &str, items: &[impl WriteJsonFields]) -> Result<(), M::Error> {
        self.write_field(key, RevisionSerializer(self.revision, items))
    }

    fn write_annotations(&mut self, extra: &OptionalExtraFields) -> Result<(), M::Error> {
        let restrict = |all: &Annotations| Annotations {
            last_modified: all.last_modified.clone().filter(|_| self.revision >= Jun2025),
            ..all.clone()
        };
        self.write_optional("annotations", extra.as_ref().and_then(|extra| extra.annotations.as_ref()).map(restrict))?;
        self.write_field_since_revision(Jun2025, "_meta", get_meta_field(extra))
    }

    fn write_description(
        &mut self,
        title: &Option<String>,
        description: &Option<String>,
        extra: &OptionalExtraFields,
    ) -> Result<(), M::Error> {
        self.write_field_since_revision(Jun2025, "title", title.as_ref())?;
        self.write_optional("description", description.as_ref())?;
        self.write_field_since_revision(Nov2025, "icons", extra.as_ref().and_then(|extra| extra.icons.as_ref()))
    }
}

/// Serializes a value, or a slice of values, for one revision.
pub struct RevisionSerializer<'a, T: ?Sized>(pub Revision, pub &'a T);

impl<T: WriteJsonFields> Serialize for RevisionSerializer<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = JsonObjectWriter { map: serializer.serialize_map(None)?, revision: self.0 };
        self.1.write_fields(&mut object)?;
        object.map.end()
    }
}

impl<T: WriteJsonFields> Serialize for RevisionSerializer<'_, [T]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.1.iter().map(|item| RevisionSerializer(self.0, item)))
    }
}

struct Base64Bytes<'a>(&'a [u8]);

impl Serialize for Base64Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &BASE64_STANDARD))
    }
}

fn get_meta_field(extra: &OptionalExtraFields) -> Option<&Map<String, Value>> {
    extra.as_ref()?.meta.as_ref()
}

/// For the small results that are the same in every revision.
impl WriteJsonFields for Value {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        let fields = self.as_object().into_iter().flatten();
        fields.filter(|(key, _)| *key != "_meta").try_for_each(|(key, value)| object.write_field(key, value))
    }

    fn result_meta(&self) -> Option<&Map<String, Value>> {
        self["_meta"].as_object()
    }
}

impl WriteJsonFields for Content {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        match self {
            Self::Audio(Media { data, mime_type, extra }) if object.revision < Mar2025 => {
                let (uri, mime_type, body) =
                    ("toolpen:audio".into(), Some(mime_type.clone()), ResourceBody::Bytes(data.clone()));
                Self::Embedded(ResourceContents { uri, mime_type, body, extra: extra.clone() }).write_fields(object)
            }
            Self::Link(link) if object.revision < Jun2025 => {
                let about = link.description.as_ref().map(|description| format!("\n{description}")).unwrap_or_default();
                Self::text(format!("{}: {}{about}", link.name, link.uri)).write_fields(object)
            }
            Self::Text { text, extra } => {
                object.write_field("type", "text")?;
                object.write_field("text", text)?;
                object.write_annotations(extra)
            }
            Self::Image(media) | Self::Audio(media) => {
                object.write_field("type", if matches!(self, Self::Image(_)) { "image" } else { "audio" })?;
                object.write_field("data", Base64Bytes(&media.data))?;
                object.write_field("mimeType", &media.mime_type)?;
                object.write_annotations(&media.extra)
            }
            Self::Embedded(contents) => {
                object.write_field("type", "resource")?;
                object.write_field("resource", RevisionSerializer(object.revision, contents))?;
                object.write_annotations(&contents.extra)
            }
            Self::Link(link) => {
                object.write_field("type", "resource_link")?;
                (link.uri.as_str(), CatalogItem::Resource(link)).write_fields(object)
            }
        }
    }
}

impl WriteJsonFields for ResourceContents {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        object.write_field("uri", &self.uri)?;
        object.write_optional("mimeType", self.mime_type.as_ref())?;
        match &self.body {
            ResourceBody::Text(text) => object.write_field("text", text),
            ResourceBody::Bytes(bytes) => object.write_field("blob", Base64Bytes(bytes)),
        }?;
        object.write_field_since_revision(Jun2025, "_meta", get_meta_field(&self.extra))
    }
}

impl WriteJsonFields for ChatMessage {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        object.write_field("role", self.role)?;
        object.write_field("content", RevisionSerializer(object.revision, &self.content))
    }
}

/// An entry of a list, under its listed name or URI.
impl WriteJsonFields for (&str, CatalogItem<'_>) {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        let (key, item) = self;
        match item {
            CatalogItem::Tool(tool) => {
                object.write_field("name", key)?;
                object.write_description(&tool.title, &tool.description, &tool.extra)?;
                object.write_field("inputSchema", &tool.input_schema)?;
                object.write_field_since_revision(Jun2025, "outputSchema", tool.output_schema.as_ref())?;
                let has_annotations = tool.hints != ToolHints::default()
                    || tool.annotation_title.is_some()
                    || (tool.title.is_some() && object.revision == Mar2025);
                object.write_field_since_revision(
                    Mar2025,
                    "annotations",
                    has_annotations.then_some(RevisionSerializer(object.revision, &ToolAnnotations(tool))),
                )?;
                // toolpen serves no tasks. It runs the task of a tool that requires one within a plain call.
                let execution = tool.task_support.filter(|_| object.revision == Nov2025);
                object
                    .write_optional("execution", execution.map(|_| json!({ "taskSupport": TaskSupport::Forbidden })))?;
                object.write_field_since_revision(Jun2025, "_meta", get_meta_field(&tool.extra))
            }
            CatalogItem::Prompt(prompt) => {
                object.write_field("name", key)?;
                object.write_description(&prompt.title, &prompt.description, &prompt.extra)?;
                object.write_field("arguments", &prompt.arguments)?;
                object.write_field_since_revision(Jun2025, "_meta", get_meta_field(&prompt.extra))
            }
            CatalogItem::Resource(info) | CatalogItem::Template(info) => {
                let is_template = matches!(item, CatalogItem::Template(_));
                object.write_field(if is_template { "uriTemplate" } else { "uri" }, key)?;
                object.write_field("name", &info.name)?;
                object.write_description(&info.title, &info.description, &info.extra)?;
                object.write_optional("mimeType", info.mime_type.as_ref())?;
                object.write_optional(
                    "size",
                    info.extra.as_ref().and_then(|extra| extra.size).filter(|_| !is_template),
                )?;
                object.write_annotations(&info.extra)
            }
        }
    }
}

struct ToolAnnotations<'a>(&'a Tool);

impl WriteJsonFields for ToolAnnotations<'_> {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        let Tool { title, hints, annotation_title, .. } = self.0;
        object.write_optional(
            "title",
            annotation_title.as_ref().or(title.as_ref().filter(|_| object.revision == Mar2025)),
        )?;
        object.write_optional("readOnlyHint", hints.read_only)?;
        object.write_optional("destructiveHint", hints.destructive)?;
        object.write_optional("idempotentHint", hints.idempotent)?;
        object.write_optional("openWorldHint", hints.open_world)
    }
}

/// Returns the MCP result for `output`, in the newest revision.
pub fn encode_call_output(output: &CallOutput) -> Value {
    json!(RevisionSerializer(Revision::NEWEST_FIRST[0], output))
}

const MAX_COMPLETION_VALUES: usize = 100;

impl WriteJsonFields for CallOutput {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        match self {
            Self::Tool(result) => {
                object.write_list("content", &result.content)?;
                object.write_field_since_revision(Jun2025, "structuredContent", result.structured.as_ref())?;
                object.write_field("isError", result.is_error)
            }
            Self::Resource(contents) => object.write_list("contents", contents),
            Self::Prompt(result) => {
                object.write_optional("description", result.description.as_ref())?;
                object.write_list("messages", &result.messages)
            }
            Self::Completion(values) => {
                let first = &values[..values.len().min(MAX_COMPLETION_VALUES)];
                object.write_field(
                    "completion",
                    json!({ "values": first, "total": values.len(), "hasMore": first.len() < values.len() }),
                )
            }
            Self::Listing(_) => unreachable!("no request describes a plugin"),
        }
    }

    fn result_meta(&self) -> Option<&Map<String, Value>> {
        match self {
            Self::Tool(ToolResult { extra, .. }) | Self::Prompt(PromptResult { extra, .. }) => get_meta_field(extra),
            _ => None,
        }
    }

    fn size_hint(&self) -> usize {
        let Self::Tool(result) = self else { return 0 };
        let texts =
            result.content.iter().map(|content| if let Content::Text { text, .. } = content { text.len() } else { 0 });
        let bytes = texts.chain(result.structured.iter().map(|json| json.as_str().len())).sum::<usize>();
        bytes + bytes / 8
    }
}
