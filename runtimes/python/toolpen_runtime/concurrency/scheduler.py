"""Runs threads on the one stack that WebAssembly has.

A thread that blocks stays on the stack and runs other work on top of itself: threads that have not started, and
iterations of an event loop that is idle further down. So I/O overlaps, but threads resume in last-in, first-out order.
A long-lived thread that keeps a lower one from resuming is unwound with `ThreadAborted`.
"""

import enum
import itertools
import sys
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from toolpen_wit.imports import monotonic_clock
from toolpen_wit.imports.poll import Pollable, poll

from ..unsupported import UnsupportedFeature, raise_unsupported, report_unsupported

MAX_NESTED_WAITS = 32
RECURSION_ALLOWANCE_PER_THREAD = 200
STARVATION_TIMEOUT_SECONDS = 5.0
MAX_POLL_SECONDS = 86400.0


class ThreadAborted(SystemExit):
    """Unwinds a thread. `threading` ignores SystemExit."""


class ThreadKind(enum.Enum):
    MAIN = enum.auto()
    JOB = enum.auto()
    """Runs a function for an executor, and is expected to return."""
    ORDINARY = enum.auto()
    DAEMON = enum.auto()


class WaitKind(enum.Enum):
    IO = enum.auto()
    SLEEP = enum.auto()
    LOCK = enum.auto()
    EVENT_LOOP = enum.auto()


class CooperativeThread:
    _identifiers = itertools.count(1)

    def __init__(self, kind: ThreadKind, name: str, function: Callable[[], object]) -> None:
        self.kind = kind
        self.name = name
        self.function = function
        self.identifier = next(self._identifiers)
        self.held_lock_count = 0
        self.is_aborted = False
        self.asyncio_state: tuple[Any, Any, Any] = (None, None, (None, None))
        """The running loop, the current task and the asynchronous generator hooks, while another thread runs."""


class Waiter:
    """What a blocked thread waits for."""

    def __init__(
        self,
        kind: WaitKind,
        is_satisfied: Callable[[], object],
        timeout: float | None = None,
        list_pollables: Callable[[], Iterable[Pollable]] = tuple,
    ) -> None:
        self.kind = kind
        self.is_satisfied = is_satisfied
        self.list_pollables = list_pollables
        self.deadline = None if timeout is None else monotonic() + timeout
        self.thread = current_thread
        self.starved_since: float | None = None
        self.is_running_in_place = False

    def get_deadline(self) -> float | None:
        return self.deadline

    def is_ready(self) -> bool:
        return bool(self.is_satisfied()) or ((deadline := self.get_deadline()) is not None and monotonic() >= deadline)

    def can_run_in_place(self) -> bool:
        """Returns whether `run_in_place` can do this waiter's work from the top of the stack."""
        return False

    def run_in_place(self) -> None:
        """Must not raise."""
        raise NotImplementedError


main_thread = CooperativeThread(ThreadKind.MAIN, "MainThread", lambda: None)
current_thread = main_thread
pending_threads: list[CooperativeThread] = []
before_blocking: Callable[[], None] | None = None
_waiters: list[Waiter] = []


def wait(waiter: Waiter, starts_thread_first: bool = False) -> None:
    """Returns when `waiter` is ready. With `starts_thread_first`, a pending thread runs even if it already is."""
    # Other code might need a lock that this thread holds, and could not wait for it from higher up the stack.
    may_switch = waiter.kind in (WaitKind.LOCK, WaitKind.EVENT_LOOP) or not waiter.thread.held_lock_count
    lower_waiters = [lower for lower in _waiters if may_switch and not lower.is_running_in_place]
    _waiters.append(waiter)
    try:
        if starts_thread_first and (thread := _select_pending_thread(waiter, False)):
            run_thread(thread)
        while not waiter.is_ready():
            if waiter.thread.is_aborted and waiter.kind is not WaitKind.IO:
                raise ThreadAborted
            ready_waiters = [lower for lower in lower_waiters if lower.is_ready()]
            starved_waiters = [lower for lower in ready_waiters if not lower.can_run_in_place()]
            blocked_waiters = [lower for lower in lower_waiters if lower not in starved_waiters]
            if may_switch and (thread := _select_pending_thread(waiter, bool(starved_waiters))):
                run_thread(thread)
                continue
            abort_deadline = _get_abort_deadline(waiter, starved_waiters, blocked_waiters)
            if abort_deadline is not None and monotonic() >= abort_deadline:
                _abort_thread(waiter.thread)
            elif runnable := next((lower for lower in ready_waiters if lower.can_run_in_place()), None):
                runnable.is_running_in_place = True
                run_as_thread(runnable.thread, runnable.run_in_place)
                runnable.is_running_in_place = False
            else:
                _block([waiter, *blocked_waiters], abort_deadline)
    finally:
        _waiters.pop()


def run_thread(thread: CooperativeThread) -> None:
    pending_threads.remove(thread)
    sys.setrecursionlimit(sys.getrecursionlimit() + RECURSION_ALLOWANCE_PER_THREAD)
    try:
        run_as_thread(thread, thread.function)
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - RECURSION_ALLOWANCE_PER_THREAD)


def run_as_thread(thread: CooperativeThread, function: Callable[[], object]) -> None:
    previous_thread = current_thread
    _switch_thread(thread)
    try:
        function()
    finally:
        _switch_thread(previous_thread)


def _switch_thread(thread: CooperativeThread) -> None:
    global current_thread
    # Importing it earlier would import `threading` before `_thread` is replaced.
    import _asyncio

    state: Any = _asyncio
    loop = state._get_running_loop()
    current_thread.asyncio_state = (loop, loop and state._swap_current_task(loop, None), sys.get_asyncgen_hooks())
    current_thread = thread
    loop, task, hooks = thread.asyncio_state
    state._set_running_loop(loop)
    if task is not None:
        state._swap_current_task(loop, task)
    sys.set_asyncgen_hooks(*hooks)


def _select_pending_thread(waiter: Waiter, is_any_waiter_starved: bool) -> CooperativeThread | None:
    if not pending_threads:
        return None
    if waiter.kind in (WaitKind.IO, WaitKind.SLEEP) and (is_any_waiter_starved or len(_waiters) > MAX_NESTED_WAITS):
        return None
    kinds = [ThreadKind.JOB]
    # Other threads may never return, so they do not start on top of a job that can finish without them.
    if waiter.kind is WaitKind.LOCK or waiter.thread.kind is not ThreadKind.JOB:
        kinds.append(ThreadKind.ORDINARY)
        if waiter.kind is not WaitKind.IO or waiter.thread.kind is ThreadKind.DAEMON:
            kinds.append(ThreadKind.DAEMON)
    return next((thread for kind in kinds for thread in pending_threads if thread.kind is kind), None)


def _get_abort_deadline(waiter: Waiter, starved_waiters: list[Waiter], blocked_waiters: list[Waiter]) -> float | None:
    """Returns when to abort the thread of `waiter` so that a starved thread can resume, or None for never."""
    # Daemon threads may starve.
    starved_waiters = [lower for lower in starved_waiters if lower.thread.kind is not ThreadKind.DAEMON]
    if not starved_waiters or waiter.kind is WaitKind.IO or waiter.thread.kind is ThreadKind.MAIN:
        return None
    if waiter.thread.kind is not ThreadKind.DAEMON and waiter.get_deadline() is not None:
        is_job = waiter.thread.kind is ThreadKind.JOB
        if is_job or not any(lower.thread.kind is ThreadKind.MAIN for lower in starved_waiters):
            return None
    for lower in starved_waiters:
        lower.starved_since = lower.starved_since or monotonic()
    may_finish = waiter.thread.kind is not ThreadKind.DAEMON or any(x.can_run_in_place() for x in blocked_waiters)
    starved_since = min(lower.starved_since or 0.0 for lower in starved_waiters)
    return starved_since + STARVATION_TIMEOUT_SECONDS if may_finish else starved_since


def _abort_thread(thread: CooperativeThread) -> None:
    thread.is_aborted = True
    report_unsupported(UnsupportedFeature.THREAD, thread.name)
    print(f"toolpen: stopped the thread {thread.name!r}, which kept another thread from resuming", file=sys.stderr)


def _block(waiters: list[Waiter], abort_deadline: float | None) -> None:
    if before_blocking:
        before_blocking()
    pollables = [pollable for waiter in waiters for pollable in waiter.list_pollables()]
    deadlines = [x for x in (abort_deadline, *(waiter.get_deadline() for waiter in waiters)) if x is not None]
    if deadlines:
        seconds = min(max(min(deadlines) - monotonic(), 0.0), MAX_POLL_SECONDS)
        with monotonic_clock.subscribe_duration(int(seconds * 1e9) + 1) as timer:
            poll([*pollables, timer])
    elif pollables:
        poll(pollables)
    else:
        raise_unsupported(UnsupportedFeature.THREAD, f"a wait in {waiters[0].thread.name} that nothing can end")
