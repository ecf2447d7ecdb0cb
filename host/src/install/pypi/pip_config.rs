//! Translates pip's index and certificate settings, which uv does not read, into uv's variables.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use crate::home::expand_tilde;

/// Each key of `pip.conf`, with pip's and uv's variable for it.
const TRANSLATED_SETTINGS: [(&str, &str, &str); 5] = [
    ("index-url", "PIP_INDEX_URL", "UV_INDEX_URL"),
    ("extra-index-url", "PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    ("trusted-host", "PIP_TRUSTED_HOST", "UV_INSECURE_HOST"),
    ("cert", "PIP_CERT", "SSL_CERT_FILE"),
    ("proxy", "PIP_PROXY", "HTTPS_PROXY"),
];

/// Later files override earlier ones.
const PIP_CONFIG_PATHS: [&str; 5] = [
    "/etc/pip.conf",
    "~/.pip/pip.conf",
    "~/Library/Application Support/pip/pip.conf",
    "~/.config/pip/pip.conf",
    "~/AppData/Roaming/pip/pip.ini",
];

const UV_CONFIG_PATHS: [&str; 3] = ["/etc/uv/uv.toml", "~/.config/uv/uv.toml", "~/AppData/Roaming/uv/uv.toml"];

/// Returns the variables to add for uv. An index in uv's own settings, also those of `project_directory`, wins.
pub fn translate_pip_settings(project_directory: &Path) -> Vec<(&'static str, String)> {
    let read_file = |path: PathBuf| std::fs::read_to_string(expand_tilde(&path).ok()?).ok();
    let paths =
        PIP_CONFIG_PATHS.map(PathBuf::from).into_iter().chain(env::var_os("PIP_CONFIG_FILE").map(PathBuf::from));
    let values: BTreeMap<_, _> = paths.filter_map(read_file).flat_map(|text| parse_pip_config(&text)).collect();
    let uv_paths = UV_CONFIG_PATHS.map(PathBuf::from).into_iter().chain([project_directory.join("uv.toml")]);
    let has_uv_index = uv_paths.filter_map(read_file).any(|text| text.contains("index"))
        || ["UV_DEFAULT_INDEX", "UV_CONFIG_FILE"].iter().any(|name| env::var_os(name).is_some());
    let translate_setting = |(key, pip_variable, uv_variable): (&str, &str, &'static str)| {
        let is_overridden = env::var_os(uv_variable).is_some() || (has_uv_index && key == "index-url");
        let value = env::var(pip_variable).ok().or_else(|| values.get(key).cloned());
        value.filter(|value| !value.is_empty() && !is_overridden).map(|value| (uv_variable, value))
    };
    TRANSLATED_SETTINGS.into_iter().filter_map(translate_setting).collect()
}

/// Returns the entries of `[global]` and `[install]`. An indented line continues the previous value.
fn parse_pip_config(text: &str) -> Vec<(String, String)> {
    let (mut entries, mut is_relevant_section) = (Vec::<(String, String)>::new(), false);
    let lines = text.trim_start_matches('\u{feff}').lines();
    for line in lines.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        match (entries.last_mut(), line.split_once(['=', ':'])) {
            _ if line.starts_with('[') => is_relevant_section = matches!(line.trim(), "[global]" | "[install]"),
            _ if !is_relevant_section => {}
            (Some((_, value)), _) if line.starts_with([' ', '\t']) => {
                *value = format!("{value} {}", line.trim()).trim().into()
            }
            (_, Some((key, value))) => entries.push((key.trim().replace('_', "-"), value.trim().into())),
            _ => {}
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_value_is_found_after_any_text(noise in "(?s).{0,40}", first in "https://[a-z:@=/]{1,9}", second in "[a-z:=]{1,9}") {
            let entries = parse_pip_config(&format!("{noise}\n[global]\r\nextra_index_url = {first}\r\n  {second}\r\n[list]\na=b"));
            prop_assert_eq!(entries.last().cloned(), Some(("extra-index-url".into(), format!("{first} {second}"))));
        }
    }
}
