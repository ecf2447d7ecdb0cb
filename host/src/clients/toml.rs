//! Inserts toolpen's entry into Codex's `config.toml`.

use anyhow::{Context, Result, anyhow, ensure};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::{MCP_SERVER_ENTRY_KEY, McpServerEntry, REMOTE_SERVER_ENTRY_ERROR, TOOLPEN_HOME_VARIABLE};
use crate::config::edit::{render_toml_document, set_toml_value, take_leading_comments};
use crate::text::get_line_number;

pub fn upsert_toml_server_entry(entry: &McpServerEntry, text: &str) -> Result<String> {
    // The message omits the line's text, which may contain a secret.
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        anyhow!("{} on line {}", error.message(), get_line_number(text, error.span()))
    })?;
    // It would be written as a multi-line string, and converted to the file's line endings.
    ensure!(!entry.iter_strings().any(|text| text.contains('\n')), "a path contains a line break");
    let leading_comments = take_leading_comments(&mut document);
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let server = get_or_create_table(
        get_or_create_table(document.as_table_mut(), "mcp_servers", implicit.into())?,
        MCP_SERVER_ENTRY_KEY,
        Table::new().into(),
    )?;
    ensure!(!server.contains_key("url"), REMOTE_SERVER_ENTRY_ERROR);
    set_toml_value(server, "command", entry.command.as_str().into());
    set_toml_value(server, "args", Value::from_iter(&entry.args));
    match &entry.home {
        Some(home) => set_toml_value(
            get_or_create_table(server, "env", InlineTable::new().into())?,
            TOOLPEN_HOME_VARIABLE,
            home.into(),
        ),
        None => drop(
            server.get_mut("env").and_then(Item::as_table_like_mut).and_then(|env| env.remove(TOOLPEN_HOME_VARIABLE)),
        ),
    }
    Ok(render_toml_document(text, &leading_comments, &document))
}

fn get_or_create_table<'a>(table: &'a mut dyn TableLike, key: &str, empty: Item) -> Result<&'a mut dyn TableLike> {
    if !table.contains_key(key) {
        table.insert(key, empty);
    }
    table.get_mut(key).and_then(Item::as_table_like_mut).with_context(|| format!("its `{key}` is not a table"))
}
