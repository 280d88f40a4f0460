"""Finds a kink in a user's model, where gradient flow is not defined."""

from collections.abc import Callable

import numpy as np

from ibfast._flow._model import Smooth
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats

_PROBES, _HALVINGS = 64, 30
# Halving an interval halves a smooth function's change over it. A jump is what keeps this share.
_JUMP, _ROUNDING = 1e-3, 1e-6


def has_kink(model: Smooth, start: Floats) -> bool:
    """Whether the slope jumps on a random line through weights of the start's size."""
    random, size = np.random.default_rng(0), length(start) / np.sqrt(len(start)) or 1
    origin, direction = size * random.standard_normal((2, len(start)))
    upstream = random.standard_normal(model.rows.size)

    def slope(place: float) -> float:
        return float(model.vjp(origin + place * direction, upstream) @ direction)

    with np.errstate(all="ignore"):
        places = np.linspace(-1, 1, _PROBES)
        slopes = np.array([slope(place) for place in places])
        worst = int(np.abs(np.diff(slopes, 2)).argmax())
        low, high = places[worst], places[worst + 2]
        rough = abs(slope(low) + slope(high) - 2 * slope((low + high) / 2))
        return bool(
            _last_change(slope, low, high) > max(_JUMP * rough, _ROUNDING * np.abs(slopes).max())
        )


def _last_change(slope: Callable[[float], float], low: float, high: float) -> float:
    """Narrow the interval to its least straight half, again and again."""
    for _ in range(_HALVINGS):
        places = np.linspace(low, high, 5)
        first = int(np.abs(np.diff([slope(place) for place in places], 2)).argmax())
        low, high = places[first], places[first + 2]
    return abs(slope(high) - slope(low))
