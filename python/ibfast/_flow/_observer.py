"""Turns moments of a flow into figures in the user's units."""

import math
from typing import Any

import numpy as np

from ibfast._flow._model import Smooth
from ibfast._flow._step import State
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._problem.coupled import Coupled, Squared
from ibfast._problem.leads import Leads
from ibfast._problem.losses import MarginLoss
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats, require_memory
from ibfast._util.progress import Progress
from ibfast.training import History, Problem, Run, Sharpness, history_of, keeps_directions

_USUAL_STEPS = 1000  # a history is no longer than its flow; room for more is checked as it comes
_COPIES = 4  # of a history: twice as many records before they are thinned, then stacked and decoded
_SAME_LOG_TIME = 1e-11


class Observer:
    """The flow works on scaled rows. Its weights are the user's times `unit`, to keep margins.

    `records` is about how many moments to keep, or their times.
    """

    def __init__(
        self,
        problem: Problem,
        model: Smooth,
        loss: MarginLoss | Coupled,
        records: int | list[float],
        kept: frozenset[str],
        test: Problem | None,
        threads: int,
        bar: Progress,
        decay: float,
    ) -> None:
        self._problem, self._model, self._rows, self.loss = problem, model, model.rows, loss
        rows, linear = model.rows, problem.form.linear
        self._bar, self._step, self._decay = bar, 0, decay
        self._shown: dict[str, float] = {}
        self._kept, self._test = kept, test and test.objective(threads)
        self._sharpness = Sharpness(problem, threads) if "sharpness" in kept else None
        # Those two take passes over data, so they wait until the records have been thinned.
        self._keeps_weights = bool("weights" in kept or self._test or self._sharpness)
        self._timed = isinstance(records, list)
        times = set(records) - {0} if isinstance(records, list) else ()
        self._log_times = sorted(map(math.log, times), reverse=True)  # those still to come
        self._most = records if isinstance(records, int) else len(times) + 2
        values = min(self._most, _USUAL_STEPS) * rows.size
        self._directions = linear and keeps_directions(kept, values)
        self._predictors = self._directions or "predictor" in kept
        self._require_room(self._most if self._timed else min(self._most, _USUAL_STEPS))
        self.unit = math.pow(rows.scale, 1 / model.degree)
        # The integrator's steps are about log-spaced already, so every `stride`-th one is kept.
        self._stride = 1
        self._records: list[dict[str, Any]] = []

    def log_time(self, now: Moment) -> float:
        return now.log_time - 2 * math.log(self.unit)

    def log_loss(self, now: Moment, point: State | None = None) -> float:
        if point is not None:
            return self._log_loss(now, point.margins)
        return self._log_loss(now, self._model.margins(now.weights))

    def show(self) -> None:
        """Draw the progress bar, with the last figures."""
        self._bar.update(self._step, **self._shown)

    @property
    def pending(self) -> bool:
        """Whether some of the times to record are still to come."""
        return bool(self._log_times)

    def resting(self, now: Moment, log_time: float | None = None) -> Moment:
        """The same weights at this later time, or else at the last one to record."""
        log_time = max(self._log_times, default=-math.inf) if log_time is None else log_time
        return Moment(now.weights, 0, max(now.log_time, log_time + 2 * math.log(self.unit)))

    def watch(self, path: Trajectory, **shown: float) -> None:
        """Call it at the start, and after each step but the last."""
        step, now, point = path.steps, path.now, None if path.holds else path.point
        self._step, self._shown = step, {"log_loss": self.log_loss(now, point), **shown}
        self._record_times(path, now)
        if self._most > 1 and (step == 0 if self._timed else step % self._stride == 0):
            self._records.append(self._figures(step, now, point))
            if len(self._records) % _USUAL_STEPS == 0:
                self._require_room(len(self._records))
        if len(self._records) > 2 * self._most:
            self._records, self._stride = self._records[::2], 2 * self._stride

    def finish(self, path: Trajectory, end: Moment, point: State | None) -> None:
        self._record_times(path, end)
        last = self._figures(path.steps, end, None if path.holds else point)
        if self._records:
            before = self._records[-1]
            same = math.isclose(before["log_time"], last["log_time"], abs_tol=_SAME_LOG_TIME)
            if same if self._timed else before["step"] == path.steps:
                self._records.pop()
        self._records.append(last)

    def _record_times(self, path: Trajectory, end: Moment) -> None:
        """Those up to `end`, which lies in the last step, or after it if the flow is at rest."""
        while self._log_times and (wanted := self._log_times[-1]) <= self.log_time(end):
            now = path.now
            if wanted < self.log_time(now):
                now = path.within(path.crossing(lambda at: self.log_time(at) - self._log_times[-1]))
            self._records.append(self._figures(path.steps, now, None) | {"log_time": wanted})
            self._log_times.pop()

    def _require_room(self, count: int) -> None:
        width = (self._predictors + ("gradient" in self._kept)) * self._rows.size
        width += self._keeps_weights * self._problem.form.size
        advice = "lower records, or keep less"
        require_memory(f"a history of {count} records", _COPIES * count * width, advice)

    def run(self, end: Moment, steps: int, reason: str, converged: bool) -> Run:
        margins = self._model.margins(end.weights)
        least = self._leads(margins).min()
        return self._problem.run(
            end.weights * (math.exp(end.log_scale) / self.unit),
            margin=float(least * np.exp(self._model.degree * end.log_scale)),
            log_loss=self._log_loss(end, margins),
            steps=steps,
            stop_reason=reason,
            converged=converged,
            history=self._history(),
            _weight_decay=self._decay,
        )

    def _leads(self, margins: Floats) -> Floats:
        """With a row for each example. Under the squared loss, the margins are outputs instead."""
        targets, table = self._problem.targets, margins.reshape(self._model.count, -1)
        if targets.classes is None:
            return np.asarray(np.vecdot(targets.as_values(), table))
        return Leads(targets).of(table) if isinstance(self.loss, Squared) else table

    def _error(self, leads: Floats) -> float:
        """A tie goes to the earlier class, as in `Run.predict`."""
        targets = self._problem.targets
        labels = targets.signs > 0 if targets.labels is None else targets.labels
        earlier = np.arange(leads.shape[1]) < labels[:, None]
        return float(np.where(earlier, leads <= 0, leads < 0).any(axis=1).mean())

    def _log_loss(self, now: Moment, margins: Floats) -> float:
        if (
            now.log_scale == 0 or margins.min() < 1
        ):  # margins that overlap do not grow with the scale
            return self.loss.log_total(margins)
        return float(-margins.min() * np.exp(self._model.degree * now.log_scale))

    def _figures(self, step: int, now: Moment, point: State | None) -> dict[str, Any]:
        predictor = self._model.outputs(now.weights) if point is None else point.predictor
        margins = self._rows.margins(predictor) if point is None else point.margins
        log_norm = np.log(length(now.weights) / self.unit)
        least = (leads := self._leads(margins)).min()
        log_ratio = np.log(abs(least)) - self._model.degree * log_norm
        figures = {
            "step": step,
            "log_time": self.log_time(now),
            "log_loss": self._log_loss(now, margins),
            "log_norm": log_norm + now.log_scale,
            "predictor": predictor / self._rows.scale if self._predictors else np.zeros(0),
        }
        if self._problem.form.degree is None:
            figures["margin"] = least
        else:
            figures["normalized_margin"] = np.sign(least) * np.exp(log_ratio) if least else 0.0
        if self._problem.targets.classes is not None:
            figures["error"] = self._error(leads)
        if self._keeps_weights:
            figures["weights"] = now.weights / self.unit
        if "gradient" in self._kept:
            shares = self.loss.shares(margins)
            # The integrator's multipliers stay exact where margins are huge.
            exact = np.zeros(0) if point is None else point.multipliers
            if exact.any() and not isinstance(self.loss, Squared):
                shares = exact * (np.abs(shares).sum() / np.abs(exact).sum())
            figures["gradient"] = -self._rows.scale * self._rows.combine(shares)
        return figures

    def _history(self) -> History:
        count = len(self._records)
        picks = np.linspace(count - 1, 0, min(count, max(self._most, 1)))[::-1].round().astype(int)
        columns = {
            key: np.array([self._records[i][key] for i in picks]) for key in self._records[0]
        }
        predictors, gradients, weights = (
            columns.pop(key, None) for key in ("predictor", "gradient", "weights")
        )
        if (test := self._test) and weights is not None:
            columns["test_loss"] = np.exp([test.measure(one, False)[0] for one in weights])
            if "error" in columns:
                columns["test_error"] = np.array([test.errors(one) for one in weights])
        if self._sharpness and weights is not None:
            columns["sharpness"] = np.array([self._sharpness(one) for one in weights])
        vectors = predictors, gradients, weights
        return history_of(self._problem.form, columns, self._kept, *vectors, self._directions)
