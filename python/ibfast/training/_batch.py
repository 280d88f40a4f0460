"""Runs of one kind, from their starts to their results. `train` is a batch of one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._optimizers import OwnSteps, Recipe
from ibfast._util.checks import Floats
from ibfast._util.schedules import STRETCH, scheduled
from ibfast.networks import LinearForm
from ibfast.training._diagnosis import Outcome
from ibfast.training._history import joined
from ibfast.training._job import Job
from ibfast.training._options import Options
from ibfast.training._problem import Problem, stacked
from ibfast.training._records import Records
from ibfast.training._run import Run, defer
from ibfast.training._sharpness import Sharpness
from ibfast.training._starts import Starts

_STOPS = "", "log_loss", "stationary", "precision", "diverged"  # as in cpp/descent/optimizer.hpp


class Batch:
    """There is a job for each run. They differ only in lanes, and then only in their data."""

    def __init__(
        self, jobs: list[Job], options: list[Options], threads: int, directions: bool
    ) -> None:
        self._jobs, self._options, job = jobs, options, jobs[0]
        self._form, self._starts = job.problem.form, Starts(job, options)
        self._steps = self._starts.states["step"]  # which the native loop keeps up to date
        self.first_step = int(self._steps[0])
        self._last = self._steps + np.array([one.steps for one in options], np.uint64)
        self._records = Records(job, options, self._steps.tolist(), directions)
        self._reasons: dict[int, str] = {}  # of the runs that a callback has stopped
        self._seen = np.zeros(len(options), np.int64)  # records that the callback has had
        self._ended: dict[int, Run] = {}  # the results that a callback was shown
        self._own: OwnSteps | None = None
        self._sharpness = functools.cache(lambda problem: Sharpness(problem, threads))

        problems, tests = [one.problem for one in jobs], [one.test for one in jobs if one.test]
        objective, data_sets = self._objective(problems, threads, options[0].optimizer.batch_size)
        test, test_sets = self._objective(tests, threads, None) if tests else (None, data_sets)
        rule = self._rule(objective.runs)
        self._arrays = self._records.arrays | {
            "weights": self._starts.weights,
            "states": self._starts.states.view(np.uint64),
            "memories": self._memories(rule.memory_size),
            "sources": np.array([self._starts.seeds, data_sets, test_sets], np.uint64).T.copy(),
            "levels": np.array([one.log_loss for one in options]),
            "settings": np.array(
                [[*one.optimizer.settings.values()] for one in options], np.float64
            ),
        }
        if job.options.rates:
            self._arrays["rates"] = np.array([one.rates for one in options])
        if isinstance(self._form, LinearForm) and not job.problem.defers_predictor:
            self._arrays["predictors"] = np.empty((len(options), self._form.basis.size))
        self.descent = core.Descent(objective, test, rule, self._arrays)

    def run(self, beat: Callable[[], None]) -> list[Outcome]:
        """`beat` is called about every 50 ms."""
        first = self._options[0]
        watched = first.callback is not None or "sharpness" in first.keep
        ends = self._steps.copy() if watched else self._last
        while True:
            self.descent.plan(*self._leg(ends))
            while not self.descent.advance():
                beat()
            beat()
            if watched:
                self._watch()
            if not (active := self._active()).any():
                break
            steps = self._records.steps
            ends = (
                np.where(steps > self._steps[:, None], steps, steps[:, -1:]).min(axis=1)
                if watched
                else self._last
            )
            ends = np.where(active, ends, self._steps)
        if not watched:
            self._records.convert(range(len(ends)), range(self.descent.recorded.max()))
        runs = [self._ended.get(i, run) for i, run in enumerate(self._runs(slice(None)))]
        return [Outcome(*each) for each in zip(runs, self._jobs, self._options, strict=True)]

    @property
    def finished(self) -> int:
        return int((~self._active()).sum())

    def _objective(
        self, problems: list[Any], threads: int, batch_size: int | None
    ) -> tuple["core.Objective", list[int]]:
        """On all the different data sets among those of the runs, and each run's place in them."""
        places: dict[Problem, int] = {}
        data_sets = [places.setdefault(problem, len(places)) for problem in problems]
        job, problem = self._jobs[0], stacked(list(places))
        inputs, form = problem.inputs, problem.form
        model = form.in_lanes(inputs, len(problems)) if job.in_lanes else form.native(inputs)
        options = min(batch_size or 0, len(inputs)), job.options.optimizer.entrywise
        rounded = job.options.dtype is np.float32
        loss = problem.criterion.native()
        return core.Objective(model, loss, threads, *options, rounded, len(places)), data_sets

    def _rule(self, runs: int) -> "core.Optimizer":
        rule, problem = self._options[0].optimizer, self._jobs[0].problem
        if rule.name is None:  # such a run is a batch of its own
            weights, memory = self._starts.weights[0], self._starts.memories.pop(0, None)
            self._own = OwnSteps(rule.optimizer, self._form, weights, memory)
            return self._own.native()
        native = core.optimizer(
            rule.name, rule.settings, problem.net._as_matrices(self._form.shapes), runs
        )
        assert native is not None
        return native

    def _memories(self, size: int) -> Floats:
        memories = np.zeros((len(self._options), size))
        for i, memory in self._starts.memories.items():
            if memory is not None:  # one of format 1 can be shorter
                memories[i, : len(memory)] = memory
        return memories

    def _leg(self, ends: NDArray[np.uint64]) -> tuple[Any, Floats, Any]:
        """The arguments of the native `plan`. A schedule is evaluated one stretch at a time."""
        sizes = [one.optimizer.step_size or 0.0 for one in self._options]
        places = np.arange(len(sizes), dtype=np.uint64)[:, None] + np.array([0, 1], np.uint64)
        if not any(map(callable, sizes)):
            return ends, np.array(sizes), places
        ends = np.minimum(ends, self._steps + STRETCH)
        parts = [np.array([0.0 if callable(size) else size for size in sizes])]
        known: dict[tuple[int, int, int], tuple[int, int]] = {}
        for i, (size, step, end) in enumerate(
            zip(sizes, self._steps.tolist(), ends.tolist(), strict=True)
        ):
            if callable(size) and step < end:
                if (id(size), step, end) not in known:
                    first = sum(map(len, parts))
                    parts.append(scheduled("step_size", size, step, end))
                    known[id(size), step, end] = first, first + end - step
                places[i] = known[id(size), step, end]
        return ends, np.concatenate(parts), places

    def _active(self) -> NDArray[np.bool_]:
        active: NDArray[np.bool_] = (self.descent.stops == 0) & (self._steps < self._last)
        active[list(self._reasons)] = False
        return active

    def _watch(self) -> None:
        """Measure any sharpness at the new records, and show them to the callbacks."""
        recorded, active = self.descent.recorded, self._active()
        for i in np.flatnonzero(recorded > self._seen).tolist():
            options, row = self._options[i], int(recorded[i]) - 1
            self._seen[i], diverged = recorded[i], _STOPS[self.descent.stops[i]] == "diverged"
            if "sharpness" in options.keep:
                usable = math.isfinite(self._records.last(recorded)[0][i])
                measure = self._sharpness(self._jobs[i].problem)
                self._records.sharpness[i, row] = (
                    measure(self._starts.weights[i]) if usable else math.nan
                )
            self._records.convert(range(i, i + 1), range(row, row + 1))
            if options.callback and not diverged:
                (run,) = self._runs(slice(i, i + 1), running=bool(active[i]))
                answer = options.callback(run)
                if not active[i]:
                    self._ended[i] = run
                # Whatever else a function may happen to return, such as a plot, stops nothing.
                if active[i] and isinstance(answer, bool | np.bool_) and answer:
                    self._reasons[i] = "callback"

    def _runs(self, part: slice, running: bool = False) -> list[Run]:
        form, starts, records = self._form, self._starts, self._records
        counts, dtype = self.descent.recorded, self._options[0].dtype
        places = range(len(counts))[part]
        # A callback's run gets copies, since training goes on in these arrays.
        shared = len(places) == len(counts) and not self._options[0].callback
        own = slice(None) if shared else list(places)
        flats, memories = starts.weights[own], self._arrays["memories"][own]
        affines: list[Any] = [(None, 0.0)] * len(places)
        with np.errstate(all="ignore"):
            arrays = [one.astype(dtype, copy=False) for one in form.unpack(flats)]
            if isinstance(form, LinearForm) and "predictors" in self._arrays:
                affines = form.affines(self._arrays["predictors"][part])
        states, stops = starts.states[part].tolist(), self.descent.stops[part].tolist()
        log_losses, margins = (figures[part] for figures in records.last(counts))
        runs, layers = [], zip(*arrays, strict=True)
        deferred = self._jobs[0].problem.defers_predictor
        for k, (i, count) in enumerate(zip(places, counts[part].tolist(), strict=True)):
            options, problem = self._options[i], self._jobs[i].problem
            history, earlier = records.history(i, count), starts.earlier.get(i)
            ended = "log_loss" if log_losses[k] <= options.log_loss else "steps"
            reason = self._reasons.get(i) or _STOPS[stops[k]] or ended
            aimless = options.log_loss == -math.inf
            reached = reason == "log_loss" or (aimless and reason != "diverged")
            if earlier and not records.defers_directions:
                history = joined(earlier.history, history)
            # The step that diverged has left its mark on the memory.
            memory = self._own.memory() if self._own and reason != "diverged" else memories[k]
            resume = {
                "weights": flats[k],
                "memory": None if reason == "diverged" else memory,
                "state": states[k],
                "seed": starts.seeds[i],
                "rule": options.optimizer.title,
            }
            run = Run(
                options.net,
                list(next(layers)),
                affines[k][0],
                margins[k],
                log_losses[k],
                states[k][0],
                "running" if running else reason,
                reached and not running,
                history=history,
                intercept=affines[k][1],
                _scale=starts.scales[i],
                _resume=resume,
                _optimizer=_recipe(options),
                **problem.facts,
            )
            if deferred:  # from a copy, since the user may edit the run's weights first
                make = functools.partial(_predictor, problem.another_form, flats[k].copy())
                defer(run, "predictor", make)
            if records.defers_directions:
                defer(run, "history", records.with_directions(i, count, earlier))
            runs.append(run)
        return runs


def _predictor(make_form: Callable[[], Any], weights: Floats) -> Any:
    return make_form().affine(weights)[0]


def _recipe(options: Options) -> Recipe:
    recipe = options.optimizer.recipe
    if options.rates is None and options.reduction == "sum":
        return recipe
    more = {"rates": options.rates and list(options.rates), "reduction": options.reduction}
    return Recipe(recipe.kind, {**recipe.settings, **more}, recipe.memory)
