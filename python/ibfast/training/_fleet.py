"""Shares many runs out over threads, and each thread's over the lanes of its vectors."""

import collections
import contextlib
import functools
import math
import numbers
from collections.abc import Callable, Hashable
from concurrent import futures
from typing import NamedTuple

from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.entries import examples_or_entries
from ibfast._util import checks, frames, limits
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast._util.schedules import Schedule, scheduled
from ibfast.networks import BUILT_IN, Model, Weights, bind
from ibfast.training._diagnosis import Outcome
from ibfast.training._options import COPIES, Options
from ibfast.training._probes import Probes
from ibfast.training._problem import Problem, starting_layers
from ibfast.training._run import Run
from ibfast.training._session import (
    HistorySize,
    Session,
    history_advice,
    history_size,
    predictor_size,
)

# Runs that a thread keeps ready. The most refill its lanes a few times between calls, and the
# least fill the widest vector.
_MOST_READY, _LEAST_READY = 96, 8
_READY_VALUES = 2**25  # that a thread's ready runs may hold, if there are more than the least
_LANE_COPIES = 8  # of the weights, that a lane holds beside its run's own
_PROBLEMS = 8  # kept posed, since each holds a copy of the data
_STRETCHES = 1024  # of schedules, kept for the runs that share one


class _Member(NamedTuple):
    first: int  # the first member that has the same problem
    history: HistorySize


class Fleet:
    """`count` runs are added, and then run."""

    def __init__(self, net: Model, X: ArrayLike, y: ArrayLike, count: int) -> None:
        self._net, self._examples, self._y, self._count = net, examples_or_entries(X), y, count
        self._X = X if frames.column_names(X) else self._examples  # which need no second conversion
        self._directions = 0  # the values that those of all histories would hold
        self._options: list[Options] = []
        self._members: list[_Member] = []
        self._sizes: dict[int, tuple[int, int]] = {}  # of each problem's weights and predictor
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
        index, stepper, init = len(self._members), options.stepper, options.init
        built_in = type(self._net) in BUILT_IN.values()
        # Random weights are drawn only when their run starts, so that few exist at a time.
        if built_in and isinstance(init, numbers.Real):
            checks.positive("init", init)
            shapes = []
        else:
            shapes = [layer.shape for layer in self._layers(options)[0]]
        names = (init.feature_names, init._target_names) if isinstance(init, Run) else (None, None)
        loss = options.loss if isinstance(options.loss, str) else id(options.loss)
        problem = (
            *(loss, stepper.in_any_basis, stepper.in_changing_basis),
            *(id(options.sample_weight), options.label_noise),
            *(id(options.test), "sharpness" in options.kept, *shapes),
            *(one and tuple(one) for one in names),
        )
        first = self._firsts.setdefault(problem, index)
        self._options.append(options)
        if first == index:
            Probes(posed := self._posed(first), options.test, options.kept, 1)
            self._sizes[first] = posed.form.size, predictor_size(posed.form)
        history = history_size(*self._sizes[first], options)
        self._members.append(_Member(first, history))
        self._directions += history.directions
        # A user's code need not be safe to call from several threads.
        built_in = built_in and isinstance(options.loss, str)
        own = not built_in or stepper.rule is None or options.callback is not None
        self._groups.setdefault((own, first, stepper.rule), collections.deque()).append(index)

    def session(self, index: int) -> Session:
        return self._starter(self._members[index].first, 1)(index)

    def run(self, threads: int, bar: Progress) -> list[Outcome]:
        workers, most_ready = self._within_memory(threads)
        ready = min(max(math.ceil(self._count / workers), _LEAST_READY), most_ready)
        inner, pooled = max(threads // max(min(self._count, workers), 1), 1), []

        def show() -> None:
            bar.update(len(self._outcomes))

        for (own, first, _), queue in self._groups.items():
            if own or workers == 1:
                self._work(queue, first, most_ready, threads, show)
            else:
                pooled += [(queue, first, ready, inner, lambda: None)] * min(workers, len(queue))
        with futures.ThreadPoolExecutor(workers) as pool:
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

    def _within_memory(self, threads: int) -> tuple[int, int]:
        """How many threads take runs, and the most that each keeps ready. Or else a refusal."""
        results, working, lane = 0, 1, 0
        for options, (first, history) in zip(self._options, self._members, strict=True):
            weights, predictor = self._sizes[first]
            with_directions = history.has_directions(options, self._directions)
            # A run has its weights twice: as layers, and as the loop would continue from them.
            results += (2 + options.stepper.memory_copies) * weights + predictor
            results += history.values(with_directions)
            working = max(working, COPIES * weights + history.scratch)
        most_ready = min(max(_READY_VALUES // working, _LEAST_READY), _MOST_READY)
        if results + threads * (most_ready + _LEAST_READY) * working <= _READY_VALUES:
            return threads, most_ready

        job, advice = f"a call with {self._count} runs", "train fewer at a time"
        for options in self._options:
            if options.records:
                advice += f", or {history_advice(options)}"
                break
        checks.require_memory(job, results + working, advice)
        for (own, first, _), queue in self._groups.items():
            if not own and self.session(queue[0]).descent.fits_lanes():
                lane = max(lane, _LANE_COPIES * self._sizes[first][0])
        vector = _LEAST_READY * lane  # which is whole, however few of its lanes are used
        checks.require_memory(job, results + working + vector, advice)
        # Half is left for what is not counted, such as each thread's stack and heap.
        spare = (limits.available_memory() // 8 - results) // 2
        ready = min(most_ready if lane else 1, max((spare - vector) // (working + lane), 1))
        workers = min(threads, max(spare // (ready * (working + lane) + vector), 1))
        return workers, ready if lane else most_ready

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
        posed, options = self._posed(first), self._options[first]
        form, stepper, layers = posed.form, options.stepper, self._layers(options)[0]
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
            options = self._options[index]
            problem = posed.restarted(form, *self._layers(options))
            return Session(problem, options, probes, threads, self._values, self._directions)

        return start

    def _pose(self, first: int) -> Problem:
        return self._options[first].pose(self._net, self._X, self._y)

    def _layers(self, options: Options) -> tuple[Weights, float | None]:
        shape = self._examples.shape[1:]
        return starting_layers(self._net, shape, options.loss, options.init, options.seed)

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
