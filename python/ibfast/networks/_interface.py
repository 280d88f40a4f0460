"""What every model can do."""

from __future__ import annotations

import abc
from typing import Any

from ibfast._util.checks import Floats, Shape

Weights = list[Floats]


class Model(abc.ABC):
    """Any differentiable model. `Network` is the linear kind.

    A subclass gives `init`, `forward` and `gradient`. They get float64 arrays, and `X` may be any
    selection of the examples. Before training, the gradient is checked against finite differences,
    and any `degree` against the outputs.

    Attributes
    ----------
    degree : float or None
        If multiplying all weights by c > 0 multiplies the outputs by ``c ** degree``. The
        normalised margin and `weight_stationarity` need it.

    Examples
    --------
    >>> class Relu(ib.Model):
    ...     degree = 2
    ...
    ...     def init(self, shape, *, scale=0.1, seed=0):
    ...         random = np.random.default_rng(seed)
    ...         return [random.normal(0, scale, (*shape, 16)), random.normal(0, scale, 16)]
    ...
    ...     def forward(self, weights, X):
    ...         return np.maximum(X @ weights[0], 0) @ weights[1]
    ...
    ...     def gradient(self, weights, X, grad_outputs):
    ...         hidden = np.maximum(X @ weights[0], 0)
    ...         back = np.outer(grad_outputs, weights[1]) * (hidden > 0)
    ...         return [X.T @ back, grad_outputs @ hidden]
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> ib.train(Relu(), X, y, steps=200).score(X, y)
    1.0
    """

    degree: float | None = None

    @abc.abstractmethod
    def init(self, shape: Shape, *, scale: float = 0.1, seed: int = 0) -> Weights:
        """Return starting weights for examples of this shape: a list with one array per layer."""

    @abc.abstractmethod
    def forward(self, weights: Any, X: Any) -> Floats:
        """Return the outputs, of shape (N,) or (N, outputs), for the examples in `X`."""

    @abc.abstractmethod
    def gradient(self, weights: Any, X: Any, grad_outputs: Any) -> Weights:
        """Return the gradient of ``sum(grad_outputs * forward(weights, X))`` for each layer."""

    def _explain_gradient(self, layer: int) -> str:
        """What to add to the message that this layer's gradient is wrong."""
        return ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _random_fan_ins(self, shape: Shape) -> list[int]:
        """Those of each array, if `init` is `random_layers`, and else none."""
        return []

    def _own_form(self, examples: Any, checked: bool) -> Any:
        """The native form of a model that is built on another."""
        return None

    def _as_matrices(self, shapes: list[Shape]) -> list[Shape]:
        """The arrays as a spectral rule sees them: it takes the first axis for the rows."""
        return shapes
