"""The lock types of `_thread`, on the scheduler."""

from . import scheduler
from .scheduler import CooperativeThread, Waiter, WaitKind


class Lock:
    __slots__ = ("__weakref__", "_holder", "_is_locked")

    def __init__(self) -> None:
        self._is_locked = False
        self._holder: CooperativeThread | None = None
        """Set only by `with`. A lock that is acquired otherwise is often a signal, which another thread releases."""

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._is_locked and blocking:
            scheduler.wait(Waiter(WaitKind.LOCK, lambda: not self._is_locked, None if timeout < 0 else timeout))
        if self._is_locked:
            return False
        self._is_locked = True
        return True

    def release(self) -> None:
        if not self._is_locked:
            raise RuntimeError("release unlocked lock")
        self._is_locked = False
        if self._holder:
            self._holder.held_lock_count -= 1
            self._holder = None

    def locked(self) -> bool:
        return self._is_locked

    def __enter__(self) -> bool:
        self.acquire()
        self._holder = scheduler.current_thread
        self._holder.held_lock_count += 1
        return True

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __reduce__(self) -> str:
        raise TypeError("cannot pickle '_thread.lock' object")


class RLock:
    __slots__ = ("__weakref__", "_count", "_owner")

    def __init__(self) -> None:
        self._owner: CooperativeThread | None = None
        self._count = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        thread = scheduler.current_thread
        if self._owner is not thread:
            if self._owner and blocking:
                scheduler.wait(Waiter(WaitKind.LOCK, lambda: not self._owner, None if timeout < 0 else timeout))
            if self._owner:
                return False
            self._owner = thread
            thread.held_lock_count += 1
        self._count += 1
        return True

    def release(self, *exception: object) -> None:
        if self._owner is not scheduler.current_thread:
            raise RuntimeError("cannot release un-acquired lock")
        self._count -= 1
        if not self._count:
            self._owner = None
            scheduler.current_thread.held_lock_count -= 1

    __enter__ = acquire
    __exit__ = release

    def locked(self) -> bool:
        return self._owner is not None

    def _is_owned(self) -> bool:
        return self._owner is scheduler.current_thread

    def _recursion_count(self) -> int:
        return self._count if self._is_owned() else 0

    def _release_save(self) -> int:
        count, self._count = self._count, 1
        self.release()
        return count

    def _acquire_restore(self, count: int) -> None:
        self.acquire()
        self._count = count

    def __reduce__(self) -> str:
        raise TypeError("cannot pickle '_thread.RLock' object")
