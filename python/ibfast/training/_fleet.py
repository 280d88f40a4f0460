"""Shares many runs out over threads, and each thread's over the lanes of its vectors."""

import collections
import contextlib
import functools
import math
from collections.abc import Callable, Hashable
from concurrent import futures
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast._util.schedules import Schedule, scheduled
from ibfast.networks import BUILT_IN, Model, Weights, bind
from ibfast.training._diagnosis import Outcome
from ibfast.training._options import Options
from ibfast.training._probes import Probes
from ibfast.training._problem import Problem, starting_layers
from ibfast.training._session import Session, history_size

# Runs that a thread keeps ready. The most refill its lanes a few times between calls, and the
# least fill the widest vector.
_MOST_READY, _LEAST_READY = 96, 8
_PROBLEMS = 8  # kept posed, since each holds a copy of the data
_STRETCHES = 1024  # of schedules, kept for the runs that share one


class _Member(NamedTuple):
    options: Options
    layers: Weights
    scale: float | None
    first: int  # the first member that has the same problem


class Fleet:
    """`count` runs are added, and then run."""

    def __init__(self, net: Model, examples: NDArray[Any], y: ArrayLike, count: int) -> None:
        self._net, self._examples, self._y, self._count = net, examples, y, count
        self._members: list[_Member] = []
        self._firsts: dict[Hashable, int] = {}
        # Runs that may share lanes, by whether they call a user's code, their problem and rule.
        self._groups: dict[tuple[bool, int, Hashable], collections.deque[int]] = {}
        self._posed = functools.lru_cache(_PROBLEMS)(self._pose)
        self._schedules: dict[int, Schedule] = {}
        self._stretch = functools.lru_cache(_STRETCHES)(self._evaluate)
        self._outcomes: dict[int, Outcome] = {}
        self._stopped = False

    def __len__(self) -> int:
        return self._count

    def add(self, options: Options) -> None:
        index, shape, stepper = len(self._members), self._examples.shape[1:], options.stepper
        layers, scale = starting_layers(self._net, shape, options.loss, options.init, options.seed)
        loss = options.loss if isinstance(options.loss, str) else id(options.loss)
        problem = (
            *(loss, stepper.in_any_basis, stepper.in_changing_basis),
            *(id(options.sample_weight), options.label_noise),
            *(id(options.test), "sharpness" in options.kept, *(layer.shape for layer in layers)),
        )
        first = self._firsts.setdefault(problem, index)
        self._members.append(_Member(options, layers, scale, first))
        if first == index:
            posed = self._posed(first)
            Probes(posed, options.test, options.kept, 1)
            each = 3 * posed.form.size + math.prod(history_size(posed.form, options)) // 2
            checks.require_memory(f"{self._count} runs and their records", self._count * each)
        # A user's code need not be safe to call from several threads.
        built_in = type(self._net) in BUILT_IN.values() and isinstance(options.loss, str)
        own = not built_in or stepper.rule is None or options.callback is not None
        self._groups.setdefault((own, first, stepper.rule), collections.deque()).append(index)

    def session(self, index: int) -> Session:
        return self._starter(self._members[index].first, 1)(index)

    def run(self, threads: int, bar: Progress) -> list[Outcome]:
        ready = min(max(math.ceil(self._count / threads), _LEAST_READY), _MOST_READY)
        inner, pooled = max(threads // max(self._count, 1), 1), []

        def show() -> None:
            bar.update(len(self._outcomes))

        for (own, first, _), queue in self._groups.items():
            if own or threads == 1:
                self._work(queue, first, _MOST_READY, threads, show)
            else:
                pooled += [(queue, first, ready, inner, lambda: None)] * min(threads, len(queue))
        with futures.ThreadPoolExecutor(threads) as pool:
            try:
                waiting = {pool.submit(self._work, *task) for task in pooled}
                while waiting:
                    done, waiting = futures.wait(waiting, 0.1, futures.FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    show()
            finally:
                self._stopped = True
        return [self._outcomes[index] for index in range(self._count)]

    def _work(
        self,
        queue: collections.deque[int],
        first: int,
        ready: int,
        threads: int,
        beat: Callable[[], None],
    ) -> None:
        """Take runs from a queue that other threads may share, until none is left."""
        if self._stopped or not queue:
            return
        start, in_lanes = self._starter(first, threads), None
        active: dict[int, Session] = {}
        while not self._stopped and (active or queue):
            while len(active) < (ready if in_lanes else 1) and (index := _take(queue)) is not None:
                self._file(active, index, session := start(index))
                in_lanes = session.descent.fits_lanes() if in_lanes is None else in_lanes
            legs = [(one.descent, *one.leg) for one in active.values() if one.leg]
            if in_lanes and legs:
                reasons = core.advance_in_lanes(legs)
            else:
                reasons = [descent.advance(*leg) for descent, *leg in legs]  # type: ignore[arg-type]
            for (index, session), reason in zip(list(active.items()), reasons, strict=False):
                session.after(reason)
                self._file(active, index, session)
            beat()

    def _file(self, active: dict[int, Session], index: int, session: Session) -> None:
        if session.leg:
            active[index] = session
        else:
            active.pop(index, None)
            self._outcomes[index] = session.outcome()

    def _starter(self, first: int, threads: int) -> Callable[[int], Session]:
        """For one thread."""
        posed, (options, layers, *_) = self._posed(first), self._members[first]
        form, stepper = posed.form, options.stepper
        if form.linear:  # its map holds scratch
            form = bind(
                self._net,
                self._examples,
                layers,
                plainly=not stepper.in_any_basis,
                adaptive=stepper.in_changing_basis,
                checked=False,
            )
        probes = Probes(posed.restarted(form, layers, None), options.test, options.kept, threads)

        def start(index: int) -> Session:
            options, layers, scale, _ = self._members[index]
            problem = posed.restarted(form, layers, scale)
            return Session(problem, options, probes, threads, self._values)

        return start

    def _pose(self, first: int) -> Problem:
        return self._members[first].options.pose(self._net, self._examples, self._y)

    def _values(self, name: str, schedule: Schedule, first: int, end: int) -> Floats:
        if not callable(schedule):
            return scheduled(name, schedule, first, end)
        self._schedules[id(schedule)] = schedule  # which need not be hashable
        return self._stretch(name, id(schedule), first, end)

    def _evaluate(self, name: str, identity: int, first: int, end: int) -> Floats:
        return scheduled(name, self._schedules[identity], first, end)


def _take(queue: collections.deque[int]) -> int | None:
    with contextlib.suppress(IndexError):
        return queue.popleft()
    return None
