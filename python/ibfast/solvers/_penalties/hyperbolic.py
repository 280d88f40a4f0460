"""The penalty of a tied diagonal network under the squared loss."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy  # whose submodules load on first use
from scipy import linalg

from ibfast._problem.basis import Basis
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Geometry
from ibfast.solvers._methods.least_risk import Regulariser
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._penalties.penalty import Penalty

_MOST_STEPS = 100
_LOG_RANGE = 600  # of the factors that a root is sought among
_STRIDE = 4  # by which alpha**2 falls from one problem to the next


@dataclasses.dataclass(frozen=True)
class Hyperbolic(Penalty):
    """``alpha**2 sum(q(beta / alpha**2))``, with ``q(t) = 2 - sqrt(4 + t**2) + t asinh(t / 2)``.

    Under the squared loss, ``Diagonal(2, tied=True)`` flows from the scale `alpha` to the
    interpolant for which this is least (Woodworth et al., 2020). That is the least 2-norm for a
    large `alpha`, and the least 1-norm for a small one. It is no norm, so it defines no margin.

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


class Gauge(Geometry):
    """The norm whose ball of this radius is where the penalty is at most that."""

    parts = 1

    def __init__(self, penalty: Hyperbolic, plain: Basis, radius: float) -> None:
        self.basis, self._penalty, self._radius = Basis((plain.size,)), penalty, radius
        self._square = penalty.alpha**2

    def value(self, predictor: Floats) -> float:
        return self._radius / self._to_edge(lambda factor: factor * predictor)

    def dual_norm(self, gradient: Floats) -> float:
        if not gradient.any():
            return 0.0
        gradient, size = gradient / np.abs(gradient).max(), np.abs(gradient).max()
        factor = self._to_edge(lambda factor: 2 * self._square * np.sinh(factor * gradient))
        # By Fenchel's inequality, any factor gives an upper bound.
        conjugate = -self._penalty._dual_bound(self.basis, 0, factor * gradient)[1]
        return float(size * (1 + conjugate / self._radius) / factor)

    def reported(
        self, predictor: Floats, value: float, bound: float | None, pull: Floats
    ) -> tuple[float, float | None]:
        factor = np.abs(np.arcsinh(predictor / (2 * self._square))).max() / np.abs(pull).max()
        gain = factor * (bound or 0) * self.dual_norm(pull)
        bound = self._penalty._dual_bound(self.basis, gain, factor * pull)[1]
        return self._penalty._value(self.basis, predictor), float(np.fmax(bound, 0))

    def barrier(self, predictor: Floats) -> Regulariser | None:
        """Three times minus the log of the room that is left, for a predictor in the unit ball."""
        beta = self._radius * predictor
        if not (room := 1 - self._penalty._value(self.basis, beta) / self._radius) > 0:
            return None
        gradient = 3 * np.arcsinh(beta / (2 * self._square)) / room
        roots = np.sqrt(3 * self._radius / np.hypot(2 * self._square, beta) / room)
        rim = gradient / math.sqrt(3)
        return Regulariser(gradient, lambda: np.column_stack([np.diag(roots), rim]), gradient)

    def smoothed(self, gradient: Floats, weight: float) -> None:
        raise NotImplementedError

    smoothed_value = smoothed  # type: ignore[assignment]

    def _to_edge(self, curve: Callable[[float], Floats]) -> float:
        """Where a curve from zero leaves the ball."""

        def excess(log_factor: float) -> float:
            value = self._penalty._value(self.basis, curve(math.exp(log_factor)))
            return float(np.fmin(value / self._radius, 2)) - 1

        if excess(_LOG_RANGE) < 0:
            return math.inf
        return math.exp(
            scipy.optimize.brentq(excess, -_LOG_RANGE, _LOG_RANGE, xtol=1e-15, maxiter=200)
        )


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
