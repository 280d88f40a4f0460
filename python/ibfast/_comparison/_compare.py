"""Trains, solves, and reports how close the two came."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._comparison._advice import how_to_separate
from ibfast._comparison._descended import compare_descended, compare_weights
from ibfast._comparison._finite import compare_decay, compare_ray
from ibfast._comparison._narrow import stall_of
from ibfast._comparison._result import Comparison, distances, judged
from ibfast._comparison._theory import Theory, decay_of, fits_values, theory_of
from ibfast._comparison._weighted import best_outputs, counted, weights_for, with_all_examples
from ibfast._flow import flow
from ibfast._problem.basis import Basis
from ibfast._problem.coupled import LOSSES
from ibfast._problem.entries import Entries, examples_or_entries
from ibfast._problem.labels import Targets, class_targets, matching_targets, value_targets
from ibfast._problem.risk import Risk
from ibfast._util import checks, frames
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.threads import resolve_threads
from ibfast.networks import Layered, MatrixFactorization, Model, Network, bind, checked_model
from ibfast.solvers import (
    Certificate,
    Checker,
    MarginProblem,
    Overlap,
    Penalty,
    VariationNorm,
    best_fits,
    certify,
    least_penalty,
    overlap_proof,
    plain_basis,
    solve,
    solving,
)
from ibfast.training import Run, matched

_RANK = 1e-3  # singular values below this share of the largest do not count towards a rank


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
    evidence. Any other model takes steps, and `settle` then finds a stationary point from the run.
    That descent ends there is a forecast, whose evidence is where an earlier record settles. For
    two ReLU layers with one output, the global optimum is bounded too, where that is in reach.

    On classes that overlap, a linear network's solution is a ray: the best fit of the examples that
    overlap, and a direction that separates the others. With `weight_decay`, or a run that had it,
    the solution has the least loss plus decay. Beyond two layers only stationarity is checked.

    The theory does not cover the hinge loss, a loss of your own, label noise, unequal rates, or an
    optimiser with no known limit on `net`. Such a run is measured, but nothing is forecast, and
    `converged` is False unless the claim is for a `penalty` that you name for a linear network.

    Parameters
    ----------
    net : Model
        It needs a `degree`, unless there is weight decay.
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
    run : Run, optional
        A run of `net` on this data, to judge in place of a new one. Its sample weights count.
    penalty : Lp, FourierLp, KernelNorm, Schatten or Hyperbolic, optional
        What to judge the predictor by. By default it is the one that the network and the run's
        optimiser minimise together: ``net.penalty`` for gradient descent, and at depth 1, ``Lp(p)``
        for ``Steepest(p)`` and ``Mirror(Lp(p))``, ``Lp(inf)`` for ``Adam(eps=0)`` and
        ``Schatten(inf)`` for `Muon`. Where no theorem names one, the verdict says so.
    **flow_options
        For `flow` or, if `net` is not linear, `weight_decay` and those for `train`. The default
        `steps` is then 10,000, and up to 100,000 for a small `MLP`. Beside `run`, only `tol` and
        `threads` apply, and `sample_weight` if the run was saved without its own.

    Returns
    -------
    Comparison

    Raises
    ------
    NotSeparableError
        If two ReLU layers cannot separate the classes.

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
    X, y = matched(X, y, run or _earlier(flow_options))
    weights = flow_options.get("sample_weight", run and run._sample_weight)
    frames.require_same_rows(X, sample_weight=weights)
    if isinstance(net, Network):
        if not isinstance(penalty, Penalty | None):
            raise TypeError(f"penalty is {penalty!r:.60}; expected one such as ib.Lp(1)")
        stall = None if run else stall_of(net, X, y, flow_options, compare)
        run = run or flow(net, X, y, **flow_options | (stall.options if stall else {}))
        examples = examples_or_entries(X, shape=run.predictor.shape[net._outputs > 1 :])
        threads = resolve_threads(flow_options.get("threads"))
        weights = weights_for(weights, len(examples))
        result = _compare_linear(net, examples, y, weights, run, penalty, tol, threads)
        if stall:
            warn_unconverged(stall.advice)
            result = dataclasses.replace(result, _finding=stall.advice)
    else:
        examples = checks.examples(X)
        weights = weights_for(weights, len(examples))
        result = compare_descended(net, examples, y, weights, run, penalty, tol, flow_options)
    proved = result.converged and isinstance(net, Network)  # of the run, whatever its weights were
    if result.run._weighted and weights is None and not proved:
        remark = "The run was saved without its sample weights; give them as sample_weight."
        return dataclasses.replace(result, converged=False, _predicted=False, _remark=remark)
    if result.certificate.residual == math.inf and not fits_values(result.run):
        result = dataclasses.replace(result, _finding=how_to_separate(result.run, examples))
    return with_all_examples(result, weights)


def _compare_linear(
    net: Network,
    X: NDArray[Any],
    y: ArrayLike,
    weights: Floats | None,
    run: Run,
    penalty: Penalty | None,
    tol: float,
    threads: int,
) -> Comparison:
    bind(net, X, run.weights)  # refuses a subclass that is not linear after all
    if run.classes is not None and fits_values(run):
        values = matching_targets(y, len(X), Targets(net._outputs, np.ones(0), run.classes))
        y = values.as_values().reshape(-1, *net._stacked)
    X, y = counted(X, y, weights, net._outputs, not fits_values(run))
    plain = plain_basis(X.shape[1:], net._outputs, isinstance(net, Layered) and net.intercept)
    targets = (value_targets if fits_values(run) else class_targets)(y, len(X), net._outputs)
    weights = None if weights is None else weights[weights > 0]
    risk = Risk(run._loss if run._loss in LOSSES else "logistic", targets, weights)
    decay = decay_of(run, len(X) if weights is None else weights.sum()) * (penalty is None)
    theory = theory_of(run, X.shape[1:])
    if penalty not in (None, theory.penalty):
        named = f"The theory names {theory.penalty or 'no penalty'!s} for this run."
        theory = Theory(penalty, False, named if theory.predicted else theory.remark)
    theory = theory._replace(covered=theory.covered or penalty is not None)
    X = X if risk.fits else np.asarray(X)  # which refuses entries
    with solving():
        if decay:
            return compare_decay(run, X, plain, risk, decay, tol, threads)
        if risk.fits:
            result = _compare_fit(run, X, plain, targets, weights, theory, tol, penalty is not None)
            return _with_ranks(result) if isinstance(net, MatrixFactorization) else result
        trained = plain.join(run.predictor, run.intercept)
        separates = Checker(X, targets, plain.has_intercept).margins(trained).min() > 0
        if separates or (proof := overlap_proof(X, plain, targets, threads)) is None:
            return _compare_margin(run, X, y, plain, theory, tol, threads)
        overlap = Overlap(X, plain, risk, threads, proof)
        return compare_ray(run, overlap, theory, penalty is not None, tol)


def _solver_tolerance(tol: float) -> float:
    """Well within the verdict's, and within reach of float64."""
    return max(min(tol / 10, 1e-8), 1e-12)


def _compare_margin(
    run: Run, X: NDArray[Any], y: ArrayLike, plain: Basis, theory: Theory, tol: float, threads: int
) -> Comparison:
    if (penalty := theory.penalty) is None:
        return compare_weights(run, X, y, theory, tol)
    problem = MarginProblem(X, y, penalty, threads, plain.outputs, plain.has_intercept)
    trained = problem.coordinates("run.predictor", run.predictor, run.intercept)
    # Without a bound to measure the run against, the solver needs no digits to spare.
    solution = solve(problem, _solver_tolerance(tol) if problem.geometry.convex else tol, trained)
    certificate = certify(problem, trained, solution)
    size = problem.geometry.value(problem.geometry.encode(trained))
    return judged(
        run,
        theory,
        solution,
        certificate,
        solution.converged and certificate.residual <= tol,
        float(distances(run.direction[None], solution.predictor)[0]),
        float(1 - problem.check.margins(trained).min() / (size or 1) * solution.value),
    )


def _compare_fit(
    run: Run,
    X: NDArray[Any],
    plain: Basis,
    targets: Targets,
    weights: Floats | None,
    theory: Theory,
    tol: float,
    insist: bool,
) -> Comparison:
    """A penalty that is neither predicted nor insisted on is claimed only if it holds."""
    wanted, trained = targets.values, plain.join(run.predictor, run.intercept)
    assert wanted is not None
    if weights is not None:
        wanted = best_outputs(X, plain, wanted, weights)
    fit = best_fits(X, plain, wanted)
    certificate = Certificate(fit.distance(trained), np.zeros_like(fit.fitted))
    fits, penalty = certificate.residual <= tol, theory.penalty
    if penalty is None:
        return judged(run, theory, None, certificate, fits)
    # Completion's method is of first order, so each further digit costs as much as the first.
    accuracy = tol / 2 if isinstance(X, Entries) else _solver_tolerance(tol)
    solution = least_penalty(X, plain, fit.fitted, fit, penalty, accuracy)
    distance = float(distances(run.direction[None], solution.predictor)[0])
    value, bound = penalty._value(plain, trained), solution.lower_bound
    error = distance if bound is None else abs(value - bound) / (max(value, bound) or 1)
    if error > tol and not (theory.predicted or insist):
        return judged(run, theory._replace(penalty=None), solution, certificate, fits, distance)
    certificate = Certificate(max(certificate.residual, error), solution.dual)
    holds = fits and solution.converged and error <= tol
    return judged(run, theory, solution, certificate, holds, distance)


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


def _earlier(options: dict[str, Any]) -> Run | None:
    return init if isinstance(init := options.get("init"), Run) else None


def _check_run(net: Model, run: Run, options: dict[str, Any]) -> None:
    lacking = {"sample_weight"} if run._weighted and run._sample_weight is None else set()
    if unused := sorted(options.keys() - {"tol", "threads"} - lacking):
        raise TypeError(f"{', '.join(unused)} would not apply, since run is given")
    # A user's subclass may not define equality.
    comparable = type(net).__eq__ is not object.__eq__
    if type(run.net) is not type(net) or (comparable and run.net != net):
        raise ValueError(f"run is a run of {run.net!r}; expected one of {net!r}")
