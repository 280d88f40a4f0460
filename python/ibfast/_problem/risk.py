"""A weighted sum of losses over the examples, with its Hessian and its convex conjugate."""

import copy
import math
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ibfast._problem.labels import Targets
from ibfast._problem.losses import EXPONENTIAL, LOGISTIC, log_sum_exp
from ibfast._util.checks import Floats

_TAIL = 40  # beyond this margin the logistic loss is exponential, to rounding


class Risk:
    """A function of the margins of `Rows` or, under the squared loss, of their outputs.

    Its slopes are minus its derivatives. With several classes the logistic loss is the softmax's.
    """

    def __init__(self, loss: str, targets: Targets, weights: Floats | None = None) -> None:
        self.loss, self.targets, self.weights, self.fits = loss, targets, weights, loss == "squared"
        self.tail = LOGISTIC if loss == "logistic" else EXPONENTIAL  # the loss of one margin
        self._weights = (np.ones(len(targets.signs)) if weights is None else weights)[:, None]
        self._log_weights = np.log(self._weights)
        self.size = len(targets.signs) * (targets.outputs - (targets.labels is not None))
        self._infinite: Floats | float = 0.0

    def without(self, rows: NDArray[np.bool_]) -> Self:
        """The limit as these rows' margins grow without end."""
        other = copy.copy(self)
        other._infinite = self._table(np.where(rows, math.inf, 0))
        return other

    def total(self, margins: Floats) -> float:
        table = self._table(margins) + self._infinite
        if self.fits:
            terms = np.square(table - self.targets.as_values()) / 2
        else:
            terms = np.exp(-table) if self.tail is EXPONENTIAL else _softplus(_rivals(table))
        return float((self._weights * terms).sum())

    def slopes(self, margins: Floats) -> Floats:
        if self.fits:
            return (self._weights * (self.targets.as_values() - self._table(margins))).ravel()
        return np.exp(self.log_slopes(margins))

    def log_total(self, margins: Floats) -> float:
        """For classes, at margins of any size."""
        rivals = _rivals(self._table(margins) + self._infinite)
        if self.tail is LOGISTIC:
            near = np.maximum(rivals, -_TAIL)
            rivals = np.log(_softplus(near)) + (rivals - near)
        return log_sum_exp(rivals + self._log_weights)

    def log_slopes(self, margins: Floats) -> Floats:
        table = self._log_weights - self._table(margins) - self._infinite
        return (table if self.tail is EXPONENTIAL else table + self.log_chances(margins)).ravel()

    def log_chances(self, margins: Floats) -> Floats:
        """Of each example's own class under the logistic loss, as a column."""
        return -_softplus(_rivals(self._table(margins) + self._infinite))

    def curvature(self, slopes: Floats, change: Floats, gain: float = 1.0) -> Floats:
        """The Hessian times a change of the margins. Both it and the slopes are times `gain`."""
        if self.fits:
            return (gain * self._weights * self._table(change)).ravel()
        product = self._table(slopes * change)
        if self.tail is LOGISTIC:
            chances = self._table(slopes) / (gain * self._weights)
            product = product - chances * product.sum(axis=1, keepdims=True)
        return product.ravel()

    def hessian(self, examples: Floats, slopes: Floats, gain: float = 1.0) -> Floats:
        """In the predictor, for the `examples` of `Rows`."""
        count, outputs, labels = len(examples), self.targets.outputs, self.targets.labels
        if outputs == 1 or labels is None:
            bends = self._table(self.curvature(slopes, np.ones(len(slopes)), gain))[:, :1]
            root = examples * np.sqrt(np.maximum(bends, 0))
            gram: Floats = root.T @ root
            return gram if outputs == 1 else np.asarray(np.kron(np.eye(outputs), gram), float)
        own, table = np.eye(outputs, dtype=bool)[labels], np.zeros((count, outputs))
        table[~own] = slopes
        blocks = np.zeros((outputs, examples.shape[1], outputs, examples.shape[1]))
        for k, other in zip(*np.triu_indices(outputs, 1), strict=True):
            # The Hessian in an example's scores is a sum of squared differences of two of them.
            pair = table[:, k] * own[:, other] + table[:, other] * own[:, k]
            if self.tail is LOGISTIC:
                wrong = table.sum(axis=1) * (own[:, k] | own[:, other])
                pair += (table[:, k] * table[:, other] - pair * wrong) / gain / self._weights[:, 0]
            used = np.flatnonzero(pair > 0)
            root = examples[used] * np.sqrt(pair[used, None])
            gram = root.T @ root
            blocks[k, :, other] = blocks[other, :, k] = -gram
            blocks[k, :, k] += gram
            blocks[other, :, other] += gram
        return blocks.reshape(outputs * examples.shape[1], -1)

    def feasible(self, slopes: Floats) -> Floats:
        """Nearby values that the slopes can have."""
        if self.fits:
            return slopes
        table = self._table(np.maximum(slopes, 0))
        if self.tail is LOGISTIC:
            table = table / np.maximum(table.sum(axis=1, keepdims=True) / self._weights, 1)
        return table.ravel()

    def least(self, slopes: Floats) -> float:
        """The infimum over all margins of the total plus ``slopes @ margins``, if `feasible`."""
        each = self._table(slopes) / self._weights
        if self.fits:
            terms = each * (self.targets.as_values() - each / 2)
        elif self.tail is EXPONENTIAL:
            terms = special.entr(each) + each
        else:
            wrong = np.minimum(each.sum(axis=1, keepdims=True), 1)
            terms = special.entr(each) - special.xlog1py(1 - wrong, -wrong) / each.shape[1]
        return float((self._weights * terms).sum())

    def _table(self, values: Floats) -> Floats:
        return values.reshape(len(self._weights), -1)


def _rivals(margins: Floats) -> Floats:
    """Minus the soft minimum of each example's margins, as a column."""
    if margins.shape[1] == 1:
        return -margins
    return np.asarray(np.logaddexp.reduce(-margins, axis=1, keepdims=True))


def _softplus(values: Floats) -> Floats:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))  # quicker than logaddexp
