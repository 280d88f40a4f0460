"""Losses that are not a sum of falling functions of one margin each."""

import abc
import math

import numpy as np

from ibfast._problem.dense import Compressed
from ibfast._problem.labels import Targets
from ibfast._problem.losses import LOGISTIC, Loss, loss_named
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats

LOSSES = ("exponential", "logistic", "squared")
_EXACT = 1e-290  # the squared loss of an exact fit, as in the native loop
_STIFF = 0.01  # rows whose feedback on their own margins sums to less stay out of the Hessian


class Coupled(abc.ABC):
    tailed: bool  # whether it tends to the exponential loss as the margins grow

    @abc.abstractmethod
    def log_total(self, margins: Floats) -> float: ...

    @abc.abstractmethod
    def slopes(self, margins: Floats) -> Floats:
        """Minus the derivatives."""

    @abc.abstractmethod
    def root(self, margins: Floats, rows: Rows, gain: float) -> Floats:
        """The Hessian in the predictor is R.T @ R, but for what is far below 1 / gain."""

    def shares(self, margins: Floats) -> Floats:
        """Minus the derivatives of the log loss."""
        return self.slopes(margins) / math.exp(self.log_total(margins))


class Squared(Coupled):
    """Its rows are not signed, so their margins are the outputs."""

    tailed = False

    def __init__(self, targets: Floats) -> None:
        self.targets = targets
        self._root: Floats | None = None

    def log_total(self, margins: Floats) -> float:
        return float(np.log(max(np.square(self.slopes(margins)).sum() / 2, _EXACT)))

    def slopes(self, margins: Floats) -> Floats:
        return self.targets.ravel() - margins

    def root(self, margins: Floats, rows: Rows, gain: float) -> Floats:
        if self._root is None:
            each = Compressed(rows.examples).rows
            self._root = np.asarray(np.kron(np.eye(self.targets[0].size), each), np.float64)
        return self._root


class Softmax(Coupled):
    """An example's loss is the logistic loss of the soft minimum of its class's leads."""

    tailed = True

    def __init__(self, classes: int) -> None:
        self._rivals = classes - 1

    def log_total(self, margins: Floats) -> float:
        return LOGISTIC.log_total(self._soft(margins))

    def slopes(self, margins: Floats) -> Floats:
        return np.exp(self._log_slopes(margins))

    def shares(self, margins: Floats) -> Floats:
        return np.exp(self._log_slopes(margins) - self.log_total(margins))

    def root(self, margins: Floats, rows: Rows, gain: float) -> Floats:
        # An example's Hessian is diag(p) - outer(p, p). Its root is (I - outer(u, u)) diag(roots).
        probabilities = self.slopes(margins)
        chosen = np.flatnonzero(probabilities * rows.norms**2 * gain * len(rows) > _STIFF)
        chosen = chosen if len(chosen) else np.array([probabilities.argmax()])
        _, starts, groups = np.unique(
            chosen // self._rivals, return_index=True, return_inverse=True
        )
        roots = np.sqrt(probabilities[chosen])
        rest = np.maximum(1 - np.add.reduceat(probabilities[chosen], starts), 0)
        u, scaled = (
            (roots / np.sqrt(1 + np.sqrt(rest))[groups])[:, None],
            roots[:, None] * rows[chosen],
        )
        return Compressed(scaled - u * np.add.reduceat(u * scaled, starts)[groups]).rows

    def _soft(self, margins: Floats) -> Floats:
        return -np.asarray(np.logaddexp.reduce(-margins.reshape(-1, self._rivals), axis=1))

    def _log_slopes(self, margins: Floats) -> Floats:
        return -margins - np.logaddexp(0, -self._soft(margins)).repeat(self._rivals)


def loss_of(name: str, targets: Targets) -> Loss | Coupled:
    if targets.values is not None:
        return Squared(targets.values)
    if targets.outputs > 1 and name == "logistic":
        return Softmax(targets.outputs)
    return loss_named(name)
