"""The comparison for a model that is not linear: it descends, and then settles the run."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._comparison._result import Comparison, distances, judged
from ibfast._comparison._theory import (
    Theory,
    decay_of,
    fits_values,
    theory_of_decay,
    theory_of_weights,
)
from ibfast._comparison._weighted import counted
from ibfast._optimizers import GD
from ibfast._problem.criterion import is_for_classes
from ibfast._problem.vectors import length, unit
from ibfast._settling import STEPS, Arguments, certificate_of, settled, weight_stationarity
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.networks import MLP, Layers, Model, NonLinear, Tangent, Weights
from ibfast.solvers import Certificate, Solution, TwoLayers, max_margin, solving
from ibfast.training import Run, train

_FEWEST_STEPS, _MOST_STEPS, _WORK = 10_000, 100_000, 4e9  # the last in multiplications
# Settling gets about half a minute of such work, in which a unit counts as so many weights.
_SETTLING_WORK, _UNIT_WORK = 3e11, 30
_EARLIER = 4  # the evidence is from a record that is at least this many times younger than the run
_SAME = 1e-3  # the distance and the relative gap in cost up to which two networks count as one
_MORE = "ib.settle with init=result.run can take more steps"


def compare_descended(
    net: Model,
    X: NDArray[Any],
    y: ArrayLike,
    weights: Floats | None,
    run: Run | None,
    penalty: object,
    tol: float,
    options: dict[str, Any],
) -> Comparison:
    own = net.penalty(X.shape[1:]) if isinstance(net, MLP) else None
    if penalty not in (None, own):
        raise ValueError(f"penalty is {penalty!r:.60}; for {net!r}, expected {own!r}")
    options, total = _for_train(options), len(X) if weights is None else weights.sum()
    decays = decay_of(run, total) if run else getattr(options.get("optimizer"), "weight_decay", 0)
    problem = machine = None
    if not decays:
        _require_margins(
            net, not fits_values(run) if run else is_for_classes(options.get("loss", "logistic"))
        )
        # Two ReLU layers refuse inseparable classes before any step is taken.
        problem = TwoLayers.separating(*counted(X, y, weights, 1, True), own) if own else None
        if isinstance(net, Tangent):
            outputs = net.forward(net.weights, X[:1]).size
            data = counted(X, y, weights, outputs, True)
            machine = max_margin(*data, net, tol=tol, threads=options.get("threads"))
    run, records = (run, {}) if run else _descend(net, X, y, options)
    X, y = counted(X, y, weights, run.decision_function(X[:1]).size, run.classes is not None)
    if decay := decay_of(run, total):
        theory, loss = theory_of_decay(run, X.shape[1:]), run._loss
    else:
        _require_margins(net, not fits_values(run))
        theory, loss = theory_of_weights(run), "exponential"
    if machine and theory.predicted:
        return _compare_lazy(run, machine, X, theory)
    weights = None if weights is None else weights[weights > 0]
    terms = Arguments(net, X, y, loss, decay, None, "sum", weights, options.get("threads"))
    if not (theory.predicted and (decay or run.margin > 0)):
        certificate = certificate_of(terms, run.weights)
        result = judged(run, theory, None, certificate, certificate.residual <= tol)
        return dataclasses.replace(result, _decay=decay)
    return _compare_settled(
        run, _kept(run) or records, terms, problem, tol, options.get("progress")
    )


def _compare_lazy(run: Run, machine: Solution, X: ArrayLike, theory: Theory) -> Comparison:
    """A tangent model's problem is convex, so its solution does not depend on the run."""
    gap = abs(1 - (machine.lower_bound or 0) / machine.value) if machine.value else math.inf
    distance = _distance(run, dataclasses.replace(run, weights=machine.weights or []), X)
    share = run.margin * math.sqrt(machine.value / (_cost(run.weights) or 1))
    figures = Certificate(gap, machine.dual), distance, 1 - share, machine.converged
    solution = dataclasses.replace(machine, _tangent=None)  # the run has it, and is saved with it
    return Comparison(run, solution, *figures, "", _remark=theory.remark)


def compare_weights(run: Run, X: ArrayLike, y: ArrayLike, theory: Theory, tol: float) -> Comparison:
    certificate = weight_stationarity(run.net, run.weights, X, y)
    return judged(run, theory, None, certificate, certificate.residual <= tol)


def _require_margins(net: Model, classifies: bool) -> None:
    if net.degree is None or not classifies:
        raise ValueError(
            f"{net!r} is not linear, so compare needs classes and a degree, or else gradient "
            "descent with a weight_decay and a built-in smooth loss. For the cheapest exact fit by "
            "two ReLU layers, use ib.interpolate with ib.VariationNorm"
        )


def _for_train(options: dict[str, Any]) -> dict[str, Any]:
    decay = checks.nonnegative("weight_decay", options.get("weight_decay", 0))
    if decay and "optimizer" in options:
        raise TypeError("weight_decay would not apply, since optimizer is given; set it there")
    rest = {key: options[key] for key in options.keys() - {"tol", "weight_decay"}}
    return rest | ({"optimizer": GD(weight_decay=decay)} if decay else {})


def _descend(
    net: Model, X: NDArray[Any], y: ArrayLike, options: dict[str, Any]
) -> tuple[Run, dict[int, Weights]]:
    """The run, and its weights at a few earlier steps."""
    records, theirs = {}, options.get("callback")  # type: ignore[var-annotated]

    def watch(run: Run) -> object:
        if run.steps > 1.5 * max(records, default=0):
            records[run.steps] = run.weights
        return theirs and theirs(run)

    # Small problems need many steps, and can afford them.
    size = sum(np.size(layer) for layer in net.init(X.shape[1:]))
    most = _MOST_STEPS if isinstance(net, MLP) else _FEWEST_STEPS
    steps = int(np.clip(_WORK / (len(X) * size), _FEWEST_STEPS, most))
    settings: dict[str, Any] = {"steps": steps} | options
    if theirs is None or callable(theirs):
        settings["callback"] = watch
    return train(net, X, y, **settings), records


def _kept(run: Run) -> dict[int, Weights]:
    layers = Layers([layer.shape for layer in run.weights])
    rows = zip(run.history["step"], run.history.get("weights", ()), strict=False)
    return {int(step): layers.unpack(flat) for step, flat in rows if step}


class _Found(NamedTuple):
    run: Run  # the given one, with the settled weights
    certificate: Certificate
    cause: str = ""  # of any shortfall
    dual: Floats | None = None  # of the convex program, if that found it


def _compare_settled(
    run: Run,
    records: dict[int, Weights],
    terms: Arguments,
    problem: TwoLayers | None,
    tol: float,
    progress: bool | None,
) -> Comparison:
    def settle(start: Run) -> _Found:
        """The convex program keeps nearer to the run than the general method, so it comes first."""
        certify = functools.partial(certificate_of, terms)
        with solving():
            found = problem and start.margin > 0 and problem.settle(start.weights, certify, tol)
        if found and found[1].residual <= tol:
            return _Found(dataclasses.replace(run, weights=found[0]), found[1], "", found[2])
        return _Found(*settled(terms, start, tol, _settling_steps(run, terms.X), progress))

    found, decay = settle(run), terms.weight_decay
    if found.certificate.residual == math.inf:  # it lost the classes' separation on its way
        result = compare_weights(run, terms.X, terms.y, theory_of_weights(run), tol)
        return dataclasses.replace(result, _finding="Settling found no stationary network.")
    weights, converged, bound, penalty = found.run.weights, not found.cause, None, None
    cost, dual = _cost(weights), found.certificate.dual
    remark = found.cause and f"Settling fell short: {found.cause.replace('raise steps', _MORE)}."
    if problem and found.dual is not None:
        with solving():
            bound, tight = problem.bound(weights, dual := found.dual, tol)
        penalty = run.net.penalty(np.shape(terms.X)[1:])
        bound, remark = bound and min(bound, cost), _standing(cost, bound, tight, tol)
    evidence = ""
    if step := converged * max((one for one in records if _EARLIER * one <= run.steps), default=0):
        earlier = train(run.net, terms.X, terms.y, loss=terms.loss, init=records[step], steps=0)
        evidence = _evidence(step, settle(earlier), found.run, terms.X)
    loss = math.exp(found.run.log_loss) if decay else None
    return Comparison(
        run,
        Solution(
            None,
            cost,
            bound,
            dual,
            converged,
            weights=weights,
            loss=loss,
            _relu=penalty and penalty._layout,
        ),
        found.certificate,
        _distance(run, found.run, terms.X),
        None if decay else 1 - run.margin * (cost / _cost(run.weights)) ** (run.net.degree / 2),
        converged,
        repr(penalty) if penalty else "",
        _remark=remark,
        _finding=evidence,
        _decay=decay,
    )


def _settling_steps(run: Run, X: ArrayLike) -> int:
    if not isinstance(run.net, NonLinear):
        return 2 * _FEWEST_STEPS
    count, *shape = np.shape(X)
    work = sum(map(np.size, run.weights)) + _UNIT_WORK * run.net._stack(tuple(shape)).units
    return int(np.clip(_SETTLING_WORK / (count * work), _FEWEST_STEPS, STEPS))


def _evidence(step: int, earlier: _Found, run: Run, X: ArrayLike) -> str:
    """Whether the run was already heading for the same network when it was much shorter."""
    weights = f"the run's weights at step {step:,}"
    if earlier.cause:
        return f"No evidence either way: {weights} did not settle."
    distance, cost = _distance(earlier.run, run, X), _cost(earlier.run.weights)
    if distance <= _SAME and math.isclose(cost, _cost(run.weights), rel_tol=_SAME):
        return f"Evidence for it: {weights} settle on the same network."
    return (
        f"Evidence against it: {weights} settle on another network, of cost {cost:.7g}, at a "
        f"distance of {distance:.1e}."
    )


def _cost(weights: Weights) -> float:
    return math.hypot(*map(length, weights)) ** 2 / 2


def _distance(run: Run, other: Run, X: ArrayLike) -> float:
    ours, theirs = (np.ravel(one.decision_function(X)) for one in (run, other))
    return float(distances(unit(ours)[None], theirs)[0])


def _standing(cost: float, bound: float | None, tight: bool, tol: float) -> str:
    """Among all networks of two ReLU layers."""
    if not bound:
        return "No global bound is in reach at this size."
    if bound >= cost * (1 - tol):
        return "It is the global optimum, to the tolerance, among two ReLU layers of any width."
    excess = f"{100 * (cost / bound - 1):.3g}%"
    if tight:
        return f"It costs {excess} more than the global optimum, {bound:.7g}."
    return f"It costs at most {excess} more than the global optimum, which is at least {bound:.7g}."
