import asyncio
import contextvars
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio

from .assertions import assert_raises

variable = contextvars.ContextVar("variable")


async def check_thread_pools():
    variable.set("caller")
    assert await asyncio.to_thread(variable.get) == await anyio.to_thread.run_sync(variable.get) == "caller"
    assert await asyncio.to_thread(threading.current_thread) is not threading.main_thread()
    with assert_raises(ZeroDivisionError):
        await anyio.to_thread.run_sync(divmod, 1, 0)
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(abs, range(-5, 0))) == [5, 4, 3, 2, 1]
        assert executor.submit(asyncio.run, asyncio.sleep(0.001, "nested loop")).result() == "nested loop"


async def check_calls_from_threads_to_the_loop():
    loop = asyncio.get_running_loop()

    def run_in_loop():
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0.001, "asyncio"), loop).result()

    assert await asyncio.to_thread(run_in_loop) == "asyncio"
    assert await anyio.to_thread.run_sync(anyio.from_thread.run, asyncio.sleep, 0.001, "anyio") == "anyio"


async def check_lock_excludes_blocked_jobs():
    lock, events = threading.Lock(), []

    def sleep_with_lock(name):
        with lock:
            events.append(name)
            time.sleep(0.005)
            events.append(name)

    await asyncio.gather(*(asyncio.to_thread(sleep_with_lock, name) for name in "ab"))
    assert events == ["a", "a", "b", "b"]


def check_threads():
    local, items, results = threading.local(), queue.Queue(), []
    local.name = "main"

    def consume_items():
        results.extend([getattr(local, "name", None), *iter(items.get, None)])

    threads = [threading.Thread(target=consume_items), threading.Timer(0.001, lambda: [*map(items.put, [1, 2, None])])]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (results, local.name) == ([None, 1, 2], "main")
    assert not threading.Event().wait(0.001)


async def check_long_lived_worker():
    loop, futures = asyncio.get_running_loop(), queue.SimpleQueue()

    def resolve_futures():
        for future in iter(futures.get, None):
            loop.call_soon_threadsafe(future.set_result, threading.current_thread().name)

    threading.Thread(target=resolve_futures, name="worker", daemon=True).start()
    for _ in range(3):
        futures.put(future := loop.create_future())
        assert await future == "worker"
    futures.put(None)


def wait_forever():
    threading.Event().wait()
