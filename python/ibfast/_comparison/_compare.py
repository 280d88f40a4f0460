"""Trains, solves, and reports how close the two came."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._flow import flow
from ibfast._problem.labels import value_targets
from ibfast._problem.vectors import unit
from ibfast._util import checks, storage
from ibfast._util.checks import Floats
from ibfast.networks import Network, weight_stationarity
from ibfast.networks._binding import checked_network
from ibfast.solvers import (
    Certificate,
    Problem,
    Solution,
    best_fits,
    certify,
    least_penalty,
    solve,
    solving,
)
from ibfast.training import Run
from ibfast.training._run import restore_run, stored_run


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A run beside what the theory predicts for it. Printed, it says what was shown.

    Attributes
    ----------
    run : Run
    solution : Solution or None
        The least penalty or, for p < 1, the stationary point that the solver reaches from the run.
        It is None where the theory names no penalty, and so are `distance` and `margin_gap`.
    certificate : Certificate
        About the run: of its predictor, or of its weights where there is no penalty. Under the
        squared loss, its residual is the relative distance to a best fit, or the relative error of
        the penalty if that is larger.
    distance : float or None
        Between the two unit directions. It means little if the minimiser is not unique.
    margin_gap : float or None
        1 less the run's margin over the solution's, each divided by its penalty. The squared loss
        has none.
    history : dict of ndarray
        The run's, and `distance` if there is a solution.
    converged : bool
        Whether the run and the solver met their targets and the certificate is within `tol`.
    """

    run: Run
    solution: Solution | None
    certificate: Certificate
    distance: float | None
    margin_gap: float | None
    converged: bool
    _penalty: str

    @property
    def history(self) -> dict[str, NDArray[Any]]:
        history = self.run.history
        if self.solution is None:
            return dict(history)
        return history | {"distance": distances(history["direction"], self.solution.predictor)}

    def save(self, path: storage.PathLike) -> None:
        """Write the comparison to an .npz file, from which `ibfast.load` returns it."""
        parts = {
            "run": stored_run(self.run),
            "solution": self.solution and vars(self.solution),
            "certificate": vars(self.certificate),
        }
        storage.save(path, "Comparison", vars(self) | parts)

    def __repr__(self) -> str:
        residual = self.certificate.residual
        return f"Comparison({self.run.net!r}, residual={residual:.3g}, converged={self.converged})"

    def __str__(self) -> str:
        residual, fits = f"{self.certificate.residual:.1e}", self.run.classes is None
        among = "among the best fits" if fits else "with all margins at least 1"
        if self.solution is None:
            claim = f"the weights are a stationary point of the least squared norm {among}"
            claim = "the weights give a best fit" if fits else claim
            figures = f"residual {residual}"
            caveat = "that the predictor minimises any penalty; the theory names none"
        elif self.solution.lower_bound is None:
            claim = f"the predictor is a stationary point of the least {self._penalty} {among}"
            figures = f"residual {residual}"
            caveat = "that it is the least; the problem is not convex, and another start can differ"
        else:
            claim = f"the predictor has the least {self._penalty} {among}"
            figures = f"duality gap {residual}, distance to the solver's {self.distance:.1e}"
            caveat = "that no other predictor has the same value"
        if self.converged:
            lines = [f"Shown: {claim}.", f"Not shown: {caveat}."]
        else:
            lines = [f"Not shown: that {claim}.", self._cause()]
        return "\n  ".join([f"{self.run.net!r}: {figures}", *lines])

    def _cause(self) -> str:
        if self.run.classes is not None and not self.run.margin > 0:
            return "The run does not separate the classes."
        if self.solution is not None and not self.solution.converged:
            return "The solver missed its tolerance."
        if self.run.stop_reason == "limit":
            return "The run reached a limit of its own, which is not within the tolerance of that."
        return f"The run stopped short of its limit (stop_reason={self.run.stop_reason!r})."


def distances(directions: Floats, predictor: Floats) -> Floats:
    """From each unit direction to the predictor's."""
    gaps = directions.reshape(len(directions), -1) - unit(predictor.ravel())
    return np.asarray(np.linalg.norm(gaps, axis=1))


def compare(
    net: Network, X: ArrayLike, y: ArrayLike, *, run: Run | None = None, **flow_options: Any
) -> Comparison:
    """Take a network to its limit, solve for the limit that the theory predicts, and compare.

    The flow never sees the solver's answer, so their agreement is evidence.

    Parameters
    ----------
    net : Network
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
    run : Run, optional
        A run of `net` on this data, to judge in place of a new flow.
    **flow_options
        For `flow`. Beside `run`, only `tol` and `threads` apply.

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
    net, tol = checked_network(net), checks.tolerance(flow_options.get("tol", 1e-6))
    if run is None:
        run = flow(net, X, y, **flow_options)
    else:
        _check_run(
            net, checks.instance("run", run, Run, "what train or flow returns"), flow_options
        )
    examples = checks.examples(X, shape=run.predictor.shape[net._outputs > 1 :])
    if run.classes is None:
        with solving():
            return _compare_fit(run, examples, y, tol)
    penalty = net.penalty(examples.shape[1:])
    if penalty is None:
        certificate = weight_stationarity(net, run.weights, X, y)
        converged = run.converged and certificate.residual <= tol
        return Comparison(run, None, certificate, None, None, converged, "")

    problem = Problem(X, y, penalty, flow_options.get("threads"))
    trained = problem.coordinates("run.predictor", run.predictor)
    with solving():
        solution = solve(problem, max(min(tol / 10, 1e-8), 1e-12), trained)
        certificate = certify(problem, trained, solution)
    size = problem.geometry.value(problem.geometry.encode(trained))
    margin = problem.check.margins(trained).min() / (size or 1)
    return Comparison(
        run,
        solution,
        certificate,
        distance=float(distances(run.direction[None], solution.predictor)[0]),
        margin_gap=float(1 - margin * solution.value),
        converged=run.converged and solution.converged and certificate.residual <= tol,
        _penalty=repr(penalty),
    )


def _compare_fit(run: Run, examples: NDArray[Any], y: ArrayLike, tol: float) -> Comparison:
    targets = value_targets(y, len(examples), run.net._outputs)
    assert targets.values is not None
    fit = best_fits(examples, targets)
    residual = fit.distance(run.predictor.ravel())
    penalty = None if run._scale is None else run.net._fit_penalty(run._scale)
    if penalty is None:
        certificate = Certificate(residual, np.zeros_like(targets.values))
        return Comparison(run, None, certificate, None, None, run.converged and residual <= tol, "")
    solution = least_penalty(examples, fit.fitted, fit, penalty, max(min(tol / 10, 1e-8), 1e-12))
    value, bound = penalty(run.predictor), solution.lower_bound or 0
    residual = max(residual, abs(value - bound) / (max(value, bound) or 1))
    return Comparison(
        run,
        solution,
        Certificate(residual, solution.dual),
        distance=float(distances(run.direction[None], solution.predictor)[0]),
        margin_gap=None,
        converged=run.converged and solution.converged and residual <= tol,
        _penalty=repr(penalty),
    )


def _check_run(net: Network, run: Run, options: dict[str, Any]) -> None:
    if unused := sorted(options.keys() - {"tol", "threads"}):
        raise TypeError(f"{', '.join(unused)} would not apply, since run is given")
    # A user's subclass may not define equality.
    comparable = type(net).__eq__ is not object.__eq__
    if type(run.net) is not type(net) or (comparable and run.net != net):
        raise ValueError(f"run is a run of {run.net!r}; expected one of {net!r}")


def restore_comparison(fields: storage.Fields, net: Network | None) -> Comparison:
    parts: storage.Fields = {
        "run": restore_run(fields["run"], net),
        "solution": fields["solution"] and Solution(**fields["solution"]),
        "certificate": Certificate(**fields["certificate"]),
    }
    return Comparison(**fields | parts)
