"""An optimiser as plain data: what training needs of it, and what a run remembers."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ibfast._util.schedules import Schedule


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What a run remembers of its optimiser.

    Attributes
    ----------
    kind : str
        The name of the built-in class, or "own" for a user's rule.
    settings : dict
        The class's arguments, and any `rates` and `reduction` of training. A schedule shows as
        "schedule", and a penalty as a dict with its `kind`. An argument that is missing is not
        known, as in a run that was saved in format 1.
    memory : str or None
        What the optimiser's memory holds. A continued run hands it to one that holds the same, so a
        new layout needs a new word.
    """

    kind: str
    settings: Mapping[str, Any]
    memory: str | None


class Rule(NamedTuple):
    optimizer: Any
    recipe: Recipe
    title: str  # for figures
    name: str | None = None  # in cpp/descent, or None for a user's rule
    settings: Mapping[str, float] = {}  # its native ones, in the order of their names
    step_size: Schedule | None = 1.0  # None if it chooses its steps from the loss
    batch_size: int | None = None
    in_any_basis: bool = False  # whether an orthogonal change of the weights leaves its steps alone
    entrywise: bool = True  # whether the gradient's smallest entries count as much as its largest

    @property
    def family(self) -> tuple[Any, ...]:
        """Rules of one family differ only in numbers that each lane can have of its own."""
        if self.name is None:
            return (id(self.optimizer),)
        shaping = self.settings.get("norm"), self.batch_size
        return self.name, *shaping, *(value != 0 for value in self.settings.values())

    @property
    def memory_copies(self) -> int:
        """About how many copies of the weights its memory holds."""
        return 2 if self.name in (None, "adam") else int(bool(self.settings.get("momentum")))

    @property
    def in_changing_basis(self) -> bool:
        """Whether its memory also holds nothing that such a change would spoil."""
        return self.in_any_basis and not self.settings.get("momentum")
