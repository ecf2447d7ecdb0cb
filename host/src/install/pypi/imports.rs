//! Finds what Python code imports, for a script that declares no dependencies.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

/// `sys.stdlib_module_names` without the private modules, and with those that Python 3.13 removed.
const STANDARD_MODULE_NAMES: &str = include_str!("standard_modules.txt");

/// The common packages whose name differs from that of their module.
const PACKAGES_BY_MODULE: [(&str, &str); 20] = [
    ("attr", "attrs"),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv-python"),
    ("dateutil", "python-dateutil"),
    ("dns", "dnspython"),
    ("docx", "python-docx"),
    ("dotenv", "python-dotenv"),
    ("fitz", "pymupdf"),
    ("frontmatter", "python-frontmatter"),
    ("git", "gitpython"),
    ("github", "pygithub"),
    ("googleapiclient", "google-api-python-client"),
    ("jwt", "pyjwt"),
    ("markdown_it", "markdown-it-py"),
    ("PIL", "pillow"),
    ("pptx", "python-pptx"),
    ("rpds", "rpds-py"),
    ("sklearn", "scikit-learn"),
    ("slugify", "python-slugify"),
    ("yaml", "pyyaml"),
];

static STRING_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#.*"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct ImportedModule {
    /// The top-level name.
    pub name: String,
    /// It is imported under `try` or `TYPE_CHECKING`, so the code runs without it.
    pub is_optional: bool,
}

/// Returns the absolute imports in `code`.
pub fn find_imported_modules(code: &str) -> BTreeSet<ImportedModule> {
    let code = STRING_OR_COMMENT.replace_all(code.trim_start_matches('\u{feff}'), "''");
    let (mut modules, mut optional_block_indent) = (BTreeSet::new(), None);
    for line in code.lines().map(|line| line.trim_end().trim_end_matches("''")).filter(|line| !line.trim().is_empty()) {
        let (statements, indent) = (line.trim(), line.len() - line.trim_start().len());
        optional_block_indent = optional_block_indent.filter(|block_indent| indent > *block_indent);
        if ["try:", "except"].iter().any(|it| statements.starts_with(it)) || statements.ends_with("TYPE_CHECKING:") {
            optional_block_indent.get_or_insert(indent);
        }
        for statement in statements.split(';').map(str::trim) {
            let targets = match statement.split_once(' ') {
                Some(("import", targets)) => targets,
                Some(("from", rest)) => rest.split_once(" import").map_or("", |(module, _)| module),
                _ => continue,
            };
            let names = targets.split(',').filter_map(|target| target.trim().split(['.', ' ']).next());
            let names =
                names.filter(|name| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_'));
            modules.extend(
                names.map(|name| ImportedModule { name: name.into(), is_optional: optional_block_indent.is_some() }),
            );
        }
    }
    modules
}

/// Returns the name of the package that has `module`, or `None` for the standard library.
pub fn get_package_name(module: &str) -> Option<&str> {
    let is_standard = module.starts_with('_') || STANDARD_MODULE_NAMES.split_whitespace().any(|name| name == module);
    let renamed = PACKAGES_BY_MODULE.iter().find(|(name, _)| *name == module);
    (!is_standard).then(|| renamed.map_or(module, |(_, package)| package))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn strings_and_relative_imports_are_ignored() {
        let code = "'''\nimport a\n'''\r\nimport b.c as d, e  # import f\nfrom . import g\ntry:\n  from h.i import j\nimport k";
        let modules: Vec<_> = find_imported_modules(code).into_iter().map(|it| (it.name, it.is_optional)).collect();
        assert_eq!(
            modules,
            [("b", false), ("e", false), ("h", true), ("k", false)].map(|(name, it)| (name.to_owned(), it))
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_module_name_is_one_path_component(code in "((import |from |try:)?[a-cé./, '#;]{0,9}( import x)?\n){0,4}") {
            prop_assert!(find_imported_modules(&code).iter().all(|it| !it.name.is_empty() && !it.name.contains(['.', '/'])));
        }
    }
}
