"""Mirror descent."""

from __future__ import annotations

import dataclasses
import math

from ibfast._optimizers._bias import Bias, Settings
from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._rule import Rule
from ibfast._util import checks
from ibfast._util.schedules import Schedule
from ibfast.solvers import Hyperbolic, Lp


@dataclasses.dataclass(frozen=True)
class Mirror(BuiltIn):
    """Mirror descent: a plain step on the gradient of a potential of the weights.

    With one layer and small steps, the squared loss ends at the exact fit that is nearest the start
    in the potential's Bregman divergence. From zero, that is the fit of least penalty.

    Parameters
    ----------
    penalty : Lp or Hyperbolic
        The potential is ``sum(|w| ** p) / p`` for ``Lp(p)``, with p above 1. A `Hyperbolic` one is
        its own.
    step_size, normalized, batch_size
        As for `GD`.

    Examples
    --------
    >>> options = {"optimizer": ib.Mirror(ib.Lp(1.5), 0.01), "init": [np.zeros(2)]}
    >>> ib.train(ib.Diagonal(1), [[1, 2]], [9], loss="squared", **options).predictor.round(6)
    array([1., 4.])
    """

    penalty: Lp | Hyperbolic
    step_size: Schedule
    _: dataclasses.KW_ONLY
    normalized: bool = False
    batch_size: int | None = None

    def __post_init__(self) -> None:
        expected = (
            f"penalty is {self.penalty!r:.60}; expected ib.Lp(p) with 1 < p < inf, or ib.Hyperbolic"
        )
        if not isinstance(self.penalty, Lp | Hyperbolic):
            raise TypeError(expected)
        if isinstance(self.penalty, Lp) and not 1 < self.penalty.p < math.inf:
            raise ValueError(expected)
        self._check(normalized=checks.flag("normalized", self.normalized))

    @classmethod
    def _bias(cls, settings: Settings) -> Bias:
        given, full = settings["penalty"], not settings.get("batch_size")
        potential = Lp(given["p"]) if "p" in given else Hyperbolic(given["alpha"])
        remark = "Mirror descent needs full batches and small enough steps, and is slow."
        return Bias(given.get("p", 1), remark, applies=full, potential=potential)

    def _rule(self) -> Rule:
        p, alpha = (self.penalty.p, 0) if isinstance(self.penalty, Lp) else (0, self.penalty.alpha)
        settings = {"p": p, "alpha": alpha, "normalized": self.normalized}
        return self._native("mirror", settings, title="mirror descent")
