"""The plugin's key-value store of JSON values. It persists across calls and restarts, and needs no grant."""

import functools
import json
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from toolpen_wit.imports import atomics
from toolpen_wit.imports import store as wit

from ._errors import Failed
from ._json import serialize_json

P = ParamSpec("P")
T = TypeVar("T")


@functools.cache
def _open_bucket() -> wit.Bucket:
    return wit.open("")


def _convert_errors(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except Err as failure:
            error = failure.value.value if isinstance(failure.value, atomics.CasError_StoreError) else failure.value
            raise Failed(error.value if isinstance(error, wit.Error_Other) else "The store is not available.") from None

    return wrapper


@_convert_errors
def get(key: str, default: Any = None) -> Any:
    stored = _open_bucket().get(key)
    return default if stored is None else json.loads(stored)


@_convert_errors
def set(key: str, value: object) -> None:
    _open_bucket().set(key, serialize_json(value).encode())


@_convert_errors
def delete(key: str) -> None:
    _open_bucket().delete(key)


@_convert_errors
def keys() -> list[str]:
    """Returns every key, in byte order."""
    page = _open_bucket().list_keys(None)
    all_keys = page.keys
    while page.cursor is not None:
        page = _open_bucket().list_keys(page.cursor)
        all_keys += page.keys
    return all_keys


@_convert_errors
def update(key: str, change: Callable[[Any], T]) -> T:
    """Stores and returns `change(value or None)`. `change` runs again if another call wrote in between."""
    snapshot = atomics.Cas.new(_open_bucket(), key)
    while True:
        stored = snapshot.current()
        value = change(None if stored is None else json.loads(stored))
        try:
            atomics.swap(snapshot, serialize_json(value).encode())
            return value
        except Err as failure:
            if not isinstance(failure.value, atomics.CasError_CasFailed):
                raise
            snapshot = failure.value.value


@_convert_errors
def increment(key: str, by: int = 1) -> int:
    """Adds `by` to a counter, which starts at zero, and returns the new value."""
    return atomics.increment(_open_bucket(), key, by)
