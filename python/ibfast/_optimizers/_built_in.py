"""What the rules that run natively share."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ibfast._native import core
from ibfast._optimizers._optimizer import Optimizer, State
from ibfast._optimizers._recipe import Recipe, plain
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast._util.schedules import Schedule, checked_schedule, value_at
from ibfast.networks import Layers, Weights, layer_arrays


class Native(NamedTuple):
    """A rule of cpp/descent."""

    name: str  # under which it is registered
    settings: Mapping[str, float]
    memory: str | None = None  # as in `Recipe`. It is saved, so a new layout needs a new word


class BuiltIn(Optimizer):
    """A subclass is a frozen dataclass with `step_size` and `batch_size` among its fields."""

    step_size: Schedule | None

    _in_any_basis = False  # whether an orthogonal change of the weights leaves its steps the same
    _entrywise = True  # whether the gradient's smallest entries count as much as its largest
    _chooses_steps = False  # whether `step_size` may be None

    def start(self, weights: Weights) -> State:
        return [self._begin([np.shape(layer) for layer in weights], None).memory]

    def update(
        self, weights: Weights, gradient: Weights, state: State, step: int
    ) -> tuple[Weights, State]:
        """Take one step, so that a rule of your own can build on this one."""
        if self.step_size is None:
            raise ValueError(f"{self!r} chooses its steps from the loss; update needs a step_size")
        layers = Layers([layer.shape for layer in layer_arrays("weights", weights)])
        rule = self._begin(layers.shapes, state[0])
        flats = layers.receive("weights", weights), layers.receive("gradient", gradient)
        moved = rule.update(*flats, value_at("step_size", self.step_size, step))
        return layers.unpack(moved), [rule.memory]

    def _begin(self, shapes: list[Shape], memory: Floats | None) -> core.Optimizer:
        name, settings, _ = self._native
        return core.Optimizer(name, settings, shapes, np.zeros(0) if memory is None else memory)

    @property
    @abc.abstractmethod
    def _native(self) -> Native: ...

    @property
    def _in_changing_basis(self) -> bool:
        """Whether its memory also holds nothing that a change of the weights would spoil."""
        return self._in_any_basis

    @property
    def _title(self) -> str:
        """For figures."""
        return type(self).__name__

    @property
    def _recipe(self) -> Recipe:
        kind: Any = next(
            kind for kind in type(self).__mro__ if kind.__module__.startswith(__package__)
        )
        names = (field.name for field in dataclasses.fields(kind))
        settings = {name: plain(getattr(self, name)) for name in names}
        return Recipe(kind.__name__, settings, self._native.memory)

    def _check(self, **checked: Any) -> None:
        if self.step_size is not None or not self._chooses_steps:
            checked["step_size"] = checked_schedule("step_size", self.step_size)  # type: ignore[arg-type]
        if self.batch_size is not None:
            checked["batch_size"] = checks.integer("batch_size", self.batch_size, least=1)
        for name, value in checked.items():
            object.__setattr__(self, name, value)
