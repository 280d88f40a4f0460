"""Backward differentiation formulas of orders 1 to 5, with variable steps.

It keeps only the ages of past points and no clock, so a short step after a long plateau loses no
digits. The caller solves each step's equation, ``x = base + gamma * slope(x)``.

At order k, the polynomial through x and the last k points x[i] must have the slope at x. If those
lie d[i] back, and l[i] are the weights that extrapolate them to x, that gives

    1 / gamma = sum(1 / d[i]),    base = gamma * sum(l[i] * x[i] / d[i]).

The local error is about gamma / d[k] times the distance from x to the extrapolation of k + 1
points, and goes as the step to the power k + 1.
"""

from collections.abc import Callable

import numpy as np

from ibfast._util.checks import Floats

_HIGHEST = 5
_GROWTH = (0, 10, 2, 1.6, 1.5, 1.4)  # of the step, by order; more would make the formula unstable
_SAFETY = 0.8  # aims below the tolerance, since a refused step costs as much as a taken one
_SAFETY_OF_NEW_ORDER = 0.7  # lower, so that the order changes only for a clear gain
_MOST_AFTER_REFUSAL, _LEAST_FACTOR = 0.7, 0.1  # of the step; the error's estimate is rough
_AFTER_FAILURE = 0.4  # of the step, where there is no estimate at all
_LEAST_ERROR = 1e-30  # keeps the factor of an exact step finite


def _lagrange(ages: list[float], age: float) -> list[float]:
    """The weights that interpolate values at `ages` to `age`."""
    weights = []
    for i, own in enumerate(ages):  # plain loops are quicker than math.prod here
        weight = 1.0
        for j, other in enumerate(ages):
            if j != i:
                weight *= (age - other) / (own - other)
        weights.append(weight)
    return weights


class Bdf:
    def __init__(self, start: Floats, step: float) -> None:
        self.step = step
        self.order = 1
        self._values = np.zeros((_HIGHEST + 1, len(start)))
        self._values[0] = start
        self._slots, self._ages = [0], [0.0]  # newest first
        self._steady = 0  # steps since the order changed or a step failed
        self._degree = 0  # of the last step's polynomial

    def propose(self) -> tuple[Floats, Floats, float]:
        """The next step's extrapolated guess, base and gamma."""
        order, step = self.order, self.step
        self._orders = [order]
        if order > 1:
            self._orders.append(order - 1)
        if order < _HIGHEST and self._steady > order and len(self._ages) > order + 1:
            self._orders.append(order + 1)
        table = np.zeros((len(self._orders) + 1, _HIGHEST + 1))
        for row, degree in zip(table, self._orders, strict=False):
            row[self._slots[: degree + 1]] = _lagrange(self._ages[: degree + 1], -step)
        ages, gamma = self._ages[:order], self._gamma(order)
        weights = zip(_lagrange(ages, -step), ages, strict=True)
        table[-1, self._slots[:order]] = [gamma * w / (step + age) for w, age in weights]
        *self._guesses, base = table @ self._values
        return self._guesses[0], base, gamma

    def judge(self, value: Floats, norm: Callable[[Floats], float]) -> bool:
        """Accept the proposed step if its error has a `norm` of at most 1, and plan the next."""
        factors = []
        for order, guess in zip(self._orders, self._guesses, strict=True):
            span = self.step + self._ages[min(order, len(self._ages) - 1)]
            error = norm(value - guess) * self._gamma(order) / span
            factors.append((error + _LEAST_ERROR) ** (-1 / (order + 1)))
        accepted = bool(factors[0] >= 1)
        if accepted:
            self._remember(value)
        factors = [
            min(
                factor * (_SAFETY if order == self.order else _SAFETY_OF_NEW_ORDER),
                _GROWTH[order] if accepted else _MOST_AFTER_REFUSAL,
            )
            for factor, order in zip(factors, self._orders, strict=True)
        ]
        factor, order = max(zip(factors, self._orders, strict=True))
        self._steady = self._steady + 1 if accepted and order == self.order else 0
        self.order, self.step = order, self.step * max(factor, _LEAST_FACTOR)
        return accepted

    def fail(self) -> None:
        """The proposed step's equation could not be solved."""
        self.step *= _AFTER_FAILURE
        self.order = max(self.order - (self._steady == 0), 1)
        self._steady = 0

    @property
    def last_step(self) -> float:
        return self._ages[min(1, len(self._ages) - 1)]

    def before(self, ages: Floats | float, part: slice = slice(None)) -> Floats:
        """The solution at these ages within the last step."""
        nodes = np.array(self._ages[: self._degree + 1])
        gaps = nodes[:, None] - nodes
        np.fill_diagonal(gaps, 1)
        ratios = (np.asarray(ages)[..., None, None] - nodes) / gaps
        weights = np.where(np.eye(len(nodes), dtype=bool), 1, ratios).prod(axis=-1)
        values: Floats = weights @ self._values[self._slots[: len(nodes)], part]
        return values

    def _gamma(self, order: int) -> float:
        return 1 / sum(1 / (self.step + age) for age in self._ages[:order])

    def _remember(self, value: Floats) -> None:
        slot = (self._slots[0] + 1) % (_HIGHEST + 1)
        self._values[slot] = value
        self._slots = [slot, *self._slots[:_HIGHEST]]
        self._ages = [0.0, *(age + self.step for age in self._ages[:_HIGHEST])]
        self._degree = self.order
