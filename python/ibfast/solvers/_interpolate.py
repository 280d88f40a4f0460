"""The least penalty among predictors that fit real targets exactly."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.entries import Entries, EntryFits, examples_or_entries
from ibfast._problem.labels import Targets, real_targets
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.solvers._check import Checker, misses
from ibfast.solvers._complete import complete
from ibfast.solvers._geometry import Estimate, Family, plain_basis
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._penalties.penalty import Homogeneous, Penalty
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import checked_intercept
from ibfast.solvers._results import Solution
from ibfast.solvers._separation import NO_INTERCEPT
from ibfast.solvers._sums import NEGLIGIBLE, dot
from ibfast.solvers._two_layers import TwoLayers, refuse_intercept
from ibfast.solvers._verdict import Judged, best_of, scaled_dual, solving, verdict, warn_missed

_ROUNDED = 1e-2  # a relative miss below which rounded data are the likely cause


def interpolate(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Penalty | VariationNorm,
    *,
    tol: float = 1e-8,
    intercept: bool = False,
) -> Solution:
    """Find the predictor of least penalty whose output on each example is its target.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
        Or the `entries` of a matrix, for ``Schatten(1, of="example")``.
    y : array_like, shape (N,)
        Real numbers, taken as they are.
    penalty : Lp, FourierLp, KernelNorm, Schatten, GroupSchatten, Hyperbolic or VariationNorm
    tol : float
        The relative gap between `value` and `lower_bound`, and the relative miss of any target.
        For p < 1, the gap gives way to the relative error in the condition for a stationary point,
        which is not always the least. Data that are rounded, as to float32, need a looser `tol`.
    intercept : bool
        As for `max_margin`.

    Returns
    -------
    Solution
        For a norm, ``dual @ X`` has dual norm 1, and ``dual @ y`` is the lower bound. For
        `Hyperbolic`, the predictor is ``2 * alpha**2 * sinh(dual @ X)``.

    Raises
    ------
    ValueError
        If no predictor fits the targets to `tol`.

    Examples
    --------
    >>> ib.interpolate([[1, 2]], [4], ib.Lp(1)).predictor
    array([0., 2.])
    """
    tol, examples = checks.tolerance(tol), examples_or_entries(X)
    if isinstance(penalty, VariationNorm):
        refuse_intercept(intercept)
        with solving():
            return TwoLayers.fitting(np.asarray(examples), y, penalty, tol).solve(tol)
    wanted, intercept = real_targets(y, len(examples)), checked_intercept(intercept)
    if isinstance(examples, Entries) and not intercept:
        with solving():
            return complete(examples, wanted, penalty, tol)
    examples, plain = np.asarray(examples), plain_basis(examples.shape[1:], 1, intercept)
    _check_penalty(penalty, plain)
    with solving():
        fit = best_fits(examples, plain, wanted, relative=True)
        _require_fit(fit, wanted, tol, "" if intercept else f"; {NO_INTERCEPT}")
        return least_penalty(examples, plain, wanted, fit, penalty, tol)


def _check_penalty(penalty: object, plain: Basis) -> None:
    if not isinstance(penalty, Penalty) or penalty._stacked or plain.stacked:
        raise TypeError(
            f"penalty is {penalty!r:.60}; expected one for a single output, such as ib.Lp, "
            'ib.Hyperbolic or ib.Schatten(1, of="example")'
        )
    penalty._value(plain, np.zeros(plain.size))  # refuses examples of a shape that does not suit it


def best_fits(examples: NDArray[Any], plain: Basis, wanted: Floats, relative: bool = False) -> Any:
    """A `LeastSquares` or, for entries, the part of it that judges a predictor."""
    if isinstance(examples, Entries):
        return EntryFits(examples, wanted)
    checks.require_memory("a least-squares fit", 6 * examples.size)
    return LeastSquares(plain.each.join(examples, 1.0), wanted, relative)


def _require_fit(fit: LeastSquares, wanted: Floats, tol: float, advice: str) -> None:
    """Refuse targets that the best fit misses by more than the tolerance and its own rounding."""
    if len(fit.axes) == len(wanted):
        return
    best = fit.nearest(np.zeros(fit.rows.shape[1]))
    errors = dot(fit.rows, best, size=0) - wanted
    shares = misses(fit.rows, best, wanted)
    shares[np.abs(errors) <= NEGLIGIBLE * (np.abs(fit.rows) @ np.abs(best))] = 0
    if shares[row := int(shares.argmax())] > tol:
        if shares[row] < _ROUNDED:
            advice = (
                f"; if the data are rounded, pass tol={10 ** math.ceil(math.log10(shares[row])):g}"
            )
        raise ValueError(
            f"no predictor fits y exactly: the best misses row {row} by {errors[row]:.3g}{advice}"
        )


def least_penalty(
    examples: NDArray[Any],
    plain: Basis,
    wanted: Floats,
    fit: LeastSquares,
    penalty: Penalty,
    tol: float,
) -> Solution:
    """The least penalty whose outputs are `wanted`, which `fit` must about reach."""
    if isinstance(examples, Entries):
        return complete(examples, wanted, penalty, tol)
    _check_penalty(penalty, plain)
    check = Checker(examples, Targets(1, np.ones(len(examples))), plain.has_intercept)

    def judge(found: Estimate) -> Judged:
        return _judge(check, plain, wanted, penalty, found, tol)

    shortest = Estimate(fit.nearest(np.zeros(plain.size)), np.zeros(len(wanted)))
    estimates = penalty._least_fits(plain, fit, tol) if fit.levels.any() else iter(())
    solution, error = best_of(estimates, shortest, judge, tol)
    if not solution.converged:
        missed = "stationarity residual" if solution.lower_bound is None else "duality gap"
        if check.misfit(plain.join(solution.predictor, solution.intercept), wanted) >= error:
            missed = "miss of a target"
        warn_missed(missed, error, tol, examples)
    return solution


def _judge(
    check: Checker, plain: Basis, wanted: Floats, penalty: Penalty, found: Estimate, tol: float
) -> Judged:
    beta, dual, tail = found.predictor, found.dual, found.tail
    value, pull, bound = penalty._value(plain, beta), check.pull(dual, tail), None
    geometry = penalty._geometry_on(plain) if isinstance(penalty, Homogeneous) else None
    if isinstance(geometry, Family) and not geometry.convex:
        error = 0.0
        if value:
            weigh, _, target = geometry.condition(geometry.encode(found.predictor))
            error = length(weigh(geometry.encode(pull)) - target) / length(target)
    else:
        gain = float(dot(wanted[None], dual, tail)[0])
        factor, bound = penalty._dual_bound(plain, gain, pull)
        dual, tail = scaled_dual(dual, tail, factor)
        error = abs(value - bound) / (value or 1)
    error = float(np.maximum(error, check.misfit(beta, wanted)))
    return verdict(plain, beta, value, bound, (dual, tail), error, tol)
