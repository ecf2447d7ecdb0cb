//! Works around a deadlock in esbuild's output: lazy modules that import each other await each other's top-level
//! `await`. Each such import goes through `awaitImport` in `prelude.mjs`, which skips the one that closes a cycle.

/// Rewrites each `await init_b();` in the initializer `init_a` to `await __ToolpenModule.awaitImport(init_a, init_b);`.
pub fn guard_import_cycles(code: &str) -> String {
    let mut output = String::with_capacity(code.len());
    let mut importer = None;
    for line in code.split_inclusive('\n') {
        if let Some(name) = line.strip_prefix("var init_").and_then(|rest| rest.strip_suffix(" = __esm({\n")) {
            importer = Some(name);
        } else if line == "});\n" {
            importer = None;
        }
        let imported = line.strip_prefix("    await init_").and_then(|rest| rest.strip_suffix("();\n"));
        let is_name = |name: &&str| name.chars().all(|it| it.is_alphanumeric() || it == '_' || it == '$');
        match importer.zip(imported.filter(is_name)) {
            Some((importer, imported)) => {
                output += &format!("    await __ToolpenModule.awaitImport(init_{importer}, init_{imported});\n");
            }
            None => output += line,
        }
    }
    output
}
