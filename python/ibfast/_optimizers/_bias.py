"""What is known of where an optimiser leads."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

from ibfast.solvers import Penalty

Settings = Mapping[str, Any]  # those of a `Recipe`


class Bias(NamedTuple):
    """The norm of the weights in which it tends to a widest margin, and on what conditions."""

    order: float | None = None  # None if it tends to none
    remark: str = "No theorem is known here for this optimiser and its settings."
    spectral: bool = False
    applies: bool = True  # False if the run is known to break the conditions
    any_model: bool = False  # whether the theorem is also for models that are not linear
    potential: Penalty | None = None  # which it minimises among exact fits, if it starts from zero
    decay: float = 0.0  # only where that adds ``decay / 2 * |weights|**2`` to the loss

    @property
    def norm(self) -> str:
        what = "layers' singular values" if self.spectral else "weights"
        return f"the {self.order:g}-norm of the {what}"


def with_falling_steps(name: str, settings: Settings, order: float, spectral: bool) -> Bias:
    """That of steepest descent in a norm, and of the rules that act like it."""
    constant = isinstance(settings.get("step_size"), numbers.Real)
    remark = f"{name} needs full batches and steps that fall like t^(-1/2)."
    return Bias(order, remark, spectral, not (constant or settings.get("batch_size")))
