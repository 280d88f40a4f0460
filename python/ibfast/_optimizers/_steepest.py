"""Steepest descent in a p-norm, of the weights or of their singular values."""

from __future__ import annotations

import dataclasses
import math
import numbers

from ibfast._optimizers._bias import Bias, Settings, with_falling_steps
from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._rule import Rule
from ibfast._util import checks
from ibfast._util.schedules import Schedule
from ibfast.solvers import Lp, Schatten


@dataclasses.dataclass(frozen=True)
class Steepest(BuiltIn):
    """Steepest descent in a p-norm of the weights, or of their layers' singular values.

    On separable data, with full batches and steps that are small enough or fall like
    ``step ** -0.5``, a network of one layer tends to the widest margin in that norm.

    Parameters
    ----------
    norm : float, Lp or Schatten
        With p at least 1. It is coordinate descent for 1, and sign descent for infinity. `Schatten`
        acts on the singular values of all layers together, with layers as for `Muon`.
    step_size : float or callable
        The length of each step, in that norm.
    normalized : bool
        If False, steps are also multiplied by the dual norm of the gradient.
    momentum : float
        Step for the velocity ``momentum * velocity + gradient``, in place of the gradient.
    batch_size : int, optional
        As for `GD`.

    Examples
    --------
    >>> ib.train(ib.Diagonal(1), [[1, -3]], [1], optimizer=ib.Steepest(np.inf, 0.5), steps=4,
    ...          init=[np.zeros(2)]).predictor
    array([ 2., -2.])
    """

    norm: float | Lp | Schatten
    step_size: Schedule
    _: dataclasses.KW_ONLY
    normalized: bool = True
    momentum: float = 0.0
    batch_size: int | None = None

    def __post_init__(self) -> None:
        norm = self.norm
        if not isinstance(norm, Lp | Schatten):
            infinite = isinstance(norm, numbers.Real) and norm == math.inf
            norm = math.inf if infinite else checks.finite("norm", norm)
        if getattr(norm, "p", norm) < 1:  # type: ignore[operator]
            raise ValueError(f"norm is {self.norm}; expected at least 1, or infinity")
        self._check(
            norm=norm.p if isinstance(norm, Lp) else norm,
            normalized=checks.flag("normalized", self.normalized),
            momentum=checks.fraction("momentum", self.momentum),
        )

    @classmethod
    def _bias(cls, settings: Settings) -> Bias:
        if not (norm := settings.get("norm")):
            return Bias()
        order, spectral = (norm["p"], True) if isinstance(norm, dict) else (norm, False)
        return with_falling_steps("Steepest descent", settings, order, spectral)

    def _rule(self) -> Rule:
        order = self.norm.p if isinstance(self.norm, Lp | Schatten) else self.norm
        titles = {1: "coordinate descent", math.inf: "sign descent"}
        if spectral := isinstance(self.norm, Schatten):
            titles = {1: "nuclear descent", math.inf: "spectral descent"}
        title = titles.get(order, "steepest descent") + " with momentum" * (self.momentum > 0)
        native = steepest(order, spectral, self.momentum, normalized=self.normalized)
        return self._native(*native, title, entrywise=order > 2)


def steepest(
    order: float, spectral: bool, momentum: float, **others: float
) -> tuple[str, dict[str, float], str | None]:
    """The native rule's name and settings, and what its memory holds."""
    settings = {"normalized": 1.0, "nesterov": 0.0, "weight_decay": 0.0} | others
    settings |= {"norm": order, "spectral": spectral, "momentum": momentum}
    return "steepest", settings, "scaled velocity" if momentum else None
