"""Runs the functions of `anyio.to_thread` as jobs, since AnyIO's idle workers would stay on the stack."""

import asyncio
import contextvars
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..concurrency.event_loop import get_running_loop
from ..concurrency.executors import JobThread
from ..patching import set_attributes
from ..system.stdio import find_blocking_input, find_descriptor_file


def adapt_anyio(module: ModuleType) -> None:
    """`module` is `anyio._backends._asyncio` of AnyIO 4."""
    if not hasattr(module, "AsyncIOBackend"):
        return
    backend = module.AsyncIOBackend

    async def run_function(
        function: Callable[..., Any],
        args: tuple[Any, ...],
        abandon_on_cancel: bool = False,
        limiter: Any = None,
        cancellable: bool = False,
    ) -> Any:
        loop = get_running_loop()
        # The MCP SDK reads and writes each message this way.
        if blocking_input := find_blocking_input(function):
            return await loop.read_input(blocking_input, function, args)
        if find_descriptor_file(function) and function.__name__ in ("write", "flush"):
            return function(*args)

        await backend.checkpoint()
        async with limiter or backend.current_default_thread_limiter():
            is_shielded = not (abandon_on_cancel or cancellable)
            with module.CancelScope(shield=is_shielded) as scope:
                future = loop.create_future()
                job_scope = (is_shielded and scope._parent_scope) or scope
                job_arguments = (future, job_scope, contextvars.copy_context(), function, args)
                JobThread(target=run_job, args=job_arguments, name="AnyIO worker thread").start()
                return await future

    def run_job(
        future: asyncio.Future[Any], scope: object, context: Any, function: Callable[..., Any], args: tuple[Any, ...]
    ) -> None:
        if future.cancelled():
            return
        if set_async_library := getattr(module, "set_current_async_library", None):
            context.run(set_async_library, None)
        else:
            context.run(module.sniffio.current_async_library_cvar.set, None)
        with module.claim_worker_thread(backend, future.get_loop()):
            module.threadlocals.current_cancel_scope = scope
            try:
                result = context.run(function, *args)
            except BaseException as error:
                if not future.cancelled():
                    future.set_exception(error)
            else:
                if not future.cancelled():
                    future.set_result(result)

    set_attributes(backend, run_sync_in_worker_thread=staticmethod(run_function))
