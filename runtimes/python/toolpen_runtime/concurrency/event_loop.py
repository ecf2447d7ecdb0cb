"""asyncio's selector event loop, on the scheduler."""

import asyncio
import functools
import selectors
import signal
from collections.abc import Callable, Iterator
from typing import Any

from toolpen_wit.imports.poll import Pollable

from ..patching import set_attributes
from ..system import descriptors
from ..system.stdio import find_blocking_input
from ..system.streams import Stream
from . import scheduler
from .scheduler import Waiter, WaitKind

IO_CHECK_INTERVAL = 16
"""A busy loop checks for I/O once in this many iterations, because each check calls the host."""

_UnixEventLoop: Any = asyncio.SelectorEventLoop


class _IdleLoopWaiter(Waiter):
    """A loop that is blocked in `select`. It can run iterations there, on behalf of threads further up the stack."""

    def __init__(self, selector: "_Selector") -> None:
        super().__init__(WaitKind.EVENT_LOOP, self.has_work, None, selector.list_pollables)
        self.selector = selector
        self.loop = selector.loop
        self.exception: BaseException | None = None

    def has_work(self) -> bool:
        return bool(self.loop._ready or not self.can_run_in_place() or self.selector.list_events() or self.loop._ready)

    def get_deadline(self) -> float | None:
        return self.loop._scheduled[0].when() if self.loop._scheduled else None

    def can_run_in_place(self) -> bool:
        return not self.loop._stopping and self.exception is None

    def run_in_place(self) -> None:
        self.selector.may_block = False
        try:
            self.loop._run_once()
        except BaseException as exception:
            self.exception = exception
        finally:
            self.selector.may_block = True


class _Selector(selectors.SelectSelector):
    def __init__(self, loop: Any) -> None:
        super().__init__()
        self.loop = loop
        self.may_block = True
        self.busy_iteration_count = 0
        self.watches: dict[asyncio.Future[None], tuple[Stream, Callable[[], bool]]] = {}

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not self.may_block:
            return self.list_events()
        if timeout == 0:
            self.busy_iteration_count += 1
            if self.busy_iteration_count % IO_CHECK_INTERVAL:
                return []
            if not scheduler.pending_threads:
                return self.list_events()
        waiter = _IdleLoopWaiter(self)
        scheduler.wait(waiter, starts_thread_first=True)
        if waiter.exception:
            raise waiter.exception
        return self.list_events() if self.get_map() or timeout == 0 else []

    def list_events(self) -> list[tuple[selectors.SelectorKey, int]]:
        """Also resolves the futures in `watches` whose condition holds."""
        for future, (_, condition) in self.watches.items():
            if not future.done() and condition():
                future.set_result(None)
        events = ((key, descriptors.get_ready_events(key.fd, key.events)) for key in self.get_map().values())
        return [(key, mask) for key, mask in events if mask]

    def list_pollables(self) -> Iterator[Pollable]:
        for stream, _ in self.watches.values():
            yield from stream.list_pollables(selectors.EVENT_READ)
        for key in self.get_map().values():
            yield from descriptors.list_pollables(key.fd, key.events)


class EventLoop(_UnixEventLoop):  # type: ignore[misc]
    def __init__(self, selector: selectors.BaseSelector | None = None) -> None:
        super().__init__(_Selector(self))

    async def wait_for_stream(self, stream: Stream, condition: Callable[[], bool]) -> None:
        """Returns when `condition` holds. It is checked whenever `stream` has input."""
        future = self.create_future()
        watches = self._selector.watches
        watches[future] = (stream, condition)
        try:
            await future
        finally:
            del watches[future]

    def run_in_executor(self, executor: Any, function: Callable[..., Any], *args: Any) -> Any:
        # asyncio.to_thread passes `partial(context.run, function)`.
        target = function.args[0] if isinstance(function, functools.partial) and function.args else function
        if blocking_input := find_blocking_input(target):
            return self.create_task(self.read_input(blocking_input, function, args))
        return super().run_in_executor(executor, function, *args)

    async def read_input(
        self, blocking_input: tuple[Stream, Callable[[], bool]], function: Callable[..., Any], args: tuple[Any, ...]
    ) -> Any:
        """Calls `function` once it will not block. In a thread, it would keep the threads below from resuming."""
        await self.wait_for_stream(*blocking_input)
        return function(*args)

    def add_signal_handler(self, number: int, callback: Callable[..., object], *args: object) -> None:
        """The host delivers no signals, so `callback` is only registered."""
        self._check_signal(number)
        self._signal_handlers[number] = asyncio.Handle(callback, args, self)

    def remove_signal_handler(self, number: int) -> bool:
        return self._signal_handlers.pop(number, None) is not None

    def _check_signal(self, number: int) -> None:
        signal.Signals(number)

    def _ignore_self_pipe(self) -> None:
        """No thread runs in parallel with `select`, so nothing needs to wake it."""

    _make_self_pipe = _close_self_pipe = _write_to_self = _ignore_self_pipe


def get_running_loop() -> EventLoop:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, EventLoop)
    return loop


def install_event_loop() -> None:
    unix_events: Any = asyncio.unix_events
    set_attributes(unix_events._DefaultEventLoopPolicy, _loop_factory=EventLoop)
    for module in (asyncio, unix_events):
        set_attributes(module, SelectorEventLoop=EventLoop, EventLoop=EventLoop)
