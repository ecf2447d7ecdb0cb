"""Makes the workers of thread pools exit when they are idle, since an idle thread would stay on the stack."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..patching import set_attributes
from .scheduler import ThreadKind


class JobThread(threading.Thread):
    scheduler_kind = ThreadKind.JOB


def _start_worker(executor: Any) -> None:
    executor._threads = {thread for thread in executor._threads if thread.is_alive()}
    if len(executor._threads) < executor._max_workers:
        name = f"{executor._thread_name_prefix}_{len(executor._threads)}"
        thread = JobThread(target=_run_work_items, args=(executor,), name=name)
        executor._threads.add(thread)
        thread.start()


def _run_work_items(executor: Any) -> None:
    if executor._work_queue.empty():
        return
    context = executor._create_worker_context()
    try:
        context.initialize()
    except BaseException:
        executor._initializer_failed()
        raise
    while not executor._work_queue.empty():
        if work_item := executor._work_queue.get_nowait():
            work_item.run(context)
    context.finalize()


def install_executors() -> None:
    set_attributes(ThreadPoolExecutor, _adjust_thread_count=_start_worker)
