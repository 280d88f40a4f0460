"""A Dask cluster as a pool. Its workers come and go, and it may close at any time."""

import contextlib
import math
import secrets
import sys
import time
import warnings
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from ibfast.sweeps._pools import Borrowed
from ibfast.sweeps._work import run_batch

_POLL_SECONDS = 1
_PATIENCE_SECONDS = 5  # with a busy scheduler, after which the last count of workers stands
_SECONDS_PER_THREAD = 5  # by default, an adaptive cluster wants one thread for this much work
_MOST_MARKERS = 2000  # beyond those that the present threads account for; each costs the scheduler


class Cluster(Borrowed):
    def __init__(self, client: Any, most: int | None) -> None:
        super().__init__(client.get_executor(pure=False), 1)
        self._client, self._most = client, most or sys.maxsize
        self._count_due, self._markers_due = 0.0, math.inf
        self._markers: list[Any] = []

    def slots(self) -> int:
        if time.monotonic() > self._count_due and self._client.status == "running":
            with contextlib.suppress(Exception):  # a closing client fails in many ways
                threads = self._client.nthreads(callback_timeout=_PATIENCE_SECONDS)
                self._workers = min(max(sum(threads.values()), 1), self._most)
            self._count_due = time.monotonic() + _POLL_SECONDS
        self._check()
        return self._workers

    def submit(self, slot: int, *arguments: Any) -> Future[Any]:
        try:
            with warnings.catch_warnings():
                # Dask advises scattering large data, which would then be lost with its worker.
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._executor.submit(run_batch, *arguments)
        except Exception:
            self._check()
            raise

    def expect(self, batches: int, seconds: float) -> None:
        """Show an adaptive cluster the backlog, as one marker for each batch to come.

        A marker is a task that asks for a resource which no worker has. It has the name of the real
        ones, so Dask takes it to last as long. Real batches in the queue would each have to carry
        the job, and would share the blame when the batch before them kills its worker.
        """
        now = time.monotonic()
        self._markers_due = min(self._markers_due, now + _POLL_SECONDS)  # short sweeps need none
        per_thread = math.ceil(_SECONDS_PER_THREAD / seconds)
        most = min(
            self._most * per_thread - self._workers, self._workers * per_thread + _MOST_MARKERS
        )
        wanted = min(batches, most)
        del self._markers[wanted:]  # Dask forgets a task whose future has gone
        if now > self._markers_due and (missing := wanted - len(self._markers)):
            self._markers_due = now + _POLL_SECONDS
            keys = [f"{run_batch.__name__}-{secrets.token_hex(16)}" for _ in range(missing)]
            with contextlib.suppress(Exception):  # if it has closed, `slots` will say so
                self._markers += self._client.map(
                    abs, range(missing), key=keys, resources={"ibfast backlog": 1}
                )

    def close(self) -> None:
        self._markers.clear()

    def _check(self) -> None:
        if self._client.status != "running":
            raise BrokenExecutor("the Dask client is closed, or has lost its scheduler")
