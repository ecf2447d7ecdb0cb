//! Content blocks of results and messages.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The maximum length of a URI in a subscription or a change notification.
pub const MAX_URI_LENGTH: usize = 8 * 1024;

#[derive(Clone, Debug)]
pub enum Content {
    Text { text: String, extra: OptionalExtraFields },
    Image(Media),
    Audio(Media),
    Embedded(ResourceContents),
    Link(ResourceInfo),
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), extra: None }
    }
}

#[derive(Clone, Debug)]
pub struct Media {
    pub data: Vec<u8>,
    pub mime_type: String,
    pub extra: OptionalExtraFields,
}

#[derive(Clone, Debug)]
pub struct ResourceContents {
    pub uri: String,
    pub mime_type: Option<String>,
    pub body: ResourceBody,
    pub extra: OptionalExtraFields,
}

#[derive(Clone, Debug)]
pub enum ResourceBody {
    Text(String),
    Bytes(Vec<u8>),
}

/// A resource, or a resource template if `uri` is a URI template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceInfo {
    pub uri: String,
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub mime_type: Option<String>,
    pub extra: OptionalExtraFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug)]
pub struct ChatMessage {
    pub role: Role,
    pub content: Content,
}

pub type OptionalExtraFields = Option<Box<ExtraFields>>;

/// The optional fields that a plugin gives as JSON. They are typed here, because one malformed
/// field makes a client reject the whole list, with the other plugins' entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExtraFields {
    pub annotations: Option<Annotations>,
    pub icons: Option<Vec<Icon>>,
    pub size: Option<u64>,
    #[serde(rename = "_meta")]
    pub meta: Option<Map<String, Value>>,
}

impl ExtraFields {
    pub fn parse(json: &str) -> Result<Self, String> {
        serde_json::from_str::<Self>(json).map_err(|error| error.to_string())?.sanitize()
    }

    /// Fails for invalid annotations, and removes what a plugin may not set.
    pub fn sanitize(mut self) -> Result<Self, String> {
        if let Some(annotations) = &self.annotations {
            if annotations.priority.is_some_and(|priority| !(0.0..=1.0).contains(&priority)) {
                return Err("`priority` must be from 0 to 1".into());
            }
            if annotations.last_modified.as_deref().is_some_and(|time| !is_timestamp(time)) {
                return Err("`lastModified` must be a time such as 2026-01-31T12:00:00Z".into());
            }
        }
        // A client fetches icon URLs, which could send data to a host that is not granted.
        self.icons.iter_mut().for_each(|icons| icons.retain(|icon| icon.src.starts_with("data:image/")));
        self.meta.iter_mut().for_each(|meta| meta.retain(|key, _| !key.starts_with("io.modelcontextprotocol/")));
        Ok(self)
    }
}

fn is_timestamp(text: &str) -> bool {
    static TIMESTAMP_VALIDATOR: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
        let schema = serde_json::json!({ "format": "date-time" });
        jsonschema::options().should_validate_formats(true).build(&schema).expect("the schema is valid")
    });
    TIMESTAMP_VALIDATOR.is_valid(&text.into())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Annotations {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<Vec<Role>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Icon {
    pub src: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Vec<String>>,
}
