"""Where batches run: in local processes of our own, or on a caller's executor."""

import abc
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from typing import Any

from ibfast._util.threads import usable_cores
from ibfast.sweeps._isolation import ONE_THREAD
from ibfast.sweeps._work import run_batch

_MOST_PER_CORE = 4  # more workers than cores help points that wait, but each costs memory


class WorkerPool(abc.ABC):
    """A slot runs one batch at a time. Once the pool is useless, it raises `BrokenExecutor`."""

    @abc.abstractmethod
    def slots(self) -> int: ...

    @abc.abstractmethod
    def submit(self, slot: int, *arguments: Any) -> Future[Any]: ...

    @abc.abstractmethod
    def recover(self, slot: int, error: BaseException) -> bool:
        """Make the slot usable after this error, and return whether its worker had died."""

    def expect(self, batches: int, seconds: float) -> None:  # noqa: B027
        """About this many batches, each this long, still wait for a slot."""

    def close(self) -> None:  # noqa: B027
        """Release whatever is our own."""


class Local(WorkerPool):
    """A dead worker fails its whole executor, so each has its own."""

    def __init__(self, workers: int | None) -> None:
        self._workers = min(workers or usable_cores(), _MOST_PER_CORE * usable_cores())
        self._executors: dict[int, Executor] = {}

    def slots(self) -> int:
        return self._workers

    def submit(self, slot: int, *arguments: Any) -> Future[Any]:
        import loky

        if slot in self._executors:
            try:
                return self._executors[slot].submit(run_batch, *arguments)
            except BrokenExecutor:  # it died while idle, which is no point's fault
                self._discard(slot)
        self._executors[slot] = loky.ProcessPoolExecutor(
            1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD
        )
        return self._executors[slot].submit(run_batch, *arguments)

    def recover(self, slot: int, error: BaseException) -> bool:
        self._discard(slot)
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        for slot in list(self._executors):
            self._discard(slot)

    def _discard(self, slot: int) -> None:
        self._executors.pop(slot).shutdown(kill_workers=True)  # type: ignore[call-arg]


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Borrowed(WorkerPool):
    def __init__(self, executor: Executor, workers: int | None) -> None:
        size = getattr(executor, "_max_workers", None)
        self._executor = executor
        self._workers: int = min(filter(None, (workers, size)), default=usable_cores())

    def slots(self) -> int:
        return self._workers

    def submit(self, slot: int, *arguments: Any) -> Future[Any]:
        try:
            return self._executor.submit(run_batch, *arguments)
        except RuntimeError as error:
            raise BrokenExecutor("the executor is broken, or has been shut down") from error

    def recover(self, slot: int, error: BaseException) -> bool:
        if isinstance(error, BrokenExecutor):
            raise BrokenExecutor(
                "the executor is broken, as when one of its workers crashes or runs out of memory "
                "(without executor=, that fails only the point to blame)"
            ) from error
        if isinstance(error, CancelledError):
            raise BrokenExecutor("the executor has closed, or cancelled the work") from error
        return type(error).__name__ == "KilledWorker"  # Dask's
