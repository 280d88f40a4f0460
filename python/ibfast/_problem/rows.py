"""The data as solvers and the flow see it: one row for each margin or residual."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._problem.risk import Risk
from ibfast._util.checks import Floats, require_memory

_MANY = 1 << 19  # entries of rows, which no longer stay in the cache


class Rows:
    """Examples times their signs, in some basis, divided by `scale` to be of moderate size.

    It takes over `padded`, as `Basis.signed_rows` returns it. The scale is a power of two.
    """

    _labels: Indices | None = None

    def __init__(self, padded: Floats, size: int, threads: int) -> None:
        self._padded, self._threads = padded, threads
        self.size, self.examples = size, padded[:, :size]
        self.scale = 1.0
        with np.errstate(over="ignore"):
            self.norms = Rows._norms(self)
        if not 2**-6 < self.norms.max() < 2**6:
            self.scale = math.ldexp(0.5, math.frexp(max(padded.max(), -padded.min()))[1])
            padded /= self.scale
            self.norms = Rows._norms(self)

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, chosen: Indices) -> Floats:
        return self.examples[chosen]

    def margins(self, predictor: Floats) -> Floats:
        return core.margins(self._padded, predictor, self._threads)

    def combine(self, weights: Floats) -> Floats:
        """The weighted sum of the rows. Those of weight zero cost nothing."""
        return core.combine(self._padded, weights)[: self.size]

    def gram(self, weights: Floats, loss: str = "exponential") -> Floats:
        """The Hessian of a loss with these slopes. By default, ``Z.T @ diag(weights) @ Z``."""
        count, width = self.examples.shape
        targets = Targets(self.size // width, np.ones(count), labels=self._labels)
        return Risk(loss, targets).hessian(self.examples, weights)

    def many(self, count: int) -> bool:
        """Whether `gram` is far quicker than forming this many rows, as it is for many leads."""
        return self._labels is not None and count > 2 * self.size and count * self.size > _MANY

    def mapped(self, function: Callable[[Floats], Floats]) -> Self:
        """A copy whose examples have gone through `function`, at the same `scale`."""
        other, examples = copy.copy(self), function(self.examples)
        width = examples.shape[1]
        other._padded = Basis((width,)).signed_rows(examples, np.ones(len(examples)))
        other.examples = other._padded[:, :width]
        other.size = self.size // self.examples.shape[1] * width
        other.norms = other._norms()
        return other

    def spread(self, values: Floats) -> Floats:
        """One value per example, for each of its rows."""
        return values

    def _norms(self) -> Floats:
        return np.asarray(np.sqrt(np.vecdot(self._padded, self._padded)))

    def by_example(self, values: Floats) -> Floats:
        """One value per row, as the user sees them: (N,), or (N, outputs)."""
        return values

    def by_row(self, values: Floats) -> Floats:
        return values


class OutputRows(Rows):
    """For a predictor with several outputs. The rows are formed only on demand.

    Each example has a row for each output or, given its class, for that class's lead over each of
    the others.
    """

    def __init__(
        self, padded: Floats, size: int, threads: int, outputs: int, labels: Indices | None
    ) -> None:
        super().__init__(padded, size // outputs, threads)
        self.size, self._labels = size, labels
        self._used = np.ones((len(padded), outputs), bool)
        if labels is not None:
            self._used[np.arange(len(labels)), labels] = False
        self._example, self._output = np.nonzero(self._used)
        self.norms = self._norms()

    def __getitem__(self, chosen: Indices) -> Floats:
        require_memory("the examples that carry weight", 4 * len(chosen) * self.size)
        units, examples = np.eye(self._used.shape[1]), self._example[chosen]
        signs = units[self._output[chosen]]
        if self._labels is not None:
            signs = units[self._labels[examples]] - signs
        return (signs[:, :, None] * self.examples[examples, None]).reshape(-1, self.size)

    def margins(self, predictor: Floats) -> Floats:
        scores = self.examples @ predictor.reshape(self._used.shape[1], -1).T
        if self._labels is not None:
            scores = scores[~self._used][:, None] - scores
        return scores[self._used]

    def combine(self, weights: Floats) -> Floats:
        table = self.by_example(weights)
        if self._labels is not None:
            table[~self._used] = -table.sum(axis=1)
            table = -table
        heavy = table.any(axis=1)
        return (table[heavy].T @ self.examples[heavy]).ravel()

    def by_example(self, values: Floats) -> Floats:
        table = np.zeros(self._used.shape)
        table[self._used] = values
        return table

    def by_row(self, values: Floats) -> Floats:
        return values[self._used]

    def spread(self, values: Floats) -> Floats:
        return values[self._example]

    def _norms(self) -> Floats:
        return self.spread(super()._norms()) * (1 if self._labels is None else math.sqrt(2))


def rows_of(padded: Floats, basis: Basis, targets: Targets, threads: int) -> Rows:
    if targets.outputs == 1:
        return Rows(padded, basis.size, threads)
    return OutputRows(padded, basis.size, threads, targets.outputs, targets.labels)


def encoded(examples: NDArray[Any], basis: Basis, targets: Targets, threads: int) -> Rows:
    return rows_of(basis.signed_rows(examples, targets.signs), basis, targets, threads)


class ChosenRows(Rows):
    """Some of the rows of others, each times a factor. A row may be chosen more than once."""

    def __init__(self, whole: Rows, chosen: Indices, factors: Floats | None = None) -> None:
        self.whole, self._chosen = whole, chosen
        self._factors = np.ones(len(chosen)) if factors is None else factors
        self.size, self.scale, self.examples = whole.size, whole.scale, whole.examples
        self.norms = whole.norms[chosen] * np.abs(self._factors)

    def __getitem__(self, chosen: Indices) -> Floats:
        return self.whole[self._chosen[chosen]] * self._factors[chosen, None]

    def margins(self, predictor: Floats) -> Floats:
        return self.whole.margins(predictor)[self._chosen] * self._factors

    def combine(self, weights: Floats) -> Floats:
        return self.whole.combine(self.on_whole(weights))

    def on_whole(self, weights: Floats) -> Floats:
        """The weights under which all the rows have the same sum."""
        sums = np.bincount(self._chosen, weights * self._factors, len(self.whole))
        return sums.astype(np.float64, copy=False)
