"""Losses that are not a sum of falling functions of one margin each."""

import abc
import math

import numpy as np

from ibfast._problem.dense import gram_root
from ibfast._problem.labels import Targets
from ibfast._problem.losses import LOGISTIC, MarginLoss, loss_named, root_factor
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats

LOSSES = ("exponential", "logistic", "squared")
_EXACT = 1e-290  # the squared loss of an exact fit, as in the native loop
_BLOCK = 4096  # rows factored at a time, so that Ctrl-C is heard between them
_STIFF = 0.01  # rows whose feedback on their own margins sums to less stay out of the Hessian


class Coupled(abc.ABC):
    tailed: bool  # whether it tends to the exponential loss as the margins grow
    quadratic: bool

    @abc.abstractmethod
    def log_total(self, margins: Floats) -> float: ...

    @abc.abstractmethod
    def slopes(self, margins: Floats) -> Floats:
        """Minus the derivatives."""

    @abc.abstractmethod
    def root(self, predictor: Floats, rows: Rows, gain: float) -> Floats:
        """The Hessian in the predictor is A.T @ A, but for what is far below 1 / gain."""

    @abc.abstractmethod
    def gradient(self, predictor: Floats, rows: Rows) -> tuple[Floats, Floats | None]:
        """Minus the gradient is ``rest + residuals @ A``. Returns those two; None stands for 0."""

    def shares(self, margins: Floats) -> Floats:
        """Minus the derivatives of the log loss."""
        return self.slopes(margins) / math.exp(self.log_total(margins))


class Squared(Coupled):
    """Its rows are not signed, so their margins are the outputs."""

    tailed, quadratic = False, True

    def __init__(self, targets: Floats) -> None:
        self.targets = targets
        self._reduced: tuple[Floats, Floats] | None = None

    def log_total(self, margins: Floats) -> float:
        return float(np.log(max(np.square(self.slopes(margins)).sum() / 2, _EXACT)))

    def slopes(self, margins: Floats) -> Floats:
        return self.targets.ravel() - margins

    def root(self, predictor: Floats, rows: Rows, gain: float) -> Floats:
        return self._reduce(rows)[0]

    def gradient(self, predictor: Floats, rows: Rows) -> tuple[Floats, Floats | None]:
        root, targets = self._reduce(rows)
        return np.zeros_like(predictor), targets - root @ predictor

    def _reduce(self, rows: Rows) -> tuple[Floats, Floats]:
        """No more rows than columns, and their targets, with the same loss up to a constant.

        What no predictor can fit is gone from these, so its rounding errors are too.
        """
        if self._reduced is None:
            examples, targets = rows.examples, self.targets.reshape(len(self.targets), -1)
            count, size = examples.shape
            if count > size:
                # With the largest rows first, Householder's method is accurate for every row.
                order = np.argsort(-rows.norms[:: targets.shape[1]])
                both = np.empty((0, size + targets.shape[1]))
                for block in np.array_split(order, -(-count // _BLOCK)):
                    more = np.hstack([examples[block], targets[block]])
                    both = np.asarray(np.linalg.qr(np.vstack([both, more]), mode="r"))
                examples, targets = both[:size, :size], both[:size, size:]
            root = np.asarray(np.kron(np.eye(targets.shape[1]), examples), np.float64)
            self._reduced = root, targets.T.ravel()
        return self._reduced


class Softmax(Coupled):
    """An example's loss is the logistic loss of the soft minimum of its class's leads."""

    tailed, quadratic = True, False

    def __init__(self, classes: int) -> None:
        self._rivals = classes - 1

    def log_total(self, margins: Floats) -> float:
        return LOGISTIC.log_total(self._soft(margins))

    def slopes(self, margins: Floats) -> Floats:
        return np.exp(self._log_slopes(margins))

    def shares(self, margins: Floats) -> Floats:
        return np.exp(self._log_slopes(margins) - self.log_total(margins))

    def root(self, predictor: Floats, rows: Rows, gain: float) -> Floats:
        # An example's Hessian is diag(p) - outer(p, p). Its root is (I - outer(u, u)) diag(roots).
        probabilities = self.slopes(rows.margins(predictor))
        chosen = np.flatnonzero(probabilities * rows.norms**2 * gain * len(rows) > _STIFF)
        if rows.many(len(chosen)):
            return gram_root(rows.gram(probabilities, "logistic")).T
        chosen = chosen if len(chosen) else np.array([probabilities.argmax()])
        _, starts, groups = np.unique(
            chosen // self._rivals, return_index=True, return_inverse=True
        )
        roots = np.sqrt(probabilities[chosen])
        factors = root_factor(np.add.reduceat(probabilities[chosen], starts))
        u, scaled = (roots * factors[groups])[:, None], roots[:, None] * rows[chosen]
        return np.asarray(scaled - u * np.add.reduceat(u * scaled, starts)[groups])

    def gradient(self, predictor: Floats, rows: Rows) -> tuple[Floats, Floats | None]:
        return rows.combine(self.slopes(rows.margins(predictor))), None

    def _soft(self, margins: Floats) -> Floats:
        return -np.asarray(np.logaddexp.reduce(-margins.reshape(-1, self._rivals), axis=1))

    def _log_slopes(self, margins: Floats) -> Floats:
        return -margins - np.logaddexp(0, -self._soft(margins)).repeat(self._rivals)


def loss_of(name: str, targets: Targets) -> MarginLoss | Coupled:
    if targets.values is not None:
        return Squared(targets.values)
    if targets.outputs > 1 and name == "logistic":
        return Softmax(targets.outputs)
    return loss_named(name)
