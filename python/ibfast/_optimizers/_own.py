"""A user's own optimiser, which the native loop calls back."""

from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._optimizers._optimizer import Optimizer, State
from ibfast._optimizers._rule import Recipe, Rule
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.networks import Form, Weights


def own_rule(optimizer: Optimizer) -> Rule:
    name, size = type(optimizer).__name__, optimizer.batch_size
    checks.one_of(f"{name}.normalized", optimizer.normalized, (False, True))
    size = None if size is None else checks.integer("batch_size", size, least=1)
    settings = {"name": name, "normalized": bool(optimizer.normalized), "batch_size": size}
    return Rule(optimizer, Recipe("own", settings, f"state of {name}"), name, batch_size=size)


class OwnSteps:
    """It holds the state of one run. `memory` is what an earlier run left, or None."""

    def __init__(self, optimizer: Optimizer, form: Form, weights: Floats, memory: Any) -> None:
        self._optimizer, self._form, self._name = optimizer, form, type(optimizer).__name__
        if memory is None:
            memory = optimizer.start(form.unpack(weights.copy()))
        self._state, self._first = _arrays(f"{self._name}.start()", memory), True

    def native(self) -> "core.Optimizer":
        form, name = self._form, f"the list of weights from {self._name}.update()"
        normalized = bool(self._optimizer.normalized)
        return core.callback_optimizer(
            form.shapes, normalized, self._update, lambda layers: form.receive(name, layers)
        )

    def memory(self) -> State:
        """A copy of what it now remembers."""
        return _arrays(f"{self._name}.update()", self._state)

    def _update(self, weights: Weights, gradient: Weights, step: int) -> Weights:
        result = self._optimizer.update(weights, gradient, self._state, step)
        if self._first:  # a state that cannot be saved is named now, and not after the last step
            pair = isinstance(result, tuple | list) and len(result) == 2
            if not (pair and isinstance(result[0], tuple | list)):
                raise TypeError(
                    f"{self._name}.update() returned {result!r:.60}; expected (weights, state), "
                    "each a list of arrays"
                )
            _arrays(f"{self._name}.update()", result[1])
            self._first = False
        weights, self._state = result
        return weights


def _arrays(source: str, state: object) -> State:
    problem = f"the state from {source} is {state!r:.60}; expected a list of arrays"
    if not isinstance(state, list | tuple):
        raise TypeError(problem)
    try:
        arrays = [np.array(item) for item in state]
    except ValueError:
        raise TypeError(problem) from None
    if any(array.dtype.kind not in "biufc" for array in arrays):
        raise TypeError(problem)
    return arrays
