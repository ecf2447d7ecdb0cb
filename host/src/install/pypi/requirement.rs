//! Requirements on packages in an index, such as `mcp[cli]>=1.2`.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

/// uv validates the rest. This excludes options, paths and URLs, which could make it fetch or build something else.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^([A-Za-z0-9][A-Za-z0-9._-]*) *(\[[A-Za-z0-9._, -]*\])? *((?:[(<>=!~;][ -,.-?A-\[\]-~-]*)?)$";
    Regex::new(pattern).expect("the pattern is valid")
});

const ARCHIVE_SUFFIXES: [&str; 4] = [".whl", ".zip", ".tar.gz", ".tgz"];

pub struct Requirement {
    /// In normalized form.
    pub name: String,
    /// With the brackets, or empty.
    pub extras: String,
    /// The version specifiers and markers.
    pub condition: String,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let captures = REQUIREMENT.captures(text.trim());
        let captures = captures
            .filter(|it| !it[3].contains(" -") && !ARCHIVE_SUFFIXES.iter().any(|suffix| it[1].ends_with(suffix)));
        let captures = captures.with_context(|| {
            format!("{text:?} is not a package in an index, and toolpen installs none from a path, a URL or git")
        })?;
        let extras = captures.get(2).map(|extras| extras.as_str().replace(' ', "")).unwrap_or_default();
        Ok(Self { name: normalize_package_name(&captures[1]), extras, condition: captures[3].into() })
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.name, self.extras, self.condition)
    }
}

pub fn normalize_package_name(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// Parses `requirements.txt`. Options such as `--hash` are dropped, and indexes come from uv's or pip's settings.
pub fn parse_requirements_file(text: &str) -> Result<Vec<Requirement>> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", " ").replace('\t', " ");
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("--") && *line != "-e .");
    lines.map(|line| Requirement::parse(line.split(" --").next().unwrap_or_default())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn extras_specifiers_and_markers_are_kept() {
        let requirements = parse_requirements_file(
            "\u{feff}# a\r\nA_b.C [x, y] >=1,<2; os_name == 'posix' \\\r\n --hash=sha256:0\r\n",
        );
        assert_eq!(requirements.unwrap()[0].to_string(), "a-b-c[x,y]>=1,<2; os_name == 'posix'");
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_requirement_names_no_url_or_option(text in "[a1=;@ \n\\\\-]{1,8}") {
            if let Ok(requirement) = Requirement::parse(&text) {
                let line = requirement.to_string();
                prop_assert!(!line.contains(['@', '\n', '\\']) && !line.starts_with('-') && !line.contains(" -"));
            }
        }
    }
}
