"""Helpers that replace parts of other modules."""

import functools
from collections.abc import Callable
from typing import Any


def set_attributes(target: object, **attributes: object) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def set_missing_attributes(target: object, **attributes: object) -> None:
    set_attributes(target, **{name: value for name, value in attributes.items() if not hasattr(target, name)})


def wrap_function(target: object, name: str, replacement: Callable[..., Any]) -> None:
    """Makes `target.name(...)` call `replacement(original, ...)`."""
    original = getattr(target, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(target, name, wrapper)
