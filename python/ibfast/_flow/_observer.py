"""Turns moments of a flow into figures in the user's units."""

import math
from typing import Any

import numpy as np

from ibfast._flow._implicit import Point
from ibfast._flow._trajectory import Moment
from ibfast._problem.coupled import Coupled, Squared
from ibfast._problem.losses import Loss
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast.networks import LinearForm
from ibfast.training import History, Probes, Problem, Run, history_of


class Observer:
    """The flow works on scaled rows. Its weights are the user's times `unit`, to keep margins."""

    def __init__(
        self,
        problem: Problem,
        form: LinearForm,
        rows: Rows,
        loss: Loss | Coupled,
        records: int,
        kept: set[str],
        probes: Probes,
        bar: Progress,
    ) -> None:
        self._problem, self._form, self._rows, self.loss = problem, form, rows, loss
        self._bar, self._step = bar, 0
        self._shown: dict[str, float] = {}
        self._most, self._kept, self._probes = records, kept, probes
        self.unit = math.pow(rows.scale, 1 / form.degree)
        # The integrator's steps are about log-spaced already, so every `stride`-th one is kept.
        self._stride = 1
        self._records: list[dict[str, Any]] = []

    def log_time(self, now: Moment) -> float:
        return now.log_time - 2 * math.log(self.unit)

    def log_loss(self, now: Moment, point: Point | None = None) -> float:
        if point is not None:
            return self._log_loss(now, point.margins)
        return self._log_loss(now, self._rows.margins(self._form.map.predict(now.weights)))

    def show(self) -> None:
        """Draw the progress bar, with the last figures."""
        self._bar.update(self._step, **self._shown)

    def record(
        self, step: int, now: Moment, point: Point | None, last: bool = False, **shown: float
    ) -> None:
        log_loss = self.log_loss(now, point)
        self._step, self._shown = step, {"log_loss": log_loss, **shown}
        if last and self._records and self._records[-1]["step"] == step:
            self._records.pop()
        if last or (self._most > 1 and step % self._stride == 0):
            self._records.append(self._figures(step, now, point, log_loss))
        if not last and len(self._records) > 2 * self._most:
            self._records, self._stride = self._records[::2], 2 * self._stride

    def run(self, end: Moment, steps: int, reason: str, converged: bool) -> Run:
        margins = self._rows.margins(self._form.map.predict(end.weights))
        return self._problem.run(
            end.weights * (math.exp(end.log_scale) / self.unit),
            margin=float(self._least(margins) * np.exp(self._form.degree * end.log_scale)),
            log_loss=self._log_loss(end, margins),
            steps=steps,
            stop_reason=reason,
            converged=converged,
            history=self._history(),
        )

    def _least(self, margins: Floats) -> float:
        if isinstance(self.loss, Squared):
            targets = self.loss.targets.reshape(len(self.loss.targets), -1)
            margins = np.vecdot(targets, margins.reshape(targets.shape))
        return float(margins.min())

    def _log_loss(self, now: Moment, margins: Floats) -> float:
        if now.log_scale == 0:
            return self.loss.log_total(margins)
        return float(-margins.min() * np.exp(self._form.degree * now.log_scale))

    def _figures(
        self, step: int, now: Moment, point: Point | None, log_loss: float
    ) -> dict[str, Any]:
        predictor = self._form.map.predict(now.weights) if point is None else point.predictor
        margins = self._rows.margins(predictor) if point is None else point.margins
        log_norm = np.log(length(now.weights) / self.unit)
        least = self._least(margins)
        log_ratio = np.log(abs(least)) - self._form.degree * log_norm
        figures = {
            "step": step,
            "log_time": self.log_time(now),
            "log_loss": log_loss,
            "log_norm": log_norm + now.log_scale,
            "normalized_margin": np.sign(least) * np.exp(log_ratio) if least else 0.0,
            "predictor": predictor / self._rows.scale,
        }
        if "weights" in self._kept or self._probes:
            figures["weights"] = now.weights / self.unit
        if "gradient" in self._kept:
            shares = self.loss.shares(margins)
            # These are exact where margins are huge.
            if point is not None and (exact := point.multipliers).any():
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
        assert predictors is not None
        if self._probes and weights is not None:
            measured = [self._probes.measure(one) for one in weights]
            columns |= {key: np.array([one[key] for one in measured]) for key in measured[0]}
        return history_of(self._form, columns, self._kept, predictors, gradients, weights)
