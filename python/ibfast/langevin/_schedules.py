"""Ready-made schedules, for a step size or a temperature."""

import dataclasses
from typing import Any

import numpy as np

from ibfast._util import checks
from ibfast._util.schedules import Vectorized


@dataclasses.dataclass(frozen=True)
class PolynomialDecay(Vectorized):
    """``first * (1 + step / delay) ** -power`` (Welling and Teh, 2011).

    Examples
    --------
    >>> print(lv.PolynomialDecay(0.1, power=0.5, delay=10)(30))
    0.05
    """

    first: float
    _: dataclasses.KW_ONLY
    power: float = 0.55
    delay: float = 1.0

    def __post_init__(self) -> None:
        for name in ("first", "power", "delay"):
            checks.positive(name, getattr(self, name))

    def __call__(self, step: Any) -> Any:
        return self.first * np.power(1 + step / self.delay, -self.power)


@dataclasses.dataclass(frozen=True)
class Cyclical(Vectorized):
    """Half a cosine from `peak` down to 0, again every `period` steps (Zhang et al., 2020).

    Examples
    --------
    >>> lv.Cyclical(2, period=4)(np.arange(6)).round(2)
    array([2.  , 1.71, 1.  , 0.29, 2.  , 1.71])
    """

    peak: float
    period: int

    def __post_init__(self) -> None:
        checks.positive("peak", self.peak)
        checks.counter("period", self.period, bits=63, least=1)

    def __call__(self, step: Any) -> Any:
        return self.peak * np.cos(np.pi / 2 * (step % self.period) / self.period) ** 2
