"""Sharpness-aware minimisation."""

from __future__ import annotations

import dataclasses

from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._rule import Rule
from ibfast._util import checks
from ibfast._util.schedules import Schedule


@dataclasses.dataclass(frozen=True)
class SAM(BuiltIn):
    """Sharpness-aware minimisation: descent along the gradient that is found a little way uphill.

    A step takes two gradients, both on the same minibatch. So only `train` can apply it.

    Parameters
    ----------
    step_size, normalized, batch_size
        As for `GD`.
    radius : float
        How far uphill, in the 2-norm of all weights.

    Examples
    --------
    >>> options = {"optimizer": ib.SAM(0.5, radius=1), "init": [np.zeros(1)], "steps": 1}
    >>> ib.train(ib.Diagonal(1), [[1]], [3], loss="squared", **options).predictor
    array([2.])
    """

    step_size: Schedule
    radius: float
    _: dataclasses.KW_ONLY
    normalized: bool = False
    batch_size: int | None = None

    def __post_init__(self) -> None:
        self._check(
            radius=checks.nonnegative("radius", self.radius),
            normalized=checks.flag("normalized", self.normalized),
        )

    def _rule(self) -> Rule:
        settings = {"radius": self.radius, "normalized": self.normalized}
        return self._native("sam", settings, in_any_basis=True, entrywise=False)
