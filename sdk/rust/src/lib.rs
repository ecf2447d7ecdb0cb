//! Write a toolpen plugin as ordinary functions.
//!
//! ```
//! /// Greets someone by name.
//! #[toolpen::tool]
//! fn greet(name: String) -> String {
//!     format!("Hello, {name}!")
//! }
//! ```
//!
//! Each call runs in a fresh instance, so persistent state belongs in the [`store`].

mod about;
mod arguments;
pub mod client;
mod content;
mod error;
mod exports;
pub mod files;
pub mod http;
mod registry;
mod report;
mod results;
mod return_type;
mod schema;
pub mod store;

mod bindings {
    wit_bindgen::generate!({ path: "../../wit", world: "plugin", generate_all });

    use crate::exports::Plugin;
    export!(Plugin);

    pub use self::exports::toolpen::plugin::{about, completion, prompts, resources, tools};
    pub use self::toolpen::plugin::{changes, client, files, report, types};
    pub use self::wasi::keyvalue;
}

pub use about::Ask;
pub use content::{Content, Contents, Link, Message};
pub use error::{Error, Result};
pub use report::{Level, list_changed, log, progress, resource_changed};
pub use results::{PromptResult, ToolResult};
pub use schema::schema_of;
pub use serde_json::{Value, json};
pub use {schemars, serde, serde_json};

/// Declares a function as a tool. Its doc comment is the description and its parameters are the arguments.
///
/// A parameter takes doc comments and the `#[serde]` and `#[schemars]` attributes of a struct's field.
/// It is optional if it is an `Option` or has a `#[serde(default)]`.
///
/// It returns a string, number or boolean (text), `()`, a [`Content`], a `Vec<Content>`, a
/// [`ToolResult`], any other [`data`] (structured output), or a `Result` of one of these.
///
/// | Option | Value |
/// |---|---|
/// | `name`, `title`, `description` | A string. |
/// | `read_only`, `destructive`, `idempotent`, `open_world` | A boolean; the key alone means `true`. |
/// | `input_schema`, `output_schema` | A [`json!`] schema or [`schema_of`] a type, which replaces the derived schema. |
/// | `extra` | A [`json!`] object of additional MCP fields, such as `icons` or `_meta`. |
/// | `when` | A `fn() -> bool` that reads the [`store`] and returns whether the item is listed. See [`list_changed`]. |
pub use toolpen_macros::tool;

/// Declares a function as a resource, as in `#[toolpen::resource("notes://{title}")]`.
///
/// A URI with variables is a template, and each parameter receives the variable with the same name. It returns
/// a string, a `Vec<u8>`, [`Contents`], a `Vec<Contents>`, any other [`data`] (as JSON), or a `Result`
/// of one of these. The options are `mime_type` and a [`tool`]'s `name`, `title`, `description`,
/// `extra` and `when`.
pub use toolpen_macros::resource;

/// Declares a function as a prompt. Its parameters are strings, numbers, booleans or enums.
///
/// It returns a string, a [`Content`], a [`Message`], a `Vec<Message>`, a [`PromptResult`], or a
/// `Result` of one of these. The options are a [`tool`]'s `name`, `title`, `description`, `extra` and
/// `when`.
pub use toolpen_macros::prompt;

/// Declares a completion handler, as in `#[toolpen::complete(prompt = "review", argument = "language")]`
/// or, for a resource, `template = "notes://{title}"`.
///
/// The first parameter is the `String` typed so far. Any others are `Option`s that receive the
/// arguments with the same names. It returns a `Vec` of strings, or a `Result` of one.
pub use toolpen_macros::complete;

/// Derives serde's `Serialize` and `Deserialize` and schemars' `JsonSchema`, so that a struct or enum
/// can be an argument, a result, a form or a stored value.
pub use toolpen_macros::data;

/// Items that the macro expansions refer to.
#[doc(hidden)]
pub mod __private {
    pub use crate::arguments::{from_json, from_strings};
    pub use crate::bindings::tools::Annotations;
    pub use crate::registry::{
        CompleterDeclaration, CompletionTarget, ListingFields, PluginDeclaration, PromptDeclaration,
        ResourceDeclaration, ToolDeclaration,
    };
    pub use crate::results::{CompletionValues, ResourceResult};
    pub use crate::return_type::{ReturnTypeProbe, probes};
    pub use crate::schema::build_input_schema;
    pub use inventory::submit;
}
