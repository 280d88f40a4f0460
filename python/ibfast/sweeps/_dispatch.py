"""Hands out batches of points, and finds the point to blame when a worker dies."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, Self

from ibfast.sweeps._outcome import PointResult
from ibfast.sweeps._pools import WorkerPool
from ibfast.sweeps._work import BATCH_SECONDS, RUNNERS, KeyedPoint, SweepJob, describe

_LARGEST = 4096  # batch
_DIED = "the worker died, as by a crash or a lack of memory"


class Dispatcher:
    def __init__(
        self,
        pool: WorkerPool,
        job: SweepJob,
        point_at: Callable[[int], KeyedPoint],
        wanted: Iterable[int],
        alone: set[int],
    ) -> None:
        self._pool, self._job, self._point_at = pool, job, point_at
        self._waiting = collections.deque(sorted(wanted, key=alone.__contains__))
        self._alone = alone  # also the points of a lost batch, which get one more try each
        self._running: dict[futures.Future[Any], tuple[int, list[int]]] = {}
        self._supplied: set[int] = set()  # slots whose worker should have the job
        self._size = 1  # of the next batch
        self._seconds = BATCH_SECONDS  # that a point of the last batch took
        self.broken: futures.BrokenExecutor | None = None  # why the work ended early

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()  # first, since loky fails on closing with a cancelled future
        for future in self._running:
            future.cancel()
        RUNNERS.pop(self._job.token, None)

    def __iter__(self) -> Iterator[dict[int, PointResult]]:
        """Yield outcomes as they come. Workers already have their next batch by then."""
        while (self._waiting or self._running) and not self.broken:
            outcomes: dict[int, PointResult] = {}
            if self._running:
                futures.wait(self._running, 1, futures.FIRST_COMPLETED)
            # `wait` overlooks futures that a shutdown has cancelled.
            for future in [one for one in self._running if one.done()]:
                with self._noting_breaks():
                    outcomes |= self._collect(future)
            try:
                if (self._waiting or self._running) and not self.broken:
                    with self._noting_breaks():
                        self._fill()
            finally:
                yield outcomes

    @contextlib.contextmanager
    def _noting_breaks(self) -> Iterator[None]:
        try:
            yield
        except futures.BrokenExecutor as error:
            self.broken = self.broken or error

    def _fill(self) -> None:
        count = self._pool.slots()
        busy = {slot for slot, _ in self._running.values()}
        together = self._job.batch or 1
        # Calls are full, unless that would leave a worker with nothing.
        least = min(together, math.ceil(len(self._waiting) / max(count - len(busy), 1)))
        for slot in range(count):
            if not self._waiting:
                break
            if slot not in busy:
                size = min(self._size, len(self._waiting) // (2 * count))
                self._submit(slot, self._take(max(size - size % together, least)))
        seconds = max(self._seconds * together, BATCH_SECONDS)
        self._pool.expect(math.ceil(len(self._waiting) * (self._seconds / seconds)), seconds)

    def _take(self, size: int) -> list[int]:
        batch = [self._waiting.popleft()]
        while len(batch) < size and not self._alone & {batch[0], self._waiting[0]}:
            batch.append(self._waiting.popleft())
        return batch

    def _submit(self, slot: int, batch: list[int]) -> None:
        job = None if slot in self._supplied else self._job
        self._supplied.add(slot)
        keyed = list(map(self._point_at, batch))
        self._running[self._pool.submit(slot, self._job.token, job, keyed)] = slot, batch

    def _collect(self, future: futures.Future[Any]) -> dict[int, PointResult]:
        slot, batch = self._running.pop(future)
        error = futures.CancelledError() if future.cancelled() else future.exception()
        outcomes = None if error else future.result()
        if outcomes is None:
            self._supplied.discard(slot)
        else:
            self._size = min(4 * len(outcomes), _LARGEST)
            self._seconds = sum(one.seconds for one in outcomes) / len(outcomes)
        if error:
            died = self._pool.recover(slot, error)
            if len(batch) == 1:
                return {batch[0]: PointResult({}, None, _DIED if died else describe(error))}
            self._alone.update(batch)
        self._waiting.extendleft(reversed(batch[len(outcomes or ()) :]))
        return dict(zip(batch, outcomes or (), strict=False))
