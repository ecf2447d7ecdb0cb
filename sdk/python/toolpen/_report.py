"""Progress, log and change notifications."""

from typing import Literal

from toolpen_wit.imports import changes, report

from ._json import replace_surrogates

Level = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    report.progress(float(done), None if total is None else float(total), message and replace_surrogates(message))


def log(level: Level, message: str) -> None:
    if level.upper() not in report.Level.__members__:
        raise ValueError("the first argument must be a log level, as in log('info', 'Started')")
    report.log(report.Level[level.upper()], replace_surrogates(str(message)))


def list_changed() -> None:
    """Re-evaluates every `when` predicate after this call, and notifies clients of the lists that changed."""
    changes.list_changed()


def resource_changed(uri: str) -> None:
    """Notifies the subscribers of `uri`, a resource of this plugin, after this call."""
    changes.resource_changed(uri)
