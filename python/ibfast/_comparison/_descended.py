"""The comparison for a model that is not linear, which starts from a run of steps."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._comparison._result import Comparison, distances, judged
from ibfast._comparison._theory import Theory, theory_of_weights
from ibfast._problem.labels import two_classes
from ibfast._problem.vectors import length, unit
from ibfast._settling import weight_stationarity
from ibfast._util.checks import Floats
from ibfast.networks import MLP, Model, Weights
from ibfast.solvers import Certificate, Solution, TwoLayers, solving
from ibfast.training import Run

_FEWEST_STEPS, _MOST_STEPS, _WORK = 10_000, 100_000, 4e9  # the last in multiplications


def default_steps(net: Model, X: NDArray[Any]) -> int:
    """Small problems need many steps, and can afford them."""
    weights = sum(np.size(layer) for layer in net.init(X.shape[1:]))
    most = _MOST_STEPS if isinstance(net, MLP) else _FEWEST_STEPS
    return int(np.clip(_WORK / (len(X) * weights), _FEWEST_STEPS, most))


def compare_weights(
    run: Run, X: NDArray[Any], y: ArrayLike, theory: Theory, tol: float
) -> Comparison:
    certificate = weight_stationarity(run.net, run.weights, X, y)
    return judged(run, theory, None, certificate, certificate.residual <= tol)


def compare_settled(
    run: Run, X: NDArray[Any], y: ArrayLike, problem: TwoLayers, tol: float
) -> Comparison:
    """For two ReLU layers. Only a run that the theory covers has a network to head for."""
    net, theory, signs = run.net, theory_of_weights(run), two_classes(y, len(X))[0]
    outputs = net.forward(run.weights, X)

    def certify(weights: Weights) -> Certificate:
        return weight_stationarity(net, weights, X, y)

    margin = float((signs * outputs).min())
    if not (theory.covered and margin > 0):
        return compare_weights(run, X, y, theory, tol)
    with solving():
        found = problem.settle(run.weights, certify, tol)
    if found is None:
        finding = "The convex program found no stationary network from the run."
        return dataclasses.replace(compare_weights(run, X, y, theory, tol), _finding=finding)
    solution, certificate, tight = found
    settled: Floats = net.forward(solution.weights, X)
    cost = math.hypot(*map(length, run.weights)) ** 2 / 2
    return Comparison(
        run,
        solution,
        certificate,
        float(distances(unit(outputs)[None], settled)[0]),
        1 - margin / cost * solution.value,
        solution.converged,
        repr(net.penalty(X.shape[1:])),
        _remark=_standing(solution, tight, tol),
    )


def _standing(solution: Solution, tight: bool, tol: float) -> str:
    """Among all networks of two ReLU layers."""
    if not (bound := solution.lower_bound):
        return "No global bound is in reach at this size."
    if bound >= solution.value * (1 - tol):
        return "It is the global optimum, to the tolerance, among two ReLU layers of any width."
    excess = f"{100 * (solution.value / bound - 1):.3g}%"
    if tight:
        return f"It costs {excess} more than the global optimum, {bound:.7g}."
    return f"It costs at most {excess} more than the global optimum, which is at least {bound:.7g}."
