"""A comparison, and its verdict in words."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._comparison._theory import Theory, theory_of, theory_of_weights
from ibfast._comparison._words import verdict
from ibfast._problem.vectors import unit
from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.networks import Model
from ibfast.solvers import Certificate, Solution
from ibfast.training import Run, restore_run, stored_run


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A run beside what the theory predicts for it.

    Printed, it keeps three things apart. "Shown" is proved on your data, to the tolerance.
    "Forecast" is what the theory expects of further training. "Not shown" is unknown.

    Attributes
    ----------
    run : Run
    solution : Solution or None
        The least penalty or, for p < 1, the stationary point that the solver reaches from the run.
        It is None where there is no penalty, and so are `distance` and `margin_gap`. On classes
        that overlap it is a ray. With weight decay it has the least loss plus decay, or is None if
        that is not convex. For a model that is not linear, it has the `weights` on which the run
        settles, and half their sum of squares as its `value`, with or without decay.
    certificate : Certificate
        About the run: of its predictor, or of its weights where there is no solution. For a settled
        model it is about the solution's weights. Under the squared loss, its residual is the
        relative distance to a best fit, or the relative error of the penalty if the verdict names
        one and that is larger. On classes that overlap, the first is the share of the loss that is
        above its infimum. With decay, it is the duality gap of the weights, or else their residual.
    distance : float or None
        Between the two unit directions or, for a settled model, unit vectors of outputs.
        It means little if the minimiser is not unique. Where no example can be separated, it is
        between the offset and the part of the run's predictor that the examples see.
    margin_gap : float or None
        1 less the run's margin over the solution's, each divided by its penalty. It is None where
        no margin grows: under the squared loss, with decay, or if no example can be separated.
    history : dict of ndarray
        The run's, and `distance` if that has directions and the solution a predictor.
    converged : bool
        Whether the printed claim is shown: the theory covers the run, the run and the solver met
        their targets, and the certificate is within `tol`.
    """

    run: Run
    solution: Solution | None
    certificate: Certificate
    distance: float | None
    margin_gap: float | None
    converged: bool
    _penalty: str  # that the claim names, if any
    _predicted: bool = True  # whether a theorem says that the run tends to what is claimed
    _remark: str = ""
    _finding: str = ""  # a sentence that holds whatever the verdict
    _decay: float = 0.0  # on the summed loss, if the claim is about that loss plus decay

    def __post_init__(self) -> None:
        if (solution := self.solution) is None:
            return
        run = self.run
        solution = solution._for((), run.classes, _feature_names=run.feature_names)
        if solution.weights is not None:
            object.__setattr__(solution, "_run", dataclasses.replace(run, weights=solution.weights))
        object.__setattr__(self, "solution", solution)

    @property
    def history(self) -> dict[str, NDArray[Any]]:
        history = self.run.history
        if self.solution is None or self.solution.predictor is None or "direction" not in history:
            return dict(history)
        return history | {"distance": distances(history["direction"], self.solution._limit)}

    def save(self, path: storage.PathLike) -> None:
        """Write the comparison to an .npz file, from which `ibfast.load` returns it."""
        parts = {
            "run": stored_run(self.run),
            "solution": self.solution and fields_of("Solution", self.solution),
            "certificate": fields_of("Certificate", self.certificate),
        }
        storage.save(path, "Comparison", fields_of("Comparison", self) | parts)

    def __repr__(self) -> str:
        residual = self.certificate.residual
        return f"Comparison({self.run.net!r}, residual={residual:.3g}, converged={self.converged})"

    def __str__(self) -> str:
        return "\n  ".join(filter(None, verdict(self)))


def judged(
    run: Run,
    theory: Theory,
    solution: Solution | None,
    certificate: Certificate,
    holds: bool,
    distance: float | None = None,
    margin_gap: float | None = None,
) -> Comparison:
    """For a claim about the run itself, which `holds` if its certificate is within tolerance."""
    converged = bool(holds and run.converged and theory.covered)
    penalty = "" if theory.penalty is None else repr(theory.penalty)
    said = penalty, theory.predicted, theory.remark
    return Comparison(run, solution, certificate, distance, margin_gap, converged, *said)


def distances(directions: Floats, predictor: Floats) -> Floats:
    """From each unit direction to the predictor's."""
    gaps = directions.reshape(len(directions), -1) - unit(predictor.ravel())
    return np.asarray(np.linalg.norm(gaps, axis=1))


def restore_comparison(fields: storage.Fields, net: Model | None) -> Comparison:
    parts: storage.Fields = {
        "run": restore_run(fields["run"], net),
        "solution": fields["solution"] and Solution(**fields["solution"]),
        "certificate": Certificate(**fields["certificate"]),
    }
    result = Comparison(**fields | parts)
    run, solution = result.run, result.solution
    if result._decay or (solution and solution.separable is not None):
        return result
    if run.predictor is None:
        theory = theory_of_weights(run)
    else:
        theory = theory_of(run, run.predictor.shape[run.net._outputs > 1 :])
    # Formats 1 and 2 forecast more freely, and passed a settled network whatever its run was.
    if solution is not None and solution.weights is not None and not theory.covered:
        return dataclasses.replace(result, converged=False, _predicted=False, _remark=theory.remark)
    if result._predicted and not theory.predicted:
        return dataclasses.replace(result, _predicted=False, _remark=theory.remark)
    return result
