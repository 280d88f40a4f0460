"""One run's native loop: where it starts, what it is to do next, and what it has recorded."""

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.schedules import Schedule, scheduled, stretches
from ibfast.networks import Form, LinearForm
from ibfast.training._diagnosis import Outcome, diagnosed
from ibfast.training._history import (
    GrowingHistory,
    History,
    history_of,
    keeps_directions,
    record_steps,
)
from ibfast.training._options import Options
from ibfast.training._probes import Probes
from ibfast.training._problem import Problem
from ibfast.training._run import Run

_SCALARS = 5  # at the start of a record; see cpp/descent/descent.hpp
# The native loop writes records into a table of about this many values (16 MB). Each holds a whole
# predictor and its gradient, so a long history of large ones goes through the table in parts.
_TABLE = 2**21
_PER_RECORD = 16  # values for a record's scalars, and its step number as a Python int

Leg = tuple[int, Floats, float]  # the arguments of the native loop's `advance`


class Session:
    """While there is a `leg`, the caller advances `descent` by it and tells `after` how that ended.

    So one run and many can share all but that call. `values` evaluates a schedule. `directions`
    counts the values that the directions of all runs of the call would hold, if there are others.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        probes: Probes,
        threads: int,
        values: Callable[[str, Schedule, int, int], Floats] = scheduled,
        directions: int = 0,
    ) -> None:
        self._problem, self._options, self._values = problem, options, values
        self._probes: Probes | None = probes
        stepper, init = options.stepper, options.init
        earlier = init if isinstance(init, Run) and init._resume is not None else None
        form, start = problem.form, _starting_point(problem, options, earlier)
        self._seed, self._first = start["seed"], start["state"][0]
        size = history_size(form.size, predictor_size(form), options)
        self._with_directions = size.has_directions(options, directions)
        checks.require_memory(
            f"a history of {size.records} records",
            size.values(self._with_directions) + size.scratch,
            history_advice(options),
        )
        self._records = record_steps(self._first, self._first + options.steps, options.records)
        self._table = np.empty((min(len(self._records), size.rows) + 1, size.width))
        self._taken = 0  # rows of the table that the history has
        self._history = GrowingHistory(earlier.history if earlier else None, len(self._records))
        self._objective = problem.objective(
            threads, batch_size=stepper.batch_size, seed=self._seed, entrywise=stepper.entrywise
        )
        self._rule = stepper.begin(problem.net, form, start["weights"], start["memory"])
        self._start_table(0, start["weights"], start["state"])
        self._reason, self._unseen = "diverged", False  # the latter: by the callback
        self._legs = self._plan()
        self.leg = next(self._legs, None) if math.isfinite(self.descent.log_loss) else None

    @property
    def steps_taken(self) -> int:
        return int(self.descent.state[0] - self._first)

    def after(self, reason: str) -> None:
        try:
            self.leg = self._legs.send(reason)
        except StopIteration:
            self.leg = None

    def outcome(self) -> Outcome:
        options, reason = self._options, self._reason
        if not self._taken:  # it could not start
            self._probes = None
            with np.errstate(all="ignore"):
                self._record()
                return diagnosed(self._run(reason, False), self._problem, options, self.descent)
        reached = options.level == -math.inf or reason == "log_loss"
        run = self._run(reason, converged=reached and reason != "diverged")
        if options.callback and self._unseen and reason != "diverged":
            options.callback(run)
        return diagnosed(run, self._problem, options, self.descent)

    def _start_table(self, place: int, weights: Floats, state: Any) -> None:
        """Make a loop that fills the table with the records from that place in their list."""
        steps = self._records[place : place + len(self._table) - 1]
        self.descent = core.Descent(self._objective, self._rule, self._table, steps, weights, state)

    def _plan(self) -> Generator[Leg, str, None]:
        callback, last = self._options.callback, self._records[-1]
        # A table's first row repeats the last of the one before, and its last row is a spare.
        stride, end = max(len(self._table) - 2, 1), len(self._records) - 1
        every = self._probes or callback
        for place in range(end + 1) if every else [*range(stride, end, stride), end]:
            pause = self._records[place]
            reason = yield from self._legs_to(pause)
            self._unseen = self._record()
            if not reason and pause == last:
                reason = "log_loss" if self.descent.log_loss <= self._options.level else "steps"
            if not reason and callback:
                # Whatever else a function may happen to return, such as a plot, stops nothing.
                answer, self._unseen = callback(self._run("running", converged=False)), False
                reason = "callback" if isinstance(answer, bool | np.bool_) and answer else ""
            if reason:
                self._reason = reason
                return
            if place and place % stride == 0:
                self._start_table(place, self.descent.weights, self.descent.state)
                self._taken = 1

    def _legs_to(self, last: int) -> Generator[Leg, str, str]:
        """Returns any reason for stopping before that step."""
        step, step_size = self.descent.state[0], self._options.stepper.step_size or 0.0
        for start, end in stretches(step, last, step_size):
            sizes = self._values("step_size", step_size, start, end)
            while step < end:
                rest = sizes[step - start :] if len(sizes) > 1 else sizes
                if reason := (yield end - step, rest, self._options.level):
                    return reason
                step = self.descent.state[0]
        return ""

    def _record(self) -> bool:
        """Bring the history up to the current point, and say whether it grew.

        With probes, this must be called at every record.
        """
        count = self.descent.finish_records()
        if count == self._taken:
            return False
        figures = self._probes.measure(self.descent.weights) if self._probes else {}
        measured = {name: np.array([value]) for name, value in figures.items()}
        self._history.extend(self._rows(self._table[self._taken : count]) | measured)
        self._taken = count
        return True

    def _run(self, reason: str, converged: bool) -> Run:
        descent, stepper = self.descent, self._options.stepper
        resume = {
            "weights": descent.weights,
            # The step that diverged has left its mark on the memory.
            "memory": None if reason == "diverged" else stepper.memory(),
            "state": descent.state,
            "seed": self._seed,
            "rule": stepper.title,
        }
        return self._problem.run(
            descent.weights,
            margin=float(self._table[self._taken - 1, 3]),
            log_loss=descent.log_loss,
            steps=descent.state[0],
            stop_reason=reason,
            converged=converged,
            history=self._history.so_far(),
            _resume=resume,
            _optimizer=stepper.recipe,
        )

    def _rows(self, table: Floats) -> History:
        form = self._problem.form
        size = predictor_size(form)
        scalars, predictors, gradients, weights = np.split(
            table, [_SCALARS, _SCALARS + size, _SCALARS + 2 * size], axis=1
        )
        step, log_time, log_loss, margin, norm = scalars.T.copy()
        with np.errstate(divide="ignore"):
            log_norm, log_margin = np.log(norm), np.log(np.abs(margin))
        history = {
            "step": step.astype(np.int64),
            "log_time": log_time,
            "log_loss": log_loss,
            "log_norm": log_norm,
        }
        if form.degree is None:
            history["margin"] = margin
        else:
            log_ratio = log_margin - form.degree * np.where(norm > 0, log_norm, 0)
            history["normalized_margin"] = np.sign(margin) * np.exp(log_ratio)
        vectors = predictors, gradients, weights
        return history_of(form, history, self._options.kept, *vectors, self._with_directions)


def predictor_size(form: Form) -> int:
    return form.basis.size if isinstance(form, LinearForm) else 0


class HistorySize(NamedTuple):
    """In float64 values."""

    records: int  # the most that this call adds
    width: int  # of a row of the native table
    others: int  # the whole history without its directions, with that of a run that it continues
    directions: int

    @property
    def rows(self) -> int:
        """The most records in the native table at a time."""
        return min(self.records, max(_TABLE // self.width, 2))

    @property
    def scratch(self) -> int:
        """The table, and as much again to turn its rows into the user's coordinates."""
        return (2 * self.rows + 1) * self.width

    def has_directions(self, options: Options, of_all_runs: int) -> bool:
        earlier = options.init.history if isinstance(options.init, Run) else None
        if earlier is not None and "direction" not in earlier:
            return "direction" in options.kept  # else the two histories could not be joined
        return keeps_directions(options.kept, max(self.directions, of_all_runs))

    def values(self, with_directions: bool) -> int:
        return self.others + with_directions * self.directions


def history_size(weights: int, predictor: int, options: Options) -> HistorySize:
    """For a model with so many weights, and so many values in its predictor."""
    records, kept = options.records, options.kept
    count = min(
        max(records, 2) if isinstance(records, int) else len(records) + 2, options.steps + 1
    )
    total = count + (len(options.init.history["step"]) if isinstance(options.init, Run) else 0)
    weights *= "weights" in kept
    each = _PER_RECORD + weights + len(kept & {"predictor", "gradient"}) * predictor
    return HistorySize(count, _SCALARS + 2 * predictor + weights, total * each, total * predictor)


def history_advice(options: Options) -> str:
    large = sorted(options.kept - {"sharpness"})
    return "lower records" + f", or take {' and '.join(map(repr, large))} out of keep" * bool(large)


def _starting_point(problem: Problem, options: Options, earlier: Run | None) -> dict[str, Any]:
    start = {"weights": problem.start, "memory": None, "state": (0, 0, 0.0, 0.0)}
    if earlier is None or (resume := earlier._resume) is None:
        return start | {"seed": options.seed % 2**64}
    start |= {"state": resume["state"], "seed": resume["seed"]}
    if resume["weights"].shape != problem.start.shape:
        return start
    held = earlier._optimizer and earlier._optimizer.memory
    if held and held == options.stepper.recipe.memory:
        start["memory"] = resume["memory"]
    # The loop's own weights spare a transform's rounding, but the user may have edited the run's.
    pairs = zip(problem.form.unpack(resume["weights"]), earlier.weights, strict=True)
    if all(np.array_equal(ours, theirs) for ours, theirs in pairs):
        start["weights"] = resume["weights"]
    return start
