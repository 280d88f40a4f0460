"""Steepest descent in a p-norm."""

import dataclasses
import math

import numpy as np

from ibfast._optimizers._built_in import BuiltIn, Native
from ibfast._util import checks
from ibfast._util.schedules import Schedule


@dataclasses.dataclass(frozen=True)
class Steepest(BuiltIn):
    """Steepest descent in a p-norm of the weights.

    On separable data, with full batches and steps that are small enough or fall like
    ``step ** -0.5``, a network of one layer tends to the widest margin in that norm.

    Parameters
    ----------
    norm : float
        At least 1. It is coordinate descent for 1, and sign descent for infinity.
    step_size : float or callable
        The length of each step, in that norm.
    normalized : bool
        If False, steps are also multiplied by the dual norm of the gradient.
    batch_size : int, optional
        As for `GD`.

    Examples
    --------
    >>> ib.train(ib.Diagonal(1), [[1, -3]], [1], optimizer=ib.Steepest(np.inf, 0.5), steps=4,
    ...          init=[np.zeros(2)]).predictor
    array([ 2., -2.])
    """

    norm: float
    step_size: Schedule
    _: dataclasses.KW_ONLY
    normalized: bool = True
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if (
            not (np.isscalar(self.norm) and self.norm == math.inf)
            and checks.finite("norm", self.norm) < 1
        ):
            raise ValueError(f"norm is {self.norm}; expected at least 1, or infinity")
        normalized = bool(checks.one_of("normalized", self.normalized, (False, True)))
        self._check(norm=float(self.norm), normalized=normalized)

    @property
    def _native(self) -> Native:
        return Native("steepest", {"norm": self.norm, "normalized": self.normalized})

    @property
    def _entrywise(self) -> bool:  # type: ignore[override]
        return self.norm > 2

    @property
    def _title(self) -> str:
        titles = {1: "coordinate descent", math.inf: "sign descent"}
        return titles.get(self.norm, "steepest descent")
