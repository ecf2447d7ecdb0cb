"""Replaces `_thread`, so that `threading` and `queue` run on the scheduler."""

import _thread
import sys
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

from ..patching import set_attributes
from . import scheduler
from .locks import Lock, RLock
from .scheduler import CooperativeThread, ThreadKind, Waiter, WaitKind


class ThreadHandle:
    def __init__(self, identifier: int = 0) -> None:
        self.ident = identifier
        self._is_done = False

    def is_done(self) -> bool:
        return self._is_done

    def join(self, timeout: float | None = None) -> None:
        scheduler.wait(Waiter(WaitKind.LOCK, self.is_done, timeout))

    def _set_done(self) -> None:
        self._is_done = True


class ThreadLocal:
    """Replaces its `__dict__` when another thread accesses it."""

    __slots__ = ("__dict__", "__weakref__", "_local_state")

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        thread = scheduler.current_thread
        dictionaries = weakref.WeakKeyDictionary({thread: object.__getattribute__(self, "__dict__")})
        object.__setattr__(self, "_local_state", [thread, dictionaries, args, kwargs])
        return self

    def __getattribute__(self, name: str) -> Any:
        _activate_local(self)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        _activate_local(self)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        _activate_local(self)
        object.__delattr__(self, name)


def _activate_local(local: ThreadLocal) -> None:
    state = object.__getattribute__(local, "_local_state")
    thread = scheduler.current_thread
    if state[0] is not thread:
        _, dictionaries, args, kwargs = state
        state[0] = thread
        is_first_access = thread not in dictionaries
        object.__setattr__(local, "__dict__", dictionaries.setdefault(thread, {}))
        if is_first_access:
            type(local).__init__(local, *args, **kwargs)


def start_joinable_thread(
    function: Callable[[], object], handle: ThreadHandle | None = None, daemon: bool = True
) -> ThreadHandle:
    """Queues `function`. It starts when the current thread blocks."""
    thread_handle = handle or ThreadHandle()

    def run_function() -> None:
        try:
            function()
        except SystemExit:
            pass
        finally:
            thread_handle._set_done()

    owner: Any = getattr(function, "__self__", None)
    kind = getattr(owner, "scheduler_kind", ThreadKind.DAEMON if daemon else ThreadKind.ORDINARY)
    thread = CooperativeThread(kind, getattr(owner, "name", "a thread"), run_function)
    thread_handle.ident = thread.identifier
    if handle and owner:
        # Thread.start() waits for this event.
        owner._ident = thread.identifier
        owner._started.set()
    scheduler.pending_threads.append(thread)
    return thread_handle


def start_new_thread(function: Callable[..., object], args: tuple[Any, ...], kwargs: Any = None) -> int:
    return start_joinable_thread(lambda: function(*args, **(kwargs or {}))).ident


def finish_threads() -> None:
    """Runs the threads that CPython would wait for at exit."""
    while thread := next((x for x in scheduler.pending_threads if x.kind is not ThreadKind.DAEMON), None):
        scheduler.run_thread(thread)


def sleep(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    # A zero timeout would return without letting another thread run.
    scheduler.wait(Waiter(WaitKind.SLEEP, bool, max(seconds, 1e-4)))


def install_threads() -> None:
    assert "threading" not in sys.modules
    # importlib keeps the original module.
    module = ModuleType("_thread")
    vars(module).update(vars(_thread))
    vars(module).pop("set_name", None)
    set_attributes(
        module,
        LockType=Lock,
        lock=Lock,
        allocate_lock=Lock,
        RLock=RLock,
        _local=ThreadLocal,
        _ThreadHandle=ThreadHandle,
        _make_thread_handle=ThreadHandle,
        _shutdown=finish_threads,
        _get_main_thread_ident=lambda: scheduler.main_thread.identifier,
        get_ident=lambda: scheduler.current_thread.identifier,
        get_native_id=lambda: scheduler.current_thread.identifier,
        start_joinable_thread=start_joinable_thread,
        start_new_thread=start_new_thread,
    )
    sys.modules["_thread"] = module
    # Without it, `queue` uses its Python implementation of SimpleQueue, which blocks on these locks.
    sys.modules["_queue"] = None  # type: ignore[assignment]
    set_attributes(time, sleep=sleep)
