"""A comparison's verdict in words: what is proved, what is forecast, and what is unknown.

It reads only stored fields, so a comparison prints the same after it was saved.
"""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from ibfast._comparison._theory import fits_values
from ibfast.networks import Tangent, Weights

if TYPE_CHECKING:
    from ibfast._comparison._result import Comparison

# These are strictly convex for 1 < p < inf. A group, if there is one, is printed before p.
_POWER = re.compile(r"(?:Lp|Schatten)\((?:<.*>, )?([^,)]+)")
_TRAPPED = "The weights are all zero, where decay can trap a deep network; try a larger init."


class _Claim(NamedTuple):
    figures: str
    statement: str  # about the run as it is
    goal: str  # the same, as what training may tend to
    caveat: str  # a sentence on what the statement leaves open


def verdict(result: Comparison) -> list[str]:
    """The lines, of which some may be empty."""
    if result.solution is not None and result.solution.weights is not None:
        return _of_settled(result, result.solution.value, result.solution.weights)
    claim = _claim(result)
    if result.converged:
        lines = [f"Shown: {claim.statement}.", claim.caveat]
    elif result._predicted:
        lines = [f"Not shown: that {claim.statement}.", _cause(result), _forecast(result, claim)]
    else:
        lines = [
            f"Not shown: that training tends to {claim.goal}.",
            _cause(result),
            f"Nothing is forecast. {result._remark}",
        ]
    return [f"{result.run.net!r}: {claim.figures}", *_split(result), *lines, result._finding]


def _split(result: Comparison) -> list[str]:
    """What the solver proved of classes that overlap."""
    if (solution := result.solution) is None or solution.separable is None:
        return []
    if not solution.converged:
        return ["The classes overlap."]
    count, *classes = solution.separable.shape
    rows = (
        f"{count * (classes[0] - 1)} leads of a class over a rival"
        if classes
        else f"{count} examples"
    )
    if not (found := solution.separable.sum()):
        return [
            f"The classes overlap: none of the {rows} can be separated. "
            f"The least loss is {solution.loss:.7g}."
        ]
    return [
        f"The classes overlap: {found} of the {rows} can be separated, and no more. The loss has "
        f"the infimum {solution.loss:.7g}."
    ]


def _of_ray(result: Comparison) -> _Claim:
    figures = f"residual {result.certificate.residual:.1e}"
    figures += f", distance to the solver's {result.distance:.1e}"
    if result.margin_gap is None:
        return _Claim(figures, "the predictor has the least loss", "the least loss", "")
    if not result._penalty:
        caveat = "Not shown: that the direction has the least of any penalty; no theorem names one."
        return _Claim(figures, "the loss is at its infimum", "the infimum of the loss", caveat)
    least = f"the least {result._penalty} with margins of at least 1 on those, and of 0 on the rest"
    statement = f"the loss is at its infimum, and the direction has {least}"
    return _Claim(figures, statement, f"that infimum, along {least}", _uniqueness(result._penalty))


def _of_decay(result: Comparison) -> _Claim:
    total = f"loss plus {result._decay:g} / 2 times their sum of squares"
    residual = result.certificate.residual
    if (solution := result.solution) is None:
        goal = f"a stationary point of the {total.replace('their', 'the')}"
        caveat = "Not shown: that it is the least; the problem is not known to be convex."
        if not any(layer.any() for layer in result.run.weights):
            caveat = _TRAPPED
        return _Claim(f"residual {residual:.1e}", f"the weights are {goal}", goal, caveat)
    figures = f"duality gap {residual:.1e}, distance to the solver's {result.distance:.1e}"
    caveat = (
        f"That least is {solution.value:.7g}. The decay acts as a multiple of {result._penalty}"
    )
    caveat += " squared." if result.run.net.degree == 1 else "."
    return _Claim(
        figures, f"the weights have the least {total}", f"weights of the least {total}", caveat
    )


def _claim(result: Comparison) -> _Claim:
    run, solution, penalty = result.run, result.solution, result._penalty
    if result._decay:
        return _of_decay(result)
    if solution is not None and solution.separable is not None:
        return _of_ray(result)
    residual, fits = f"{result.certificate.residual:.1e}", fits_values(run)
    among = "among the best fits" if fits else "with all margins at least 1"
    if solution is not None and penalty:
        least = f"the least {penalty} {among}"
        if solution.lower_bound is None:
            goal = f"a stationary point of {least}"
            caveat = (
                "Not shown: that it is the least; the problem is not convex, and another start or "
                "optimiser can end elsewhere."
            )
            return _Claim(f"residual {residual}", f"the predictor is {goal}", goal, caveat)
        gap = f"{'residual' if fits else 'duality gap'} {residual}"
        figures = f"{gap}, distance to the solver's {result.distance:.1e}"
        return _Claim(figures, f"the predictor has {least}", least, _uniqueness(penalty))
    figures = f"residual {residual}"
    if result.distance is not None:
        figures += f", distance to the solver's fit {result.distance:.1e}"
    if fits:
        caveat = "Not shown: that it has the least of any penalty among the best fits"
        caveat += "; the theory names none here." if solution is None else "."
        return _Claim(figures, "the weights give a best fit", "a best fit", caveat)
    goal = f"a stationary point of the least squared norm {among}"
    caveat = "Not shown: that their norm is the least"
    if run.predictor is not None:
        caveat += ", or that the predictor minimises a penalty; the theory names none here"
    return _Claim(figures, f"the weights are {goal}", goal, f"{caveat}.")


def _uniqueness(penalty: str) -> str:
    found = _POWER.search(penalty)
    if 1 < float(found[1]) < math.inf if found else penalty.startswith("Hyperbolic"):
        return "Only one predictor has that least value, since the penalty is strictly convex."
    return "Not shown: that no other predictor has the same value."


def _separates(result: Comparison) -> bool:
    return fits_values(result.run) or result.certificate.residual < math.inf


def _cause(result: Comparison) -> str:
    run = result.run
    if not _separates(result):
        return "The run does not separate the classes."
    if result.solution is not None and not result.solution.converged:
        return "The solver missed its tolerance."
    if not run.converged:
        return f"The run missed its own target (stop_reason={run.stop_reason!r})."
    if run.stop_reason == "limit":
        return "The run reached a limit of its own, which is not within the tolerance of that."
    if result._predicted:
        return f"The run stopped short of that (stop_reason={run.stop_reason!r})."
    return ""


def _forecast(result: Comparison, claim: _Claim) -> str:
    """The theory is for a run that separates the classes, and that can go on."""
    goes_on = result.run.stop_reason in ("steps", "time", "log_loss", "callback", "running")
    if goes_on and _separates(result) and (result._decay or not fits_values(result.run)):
        return f"Forecast: further training tends to {claim.goal}. {result._remark}".strip()
    return ""


def _of_settled(result: Comparison, cost: float, weights: Weights) -> list[str]:
    """For a model that is not linear, where the certificate is the solution's and not the run's."""
    goal = f"the least {result._penalty or 'squared norm with all margins at least 1'}"
    heading = (
        f"{result.run.net!r}: the solution has residual {result.certificate.residual:.1e}, and "
        f"cost {cost:.7g}"
    )
    unknown = "Not shown: that it is the least, or even a local minimum."
    if result._penalty:
        heading += f" with {len(weights[1])} neuron{'s' * (len(weights[1]) > 1)}"
    standing = f"The run's outputs are at a distance of {result.distance:.1e} from the solution's."
    if result._decay:
        goal = f"the loss plus {result._decay:g} / 2 times the sum of squares"
        unknown = unknown if cost else _TRAPPED
    else:
        share = 100 * (1 - (result.margin_gap or 0))
        standing = (
            f"For its cost, the run has {share:.4g}% of the solution's margin, at a distance of "
            f"{result.distance:.1e}."
        )
    if isinstance(result.run.net, Tangent) and not result._decay:
        claim = f"the solution has {goal}, as the support vector machine of the tangent kernel."
        forecast = f"Forecast: further training tends to its direction. {result._remark}".strip()
        lines = [f"Shown: {claim}", forecast] if result.converged else [f"Not shown: that {claim}"]
        return [heading, *lines, standing]
    goal = f"a stationary point of {goal}"
    if not result._predicted:
        unknown = f"Not shown: that training tends to the solution, or to {goal}."
        return [heading, unknown, f"Nothing is forecast. {result._remark}", standing]
    if not result.converged:
        return [heading, f"Not shown: that the solution is {goal}.", result._remark, standing]
    return [
        heading,
        f"Shown: the solution, a network found from the run, is {goal}.",
        result._remark or unknown,
        "Forecast: descent ends there. That is not proved, and a longer run can end elsewhere.",
        result._finding or "No evidence either way: no much earlier record kept its weights.",
        standing,
    ]
