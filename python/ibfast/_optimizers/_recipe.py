"""What a run remembers of its optimiser."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ibfast.solvers import Penalty


@dataclasses.dataclass(frozen=True)
class Recipe:
    """An optimiser as plain data, which can be saved.

    Attributes
    ----------
    kind : str
        The name of the built-in class, or "own" for a user's rule.
    settings : dict
        The class's arguments. A schedule shows as "schedule", and a penalty as a dict with its
        `kind`. One that is missing is not known, as in a run that was saved in format 1.
    memory : str or None
        What the optimiser's memory holds. A continued run hands it to one that holds the same.
    """

    kind: str
    settings: Mapping[str, Any]
    memory: str | None


def plain(setting: Any) -> Any:
    """A setting as it comes back from a file."""
    if isinstance(setting, tuple):
        return list(setting)
    if isinstance(setting, Penalty):
        return {"kind": type(setting).__name__, **vars(setting)}
    return "schedule" if callable(setting) else setting
