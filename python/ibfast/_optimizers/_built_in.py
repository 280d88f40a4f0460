"""What the rules that run natively share."""

from __future__ import annotations

import abc
import dataclasses
import functools
from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._optimizers._bias import Bias, Settings
from ibfast._optimizers._optimizer import Optimizer, State
from ibfast._optimizers._own import own_rule
from ibfast._optimizers._rule import Recipe, Rule
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast._util.schedules import Schedule, checked_schedule, value_at
from ibfast.networks import Layers, Weights, layer_arrays
from ibfast.solvers import Penalty

_KINDS: dict[str, type[BuiltIn]] = {}  # by the names that runs remember


def rule_of(optimizer: object) -> Rule:
    if isinstance(optimizer, BuiltIn) and type(optimizer).update is BuiltIn.update:
        return optimizer._rule()
    example = "one such as ib.GD(0.1), or an instance of ib.Optimizer"
    return own_rule(checks.instance("optimizer", optimizer, Optimizer, example))  # type: ignore[type-abstract]


def bias_of(recipe: Recipe) -> Bias:
    return _KINDS.get(recipe.kind, BuiltIn)._bias(recipe.settings)


class BuiltIn(Optimizer):
    """A subclass is a frozen dataclass with `step_size` and `batch_size` among its fields."""

    step_size: Schedule | None

    _chooses_steps = False  # whether `step_size` may be None

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(str(__package__)):
            _KINDS[cls.__name__] = cls

    @classmethod
    def _bias(cls, settings: Settings) -> Bias:
        """For a run with these settings. One from an old file may lack any of them."""
        return Bias()

    def start(self, weights: Weights) -> State:
        return [np.zeros(self._begin([np.shape(layer) for layer in weights]).memory_size)]

    def update(
        self, weights: Weights, gradient: Weights, state: State, step: int
    ) -> tuple[Weights, State]:
        """Take one step, so that a rule of your own can build on this one."""
        if self.step_size is None:
            raise ValueError(f"{self!r} chooses its steps from the loss; update needs a step_size")
        layers = Layers([layer.shape for layer in layer_arrays("weights", weights)])
        flats = layers.receive("weights", weights), layers.receive("gradient", gradient)
        native, step_size = self._begin(layers.shapes), value_at("step_size", self.step_size, step)
        moved, memory = native.update(*flats, state[0][: native.memory_size], step_size)
        return layers.unpack(moved), [memory]

    def _begin(self, shapes: list[Shape]) -> core.Optimizer:
        rule = self._rule()
        native = core.optimizer(str(rule.name), rule.settings, shapes, 1)
        assert native is not None
        return native

    @abc.abstractmethod
    def _rule(self) -> Rule:
        """It ends in a call of `_native`."""

    def _native(
        self,
        name: str,
        settings: dict[str, float],
        memory: str | None = None,
        title: str = "",
        **traits: bool,
    ) -> Rule:
        """The rule that cpp/descent has under that name. The rest is as in `Recipe` and `Rule`."""
        kind, arguments = _arguments(type(self))
        recipe = Recipe(kind, {one: _plain(getattr(self, one)) for one in arguments}, memory)
        ordered, title = dict(sorted(settings.items())), title or type(self).__name__
        return Rule(self, recipe, title, name, ordered, self.step_size, self.batch_size, **traits)

    def _check(self, **checked: Any) -> None:
        if self.step_size is not None or not self._chooses_steps:
            checked["step_size"] = checked_schedule("step_size", self.step_size)  # type: ignore[arg-type]
        if self.batch_size is not None:
            checked["batch_size"] = checks.integer("batch_size", self.batch_size, least=1)
        checks.assign(self, **checked)


@functools.lru_cache
def _arguments(subclass: type) -> tuple[str, list[str]]:
    """The name of the built-in class, and those of its arguments."""
    kind: Any = next(one for one in subclass.__mro__ if one in _KINDS.values())
    return kind.__name__, [field.name for field in dataclasses.fields(kind)]


def _plain(setting: Any) -> Any:
    """A setting as it comes back from a file."""
    if setting is None or isinstance(setting, float | int):
        return setting
    if isinstance(setting, Penalty):
        return {"kind": type(setting).__name__, **vars(setting)}
    return "schedule" if callable(setting) else list(setting)
