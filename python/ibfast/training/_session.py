"""One run's native loop: where it starts, what it is to do next, and what it has recorded."""

import math
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.schedules import Schedule, scheduled, stretches
from ibfast.networks import Form, LinearForm
from ibfast.training._diagnosis import Outcome, diagnosed
from ibfast.training._history import GrowingHistory, History, history_of, record_steps
from ibfast.training._options import Options
from ibfast.training._probes import Probes
from ibfast.training._problem import Problem
from ibfast.training._run import Run

_SCALARS = 5  # at the start of a record; see cpp/descent/descent.hpp

Leg = tuple[int, Floats, float]  # the arguments of the native loop's `advance`


class Session:
    """While there is a `leg`, the caller advances `descent` by it and tells `after` how that ended.

    So one run and many can share all but that call. `values` evaluates a schedule.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        probes: Probes,
        threads: int,
        values: Callable[[str, Schedule, int, int], Floats] = scheduled,
    ) -> None:
        self._problem, self._options, self._values = problem, options, values
        self._probes: Probes | None = probes
        stepper, init = options.stepper, options.init
        earlier = init if isinstance(init, Run) and init._resume is not None else None
        form, start = problem.form, _starting_point(problem, options, earlier)
        self._seed, self._first = start["seed"], start["state"][0]
        count, width = history_size(form, options)
        checks.require_memory(f"a history of {count} records", 3 * count * width)
        self._records = record_steps(self._first, self._first + options.steps, options.records)
        self._table, self._taken = np.empty((len(self._records) + 1, width)), 0
        self._history = GrowingHistory(earlier.history if earlier else None)
        objective = problem.objective(
            threads, batch_size=stepper.batch_size, seed=self._seed, entrywise=stepper.entrywise
        )
        rule = stepper.begin(form, start["weights"], start["memory"])
        self.descent = core.Descent(
            objective, rule, self._table, self._records, start["weights"], start["state"]
        )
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

    def _plan(self) -> Generator[Leg, str, None]:
        callback, last = self._options.callback, self._records[-1]
        for pause in self._records if self._probes or callback else [last]:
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
        size = _predictor_size(form)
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
        return history_of(form, history, self._options.kept, predictors, gradients, weights)


def _predictor_size(form: Form) -> int:
    return form.basis.size if isinstance(form, LinearForm) else 0


def history_size(form: Form, options: Options) -> tuple[int, int]:
    """About how many records there will be, and the numbers in each."""
    count = options.records if isinstance(options.records, int) else len(options.records)
    width = _SCALARS + 2 * _predictor_size(form) + ("weights" in options.kept) * form.size
    return min(count, options.steps + 1), width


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
