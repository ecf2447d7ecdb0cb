//! Infers what a server needs from its code and documentation. These are hints for the user, and grant nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::package::{LanguageRuntime, LockedDependency, PackageManifest, UnsupportedDependency};

const MAX_HINT_COUNT: usize = 8;

/// Code names these in schemas, examples and links, and does not connect to them.
const DOCUMENTATION_DOMAINS: [&str; 19] = [
    "json-schema.org",
    "w3.org",
    "example.com",
    "example.org",
    "example.net",
    "example",
    "test",
    "invalid",
    "local",
    "localhost",
    "modelcontextprotocol.io",
    "ietf.org",
    "mozilla.org",
    "nodejs.org",
    "python.org",
    "apache.org",
    "opensource.org",
    "whatwg.org",
    "openxmlformats.org",
];

const BROWSER_PACKAGES: [&str; 8] = [
    "playwright",
    "playwright-core",
    "puppeteer",
    "puppeteer-core",
    "selenium",
    "selenium-webdriver",
    "chrome-launcher",
    "pyppeteer",
];
const SUBPROCESS_PACKAGES: [&str; 9] =
    ["execa", "cross-spawn", "shelljs", "simple-git", "node-pty", "zx", "open", "gitpython", "pexpect"];

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static URL_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r#"["'`]https://((?:[a-z0-9-]{1,63}\.){1,6}[a-z]{2,24}(?::[0-9]{2,5})?)[/"'`?$\{]"#)
});
static VARIABLE_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?-u:\b)[A-Z][A-Z0-9]{0,30}(?:_[A-Z0-9]{1,30}){1,8}(?-u:\b)"));
static VARIABLE_READ: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r#"(?:process\.env\.|process\.env\[["']|environ\[["']|(?:environ\.get|getenv)\(["'])([A-Z][A-Z0-9_]{1,80})"#,
    )
});
static ENV_EXAMPLE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r#""env"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*\}"#));
static REQUIRED_NOTE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"(?i-u)\brequired\b|\| *yes *\|"));
static OPTIONAL_NOTE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"(?i-u)optional|not required"));
static CONDITION_WORD: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?i-u)\b(not|when|if|unless|only|for|with|or|defaults?)\b"));
static SUBPROCESS_USE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r#"["'](?:node:)?child_process["']|subprocess\.(?:run|Popen|check_|call)|create_subprocess_"#)
});

pub struct ServerDescription {
    pub runtime: LanguageRuntime,
    pub name: String,
    pub version: String,
    pub entry: String,
    pub lock: Vec<LockedDependency>,
    /// The server's own code, without its dependencies.
    pub source_files: Vec<PathBuf>,
    /// The directory with the server's README and `server.json`.
    pub documentation_directory: PathBuf,
    pub direct_dependencies: BTreeSet<String>,
    pub native_packages: BTreeSet<String>,
}

impl ServerDescription {
    pub(super) fn into_manifest(self) -> PackageManifest {
        let Self { runtime, name, version, entry, mut lock, direct_dependencies, .. } = self;
        lock.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
        lock.dedup();
        let code = self.source_files.iter().map(|path| read_text(path)).collect::<Vec<_>>().join("\n");
        let browsers = lock.iter().map(|it| it.name.clone()).find(|name| BROWSER_PACKAGES.contains(&name.as_str()));
        let launchers = direct_dependencies.into_iter().filter(|name| SUBPROCESS_PACKAGES.contains(&name.as_str()));
        let launchers = SUBPROCESS_USE.is_match(&code).then(|| name.clone()).into_iter().chain(launchers);
        let unsupported = (browsers.map(UnsupportedDependency::Browser).into_iter())
            .chain(launchers.map(UnsupportedDependency::Subprocess))
            .chain(self.native_packages.into_iter().map(UnsupportedDependency::NativeCode))
            .collect();
        let required_variables = find_required_variables(&self.documentation_directory, &code);
        let suggested_hosts = find_hosts(&code);
        PackageManifest { runtime, name, version, entry, lock, required_variables, suggested_hosts, unsupported }
    }
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim_start_matches('\u{feff}').into()
}

/// Returns the hosts of the URL literals in `code`. API hosts come first, then the most frequent.
fn find_hosts(code: &str) -> Vec<String> {
    let is_documentation_host = |host: &str| {
        let is_in_domain =
            |domain: &&str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        host.starts_with("docs.") || host == "github.com" || DOCUMENTATION_DOMAINS.iter().any(is_in_domain)
    };
    let mut counts = BTreeMap::<&str, usize>::new();
    for (_, [host]) in URL_LITERAL.captures_iter(code).map(|captures| captures.extract()) {
        *counts.entry(host).or_default() += 1;
    }
    let mut hosts: Vec<_> = counts.keys().copied().filter(|host| !is_documentation_host(host)).collect();
    hosts.sort_by_key(|host| (!host.contains("api"), Reverse(counts[host])));
    hosts.into_iter().take(MAX_HINT_COUNT).map(String::from).collect()
}

/// Returns the variables that `server.json` or the README calls required, and those in the README's first example of
/// `env`. If that includes no credential, it adds the first that the README names, or else those that `code` reads.
fn find_required_variables(directory: &Path, code: &str) -> Vec<String> {
    let metadata: Value = serde_json::from_str(&read_text(&directory.join("server.json"))).unwrap_or_default();
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let declared =
        packages.flat_map(|it| it.get("environmentVariables").unwrap_or(&it["environment_variables"]).as_array());
    let declared =
        declared.flatten().filter(|variable| variable["isRequired"] == true || variable["is_required"] == true);
    let mut names: Vec<&str> = declared.filter_map(|variable| variable["name"].as_str()).collect();

    // A wheel's METADATA ends in its README.
    let readme =
        ["README.md", "readme.md", "Readme.md", "METADATA"].map(|name| read_text(&directory.join(name))).join("\n");
    let list_subjects = |is_relevant: fn(&&str) -> bool| {
        readme.lines().filter(is_relevant).filter_map(|line| find_variable_names(line).next())
    };
    let optional: Vec<_> = list_subjects(|line| OPTIONAL_NOTE.is_match(line)).collect();
    let is_needed =
        |name: &&str| !optional.contains(name) && (code.contains(name) || code.contains(&name.to_lowercase()));
    let in_example = ENV_EXAMPLE.find(&readme).into_iter().flat_map(|example| find_variable_names(example.as_str()));
    let called_required = list_subjects(|line| REQUIRED_NOTE.is_match(line) && !CONDITION_WORD.is_match(line));
    names.extend(in_example.chain(called_required).filter(is_needed));
    if !names.iter().copied().any(is_credential_name) {
        let is_needed_credential = |name: &&str| is_credential_name(name) && is_needed(name);
        let read_names = VARIABLE_READ.captures_iter(code).map(|captures| captures.extract::<1>().1[0]);
        match find_variable_names(&readme).find(is_needed_credential) {
            Some(name) => names.insert(0, name),
            None => names.extend(read_names.filter(is_needed_credential)),
        }
    }
    let mut seen = BTreeSet::new();
    names.into_iter().filter(|name| seen.insert(*name)).take(MAX_HINT_COUNT).map(String::from).collect()
}

/// Returns the words in `text` that look like `NOTION_TOKEN`.
pub fn find_variable_names(text: &str) -> impl Iterator<Item = &str> {
    VARIABLE_NAME.find_iter(text).map(|name| name.as_str())
}

pub fn is_credential_name(name: &str) -> bool {
    name.rsplit('_').next().is_some_and(|word| ["TOKEN", "KEY", "SECRET", "PASSWORD", "PAT"].contains(&word))
}
