"""Trains, solves, and reports how close the two came."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._comparison._descended import compare_settled, compare_weights, default_steps
from ibfast._comparison._result import Comparison, distances
from ibfast._comparison._theory import Theory, theory_of, theory_of_weights
from ibfast._flow import flow
from ibfast._problem.criterion import is_for_classes
from ibfast._problem.entries import Entries, examples_or_entries
from ibfast._problem.labels import value_targets
from ibfast._util import checks
from ibfast.networks import MLP, Layered, MatrixFactorization, Model, Network, bind, checked_model
from ibfast.solvers import (
    Certificate,
    Penalty,
    Problem,
    TwoLayers,
    VariationNorm,
    best_fits,
    certify,
    least_penalty,
    plain_basis,
    solve,
    solving,
)
from ibfast.training import Run, train

_RANK = 1e-3


def compare(
    net: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    run: Run | None = None,
    penalty: Penalty | VariationNorm | None = None,
    **flow_options: Any,
) -> Comparison:
    """Take a network to its limit, solve for the limit that the theory predicts, and compare.

    A linear network takes the flow, which never sees the solver's answer, so their agreement is
    evidence. Any other model takes steps. For two ReLU layers with one output, a convex program
    then settles the run on a stationary point, and bounds the global optimum where that is in
    reach. For the others, the certificate is the run's own.

    Parameters
    ----------
    net : Model
        It needs a `degree`.
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
    run : Run, optional
        A run of `net` on this data, to judge in place of a new one.
    penalty : Lp, FourierLp, KernelNorm, Schatten or Hyperbolic, optional
        What to judge the predictor by. By default it is the one that the network and the run's
        optimiser minimise together: ``net.penalty`` for gradient descent, and at depth 1, ``Lp(p)``
        for ``Steepest(p)`` and ``Mirror(Lp(p))``, ``Lp(inf)`` for ``Adam(eps=0)`` and
        ``Schatten(inf)`` for `Muon`. Where no theorem names one, the verdict says so.
    **flow_options
        For `flow` or, if `net` is not linear, for `train`. The default `steps` is then 10,000, and
        up to 100,000 for a small `MLP`. Beside `run`, only `tol` and `threads` apply.

    Returns
    -------
    Comparison

    Raises
    ------
    NotSeparableError
        If no predictor separates the classes.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> result = ib.compare(ib.Convolutional(depth=2), X, y)
    >>> result.converged, result.margin_gap < 1e-6
    (True, True)
    """
    net, tol = checked_model(net), checks.tolerance(flow_options.get("tol", 1e-6))
    if run is not None:
        _check_run(
            net, checks.instance("run", run, Run, "what train or flow returns"), flow_options
        )
    if not isinstance(net, Network):
        return _descend(net, checks.examples(X), y, run, penalty, tol, flow_options)
    if not isinstance(penalty, Penalty | None):
        raise TypeError(f"penalty is {penalty!r:.60}; expected one such as ib.Lp(1)")
    run = run or flow(net, X, y, **flow_options)
    examples = examples_or_entries(X, shape=run.predictor.shape[net._outputs > 1 :])
    bind(net, examples, run.weights)  # refuses a subclass that is not linear after all
    theory = theory_of(run, examples.shape[1:])
    if penalty not in (None, theory.penalty):
        named = f"{theory.penalty!r} for this run" if theory.penalty else ""
        remark = f"The theory names {named}." if named and theory.predicted else theory.remark
        theory = Theory(penalty, False, remark)
    with solving():
        if run.classes is None:
            result = _compare_fit(run, examples, y, theory, tol, insist=penalty is not None)
            return _with_ranks(result) if isinstance(net, MatrixFactorization) else result
        return _compare_margin(
            run, np.asarray(examples), y, theory, tol, flow_options.get("threads")
        )


def _descend(
    net: Model,
    X: NDArray[Any],
    y: ArrayLike,
    run: Run | None,
    penalty: object,
    tol: float,
    options: dict[str, Any],
) -> Comparison:
    own = net.penalty(X.shape[1:]) if isinstance(net, MLP) else None
    if penalty not in (None, own):
        raise ValueError(f"penalty is {penalty!r:.60}; for {net!r}, expected {own!r}")
    classifies = run.classes is not None if run else is_for_classes(options.get("loss", "logistic"))
    if net.degree is None or not classifies:
        raise ValueError(
            f"{net!r} is not linear, so compare needs classes and a degree. Use ib.train, and "
            "for the cheapest exact fit by two ReLU layers, ib.interpolate with ib.VariationNorm"
        )
    problem = own and TwoLayers.separating(X, y, own)
    if run is None:
        settings: dict[str, Any] = {"steps": default_steps(net, X)} | options
        run = train(net, X, y, **{key: value for key, value in settings.items() if key != "tol"})
    if problem:
        return compare_settled(run, X, y, problem, tol)
    return compare_weights(run, X, y, theory_of_weights(run), tol)


def _has_intercept(run: Run) -> bool:
    return isinstance(run.net, Layered) and run.net.intercept


def _solver_tolerance(tol: float) -> float:
    """Well within the verdict's, and within reach of float64."""
    return max(min(tol / 10, 1e-8), 1e-12)


def _compare_margin(
    run: Run, X: NDArray[Any], y: ArrayLike, theory: Theory, tol: float, threads: int | None
) -> Comparison:
    if (penalty := theory.penalty) is None:
        return compare_weights(run, X, y, theory, tol)
    problem = Problem(X, y, penalty, threads, run.net._outputs, _has_intercept(run))
    trained = problem.coordinates("run.predictor", run.predictor, run.intercept)
    solution = solve(problem, _solver_tolerance(tol), trained)
    certificate = certify(problem, trained, solution)
    size = problem.geometry.value(problem.geometry.encode(trained))
    return Comparison(
        run,
        solution,
        certificate,
        float(distances(run.direction[None], solution.predictor)[0]),
        float(1 - problem.check.margins(trained).min() / (size or 1) * solution.value),
        run.converged and solution.converged and certificate.residual <= tol,
        repr(penalty),
        *theory[1:],
    )


def _compare_fit(
    run: Run, X: NDArray[Any], y: ArrayLike, theory: Theory, tol: float, insist: bool
) -> Comparison:
    """A penalty that is neither predicted nor insisted on is claimed only if it holds."""
    plain = plain_basis(X.shape[1:], run.net._outputs, _has_intercept(run))
    wanted, trained = (
        value_targets(y, len(X), plain.outputs).values,
        plain.join(run.predictor, run.intercept),
    )
    assert wanted is not None
    fit = best_fits(X, plain, wanted)
    certificate = Certificate(fit.distance(trained), np.zeros_like(fit.fitted))
    shown, penalty = run.converged and certificate.residual <= tol, theory.penalty
    if penalty is None:
        return Comparison(run, None, certificate, None, None, shown, "", *theory[1:])
    # Completion's method is of first order, so each further digit costs as much as the first.
    accuracy = tol / 2 if isinstance(X, Entries) else _solver_tolerance(tol)
    solution = least_penalty(X, plain, fit.fitted, fit, penalty, accuracy)
    distance = float(distances(run.direction[None], solution.predictor)[0])
    value, bound = penalty._value(plain, trained), solution.lower_bound
    error = distance if bound is None else abs(value - bound) / (max(value, bound) or 1)
    if error > tol and not (theory.predicted or insist):
        return Comparison(run, solution, certificate, distance, None, shown, "", *theory[1:])
    certificate = Certificate(max(certificate.residual, error), solution.dual)
    shown = shown and solution.converged and error <= tol
    return Comparison(run, solution, certificate, distance, None, shown, repr(penalty), *theory[1:])


def _with_ranks(result: Comparison) -> Comparison:
    assert result.solution is not None
    ours, theirs = (np.linalg.svdvals(one.predictor) for one in (result.run, result.solution))
    ranks = [int((values > _RANK * values[0]).sum()) for values in (ours, theirs)]
    finding = (
        f"The run has nuclear norm {ours.sum():.7g} and rank {ranks[0]}; the solver's fit has "
        f"{theirs.sum():.7g} and rank {ranks[1]}. "
        f"Singular values below {_RANK:g} of the largest do not count."
    )
    return dataclasses.replace(result, _finding=finding)


def _check_run(net: Model, run: Run, options: dict[str, Any]) -> None:
    if unused := sorted(options.keys() - {"tol", "threads"}):
        raise TypeError(f"{', '.join(unused)} would not apply, since run is given")
    # A user's subclass may not define equality.
    comparable = type(net).__eq__ is not object.__eq__
    if type(run.net) is not type(net) or (comparable and run.net != net):
        raise ValueError(f"run is a run of {run.net!r}; expected one of {net!r}")
