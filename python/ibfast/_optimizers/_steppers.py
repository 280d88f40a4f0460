"""An optimiser at work in one call of `train`."""

import abc
from collections.abc import Hashable
from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._optimizer import Optimizer, State
from ibfast._optimizers._recipe import Recipe
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast._util.schedules import Schedule
from ibfast.networks import ConvNet, Convolutional, Form, Model, Weights

_MEMORY_COPIES = {None: 0, "step size": 0, "moments": 2}  # any other memory is a velocity


class Stepper(abc.ABC):
    recipe: Recipe
    title: str  # for figures
    batch_size: int | None
    step_size: Schedule | None = 1.0  # None if the rule chooses its steps from the loss
    in_any_basis, in_changing_basis, entrywise = False, False, True  # as in `BuiltIn`
    rule: Hashable = None  # if it is native, all that it is but its step size
    memory_copies = 2  # about how many copies of the weights its memory holds

    @abc.abstractmethod
    def begin(self, net: Model, form: Form, weights: Floats, memory: Any) -> "core.Optimizer":
        """The native rule, with the memory that an earlier run left, or None."""

    @abc.abstractmethod
    def memory(self) -> Any:
        """A copy of what it now remembers."""


def stepper_of(optimizer: object) -> Stepper:
    example = "one such as ib.GD(0.1), or an instance of ib.Optimizer"
    rule = checks.instance("optimizer", optimizer, Optimizer, example)  # type: ignore[type-abstract]
    if isinstance(rule, BuiltIn) and type(rule).update is BuiltIn.update:
        return _Native(rule)
    return _Own(rule)


class _Native(Stepper):
    def __init__(self, rule: BuiltIn) -> None:
        self._rule, self.recipe, self.title = rule, rule._recipe, rule._title
        self.batch_size, self.step_size = rule.batch_size, rule.step_size
        self.in_any_basis, self.entrywise = rule._in_any_basis, rule._entrywise
        self.in_changing_basis = rule._in_changing_basis
        name, settings, memory = rule._native
        self.memory_copies = _MEMORY_COPIES.get(memory, 1)
        self.rule = name, rule.batch_size, *settings.values()

    def begin(self, net: Model, form: Form, weights: Floats, memory: Any) -> "core.Optimizer":
        self._native = self._rule._begin(_with_channels(net, form.shapes), memory)
        return self._native

    def memory(self) -> Floats:
        return self._native.memory


def _with_channels(net: Model, shapes: list[Shape]) -> list[Shape]:
    """The shapes with the axis of channels that a network of one channel leaves out.

    Spectral rules take a layer's first axis for the rows of its matrix.
    """
    if not isinstance(net, Convolutional | ConvNet) or (net.channels, net.channel_axis) != (
        1,
        None,
    ):
        return shapes
    depth = net.depth if isinstance(net, Convolutional) else 2
    if depth == 1:  # it has no filter, and its layer is the predictor
        return shapes
    return [(1, *shape) for shape in shapes[:depth]] + shapes[depth:]


class _Own(Stepper):
    def __init__(self, rule: Optimizer) -> None:
        self._rule, self.title = rule, type(rule).__name__
        checks.one_of(f"{self.title}.normalized", rule.normalized, (False, True))
        size = rule.batch_size
        self.batch_size = None if size is None else checks.integer("batch_size", size, least=1)
        settings = {
            "name": self.title,
            "normalized": bool(rule.normalized),
            "batch_size": self.batch_size,
        }
        self.recipe = Recipe("own", settings, f"state of {self.title}")

    def begin(self, net: Model, form: Form, weights: Floats, memory: Any) -> "core.Optimizer":
        if memory is None:
            memory = self._rule.start(form.unpack(weights.copy()))
        self._state, self._first = _arrays(f"{self.title}.start()", memory), True
        name = f"the list of weights from {self.title}.update()"
        return core.callback_optimizer(
            form.shapes,
            bool(self._rule.normalized),
            self._update,
            lambda layers: form.receive(name, layers),
        )

    def memory(self) -> State:
        return _arrays(f"{self.title}.update()", self._state)

    def _update(self, weights: Weights, gradient: Weights, step: int) -> Weights:
        result = self._rule.update(weights, gradient, self._state, step)
        if self._first:  # a state that cannot be saved is named now, and not after the last step
            pair = isinstance(result, tuple | list) and len(result) == 2
            if not (pair and isinstance(result[0], tuple | list)):
                raise TypeError(
                    f"{self.title}.update() returned {result!r:.60}; expected (weights, state), "
                    "each a list of arrays"
                )
            _arrays(f"{self.title}.update()", result[1])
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
