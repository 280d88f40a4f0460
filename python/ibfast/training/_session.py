"""One call's native loop: where it starts, what it has recorded, and the run so far."""

from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._optimizers import Stepper
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast._util.schedules import scheduled, stretches
from ibfast.networks import LinearForm
from ibfast.training._history import GrowingHistory, History, history_of, record_steps
from ibfast.training._probes import Probes
from ibfast.training._problem import Problem
from ibfast.training._run import Run

_SCALARS = 5  # at the start of a record; see cpp/descent/descent.hpp


class Session:
    """`earlier` is a run of `train` to continue."""

    def __init__(
        self,
        problem: Problem,
        stepper: Stepper,
        earlier: Run | None,
        *,
        seed: int,
        steps: int,
        records: int | list[int],
        kept: set[str],
        probes: Probes,
        threads: int,
    ) -> None:
        self._problem, self._stepper, self._kept, self._probes = problem, stepper, kept, probes
        form, start = problem.form, _starting_point(problem, stepper, earlier, seed)
        self._seed, self._first = start["seed"], start["state"][0]
        self._predictor_size = form.basis.size if isinstance(form, LinearForm) else 0
        width = _SCALARS + 2 * self._predictor_size + ("weights" in kept) * form.size
        count = min(records if isinstance(records, int) else len(records), steps + 1)
        checks.require_memory(f"a history of {count} records", 3 * count * width)
        self.record_steps = record_steps(self._first, self._first + steps, records)
        self._table, self._taken = np.empty((len(self.record_steps) + 1, width)), 0
        self._history = GrowingHistory(earlier.history if earlier else None)
        objective = problem.objective(
            threads, batch_size=stepper.batch_size, seed=self._seed, entrywise=stepper.entrywise
        )
        rule = stepper.begin(form, start["weights"], start["memory"])
        self.descent = core.Descent(
            objective, rule, self._table, self.record_steps, start["weights"], start["state"]
        )

    def advance(self, last: int, level: float, bar: Progress) -> str:
        """Go on to step `last`, or return the reason for stopping before."""
        descent, step_size = self.descent, self._stepper.step_size or 0.0
        step = descent.state[0]
        for start, end in stretches(step, last, step_size):
            sizes = scheduled("step_size", step_size, start, end)
            while step < end:
                rest = sizes[step - start :] if len(sizes) > 1 else sizes
                reason = descent.advance(end - step, rest, level)
                step = descent.state[0]
                bar.update(step - self._first, log_loss=descent.log_loss)
                if reason:
                    return reason
        return ""

    def record(self) -> bool:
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

    def run(self, reason: str, converged: bool) -> Run:
        descent, stepper = self.descent, self._stepper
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
        form, size = self._problem.form, self._predictor_size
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
        return history_of(form, history, self._kept, predictors, gradients, weights)


def _starting_point(
    problem: Problem, stepper: Stepper, earlier: Run | None, seed: int
) -> dict[str, Any]:
    start = {"weights": problem.start, "memory": None, "state": (0, 0, 0.0, 0.0)}
    if earlier is None or (resume := earlier._resume) is None:
        return start | {"seed": int(seed) % 2**64}
    start |= {"state": resume["state"], "seed": resume["seed"]}
    if resume["weights"].shape != problem.start.shape:
        return start
    held = earlier._optimizer and earlier._optimizer.memory
    if held and held == stepper.recipe.memory:
        start["memory"] = resume["memory"]
    # The loop's own weights spare a transform's rounding, but the user may have edited the run's.
    pairs = zip(problem.form.unpack(resume["weights"]), earlier.weights, strict=True)
    if all(np.array_equal(ours, theirs) for ours, theirs in pairs):
        start["weights"] = resume["weights"]
    return start
