"""What the rules that run natively share."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ibfast._optimizers._recipe import Recipe, plain
from ibfast._util import checks
from ibfast._util.schedules import Schedule, checked_schedule


class Native(NamedTuple):
    """A rule of cpp/descent."""

    name: str  # under which it is registered
    settings: Mapping[str, float]
    memory: str | None = None  # as in `Recipe`. It is saved, so a new layout needs a new word


class BuiltIn(abc.ABC):
    """A subclass is a frozen dataclass with `step_size` and `batch_size` among its fields."""

    step_size: Schedule | None
    batch_size: int | None

    _in_any_basis = False  # whether an orthogonal change of the weights leaves its steps the same
    _entrywise = True  # whether the gradient's smallest entries count as much as its largest
    _chooses_steps = False  # whether `step_size` may be None

    @property
    @abc.abstractmethod
    def _native(self) -> Native: ...

    @property
    def _title(self) -> str:
        """For figures."""
        return type(self).__name__

    @property
    def _recipe(self) -> Recipe:
        kind: Any = next(kind for kind in type(self).__mro__ if BuiltIn in kind.__bases__)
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
