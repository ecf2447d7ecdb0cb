"""Builds one language runtime from the sources beside this script. Needs only Python's standard library."""

import argparse
import importlib
import shutil
import sys
from pathlib import Path

# The host binary embeds this directory, so it must not gain a __pycache__.
sys.dont_write_bytecode = True

from recipes.context import BuildContext, BuildError  # noqa: E402
from recipes.files import recreate_directory  # noqa: E402
from recipes.javascript_component import lint_crates  # noqa: E402

RUNTIME_NAMES = ("javascript", "python")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RUNTIME_NAMES)
    parser.add_argument("--toolpen", type=Path, required=True, help="the binary that takes the snapshot")
    parser.add_argument("--output", type=Path, required=True, help="the runtime's directory, which is replaced")
    parser.add_argument("--work", type=Path, required=True, help="the directory for intermediate files")
    parser.add_argument("--toolchains", type=Path, help="the directory for downloads (default: WORK/toolchains)")
    parser.add_argument("--clippy", action="store_true", help="lint the Rust crates of a built JavaScript runtime")
    arguments = parser.parse_args()

    output_directory: Path = arguments.output.resolve()
    context = BuildContext(
        source_directory=Path(__file__).resolve().parent / arguments.name,
        output_directory=output_directory.with_name(f".{output_directory.name}.part"),
        work_directory=arguments.work.resolve(),
        toolchains_directory=(arguments.toolchains or arguments.work / "toolchains").resolve(),
        toolpen=arguments.toolpen.absolute(),
    )
    recreate_directory(context.output_directory)
    context.work_directory.mkdir(parents=True, exist_ok=True)
    try:
        if arguments.clippy:
            lint_crates(context)
        else:
            importlib.import_module(f"recipes.{arguments.name}").build(context)
            replace_directory(context.output_directory, output_directory)
    except BuildError as error:
        sys.exit(f"error: cannot build the {arguments.name} runtime: {error}")
    finally:
        shutil.rmtree(context.output_directory, ignore_errors=True)


def replace_directory(source: Path, destination: Path) -> None:
    """Renames `source` to `destination`, so that no reader sees a partial runtime."""
    previous = destination.with_name(f".{destination.name}.old")
    shutil.rmtree(previous, ignore_errors=True)
    if destination.exists():
        destination.rename(previous)
    source.rename(destination)
    shutil.rmtree(previous, ignore_errors=True)


if __name__ == "__main__":
    main()
