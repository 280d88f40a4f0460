"""The least penalty with all margins at least 1."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ibfast._problem.labels import two_classes
from ibfast._problem.linearised import Linearised
from ibfast._util import checks, frames
from ibfast._util.checks import Floats
from ibfast.solvers._kernel import widest_margin
from ibfast.solvers._penalties.penalty import Penalty
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import MarginProblem
from ibfast.solvers._results import Solution
from ibfast.solvers._two_layers import TwoLayers, refuse_intercept
from ibfast.solvers._verdict import solving
from ibfast.solvers._widest import judged_solution


def max_margin(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Penalty | VariationNorm | Linearised,
    *,
    tol: float = 1e-8,
    init: ArrayLike | None = None,
    intercept: bool = False,
    threads: int | None = None,
) -> Solution:
    """Find the predictor of least penalty whose margins are all at least 1.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
        Signals or images.
    y : array_like, shape (N,)
        Labels: numbers, booleans or strings. The larger of two is +1.
    penalty : Lp, FourierLp, KernelNorm, Schatten, GroupSchatten, VariationNorm or Tangent
        `Schatten` and `Lp` take any number of classes. The predictor then has a row for each, and
        each example's class must beat every other by 1. For a `Tangent`, it is half the sum of
        squares of that model's `weights`: the support vector machine of its kernel.
    tol : float
        For a norm, the relative gap between `value` and `lower_bound`. For p < 1, the residual of
        `stationarity`: the result is then a stationary point, not always the least.
    init : array_like, optional
        For p < 1, the predictor to descend from; by default the one for p = 1. A norm needs none.
    intercept : bool
        Add a constant input of 1, outside any transform. Its coefficient is penalised like the
        others, and is returned as `intercept`.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    Solution

    Raises
    ------
    NotSeparableError
        If no predictor has all margins positive. Its `weights` prove that. `compare` has an answer
        for such data.

    Examples
    --------
    >>> X = [[0.5, 1.5], [1.5, 0.5], [-0.5, -1.5], [-1.5, -0.5]]
    >>> ib.max_margin(X, [1, 1, -1, -1], ib.Lp(2)).predictor
    array([0.5, 0.5])
    >>> found = ib.max_margin([[1], [3]], [-1, 1], ib.Lp(2), intercept=True)
    >>> found.predictor, round(found.intercept, 6)
    (array([1.]), -2.0)
    """
    tol = checks.tolerance(tol)
    if isinstance(penalty, Linearised):
        if intercept:
            raise ValueError("intercept does not apply to a Tangent; give its network a bias")
        frames.require_same_rows(X, y=y)
        return widest_margin(penalty, X, y, tol, threads)
    if isinstance(penalty, VariationNorm):
        refuse_intercept(intercept)
        frames.require_same_rows(X, y=y)
        with solving():
            found = TwoLayers.separating(examples := checks.examples(X), y, penalty).solve(tol)
        return found._for(X, two_classes(y, len(examples))[1], _relu=penalty._layout)
    problem = MarginProblem(X, y, penalty, threads, intercept=intercept)
    with solving():
        found = solve(problem, tol, None if init is None else problem.coordinates("init", init))
    return found._for(X, problem.targets.classes)


def solve(problem: MarginProblem, tol: float, start: Floats | None) -> Solution:
    best = judged_solution(problem, tol, start)
    undecided = "no separator was found, nor any proof of overlap; "
    return best.reported(problem.examples, "" if best.solution.value else undecided)
