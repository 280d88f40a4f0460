"""The least penalty among predictors that fit real targets exactly."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.entries import Entries, EntryFits, examples_or_entries
from ibfast._problem.labels import Targets, real_targets
from ibfast._util import checks, frames
from ibfast._util.checks import Floats
from ibfast.solvers._checker.linear import Checker, contradicts, unmet
from ibfast.solvers._complete import complete
from ibfast.solvers._geometry import Estimate, Family, plain_basis
from ibfast.solvers._methods.least_norm import require_room
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._penalties.penalty import Homogeneous, Penalty, Power
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import checked_intercept, intercept_advice
from ibfast.solvers._results import Solution
from ibfast.solvers._two_layers import TwoLayers, refuse_intercept
from ibfast.solvers._verdict import best_of, solving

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
    frames.require_same_rows(X, y=y)
    tol, examples = checks.tolerance(tol), examples_or_entries(X)
    if isinstance(penalty, VariationNorm):
        refuse_intercept(intercept)
        with solving():
            found = TwoLayers.fitting(np.asarray(examples), y, penalty, tol).solve(tol)
        return found._for(X, None, _relu=penalty._layout)
    wanted, intercept = real_targets(y, len(examples)), checked_intercept(intercept)
    if isinstance(examples, Entries) and not intercept:
        with solving():
            return complete(examples, wanted, penalty, tol)._for(X, None)
    examples, plain = np.asarray(examples), plain_basis(examples.shape[1:], 1, intercept)
    _check_problem(penalty, plain, len(wanted))
    with solving():
        fit = best_fits(examples, plain, wanted, relative=True)
        _require_fit(fit, wanted, tol, intercept_advice(penalty, plain))
        return least_penalty(examples, plain, wanted, fit, penalty, tol)._for(X, None)


def _check_problem(penalty: object, plain: Basis, count: int) -> None:
    if not isinstance(penalty, Penalty) or penalty._stacked or plain.stacked:
        raise TypeError(
            f"penalty is {penalty!r:.60}; expected one for a single output, such as ib.Lp, "
            'ib.Hyperbolic or ib.Schatten(1, of="example")'
        )
    penalty._value(plain, np.zeros(plain.size))  # refuses examples of a shape that does not suit it
    if isinstance(penalty, Homogeneous) and not (isinstance(penalty, Power) and penalty.p == 2):
        require_room(min(count, plain.size), plain.size)


def best_fits(examples: NDArray[Any], plain: Basis, wanted: Floats, relative: bool = False) -> Any:
    """A `LeastSquares` or, for entries, the part of it that judges a predictor."""
    if isinstance(examples, Entries):
        return EntryFits(examples, wanted)
    checks.require_memory("a least-squares fit", 7 * examples.size, TAKE_FEWER)
    return LeastSquares(plain.each.join(examples, 1.0), wanted, relative)


def _require_fit(fit: LeastSquares, wanted: Floats, tol: float, advice: str) -> None:
    """Refuse targets that the best fit misses by more than the tolerance and its own rounding."""
    if len(fit.axes) == len(wanted):
        return
    errors, shares = unmet(fit.rows, fit.nearest(np.zeros(fit.rows.shape[1])), wanted)
    row = int(shares.argmax())
    if shares[row] > tol and contradicts(fit.rows, wanted, *fit.contradiction(wanted)):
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
    _check_problem(penalty, plain, len(wanted))
    check = Checker(examples, Targets(1, np.ones(len(examples))), plain.has_intercept)
    geometry = penalty._geometry_on(plain) if isinstance(penalty, Homogeneous) else None
    family = geometry if isinstance(geometry, Family) and not geometry.convex else None
    shortest = Estimate(fit.nearest(np.zeros(plain.size)), np.zeros(len(wanted)))
    estimates = penalty._least_fits(plain, fit, tol) if fit.levels.any() else iter(())
    judge = functools.partial(check.judge_fit, penalty, family, wanted, tol=tol)
    return best_of(estimates, shortest, judge, tol).reported(examples)
