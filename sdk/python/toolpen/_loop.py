"""An event loop that supports only timers, because asyncio's default loop needs a socket pair."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any


class _TimerSelector:
    def select(self, timeout: float | None) -> None:
        if timeout is None:
            raise RuntimeError("every task is waiting and no timer is set; a plugin has no sockets or threads")
        time.sleep(timeout)


class _TimerEventLoop(asyncio.BaseEventLoop):
    _selector = _TimerSelector()

    def _process_events(self, events: None) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    loop = _TimerEventLoop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        loop.close()
