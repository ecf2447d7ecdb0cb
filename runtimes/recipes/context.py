"""The inputs of a recipe, and the error that it raises."""

from dataclasses import dataclass
from pathlib import Path


class BuildError(Exception):
    """A failure that is printed without a traceback."""


@dataclass(frozen=True)
class BuildContext:
    """All paths are absolute."""

    source_directory: Path
    """`runtimes/NAME`, which a recipe must not modify."""
    output_directory: Path
    """An empty staging directory, which becomes the runtime's directory if the recipe succeeds."""
    work_directory: Path
    """Intermediate files, kept between builds."""
    toolchains_directory: Path
    """Downloads, with one subdirectory for each version of each package."""
    toolpen: Path
