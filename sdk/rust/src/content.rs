//! Content blocks, resource contents and messages.

use crate::bindings::types::{self, Body, Media, ResourceInfo, Role, Text};
use serde_json::Value;

/// A content block of a result or message.
#[derive(Clone, Debug)]
pub struct Content(pub(crate) types::Content);

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self(types::Content::Text(Text { text: text.into(), extra: None }))
    }

    /// `data` is the file's bytes, not base64.
    pub fn image(data: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        Self(types::Content::Image(Media { data: data.into(), mime_type: mime_type.into(), extra: None }))
    }

    /// `data` is the file's bytes, not base64.
    pub fn audio(data: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        Self(types::Content::Audio(Media { data: data.into(), mime_type: mime_type.into(), extra: None }))
    }

    /// A resource with its contents.
    pub fn embedded(uri: impl Into<String>, contents: Contents) -> Self {
        Self(types::Content::Embedded(contents.uri(uri).0))
    }

    /// A resource that the client can read later.
    pub fn link(link: Link) -> Self {
        Self(types::Content::Link(link.0))
    }

    /// Sets additional MCP fields, such as `annotations` or `_meta`.
    pub fn extra(mut self, fields: Value) -> Self {
        let extra = match &mut self.0 {
            types::Content::Text(text) => &mut text.extra,
            types::Content::Image(media) | types::Content::Audio(media) => &mut media.extra,
            types::Content::Embedded(contents) => &mut contents.extra,
            types::Content::Link(link) => &mut link.extra,
        };
        *extra = Some(fields.to_string());
        self
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            types::Content::Text(text) => Some(&text.text),
            _ => None,
        }
    }

    /// The bytes and MIME type of an image or audio block.
    pub fn as_media(&self) -> Option<(&[u8], &str)> {
        match &self.0 {
            types::Content::Image(media) | types::Content::Audio(media) => Some((&media.data, &media.mime_type)),
            _ => None,
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// The contents of a resource. Its URI and MIME type default to those of the resource that returns it.
#[derive(Clone, Debug)]
pub struct Contents(pub(crate) types::Contents);

impl Contents {
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Body::Text(text.into()))
    }

    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Body::Bytes(bytes.into()))
    }

    pub fn uri(self, uri: impl Into<String>) -> Self {
        Self(types::Contents { uri: uri.into(), ..self.0 })
    }

    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self(types::Contents { mime_type: Some(mime_type.into()), ..self.0 })
    }

    /// Sets additional MCP fields, such as `_meta`.
    pub fn extra(self, fields: Value) -> Self {
        Self(types::Contents { extra: Some(fields.to_string()), ..self.0 })
    }

    fn new(body: Body) -> Self {
        Self(types::Contents { uri: String::new(), mime_type: None, body, extra: None })
    }
}

/// A link to a resource; see [`Content::link`].
#[derive(Clone, Debug)]
pub struct Link(ResourceInfo);

impl Link {
    pub fn new(uri: impl Into<String>, name: impl Into<String>) -> Self {
        let (uri, name) = (uri.into(), name.into());
        Self(ResourceInfo { uri, name, title: None, description: None, mime_type: None, extra: None })
    }

    pub fn title(self, title: impl Into<String>) -> Self {
        Self(ResourceInfo { title: Some(title.into()), ..self.0 })
    }

    pub fn description(self, description: impl Into<String>) -> Self {
        Self(ResourceInfo { description: Some(description.into()), ..self.0 })
    }

    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self(ResourceInfo { mime_type: Some(mime_type.into()), ..self.0 })
    }
}

/// A message of a prompt or of a sampling request.
#[derive(Clone, Debug)]
pub struct Message(pub(crate) types::Message);

impl Message {
    pub fn user(content: impl Into<Content>) -> Self {
        Self(types::Message { role: Role::User, content: content.into().0 })
    }

    pub fn assistant(content: impl Into<Content>) -> Self {
        Self(types::Message { role: Role::Assistant, content: content.into().0 })
    }
}

impl<T: Into<Content>> From<T> for Message {
    fn from(content: T) -> Self {
        Self::user(content)
    }
}
