//! uv learns its target by running an interpreter, which prints a description of itself.
//!
//! toolpen gives it a script that prints the description of the runtime. So the machine needs no Python, and uv never
//! runs the interpreter of a project's virtual environment. The format is specific to the version of uv, which the
//! runtime's build pins.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::text::quote_shell_words;

/// Writes the script for Python `version`, such as `3.14`, into `directory`, and returns its path.
pub fn write_interpreter_stub(directory: &Path, version: &str) -> Result<PathBuf> {
    let path = directory.join(if cfg!(windows) { "python.bat" } else { "python" });
    let (full_version, library_directory) = (format!("{version}.0"), directory.join("lib"));
    let relative_scheme =
        json!({ "purelib": "lib", "platlib": "lib", "include": "include", "scripts": "bin", "data": "" });
    let description = json!({
        "result": "success",
        "markers": {
            "implementation_name": "cpython", "implementation_version": full_version, "os_name": "posix",
            "platform_machine": "x86_64", "platform_python_implementation": "CPython", "platform_release": "",
            "platform_system": "Linux", "platform_version": "", "python_full_version": full_version,
            "python_version": version, "sys_platform": "linux",
        },
        "sys_base_prefix": directory, "sys_base_exec_prefix": directory, "sys_prefix": directory,
        "sys_base_executable": path, "sys_executable": path, "sys_path": [], "site_packages": [],
        "stdlib": library_directory, "extension_suffixes": [], "standalone": false,
        "scheme": {
            "purelib": library_directory, "platlib": library_directory, "include": directory.join("include"),
            "scripts": directory.join("bin"), "data": directory,
        },
        "virtualenv": relative_scheme,
        "os": { "name": "manylinux", "major": 2, "minor": 28 }, "arch": "x86_64", "file_inputs": [],
        "cpu_info": { "detected": { "kind": "flags", "flags": "" } },
        "manylinux_compatible": true, "gil_disabled": false, "debug_enabled": false, "pointer_size": "64",
    })
    .to_string();
    if cfg!(windows) {
        fs::write(directory.join("python.json"), description)?;
        fs::write(&path, "@type \"%~dp0python.json\"\r\n")?;
    } else {
        fs::write(&path, format!("#!/bin/sh\n{}\n", quote_shell_words(["printf", "%s", &description])))?;
    }
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(path)
}
