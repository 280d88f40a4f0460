"""The penalty of a tied diagonal network under the squared loss."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ibfast._problem.basis import Basis
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._penalties.penalty import Penalty

_MOST_STEPS = 100
_STRIDE = 4  # by which alpha**2 falls from one problem to the next


@dataclasses.dataclass(frozen=True)
class Hyperbolic(Penalty):
    """``alpha**2 sum(q(beta / alpha**2))``, with ``q(t) = 2 - sqrt(4 + t**2) + t asinh(t / 2)``.

    Under the squared loss, ``Diagonal(2, tied=True)`` flows from the scale `alpha` to the
    interpolant for which this is least (Woodworth et al., 2020). That is the least 2-norm for a
    large `alpha`, and the least 1-norm for a small one. It serves `interpolate` alone.

    Parameters
    ----------
    alpha : float

    Examples
    --------
    >>> ib.interpolate([[1, 2]], [2], ib.Hyperbolic(100)).predictor.round(4)
    array([0.4, 0.8])
    >>> ib.interpolate([[1, 2]], [2], ib.Hyperbolic(1e-6)).predictor.round(4)
    array([0., 1.])
    """

    alpha: float

    def __post_init__(self) -> None:
        if not 1e-50 <= checks.positive("alpha", self.alpha) <= 1e50:
            raise ValueError(f"alpha is {self.alpha}; expected a number from 1e-50 to 1e50")
        object.__setattr__(self, "alpha", float(self.alpha))

    def __repr__(self) -> str:
        return f"Hyperbolic({self.alpha:g})"

    def _value(self, plain: Basis, predictor: Floats) -> float:
        t = predictor / self.alpha**2
        return float(self.alpha**2 * (t * (np.arcsinh(t / 2) - t / (2 + np.hypot(2, t)))).sum())

    def _least_fits(self, plain: Basis, fit: LeastSquares, tol: float) -> Iterator[Estimate]:
        # The predictor is 2 alpha**2 sinh(multipliers @ axes). Newton's method finds it for ever
        # smaller alpha, from one at which the problem is nearly quadratic.
        square, dual = max(self.alpha**2, length(fit.levels)), np.zeros(len(fit.levels))
        while True:
            dual, tangent = _newton(fit, square, dual)
            if square == self.alpha**2:
                break
            last, square = square, max(square / _STRIDE, self.alpha**2)
            dual = dual + math.log(last / square) * tangent
        yield fit.estimate(2 * square * np.sinh(dual @ fit.axes), dual)

    def _dual_bound(self, plain: Basis, gain: float, pull: Floats) -> tuple[float, float]:
        return 1.0, float(gain - np.square(2 * self.alpha * np.sinh(pull / 2)).sum())


def _newton(fit: LeastSquares, square: float, dual: Floats) -> tuple[Floats, Floats]:
    """The best multipliers, and how they move as log(square) falls."""
    last = math.inf
    for _ in range(_MOST_STEPS):
        angles = dual @ fit.axes
        # The Hessian's own condition number would be beyond the precision for a small alpha.
        weights = 2 * square * np.cosh(angles)
        roots = np.sqrt(weights + 1e-13 * weights.max())
        factor = linalg.qr((fit.axes * roots).T, mode="r")[0][: len(dual)], False
        error = fit.levels - fit.axes @ (2 * square * np.sinh(angles))
        move = linalg.cho_solve(factor, error)
        reach, size = np.abs(move @ fit.axes).max(), length(error)
        if size <= 1e-14 * length(fit.levels) or (reach < 0.1 and size > last / 2):
            break
        # The curvature changes by at most exp(reach), so this step always gains.
        dual, last = dual + move * (math.log1p(reach) / reach if reach > 0.1 else 1), size
    return dual, linalg.cho_solve(factor, fit.levels)
