"""Sorts many runs into batches, and shares those out over threads."""

import collections
import math
from collections.abc import Callable, Hashable
from concurrent import futures

from ibfast._util import checks, limits
from ibfast._util.progress import Progress
from ibfast.networks import BUILT_IN, Layers, Model
from ibfast.training._batch import Batch
from ibfast.training._diagnosis import Outcome
from ibfast.training._job import COPIES, Job, kind_of
from ibfast.training._options import Options
from ibfast.training._problem import starting_layers
from ibfast.training._records import HistorySize, has_directions, history_advice
from ibfast.training._starts import is_drawn

# A batch is large enough to repay its set-up, and small enough that the threads finish together.
_MOST_IN_BATCH, _BATCH_VALUES, _BATCHES_PER_THREAD = 768, 2**20, 4
_KEPT_VALUES = 2**24  # of posed data that wait for their runs. Beyond that, data are posed twice


class _Kind:
    """The runs that share a job."""

    def __init__(self, job: Job, own_data: bool) -> None:
        self.options, self.own_data, problem = job.options, own_data, job.problem
        self.job: Job | None = job
        self.calls_back, self.shapes = job.calls_back, problem.form.shapes
        self.shape, self.sizes = problem.shape, (problem.form.size, problem.form.predictor_size)
        self.lanes = (
            problem.form.in_lanes(problem.inputs, _MOST_IN_BATCH).runs if job.in_lanes else 1
        )
        self.alone = job.options.optimizer.name is None or not problem.form.exact_in_batches
        # In lanes, runs of other kinds can join in if their data have the same layout.
        self.layout: Hashable = self
        if job.in_lanes and not problem.form.linear:
            self.layout = *self.shapes, *(one and one.layout for one in (problem, job.test))

    def posed(self) -> Job:
        return self.job or Job.of(self.options).for_many(self.own_data)


class Scheduler:
    """Runs are added, which checks them, and then trained."""

    def __init__(self) -> None:
        self._options: list[Options] = []
        self._kinds: list[_Kind] = []
        self._known: dict[Hashable, _Kind] = {}
        self._groups: dict[Hashable, list[int]] = collections.defaultdict(list)
        self._nets: dict[Hashable, Hashable] = {}
        self._kept = 0
        self._outcomes: dict[int, Outcome] = {}
        self._running: set[Batch] = set()
        self._stopped = False

    def add(self, options: Options, own_data: bool) -> None:
        way, data = kind_of(options, self._nets.get(id(options.net)) or self._identify(options.net))
        if (kind := self._known.get((way, data, own_data))) is None:
            job = Job.of(options).for_many(own_data)
            kind = self._known[way, data, own_data] = _Kind(job, own_data)
            self._kept += job.problem.inputs.size + job.problem.form.size
            kind.job = job if self._kept <= _KEPT_VALUES or len(self._known) == 1 else None
        elif not is_drawn(options):
            layers, _ = starting_layers(
                options.net, kind.shape, options.loss, options.init, options.seed
            )
            Layers(kind.shapes).pack("init", layers)
        self._groups[way, kind.layout, has_directions(options, 0)].append(len(self._options))
        self._options.append(options)
        self._kinds.append(kind)

    def in_lanes(self, index: int) -> bool:
        return self._kinds[index].lanes > 1

    def run(self, threads: int, bar: Progress) -> list[Outcome]:
        sizes = [
            HistorySize.of(*kind.sizes, one)
            for kind, one in zip(self._kinds, self._options, strict=True)
        ]
        directions = sum(size.directions for size in sizes)
        workers = self._workers(threads, sizes, directions)

        def show() -> None:
            bar.update(len(self._outcomes) + sum(one.finished for one in list(self._running)))

        pooled = []
        for group in self._groups.values():
            here = workers == 1 or self._kinds[group[0]].calls_back
            for batch in self._batches(group, 1 if here else workers, sizes[group[0]]):
                self._train(batch, threads, directions, show) if here else pooled.append(batch)
        with futures.ThreadPoolExecutor(workers) as pool:
            try:
                inner = max(threads // max(min(len(pooled), workers), 1), 1)
                waiting = {
                    pool.submit(self._train, one, inner, directions, self._go_on) for one in pooled
                }
                while waiting:
                    done, waiting = futures.wait(waiting, 0.1, futures.FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    show()
            finally:
                self._stopped = True
        return [self._outcomes[index] for index in range(len(self._options))]

    def _identify(self, net: Model) -> Hashable:
        """Built-in networks that are equal share lanes, even if they are different objects."""
        token = self._nets.setdefault(net if type(net) in BUILT_IN.values() else id(net), id(net))
        return self._nets.setdefault(id(net), token)

    def _workers(self, threads: int, sizes: list[HistorySize], directions: int) -> int:
        """How many threads take runs, or else a refusal."""
        results, working = 0, 1
        for group in self._groups.values():
            options, kind = self._options[group[0]], self._kinds[group[0]]
            weights, predictor = kind.sizes
            # A run has its weights twice: as layers, and as the loop would continue from them.
            each = (2 + options.optimizer.memory_copies) * weights + predictor
            kept = has_directions(options, directions)
            results += sum(each + sizes[i].others + kept * sizes[i].directions for i in group)
            working = max(working, COPIES * weights * kind.lanes)
        if results + threads * working <= limits.SMALL_JOB:
            return threads
        recording = next((one for one in self._options if one.records), None)
        advice = "train fewer at a time" + (
            f", or {history_advice(recording)}" if recording else ""
        )
        checks.require_memory(f"a call with {len(sizes)} runs", results + working, advice)
        # Half is left for what is not counted, such as each thread's stack and heap.
        spare = (limits.available_memory() // 8 - results) // 2
        return min(threads, max(spare // working, 1))

    def _batches(self, group: list[int], workers: int, history: HistorySize) -> list[list[int]]:
        kind = self._kinds[group[0]]
        most = min(_MOST_IN_BATCH, _BATCH_VALUES // (kind.sizes[0] + sum(history)))
        shares = 1 if workers == 1 else workers * _BATCHES_PER_THREAD
        size = (
            max(min(most // kind.lanes, math.ceil(len(group) / shares / kind.lanes)), 1)
            * kind.lanes
        )
        size = 1 if kind.alone else size
        return [group[first : first + size] for first in range(0, len(group), size)]

    def _train(
        self, indices: list[int], threads: int, directions: int, beat: Callable[[], None]
    ) -> None:
        beat()
        kinds, options = [self._kinds[i] for i in indices], [self._options[i] for i in indices]
        jobs = {kind: kind.posed().for_another_thread() for kind in dict.fromkeys(kinds)}
        with_directions = has_directions(options[0], directions)
        batch = Batch([jobs[kind] for kind in kinds], options, threads, with_directions)
        self._running.add(batch)
        try:
            self._outcomes.update(zip(indices, batch.run(beat), strict=True))
        finally:
            self._running.discard(batch)

    def _go_on(self) -> None:
        if self._stopped:
            raise futures.CancelledError
