//! Inserts toolpen's entry into a JSON configuration, which may have comments.

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{MCP_SERVER_ENTRY_KEY, McpServerEntry, REMOTE_SERVER_ENTRY_ERROR, TOOLPEN_HOME_VARIABLE};

/// The union of the JSON extensions that the clients accept.
const JSONC_PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn upsert_json_server_entry(
    entry: &McpServerEntry,
    text: &str,
    servers_key: &str,
    includes_type: bool,
) -> Result<String> {
    let root = CstRootNode::parse(text, &JSONC_PARSE_OPTIONS)?;
    let server = get_or_create_object(
        &get_or_create_object(&root.object_value_or_create().context("it is not a JSON object")?, servers_key)?,
        MCP_SERVER_ENTRY_KEY,
    )?;
    ensure!(["url", "httpUrl"].iter().all(|key| server.get(key).is_none()), REMOTE_SERVER_ENTRY_ERROR);
    if includes_type {
        set_json_property(&server, "type", "stdio")?;
    }
    set_json_property(&server, "command", entry.command.as_str())?;
    set_json_property(&server, "args", entry.args.clone())?;
    match &entry.home {
        Some(home) => set_json_property(&get_or_create_object(&server, "env")?, TOOLPEN_HOME_VARIABLE, home.as_str())?,
        None => server
            .object_value("env")
            .and_then(|env| env.get(TOOLPEN_HOME_VARIABLE))
            .into_iter()
            .for_each(|property| property.remove()),
    }
    Ok(root.to_string())
}

/// Fails for a duplicate `key`: a client would read the last property, and this parser the first.
fn find_unique_property(object: &CstObject, key: &str) -> Result<Option<CstObjectProp>> {
    let mut matches =
        object.properties().into_iter().filter(|property| property.decoded_name().as_deref() == Some(key));
    let first = matches.next();
    ensure!(matches.next().is_none(), "it has `{key}` twice");
    Ok(first)
}

fn get_or_create_object(object: &CstObject, key: &str) -> Result<CstObject> {
    find_unique_property(object, key)?;
    object.object_value_or_create(key).with_context(|| format!("its `{key}` is not an object"))
}

/// A property that already equals `value` keeps its formatting and comments.
fn set_json_property(
    object: &CstObject,
    key: &str,
    value: impl Into<Value> + Into<CstInputValue> + Clone,
) -> Result<()> {
    match find_unique_property(object, key)? {
        Some(old) if old.to_serde_value() == Some(value.clone().into()) => {}
        Some(old) => old.set_value(value.into()),
        None => drop(object.append(key, value.into())),
    }
    Ok(())
}
