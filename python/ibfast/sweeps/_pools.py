"""Where batches run: in local processes of our own, or on a caller's executor."""

import abc
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import Executor, Future
from typing import Any

from ibfast._util import checks
from ibfast._util.threads import usable_cores
from ibfast.sweeps._work import run_batch

_LIBRARIES = ("IBFAST", "OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in _LIBRARIES} | {"VECLIB_MAXIMUM_THREADS": "1"}


class Pool(abc.ABC):
    """A slot runs one batch at a time."""

    @abc.abstractmethod
    def slots(self) -> int: ...

    @abc.abstractmethod
    def submit(self, slot: int, *arguments: Any) -> Future[Any]: ...

    def discard(self, slot: int) -> None:  # noqa: B027
        """The slot's worker has died, or is no longer needed."""


class Local(Pool):
    """A dead worker fails its whole executor, so each has its own."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._executors: dict[int, Any] = {}

    def slots(self) -> int:
        return self._workers

    def submit(self, slot: int, *arguments: Any) -> Future[Any]:
        import loky

        if slot not in self._executors:
            self._executors[slot] = loky.ProcessPoolExecutor(
                1, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
            )
        future: Future[Any] = self._executors[slot].submit(run_batch, *arguments)
        return future

    def discard(self, slot: int) -> None:
        if slot in self._executors:
            self._executors.pop(slot).shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Borrowed(Pool):
    def __init__(self, executor: Executor, workers: int) -> None:
        self._executor, self._workers = executor, workers

    def slots(self) -> int:
        return self._workers

    def submit(self, slot: int, *arguments: Any) -> Future[Any]:
        return self._executor.submit(run_batch, *arguments)


class Cluster(Borrowed):
    """Dask's workers come and go, so their number is asked for every second."""

    def __init__(self, client: Any, most: int | None) -> None:
        super().__init__(client.get_executor(pure=False), 1)
        self._client, self._most, self._due = client, most or sys.maxsize, 0.0

    def slots(self) -> int:
        if time.monotonic() > self._due:
            self._workers = min(max(sum(self._client.nthreads().values()), 1), self._most)
            self._due = time.monotonic() + 1
        return self._workers

    def submit(self, slot: int, *arguments: Any) -> Future[Any]:
        with warnings.catch_warnings():
            # Dask advises scattering large data, which would then be lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return super().submit(slot, *arguments)


def pool_for(executor: Any, workers: int | None) -> Pool:
    workers = None if workers is None else checks.integer("workers", workers, least=1)
    if executor is None:
        return Local(workers or usable_cores())
    if isinstance(executor, Executor):
        return Borrowed(
            executor, workers or getattr(executor, "_max_workers", None) or usable_cores()
        )
    if hasattr(executor, "get_executor"):
        return Cluster(executor, workers)
    raise TypeError(
        f"executor is {executor!r:.60}; expected a Dask Client or a concurrent.futures.Executor"
    )
