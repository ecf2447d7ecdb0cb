//! Changes to `toolpen.toml` that preserve its comments and layout.

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::{Config, DirectoryPath, PluginSettings, read_optional_file, revocations};
use crate::home::{Home, lock_file, write_atomically};
use crate::model::{Digest, normalize_plugin_name};
use crate::permissions::{Access, HostRule, Permission, PermissionSet, TcpEndpoint};

const PERMISSION_SETTING_KEYS: [&str; 10] =
    ["files", "folders", "unprotect", "net", "tcp", "secrets", "headers", "env", "sampling", "sha256"];

/// The settings during a change. The file was valid when it was read.
#[derive(Clone)]
pub struct SettingsEditor {
    document: DocumentMut,
    /// The settings before the change.
    pub before: Config,
    revoked_plugins: Vec<String>,
    has_granted: bool,
}

/// Applies `change` under a lock, so that concurrent commands lose no update. An invalid file is not modified.
pub fn edit_settings<T>(home: &Home, change: impl FnOnce(&mut SettingsEditor) -> T) -> Result<T> {
    home.create()?;
    let _lock = lock_file(&home.root().join(".lock")).context("cannot lock the settings")?;

    let path = home.settings_path();
    let source = read_optional_file(&path)?;
    let before = Config::parse(&source, &path)?;
    let mut editor =
        SettingsEditor { before, document: source.parse()?, revoked_plugins: Vec::new(), has_granted: false };
    let leading_comments = take_leading_comments(&mut editor.document);
    let result = change(&mut editor);

    let mut changed = render_toml_document(&source, &leading_comments, &editor.document);
    // A running server takes an empty file for one that is being saved, and would keep the previous grants.
    if changed != source && changed.trim_start_matches('\u{feff}').trim().is_empty() {
        changed = "# No settings.\n".into();
    }
    // A grant that only replaces a secret's file rewrites the settings too, so that servers reload before their next call.
    if changed != source || editor.has_granted {
        Config::parse(&changed, &path).context("the change would make the settings invalid, so it was not made")?;
        write_atomically(&path, changed.as_bytes())?;
    }
    editor.revoked_plugins.iter().try_for_each(|plugin| revocations::renew_revocation_marker(home, plugin))?;
    Ok(result)
}

/// In a document without entries, `toml_edit` treats all comments as trailing and would write them after new entries.
pub fn take_leading_comments(document: &mut DocumentMut) -> String {
    if document.is_empty() { std::mem::take(document).to_string() } else { String::new() }
}

/// Returns the text of `document` with the line endings of `source`.
pub fn render_toml_document(source: &str, leading_comments: &str, document: &DocumentMut) -> String {
    let line_end = if leading_comments.is_empty() || leading_comments.ends_with('\n') { "" } else { "\n" };
    let changed = format!("{leading_comments}{line_end}{document}");
    if source.contains("\r\n") { changed.replace("\r\n", "\n").replace('\n', "\r\n") } else { changed }
}

impl SettingsEditor {
    /// An approval is valid only for the settings that the user was shown.
    pub fn ensure_unchanged(&self, plugin: &str, shown: &PluginSettings) -> Result<()> {
        ensure!(self.before.plugin(plugin) == shown, "the plugin's settings have changed meanwhile; try again");
        Ok(())
    }

    /// Adds `permissions`, whose values are templates, and ties all of the plugin's permissions to `digest`. A
    /// secret without a value keeps the one that it has.
    pub fn grant(&mut self, plugin: &str, digest: Digest, permissions: &PermissionSet) {
        self.has_granted = true;
        let table = self.get_plugin_table(plugin);
        for (permission, template) in permissions.entries() {
            let value = || template.expect("the caller supplies the value of a header or variable").into();
            match permission {
                Permission::Files(access) => set_toml_value(table, "files", access.as_str().into()),
                Permission::Directory(path) => push_unique(table, "folders", permission, &path.to_string_lossy()),
                Permission::Unprotect(pattern) => push_unique(table, "unprotect", permission, &pattern.to_string()),
                Permission::Host(host) => push_unique(table, "net", permission, &host.to_string()),
                Permission::Tcp(endpoint) => push_unique(table, "tcp", permission, &endpoint.to_string()),
                Permission::Secret { name, host } => {
                    let secrets = get_child_table(table, "secrets");
                    let secret = as_toml_table(secrets.entry(name).or_insert(InlineTable::new().into()));
                    if template.is_some() {
                        set_toml_value(secret, "value", value());
                    }
                    push_unique(secret, "hosts", permission, &host.to_string());
                }
                Permission::Header { host, name, .. } => {
                    let headers = get_child_table(table, "headers");
                    let host_key =
                        find_toml_key(headers, |key| is_same_host_rule(key, host)).unwrap_or_else(|| host.to_string());
                    let names = get_child_table(headers, &host_key);
                    let key =
                        find_toml_key(names, |key| key.eq_ignore_ascii_case(name)).unwrap_or_else(|| name.clone());
                    set_toml_value(names, &key, value());
                }
                Permission::Variable { name, .. } => set_toml_value(get_child_table(table, "env"), name, value()),
                Permission::Sampling => set_toml_value(table, "sampling", true.into()),
            }
        }
        set_toml_value(table, "sha256", digest.to_string().into());
    }

    /// Sets `args`, or removes it if `arguments` is empty.
    pub fn set_arguments(&mut self, plugin: &str, arguments: &[String]) {
        match arguments {
            _ if self.before.plugin(plugin).args == arguments => {}
            [] => drop(self.get_plugin_table(plugin).remove("args")),
            _ => set_toml_value(self.get_plugin_table(plugin), "args", arguments.iter().collect()),
        }
    }

    /// Removes all of a plugin's permissions and keeps its other settings. Returns whether it had any.
    pub fn revoke(&mut self, plugin: &str) -> bool {
        self.revoked_plugins.push(plugin.into());
        if !self.before.plugins.contains_key(plugin) {
            return false;
        }
        let table = self.get_plugin_table(plugin);
        PERMISSION_SETTING_KEYS.iter().filter_map(|key| table.remove(key)).count() > 0
    }

    /// Removes the entry of the settings that `permission` is stored in, if there is one. Revoking write access
    /// leaves read access.
    pub fn revoke_permission(&mut self, plugin: &str, permission: &Permission) {
        self.revoked_plugins.push(plugin.into());
        if !self.before.plugins.contains_key(plugin) {
            return;
        }
        let has_file_access = self.before.plugin(plugin).list_permissions().file_access().is_some();
        let table = self.get_plugin_table(plugin);
        match permission {
            Permission::Files(Access::Write) if has_file_access => {
                set_toml_value(table, "files", Access::Read.as_str().into())
            }
            Permission::Files(_) => drop(table.remove("files")),
            Permission::Directory(_) => remove_from_array(table, "folders", permission),
            Permission::Unprotect(_) => remove_from_array(table, "unprotect", permission),
            Permission::Host(_) => remove_from_array(table, "net", permission),
            Permission::Tcp(_) => remove_from_array(table, "tcp", permission),
            Permission::Secret { name, .. } => edit_child_table(table, "secrets", |secrets| {
                edit_child_table(secrets, name, |secret| {
                    remove_from_array(secret, "hosts", permission);
                    if !secret.contains_key("hosts") {
                        secret.clear();
                    }
                })
            }),
            Permission::Header { host, name, .. } => edit_child_table(table, "headers", |headers| {
                while let Some(key) = find_toml_key(headers, |key| {
                    is_same_host_rule(key, host) && has_toml_table_header(headers, key, name)
                }) {
                    edit_child_table(headers, &key, |names| {
                        find_toml_key(names, |key| key.eq_ignore_ascii_case(name)).map(|key| names.remove(&key));
                    });
                }
            }),
            Permission::Variable { name, .. } => edit_child_table(table, "env", |env| drop(env.remove(name))),
            Permission::Sampling => drop(table.remove("sampling")),
        }
    }

    fn get_plugin_table(&mut self, plugin: &str) -> &mut dyn TableLike {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let plugins = as_toml_table(self.document.entry("plugins").or_insert(implicit.into()));
        let key = find_toml_key(plugins, |key| normalize_plugin_name(key).is_ok_and(|name| name == plugin));
        let key = key.unwrap_or_else(|| plugin.into());
        if !plugins.contains_key(&key) {
            plugins.insert(&key, Table::new().into());
        }
        as_toml_table(plugins.get_mut(&key).expect("the key was inserted above"))
    }
}

fn as_toml_table(item: &mut Item) -> &mut dyn TableLike {
    item.as_table_like_mut().expect("valid settings have a table here")
}

fn find_toml_key(table: &dyn TableLike, predicate: impl Fn(&str) -> bool) -> Option<String> {
    table.iter().map(|(key, _)| key).find(|key| predicate(key)).map(Into::into)
}

fn is_same_host_rule(text: &str, host: &HostRule) -> bool {
    text.parse::<HostRule>().is_ok_and(|parsed| parsed == *host)
}

fn has_toml_table_header(headers: &dyn TableLike, host_key: &str, name: &str) -> bool {
    let names = headers.get(host_key).and_then(Item::as_table_like);
    names.is_some_and(|names| find_toml_key(names, |key| key.eq_ignore_ascii_case(name)).is_some())
}

fn get_child_table<'a>(table: &'a mut dyn TableLike, key: &str) -> &'a mut dyn TableLike {
    let mut dotted = InlineTable::new();
    dotted.set_dotted(true);
    as_toml_table(table.entry(key).or_insert(dotted.into()))
}

/// Applies `change` to the table at `key`, and removes that table if it ends up empty.
fn edit_child_table(table: &mut dyn TableLike, key: &str, change: impl FnOnce(&mut dyn TableLike)) {
    let Some(child) = table.get_mut(key).map(as_toml_table) else { return };
    change(child);
    if child.is_empty() {
        table.remove(key);
    }
}

/// Sets a value, and keeps the comment beside the previous one.
pub fn set_toml_value(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(previous) => {
            *value.decor_mut() = previous.decor().clone();
            *previous = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

/// Whether the array element `value` is `permission` in any notation, such as `~/notes` or `Example.COM`.
fn denotes_permission(value: &Value, permission: &Permission) -> bool {
    value.as_str().is_some_and(|text| match permission {
        Permission::Directory(path) => DirectoryPath::try_from(text.to_owned()).is_ok_and(|parsed| parsed.0 == *path),
        Permission::Unprotect(pattern) => text == pattern.to_string(),
        Permission::Host(host) | Permission::Secret { host, .. } => is_same_host_rule(text, host),
        Permission::Tcp(endpoint) => text.parse::<TcpEndpoint>().is_ok_and(|parsed| parsed == *endpoint),
        _ => false,
    })
}

fn push_unique(table: &mut dyn TableLike, key: &str, permission: &Permission, text: &str) {
    let array = table.entry(key).or_insert(Array::new().into()).as_array_mut().expect("valid settings have an array");
    if !array.iter().any(|value| denotes_permission(value, permission)) {
        array.push(text);
    }
}

fn remove_from_array(table: &mut dyn TableLike, key: &str, permission: &Permission) {
    let Some(array) = table.get_mut(key).and_then(Item::as_array_mut) else { return };
    array.retain(|value| !denotes_permission(value, permission));
    if array.is_empty() {
        table.remove(key);
    } else if !array.to_string().contains('\n') {
        array.fmt();
    }
}
