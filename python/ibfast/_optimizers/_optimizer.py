"""What every optimiser can do."""

from __future__ import annotations

import abc
from typing import Any

from numpy.typing import NDArray

from ibfast.networks import Weights

State = list[NDArray[Any]]


class Optimizer(abc.ABC):
    """An update rule. A subclass gives `update`, and `start` if it has a memory.

    Keep all memory in the state: a run saves that, and hands it back to an optimiser of the same
    class when it is continued.

    Attributes
    ----------
    normalized : bool
        If True, `update` gets the gradient divided by the loss, which never underflows.
    batch_size : int or None
        As for `GD`.

    Examples
    --------
    >>> class Adagrad(ib.Optimizer):
    ...     def start(self, weights):
    ...         return [np.zeros_like(layer) for layer in weights]
    ...
    ...     def update(self, weights, gradient, state, step):
    ...         state = [s + g**2 for s, g in zip(state, gradient)]
    ...         moves = [0.1 * g / (np.sqrt(s) + 1e-10) for s, g in zip(state, gradient)]
    ...         return [w - move for w, move in zip(weights, moves)], state
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> ib.train(ib.Diagonal(2), X, y, optimizer=Adagrad(), steps=100).score(X, y)
    1.0
    """

    normalized: bool = False
    batch_size: int | None = None

    def start(self, weights: Weights) -> State:
        """Return the state before the first step: a list of arrays, by default empty."""
        return []

    @abc.abstractmethod
    def update(
        self, weights: Weights, gradient: Weights, state: State, step: int
    ) -> tuple[Weights, State]:
        """Return the next weights and state. Training lets the arguments be changed in place.

        `weights` and `gradient`, of the summed loss, have one array per layer. `step` counts
        from 0.
        """
