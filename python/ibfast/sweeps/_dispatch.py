"""Hands out batches of points, and finds the point to blame when a worker dies."""

import collections
from collections.abc import Iterable, Iterator
from concurrent import futures
from typing import Any, Self

from ibfast.sweeps._grid import Point
from ibfast.sweeps._outcome import Outcome
from ibfast.sweeps._pools import Pool
from ibfast.sweeps._work import JOBS, Job, Parcel, describe

_LARGEST = 4096  # batch
_DEATHS = ("TerminatedWorkerError", "BrokenProcessPool", "KilledWorker")


class Dispatcher:
    def __init__(self, pool: Pool, job: Job, points: list[Point], wanted: Iterable[int]) -> None:
        self._pool, self._job, self._points = pool, job, points
        self._waiting = collections.deque(wanted)
        self._alone: set[int] = set()  # points of a lost batch, which get one more try each
        self._running: dict[futures.Future[Any], tuple[int, list[int]]] = {}
        self._supplied: set[int] = set()  # slots whose worker should have the job
        self._size, self._slots = 1, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for future in self._running:
            future.cancel()
        for slot in range(self._slots):
            self._pool.discard(slot)
        JOBS.pop(self._job.token, None)

    def __iter__(self) -> Iterator[dict[int, Outcome]]:
        """Yield outcomes as they come. Workers already have their next batch by then."""
        self._fill()
        while self._running:
            done, _ = futures.wait(self._running, 1, futures.FIRST_COMPLETED)
            outcomes: dict[int, Outcome] = {}
            for future in done:
                outcomes |= self._collect(future)
            try:
                self._fill()
            finally:
                yield outcomes

    def _fill(self) -> None:
        count = self._pool.slots()
        self._slots = max(self._slots, count)
        busy = {slot for slot, _ in self._running.values()}
        for slot in range(count):
            if self._waiting and slot not in busy:
                self._submit(slot, self._take(min(self._size, len(self._waiting) // (2 * count))))

    def _take(self, size: int) -> list[int]:
        batch = [self._waiting.popleft()]
        while len(batch) < size and not self._alone & {batch[0], self._waiting[0]}:
            batch.append(self._waiting.popleft())
        return batch

    def _submit(self, slot: int, batch: list[int]) -> None:
        job = None if slot in self._supplied else self._job
        self._supplied.add(slot)
        try:
            future = self._pool.submit(
                slot, self._job.token, job, Parcel([self._points[i] for i in batch])
            )
        except futures.BrokenExecutor as error:
            future = futures.Future()
            future.set_exception(error)
        self._running[future] = slot, batch

    def _collect(self, future: futures.Future[Any]) -> dict[int, Outcome]:
        slot, batch = self._running.pop(future)
        error = futures.CancelledError() if future.cancelled() else future.exception()
        outcomes = None if error else future.result()
        if outcomes is None:
            self._supplied.discard(slot)
        else:
            self._size = min(4 * len(outcomes), _LARGEST)
        if error:
            self._pool.discard(slot)
            if len(batch) == 1:
                died = type(error).__name__ in _DEATHS
                text = (
                    "the worker died, as by a crash or a lack of memory"
                    if died
                    else describe(error)
                )
                return {batch[0]: Outcome({}, None, text)}
            self._alone.update(batch)
        self._waiting.extendleft(reversed(batch[len(outcomes or ()) :]))
        return dict(zip(batch, outcomes or (), strict=False))
