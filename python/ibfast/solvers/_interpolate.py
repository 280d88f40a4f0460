"""The least penalty among predictors that fit real targets exactly."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.basis import Basis
from ibfast._problem.labels import real_targets
from ibfast._problem.vectors import length, unit
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers._barrier import least_on_plane
from ibfast.solvers._hyperbolic import Hyperbolic, least_hyperbolic
from ibfast.solvers._interior_point import least_sum_of_norms
from ibfast.solvers._least_squares import LeastSquares
from ibfast.solvers._penalty import Penalty, checked_penalty
from ibfast.solvers._power import FourierLp, Lp, PowerGeometry
from ibfast.solvers._results import Solution

_MOST_ROUNDS = 500


def interpolate(X: ArrayLike, y: ArrayLike, penalty: Penalty, *, tol: float = 1e-8) -> Solution:
    """Find the predictor of least penalty whose output on each example is its target.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
        Real numbers, taken as they are.
    penalty : Lp, FourierLp or Hyperbolic
    tol : float
        The relative gap between `value` and `lower_bound`. For p < 1, the relative error in the
        condition for a stationary point, which is then not always the least.

    Returns
    -------
    Solution
        For a norm, ``dual @ X`` has dual norm 1, and ``dual @ y`` is the lower bound. For
        `Hyperbolic`, the predictor is ``2 * alpha**2 * sinh(dual @ X)``.

    Raises
    ------
    ValueError
        If no predictor fits the targets.

    Examples
    --------
    >>> ib.interpolate([[1, 2]], [4], ib.Lp(1)).predictor
    array([0., 2.])
    """
    tol, examples = checks.tolerance(tol), checks.examples(X)
    targets, shape = real_targets(y, len(examples)), examples.shape[1:]
    if not isinstance(checked_penalty(penalty), Lp | FourierLp | Hyperbolic):
        raise TypeError(f"penalty is {penalty!r}; expected ib.Lp, ib.FourierLp or ib.Hyperbolic")
    basis = Basis(shape) if isinstance(penalty, Hyperbolic) else penalty._geometry(shape).basis
    with serial_blas():
        fit = LeastSquares(basis.encode(examples), targets)
        if length(fit.misfit) > 1e-9 * length(targets):
            row = int(np.abs(fit.misfit).argmax())
            raise ValueError(
                f"no predictor fits y exactly: the best misses row {row} by {fit.misfit[row]:.3g}; "
                "there is no intercept, but a column of ones adds one"
            )
        return least_penalty(fit, penalty, basis, tol)


def least_penalty(fit: LeastSquares, penalty: Penalty, basis: Basis, tol: float) -> Solution:
    bound: float | None = 0.0
    predictor, dual, error = np.zeros(basis.size), np.zeros(len(fit.levels)), 0.0
    if isinstance(penalty, Hyperbolic):
        if fit.levels.any():
            predictor, dual, bound = least_hyperbolic(fit, penalty.alpha)
    else:
        geometry = penalty._geometry(basis.shape)
        assert isinstance(geometry, PowerGeometry)
        if fit.levels.any() and geometry.convex:
            predictor, dual = _convex(fit, geometry, tol)
            dual = dual / geometry.dual_norm(dual @ fit.axes)
        elif fit.levels.any():
            predictor, dual, error = _stationary(fit, geometry, tol)
        bound = float(dual @ fit.levels) if geometry.convex else None
    # A correction that is only rounding would fill in the exact zeros.
    beta = basis.decode(predictor if fit.distance(predictor) < 1e-13 else fit.nearest(predictor))
    value = penalty(beta)
    if bound is not None:
        bound, error = min(bound, value), (value - bound) / (value or 1)
    if not error <= tol:
        missed = "stationarity residual" if bound is None else "duality gap"
        warn_unconverged(f"the {missed} is {error:.3g}, above tol={tol:g}; rounding prevents more")
    return Solution(beta, value, bound, fit.by_example(dual), bool(error <= tol))


def _convex(fit: LeastSquares, geometry: PowerGeometry, tol: float) -> tuple[Floats, Floats]:
    if geometry.p == 2 or len(fit.axes) == 0:
        return fit.levels @ fit.axes, fit.levels
    gains, size = geometry.gains, length(fit.levels)
    scaled = LeastSquares(fit.axes / gains, unit(fit.levels))
    if geometry.p == 1:
        found, dual = least_sum_of_norms(scaled.axes, geometry.groups, tol, scaled.levels)
    else:
        found, dual = least_on_plane(scaled.axes, scaled.levels, geometry.groups, geometry.p, tol)
    return size * found / gains, scaled.by_example(dual)


def _stationary(
    fit: LeastSquares, geometry: PowerGeometry, tol: float
) -> tuple[Floats, Floats, float]:
    """Descend from the solution for p = 1, by minimising the penalty's tangents."""
    predictor, _ = _convex(fit, PowerGeometry(geometry.basis, 1), 1e-10)
    dual, error = np.zeros(len(fit.levels)), math.inf
    for _ in range(_MOST_ROUNDS):
        predictor = geometry.pruned(predictor, 1e-10)
        weigh, _, target = geometry.condition(predictor)
        dual[:] = np.linalg.lstsq(weigh(fit.axes).T, target)[0]
        if (error := length(weigh(dual @ fit.axes) - target) / length(target)) <= tol / 10:
            break
        groups, columns, units = geometry.tangent(predictor)
        scaled = LeastSquares(fit.axes[:, columns] * units, fit.levels)
        found, _ = least_sum_of_norms(scaled.axes, groups, 1e-11, unit(scaled.levels))
        predictor[columns] = found * units * length(scaled.levels)
    return predictor, dual, max(error, fit.distance(predictor))
