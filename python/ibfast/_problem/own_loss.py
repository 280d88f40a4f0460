"""A user's own loss."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem import differences
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape


class Loss(abc.ABC):
    """A loss of each example's outputs. A subclass gives `value` and `gradient`.

    `outputs` is (N,) or (N, K), for any selection of the examples. Training follows the logarithm
    of the sum, so that must not be negative; below 1e-290 it counts as 1e-290. Before training, the
    gradient is checked against finite differences.

    Attributes
    ----------
    classifies : bool
        If True, `y` is (N,) and holds +1 and -1 for one output, or class numbers for several. If
        False, it holds real targets in the shape of `outputs`.

    Examples
    --------
    >>> class Huber(ib.Loss):
    ...     classifies = False
    ...
    ...     def value(self, outputs, y):
    ...         size = np.abs(outputs - y)
    ...         return np.where(size < 1, size**2 / 2, size - 0.5)
    ...
    ...     def gradient(self, outputs, y):
    ...         return np.clip(outputs - y, -1, 1)
    >>> ib.train(ib.Diagonal(1), [[1], [1], [1]], [0, 0, 100], loss=Huber()).predictor.round(3)
    array([0.5])
    """

    classifies: bool = True

    @abc.abstractmethod
    def value(self, outputs: Any, y: Any) -> Floats:
        """Return the loss of each example, of shape (N,)."""

    @abc.abstractmethod
    def gradient(self, outputs: Any, y: Any) -> Floats:
        """Return the derivatives of those values, in the shape of `outputs`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Adapter:
    """The loss on arrays with a column for each output or target, as the native loop has them."""

    def __init__(self, loss: Loss) -> None:
        self._loss, self._name = loss, type(loss).__name__

    def value(self, outputs: Floats, y: Floats) -> Floats:
        found = self._loss.value(*self._arguments(outputs, y))
        return self._checked("value", found, (len(y),), "one value for each example")

    def gradient(self, outputs: Floats, y: Floats) -> Floats:
        shown, targets = self._arguments(outputs, y)
        found = self._loss.gradient(shown, targets)
        return self._checked("gradient", found, shown.shape, "as the outputs have")

    def verify(self, outputs: Floats, y: Floats) -> None:
        """Check the gradient near these outputs, and further out."""
        random = np.random.default_rng(0)
        with np.errstate(all="ignore"):
            self._require_finite(outputs, y)
            self._compare(outputs * random.uniform(0.99, 1, outputs.shape), y, np.abs(outputs))
            # Outputs that are all positive may be so on purpose, as probabilities are.
            for spread in () if (outputs > 0).all() else (0.5, 3, 3):
                centre = 0 if self._loss.classifies else y
                self._compare(
                    random.normal(centre, spread, outputs.shape), y, np.ones_like(outputs)
                )

    def _require_finite(self, outputs: Floats, y: Floats) -> None:
        for method in (self.value, self.gradient):
            if (
                np.isfinite(outputs).all()
                and not np.isfinite(method(outputs.copy(), y.copy())).all()
            ):
                raise ValueError(
                    f"{self._name}.{method.__name__}() gives NaN or infinity at the starting "
                    f"weights, for outputs from {outputs.min():.4g} to {outputs.max():.4g}"
                )

    def _compare(self, outputs: Floats, y: Floats, scales: Floats) -> None:
        move = scales * np.random.default_rng(1).standard_normal(outputs.shape)
        gradient = self.gradient(outputs.copy(), y.copy()).reshape(outputs.shape)
        claimed = np.vecdot(gradient, move)
        measured = differences.disagreement(
            lambda step: self.value(outputs + step * move, y.copy()),
            claimed,
            typical=np.linalg.norm(gradient * move, axis=1),
            size=1 + np.abs(self.value(outputs.copy(), y.copy())) + np.abs(outputs).max(axis=1),
        )
        # Far out a plain formula may overflow, which is no mistake.
        if len(wrong := np.flatnonzero(np.isfinite(measured + claimed))):
            shown, targets = (part[wrong[0]] for part in self._arguments(outputs, y))
            reach = np.linalg.norm(move[wrong[0]])
            raise ValueError(
                f"{self._name}.gradient() disagrees with a finite difference of value(): at "
                f"outputs {shown.round(4)} and y {targets.round(4)}, along a random direction, "
                f"it gives a slope of {claimed[wrong[0]] / reach:.6g} and the values give "
                f"{measured[wrong[0]] / reach:.6g}"
            )

    def _arguments(self, outputs: Floats, y: Floats) -> tuple[Floats, NDArray[Any]]:
        if outputs.shape[1] == 1:
            return outputs[:, 0], y[:, 0]
        return outputs, y[:, 0].astype(np.intp) if self._loss.classifies else y

    def _checked(self, method: str, found: object, shape: Shape, reason: str) -> Floats:
        array = checks.real_array(name := f"{self._name}.{method}()", found)
        if array.shape != shape:
            raise ValueError(f"{name} has shape {array.shape}; expected {shape}, {reason}")
        return np.ascontiguousarray(array, np.float64)
