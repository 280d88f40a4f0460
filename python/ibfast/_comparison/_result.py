"""A comparison, and its verdict in words."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.vectors import unit
from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.networks import Model
from ibfast.solvers import Certificate, Solution
from ibfast.training import Run, restore_run, stored_run


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A run beside what the theory predicts for it. Printed, it says what was shown.

    Attributes
    ----------
    run : Run
    solution : Solution or None
        The least penalty or, for p < 1, the stationary point that the solver reaches from the run.
        For two ReLU layers it is the network on which the run settles, with the global
        `lower_bound` if one is in reach. It is None where there is no penalty, and so are
        `distance` and `margin_gap`.
    certificate : Certificate
        About the run: of its predictor, or of its weights where there is no penalty. For two ReLU
        layers it is about the solution's weights. Under the
        squared loss, its residual is the relative distance to a best fit, or the relative error of
        the penalty if the verdict names one and that is larger.
    distance : float or None
        Between the two unit directions or, for two ReLU layers, unit vectors of outputs.
        It means little if the minimiser is not unique.
    margin_gap : float or None
        1 less the run's margin over the solution's, each divided by its penalty. The squared loss
        has none.
    history : dict of ndarray
        The run's, and `distance` if the solution has a predictor.
    converged : bool
        Whether the printed claim is shown: the run and the solver met their targets, and the
        certificate is within `tol`.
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

    @property
    def history(self) -> dict[str, NDArray[Any]]:
        history = self.run.history
        if self.solution is None or self.solution.predictor is None:
            return dict(history)
        return history | {"distance": distances(history["direction"], self.solution.predictor)}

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
        if self.solution is not None and self.solution.weights is not None:
            return self._of_settled(self.solution.value, len(self.solution.weights[1]))
        residual, fits = f"{self.certificate.residual:.1e}", self.run.classes is None
        among = "among the best fits" if fits else "with all margins at least 1"
        if self.solution is None or not self._penalty:
            claim = f"the weights are a stationary point of the least squared norm {among}"
            claim = "the weights give a best fit" if fits else claim
            figures = f"residual {residual}"
            if self.distance is not None:
                figures += f", distance to the solver's fit {self.distance:.1e}"
            caveat = "that the predictor minimises any penalty" + "; the theory names none" * (
                not self._finding
            )
        elif self.solution.lower_bound is None:
            claim = f"the predictor is a stationary point of the least {self._penalty} {among}"
            figures = f"residual {residual}"
            caveat = (
                "that it is the least; the problem is not convex, and another start or optimiser "
                "can end elsewhere"
            )
        else:
            claim = f"the predictor has the least {self._penalty} {among}"
            figures = f"duality gap {residual}, distance to the solver's {self.distance:.1e}"
            caveat = "that no other predictor has the same value"
        if self.converged:
            lines = [f"Shown: {claim}.", f"Not shown: {caveat}."]
        else:
            lines = [f"Not shown: that {claim}.", self._cause(), self._remark]
        return "\n  ".join([f"{self.run.net!r}: {figures}", *filter(None, [*lines, self._finding])])

    def _of_settled(self, cost: float, neurons: int) -> str:
        claim = f"the run settles on a stationary point of the least {self._penalty}"
        lines = [
            f"{self.run.net!r}: residual {self.certificate.residual:.1e}, cost {cost:.7g} with "
            f"{neurons} neuron{'s' * (neurons > 1)}",
            f"Shown: {claim}." if self.converged else f"Not shown: that {claim}.",
            self._remark,
            f"Not shown: that descent would end exactly there. The run's margin is "
            f"{100 * (self.margin_gap or 0):.2g}% short, at a distance of {self.distance:.1e}.",
        ]
        return "\n  ".join(lines)

    def _cause(self) -> str:
        if self.run.classes is not None and self.certificate.residual == math.inf:
            return "The run does not separate the classes."
        if self.solution is not None and not self.solution.converged:
            return "The solver missed its tolerance."
        if not self._predicted:
            return ""
        if self.run.stop_reason == "limit":
            return "The run reached a limit of its own, which is not within the tolerance of that."
        if self._remark:
            return f"The run is not there (stop_reason={self.run.stop_reason!r})."
        return f"The run stopped short of its limit (stop_reason={self.run.stop_reason!r})."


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
    return Comparison(**fields | parts)
