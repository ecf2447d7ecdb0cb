//! The source that esbuild receives for one module, rewritten so that it behaves in the bundle as it does in Node.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::{Captures, Regex};

use super::module_table::has_es_module_syntax;
use super::service::{Diagnostic, ModuleSource};

/// Replaces each expression with a field of the module's `__ToolpenModule`, which `prelude.mjs` defines.
pub const LOCATION_DEFINITIONS: [&str; 7] = [
    "import.meta=__toolpenModule.meta",
    "__dirname=__toolpenModule.dirname",
    "__filename=__toolpenModule.filename",
    "require.resolve=__toolpenModule.require.resolve",
    "require.main=__toolpenModule.require.main",
    "require.cache=__toolpenModule.require.cache",
    "require.extensions=__toolpenModule.require.extensions",
];

/// The diagnostics that locate the expressions to rewrite. esbuild reports them only on request.
pub const REWRITTEN_DIAGNOSTIC_IDS: [&str; 4] =
    ["ignored-dynamic-import", "indirect-require", "unsupported-dynamic-import", "unsupported-require-call"];

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static LOCATION_USE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"import\s*\.\s*meta|__dirname|__filename|require\s*\??[.\[]"));
static MODULE_FIELD_USE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"require\.main|module\.(parent|filename|paths?|require|id|children)(?-u:\b)"));
static MAIN_MODULE_TEST: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"require\.main\s*===?\s*module(?-u:\b)"));
static RELATIVE_PATH_EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r#"(require|import)\(\s*(?:"\.\.?/[^"\n]*"\s*\+|'\.\.?/[^'\n]*'\s*\+|`\.\.?/[^`\n]*\$\{[^`\n]*`)"#)
});
static LINE_BREAK: LazyLock<Regex> = LazyLock::new(|| compile_pattern("\r\n|[\r\n\u{2028}\u{2029}]"));

pub struct BundledModule {
    /// It calls `import()` with an argument that is not a literal.
    pub has_computed_import: bool,
    pub has_computed_require: bool,
    source: ModuleSource,
    /// The module's path in the sandbox, as a JavaScript string literal.
    path_literal: String,
    has_location: bool,
    is_deferred: bool,
}

/// Returns `None` for a file that esbuild does not parse.
pub fn select_loader(path: &Path) -> Option<&'static str> {
    match path.extension().map_or(Some("js"), |extension| extension.to_str())? {
        "js" | "mjs" | "cjs" => Some("js"),
        "ts" | "mts" | "cts" => Some("ts"),
        "jsx" => Some("jsx"),
        "tsx" => Some("tsx"),
        "json" => Some("json"),
        _ => None,
    }
}

impl BundledModule {
    pub fn new(guest_path: &str, text: &str) -> Self {
        let loader = select_loader(guest_path.as_ref());
        let source =
            ModuleSource { contents: text.trim_start_matches('\u{feff}').into(), loader: loader.unwrap_or("js") };
        let path_literal = serde_json::json!(guest_path).to_string();
        let mut module = Self {
            has_computed_import: false,
            has_computed_require: false,
            source,
            path_literal,
            has_location: false,
            is_deferred: false,
        };
        match loader {
            None => drop(module.defer_to_runtime()),
            Some("json") => {}
            Some(_) => module.rewrite_script(),
        }
        module
    }

    pub fn to_source(&self) -> ModuleSource {
        ModuleSource { contents: self.source.contents.clone(), loader: self.source.loader }
    }

    fn rewrite_script(&mut self) {
        let contents = &mut self.source.contents;
        if contents.starts_with("#!") {
            contents.replace_range(..2, "//");
        }
        *contents = RELATIVE_PATH_EXPRESSION.replace_all(contents, disable_glob_import).into();
        // TypeScript that is written for CommonJS output has this test beside `export`, where `module` is undefined.
        if self.source.loader == "ts" {
            *contents = MAIN_MODULE_TEST.replace_all(contents, "import.meta.main").into();
        }
        let uses_module_fields = MODULE_FIELD_USE.is_match(contents);
        if uses_module_fields {
            // An ES module has no `module`, or declares its own.
            contents.insert_str(0, "try { __toolpenModule.initialize(module); } catch {} ");
        }
        if uses_module_fields || LOCATION_USE.is_match(contents) {
            self.declare_location();
        }
    }

    /// The declaration adds no line, so that line numbers in errors stay correct.
    fn declare_location(&mut self) {
        if !std::mem::replace(&mut self.has_location, true) {
            let declaration =
                format!("var __toolpenModule = /* @__PURE__ */ new __ToolpenModule({}); ", self.path_literal);
            self.source.contents.insert_str(0, &declaration);
        }
    }

    /// Makes the module at the absolute `path` run before this one and its imports.
    pub fn prepend_import(&mut self, path: &Path) {
        let specifier = serde_json::json!(path);
        let is_es_module = has_es_module_syntax(&self.source.contents);
        let statement = if is_es_module { format!("import {specifier}; ") } else { format!("require({specifier}); ") };
        self.source.contents.insert_str(0, &statement);
    }

    /// Makes the runtime load the file when the bundle needs it. Returns false if that was already the case.
    pub fn defer_to_runtime(&mut self) -> bool {
        let contents = format!("module.exports = require(String({}));", self.path_literal);
        self.source = ModuleSource { contents, loader: "js" };
        !std::mem::replace(&mut self.is_deferred, true)
    }

    /// Rewrites the expressions that `diagnostics` locate. Returns whether the source has changed.
    pub fn rewrite_reported_expressions(&mut self, diagnostics: &[&Diagnostic]) -> bool {
        if self.is_deferred {
            return false;
        }
        let mut edits = Vec::new();
        for (diagnostic, range) in locate_diagnostics(&self.source.contents, diagnostics) {
            self.has_computed_import |= diagnostic.id == "unsupported-dynamic-import";
            self.has_computed_require |= diagnostic.id == "unsupported-require-call";
            match self.create_replacement(diagnostic, range.clone()) {
                Some(replacement) => edits.push((range, replacement)),
                None if diagnostic.is_unresolved_import() => return self.defer_to_runtime(),
                None => {}
            }
        }
        edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        edits.dedup_by_key(|(range, _)| range.start);
        for (range, replacement) in &edits {
            self.source.contents.replace_range(range.clone(), replacement);
        }
        if !edits.is_empty() {
            self.declare_location();
        }
        !edits.is_empty()
    }

    fn create_replacement(&self, diagnostic: &Diagnostic, range: Range<usize>) -> Option<String> {
        let contents = &self.source.contents;
        let text = contents.get(range.clone())?;
        let (before, after) = (contents[..range.start].trim_end(), contents[range.end..].trim_start());
        let is_literal = text.starts_with(['"', '\'', '`']) && !text.contains("${") && !after.starts_with('+');
        if diagnostic.is_unresolved_import() {
            // The import must fail only when it runs, and with Node's error code.
            let module = format!("new __ToolpenModule({})", self.path_literal);
            let is_require = before.trim_end_matches('(').trim_end().ends_with("require");
            let resolution = if is_require { String::new() } else { format!("{module}.meta.resolve({text});") };
            let script = format!("{resolution} module.exports = {module}.require({text});");
            return is_literal.then(|| format!("\"data:text/javascript;base64,{}\"", BASE64_STANDARD.encode(script)));
        }
        let may_be_shorthand_property = before.ends_with(['{', ',']) && after.starts_with(['}', ',']);
        (matches!(text, "require" | "import") && !may_be_shorthand_property).then(|| format!("__toolpenModule.{text}"))
    }
}

/// For `require("./" + name)`, esbuild bundles every matching file, and then finds them only by their exact path.
/// That suits an `import()` whose path ends in a script's extension. Elsewhere a neutral prefix hides the pattern.
fn disable_glob_import(call: &Captures) -> String {
    let is_exact_import = &call[1] == "import" && call[0].ends_with(".js`");
    if is_exact_import { call[0].into() } else { call[0].replacen('(', "(String()+", 1) }
}

/// Returns the byte range in `contents` of each diagnostic.
pub fn locate_diagnostics<'a>(contents: &str, diagnostics: &[&'a Diagnostic]) -> Vec<(&'a Diagnostic, Range<usize>)> {
    let line_offsets: Vec<_> = [0].into_iter().chain(LINE_BREAK.find_iter(contents).map(|it| it.end())).collect();
    let locate_diagnostic = |diagnostic: &&'a Diagnostic| {
        let location = diagnostic.location.as_ref()?;
        let start = line_offsets.get(location.line.checked_sub(1)?)? + location.column;
        Some((*diagnostic, start..start + location.length))
    };
    diagnostics.iter().filter_map(locate_diagnostic).collect()
}
