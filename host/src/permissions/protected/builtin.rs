//! The table of built-in rules, from which docs/protected-paths.md is generated, and its matcher.
//!
//! The patterns use a subset of gitignore syntax that needs no regular expression: a component is a name, a name with
//! one `*`, or `**`. Each matches at any depth. A trailing `/` is documentation: the pattern also matches a file or a
//! symlink of that name.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::ProtectionLevel::{self, Hidden, ReadOnly};

pub(super) struct ProtectionRuleGroup {
    pub level: ProtectionLevel,
    pub description: &'static str,
    /// A pattern that starts with `!` is an exception to the other patterns of its group.
    pub patterns: &'static [&'static str],
}

const fn group(
    level: ProtectionLevel,
    description: &'static str,
    patterns: &'static [&'static str],
) -> ProtectionRuleGroup {
    ProtectionRuleGroup { level, description, patterns }
}

#[rustfmt::skip]
pub(super) const PROTECTION_RULE_GROUPS: &[ProtectionRuleGroup] = &[
    group(Hidden, "environment files", &[".env", ".env.*", "!*.example", "!*.sample", "!*.template"]),
    group(Hidden, "private keys", &[
        ".ssh/", ".gnupg/", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk", "id_xmss",
        "ssh_host_*_key", "*.key", "*.p12", "*.pfx", "*.ppk",
    ]),
    group(Hidden, "cloud and service credentials", &[
        ".aws/", ".azure/", ".kube/", ".config/gcloud/", ".config/gh/", ".docker/config.json", ".terraform.d/",
        ".vault-token", ".netrc", "_netrc", ".pgpass",
    ]),
    group(Hidden, "package registry credentials", &[".npmrc", ".pypirc", ".cargo/credentials*"]),
    group(Hidden, "git's credentials and `config` files", &[
        ".git-credentials", "*.git/config", "*.git/config.worktree", ".git/modules/**/config",
        ".git/modules/**/config.worktree", ".git/worktrees/**/config", ".git/worktrees/**/config.worktree",
        ".config/git/config", ".config/git/credentials",
    ]),
    group(Hidden, "shell histories", &[
        ".*_history", ".history", ".histfile", ".zhistory", "fish_history", "ConsoleHost_history.txt",
    ]),
    group(Hidden, "agents' credentials", &[
        ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".gemini/mcp-oauth-tokens.json",
        ".config/github-copilot/", ".mcp-auth/",
    ]),
    group(Hidden, "MCP clients' server lists", &[
        ".mcp.json", ".claude.json", ".claude.json.*", "claude_desktop_config.json", ".cursor/mcp.json",
        ".vscode/mcp.json", "Code/User/mcp.json", ".codex/config.toml", ".gemini/settings.json",
        "cline_mcp_settings.json", ".continue/mcpServers/", ".roo/mcp.json", "windsurf/mcp_config.json",
    ]),
    group(Hidden, "toolpen homes", &[".toolpen/", "toolpen.toml"]),
    group(ReadOnly, "git's own files and hooks", &[".git", ".gitmodules", ".gitconfig", ".config/git/", ".husky/"]),
    group(ReadOnly, "editors' and agents' settings", &[
        ".vscode/", ".idea/", ".claude/", ".cursor/", ".codex/", ".gemini/", ".agents/",
    ]),
    group(ReadOnly, "tool settings that can run commands", &[
        ".envrc", ".ripgreprc", ".cargo/config.toml", ".cargo/config",
    ]),
    group(ReadOnly, "shell start-up files", &[
        ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".bashrc.d/", ".zshenv",
        ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc", ".login", ".cargo/env",
        ".config/fish/", ".config/nushell/", ".config/powershell/", "profile.ps1", "Microsoft.*_profile.ps1",
        ".xprofile", ".xinitrc", ".xsession", ".xsessionrc",
    ]),
    group(ReadOnly, "autostart directories", &[
        ".config/autostart/", ".config/systemd/", ".config/environment.d/", ".local/share/systemd/",
        "Library/LaunchAgents/", "Library/LaunchDaemons/", "Start Menu/Programs/Startup/",
    ]),
];

pub(super) struct BuiltInProtectionRule {
    pub group: &'static ProtectionRuleGroup,
    pub pattern: &'static str,
    /// In lower case.
    components: Vec<String>,
}

/// Rules by their last component.
#[derive(Default)]
struct ProtectionRuleIndex {
    by_name: HashMap<String, Vec<BuiltInProtectionRule>>,
    /// With the text before and after the `*`.
    with_wildcard: Vec<(String, String, BuiltInProtectionRule)>,
}

/// The rules, and for a rule `a/b/c` the ancestors `a` and `a/b`.
static PROTECTION_RULE_INDEXES: LazyLock<(ProtectionRuleIndex, ProtectionRuleIndex)> = LazyLock::new(|| {
    let (mut rules, mut ancestors) = (ProtectionRuleIndex::default(), ProtectionRuleIndex::default());
    for group in PROTECTION_RULE_GROUPS {
        for &pattern in group.patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            let components: Vec<_> = pattern.split_terminator('/').map(str::to_ascii_lowercase).collect();
            let prefixes = pattern.trim_end_matches('/').match_indices('/').map(|(index, _)| &pattern[..index]);
            for (pattern, length) in prefixes.zip(1..).filter(|(prefix, _)| !prefix.ends_with("**")) {
                ancestors.insert(BuiltInProtectionRule { group, pattern, components: components[..length].to_vec() });
            }
            rules.insert(BuiltInProtectionRule { group, pattern, components });
        }
    }
    (rules, ancestors)
});

impl ProtectionRuleIndex {
    fn insert(&mut self, rule: BuiltInProtectionRule) {
        let name = rule.components.last().expect("a pattern is not empty").clone();
        match name.split_once('*') {
            Some((prefix, suffix)) => self.with_wildcard.push((prefix.into(), suffix.into(), rule)),
            None => self.by_name.entry(name).or_default().push(rule),
        }
    }

    fn find_matches<'a>(&'a self, folded_path: &str) -> impl Iterator<Item = &'a BuiltInProtectionRule> {
        let name = folded_path.rsplit('/').next().unwrap_or_default();
        let wildcards =
            self.with_wildcard.iter().filter(move |(prefix, suffix, _)| has_prefix_and_suffix(name, prefix, suffix));
        let candidates = self.by_name.get(name).into_iter().flatten().chain(wildcards.map(|(.., rule)| rule));
        candidates.filter(move |rule| ends_with_components(folded_path, &rule.components))
    }
}

/// Returns the strictest rule that matches the last component of `folded_path`.
pub(super) fn find_rule(folded_path: &str) -> Option<&'static BuiltInProtectionRule> {
    let name = folded_path.rsplit('/').next().unwrap_or_default();
    let is_exception = |pattern: &&str| pattern.strip_prefix('!').is_some_and(|glob| matches_name(name, glob));
    let rules = PROTECTION_RULE_INDEXES
        .0
        .find_matches(folded_path)
        .filter(|rule| !rule.group.patterns.iter().any(is_exception));
    rules.max_by_key(|rule| rule.group.level)
}

/// Returns the part of a rule that names `folded_path` as an ancestor.
pub(super) fn find_rule_with_ancestor_path(folded_path: &str) -> Option<&'static BuiltInProtectionRule> {
    PROTECTION_RULE_INDEXES.1.find_matches(folded_path).next()
}

fn ends_with_components(path: &str, components: &[String]) -> bool {
    let Some((last, rest)) = components.split_last() else { return true };
    let Some((parent, name)) = path.rsplit_once('/') else { return false };
    if last == "**" {
        let mut ancestors = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        return ancestors.any(|ancestor| ends_with_components(ancestor, rest));
    }
    matches_name(name, last) && ends_with_components(parent, rest)
}

fn matches_name(name: &str, glob: &str) -> bool {
    glob.split_once('*').map_or(name == glob, |(prefix, suffix)| has_prefix_and_suffix(name, prefix, suffix))
}

fn has_prefix_and_suffix(name: &str, prefix: &str, suffix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROTECTION_DOCS_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/protected-paths.md");
    const PROTECTION_TABLE_HEADER: &str = "| Protection | What | Patterns |\n|---|---|---|\n";

    #[test]
    fn docs_list_the_built_in_rules() {
        let format_row = |group: &ProtectionRuleGroup| {
            let patterns: Vec<_> = group.patterns.iter().map(|pattern| format!("`{pattern}`")).collect();
            format!("| {} | {} | {} |\n", group.level, group.description, patterns.join(", "))
        };
        let expected: String = PROTECTION_RULE_GROUPS.iter().map(format_row).collect();
        let docs = std::fs::read_to_string(PROTECTION_DOCS_PATH).unwrap().replace("\r\n", "\n");
        let (before, rest) = docs.split_once(PROTECTION_TABLE_HEADER).unwrap();
        let (actual, after) = rest.split_at(rest.find("\n#").unwrap());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(PROTECTION_DOCS_PATH, [before, PROTECTION_TABLE_HEADER, &expected, after].concat()).unwrap();
        } else {
            assert_eq!(actual, expected, "run this test with UPDATE_DOCS=1 to regenerate the table");
        }
    }
}
