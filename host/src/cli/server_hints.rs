//! What `add` tells the user about a packaged server's needs. A package's author controls this text, so it is
//! validated or escaped, and never grants anything.

use std::collections::BTreeSet;

use crate::config::{PluginSettings, is_variable_name};
use crate::home::Home;
use crate::install::{find_variable_names, is_credential_name};
use crate::package::{PackageManifest, UnsupportedDependency};
use crate::permissions::{HostRule, Permission};
use crate::text::{to_single_line, truncate};

const MAX_NAME_COUNT: usize = 8;

/// Returns the lines that follow the installation of the plugin `name`.
pub fn list_setup_hints(home: &Home, name: &str, manifest: &PackageManifest, settings: &PluginSettings) -> Vec<String> {
    let mut hints = list_unsupported_features(manifest);
    let variables = filter_unset_variables(manifest.required_variables.iter().map(String::as_str), settings);
    if !variables.is_empty() {
        let command = format!("{} {}", home.format_grant_command(name, &[]), format_variable_options(&variables));
        hints.push(format!("It may need {}. To set that: {command}", variables.join(", ")));
    }
    let granted = settings.list_permissions();
    let hosts = manifest.suggested_hosts.iter().filter(|host| !host.contains('*')).filter_map(|host| host.parse().ok());
    let hosts = hosts.filter(|host: &HostRule| !granted.allows(&Permission::Host(host.clone())));
    let hosts: Vec<_> = hosts.take(MAX_NAME_COUNT).map(|host| host.to_string()).collect();
    if let Some(first) = hosts.first() {
        let command = home.format_grant_command(name, &["--net", first]);
        hints.push(format!("Its code names {}, which it may not reach. To allow one: {command}", hosts.join(", ")));
    }
    hints
}

/// Returns the lines that follow `reason`, which has the stderr of a server that did not start.
pub fn list_start_failure_hints(manifest: &PackageManifest, settings: &PluginSettings, reason: &str) -> Vec<String> {
    let is_about_variable = |line: &&str| {
        let line = line.to_lowercase();
        ["env", "required", "missing", "set", "keyerror"].iter().any(|keyword| line.contains(keyword))
    };
    let reported = reason.lines().filter(is_about_variable).flat_map(find_variable_names);
    let reported = reported.filter(|name| !name.starts_with("ERR_") && *name != "MODULE_NOT_FOUND");
    let variables =
        filter_unset_variables(reported.chain(manifest.required_variables.iter().map(String::as_str)), settings);
    let mut hints = list_unsupported_features(manifest);
    if !variables.is_empty() {
        hints.push(format!(
            "It may need {}. Add it again with {}",
            variables.join(", "),
            format_variable_options(&variables)
        ));
    }
    hints
}

pub fn list_unsupported_features(manifest: &PackageManifest) -> Vec<String> {
    let (mut subprocess_users, mut browser_users, mut native_code_users) = Default::default();
    for dependency in &manifest.unsupported {
        let (users, package): (&mut Vec<String>, _) = match dependency {
            UnsupportedDependency::Subprocess(package) => (&mut subprocess_users, package),
            UnsupportedDependency::Browser(package) => (&mut browser_users, package),
            UnsupportedDependency::NativeCode(package) => (&mut native_code_users, package),
        };
        users.push(to_single_line(&truncate(package, 80)));
    }
    let features =
        [("a subprocess", subprocess_users), ("a browser", browser_users), ("a native addon", native_code_users)];
    let format_feature = |(feature, mut users): (&str, Vec<String>)| {
        users.truncate(MAX_NAME_COUNT);
        format!("Calls that need {feature} will fail, since the sandbox has none (used by {}).", users.join(", "))
    };
    features.into_iter().filter(|(_, users)| !users.is_empty()).map(format_feature).collect()
}

fn filter_unset_variables<'a>(names: impl Iterator<Item = &'a str>, settings: &PluginSettings) -> Vec<&'a str> {
    let granted = settings.list_permissions();
    let mut seen: BTreeSet<_> = granted.iter().filter_map(Permission::variable_name).collect();
    names.filter(|name| is_variable_name(name) && seen.insert(name)).take(MAX_NAME_COUNT).collect()
}

fn format_variable_options(names: &[&str]) -> String {
    let format_option = |name: &&str| match is_credential_name(name) {
        true => format!("--secret {name}=HOST"),
        false => format!("--env {name}=VALUE"),
    };
    names.iter().map(format_option).collect::<Vec<_>>().join(" ")
}
