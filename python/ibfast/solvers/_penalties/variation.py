"""The penalty of two ReLU layers."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class VariationNorm:
    """Half the least sum of squared weights of two ReLU layers, of any width, for a function.

    It acts on networks, and not on a linear predictor. So a solver returns the `weights` of an
    ``MLP(2)``. Calling it on such weights gives ``sum(|a[j]| * |w[j]|)`` over their neurons, which
    is half their sum of squares once each neuron is balanced.

    The lower bound is proved over every pattern of the examples that carry weight. That is in reach
    while each class has at most 2,400 of those in 2 dimensions, 229 in 3, 47 in 4, 22 in 5, and 17
    in any more. A bias counts as a dimension, and in a fit a class is a sign of the multipliers.
    Beyond that, a solver returns the best network that it found, with no bound.

    Parameters
    ----------
    bias : bool
        As for `MLP`. The biases are penalised like the other weights.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> found = ib.max_margin(X, y, ib.VariationNorm())
    >>> round(found.value**2, 6), found.converged, found.weights[1].shape
    (8.0, True, (4,))
    """

    bias: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "bias", bool(checks.one_of("bias", self.bias, (False, True))))

    def __repr__(self) -> str:
        return "VariationNorm(bias=True)" if self.bias else "VariationNorm()"

    @property
    def _layout(self) -> str:
        return "bias" if self.bias else "plain"

    def __call__(self, weights: Sequence[ArrayLike]) -> float:
        layers = [checks.finite_array("weights", layer) for layer in weights]
        shapes = [layer.shape for layer in layers]
        if list(map(len, shapes)) != [2, 1] or shapes[0][1:] != shapes[1]:
            raise ValueError(f"weights has layers of shapes {shapes}; expected (D, h) and (h,)")
        return float(np.linalg.norm(layers[0], axis=0) @ np.abs(layers[1]))
