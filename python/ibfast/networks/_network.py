"""What every linear network can do."""

from __future__ import annotations

import abc
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.entries import examples_or_entries, scores, weighted_sum
from ibfast._util.checks import Floats, Shape, finite_array
from ibfast.networks._interface import Model, Weights
from ibfast.solvers import Penalty


class Network(Model):
    """Any homogeneous map from weights to a linear predictor.

    A subclass gives `degree`, `init`, `predictor` and `backward`. Multiplying all weights by c > 0
    must multiply the predictor by ``c ** degree``. Both that and `backward` are checked before
    training. For anything that is not linear in its input, such as a ReLU, subclass `Model`.

    Examples
    --------
    >>> class Squares(ib.Network):
    ...     degree = 2
    ...
    ...     def init(self, shape, *, scale=0.1, seed=0):
    ...         return [np.full(shape, scale), np.full(shape, scale)]
    ...
    ...     def predictor(self, weights):
    ...         return weights[0] ** 2 - weights[1] ** 2
    ...
    ...     def backward(self, weights, grad_beta):
    ...         return [2 * weights[0] * grad_beta, -2 * weights[1] * grad_beta]
    >>> ib.train(Squares(), [[1, 0], [0, 1]], [1, -1], steps=100).predict([[3, 1]])
    array([1])
    """

    @property
    @abc.abstractmethod
    def degree(self) -> float:  # type: ignore[override]
        """The degree of homogeneity. For the built-in networks it is the depth."""

    @abc.abstractmethod
    def init(self, shape: Shape | int, *, scale: float = 0.1, seed: int = 0) -> Weights:
        """Return starting weights for examples of this shape, first layer first.

        The built-in networks draw every weight from a normal distribution of deviation `scale`.
        With ``scale="he"`` that is ``sqrt(2 / fan-in)`` for each layer.
        """

    @abc.abstractmethod
    def predictor(self, weights: Sequence[ArrayLike]) -> Floats:
        """Return the beta for which the network's output is the inner product of x and beta."""

    @abc.abstractmethod
    def backward(self, weights: Sequence[ArrayLike], grad_beta: ArrayLike) -> Weights:
        """Return the gradient of ``sum(grad_beta * predictor(weights))`` for each layer."""

    def forward(self, weights: Sequence[ArrayLike], X: ArrayLike) -> Floats:
        """Return the network's output, of shape (N,) or (N, outputs), for each example in `X`."""
        beta, intercept = self._affine(weights)
        return scores(X, beta, self._outputs, flatten=self._flattens) + intercept

    def gradient(
        self, weights: Sequence[ArrayLike], X: ArrayLike, grad_outputs: ArrayLike
    ) -> Weights:
        """Return the gradient of ``sum(grad_outputs * forward(weights, X))`` for each layer."""
        beta, stacked = self._affine(weights)[0], self._stacked
        array = examples_or_entries(X, shape=beta.shape[len(stacked) :], flatten=self._flattens)
        slopes = finite_array("grad_outputs", grad_outputs)
        if slopes.shape != (expected := (len(array), *stacked)):
            raise ValueError(f"grad_outputs has shape {slopes.shape}; expected {expected}")
        return self._pull_back(weights, weighted_sum(array, slopes), slopes.sum(axis=0))

    def penalty(self, shape: Shape | int) -> Penalty | None:
        """Return the penalty that training minimises, on examples of this shape, if it is known."""
        return None

    def cost(self, beta: ArrayLike) -> float:
        """Return the least sum of squared weights whose predictor is `beta`."""
        raise NotImplementedError(f"{type(self).__name__} does not define cost")

    def factor(self, beta: ArrayLike) -> Weights:
        """Return weights whose predictor is `beta` and whose squares sum to its cost."""
        raise NotImplementedError(f"{type(self).__name__} does not define factor")

    def _affine(self, weights: Sequence[ArrayLike]) -> tuple[Floats, Floats | float]:
        """The predictor and the intercept."""
        return np.asarray(self.predictor(weights), np.float64), 0.0

    def _pull_back(
        self, weights: Sequence[ArrayLike], grad_beta: Floats, grad_intercept: Floats | float
    ) -> Weights:
        return self.backward(weights, grad_beta)

    def _fit_penalty(self, scale: float | None) -> Penalty | None:
        """What the squared loss minimises among the best fits, given any initial scale."""
        return None

    def _planes(self, beta: Floats) -> Floats:
        """The predictor as a stack of signals or images, one for each output and channel."""
        return planes_of(beta.reshape(self._outputs, *beta.shape[len(self._stacked) :]))

    @property
    def _outputs(self) -> int:
        return 1

    @property
    def _stacked(self) -> Shape:
        """The axis of outputs that users see. A single output has none."""
        return (self._outputs,) if self._outputs > 1 else ()

    # Whether a predictor with one axis also serves images, row after row.
    _flattens = True


def planes_of(stack: Floats) -> Floats:
    """In examples that have three axes, the shortest is taken to hold the channels."""
    if stack.ndim < 4:
        return stack
    moved = np.moveaxis(stack, 1 + int(np.argmin(stack.shape[1:])), 1)
    return moved.reshape(-1, *moved.shape[2:])
