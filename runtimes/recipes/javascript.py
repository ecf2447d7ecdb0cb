"""Builds the JavaScript runtime. The component and the scripts are independent until the snapshot joins them."""

import json
import shutil

from .commands import run_command
from .context import BuildContext
from .javascript_component import build_component
from .javascript_scripts import build_scripts, get_esbuild

SNAPSHOT_NAME = "javascript.wasm"


def build(context: BuildContext) -> None:
    output_directory = context.output_directory
    esbuild = get_esbuild(context)
    (output_directory / "bin").mkdir()
    shutil.copy(esbuild, output_directory / "bin")
    build_scripts(context, esbuild, output_directory / "lib")
    run_command(
        [
            *(context.toolpen, "snapshot", build_component(context), output_directory / SNAPSHOT_NAME),
            *("--init", "wizer-initialize"),
            *("--mount", f"{output_directory / 'lib'}=/toolpen/runtime"),
            *("--compile-cache", context.work_directory / "compiled-functions"),
        ]
    )
    manifest = {"snapshots": [{"file": SNAPSHOT_NAME, "requires": {}}], "provides": ["thread-stream", "undici"]}
    (output_directory / "runtime.json").write_text(json.dumps(manifest, indent=2) + "\n")
