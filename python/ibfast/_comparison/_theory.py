"""Which penalty a network and an optimiser are known to minimise together."""

import math
from typing import NamedTuple

from ibfast._optimizers import Recipe
from ibfast._util.checks import Shape
from ibfast.networks import Diagonal
from ibfast.solvers import Lp, Penalty
from ibfast.training import Run

_FULL_BATCHES = "full batches and steps that fall like t^(-1/2)"


class Theory(NamedTuple):
    """What to measure a run against. Unless that is `predicted`, it is only a yardstick."""

    penalty: Penalty | None
    predicted: bool = True
    remark: str = ""  # a sentence on the conditions, or on why nothing is predicted


def theory_of(run: Run, shape: Shape) -> Theory:
    recipe, fits = run._optimizer, run.classes is None
    penalty = run.net.penalty(shape) if not fits else None
    if fits and run._scale is not None:
        penalty = run.net._fit_penalty(run._scale)
    if recipe is None:
        return Theory(penalty)
    order, remark = _order(run, recipe)
    if order is None:
        return Theory(penalty, False, remark)
    if order == 2:
        return Theory(penalty, True, remark)
    if run.net.degree == 1:
        return Theory(Lp(order), True, remark)
    # Entry by entry, the least p-norm of L factors is a (p / L)-norm of their product.
    penalty = Lp(order / run.net.degree) if isinstance(run.net, Diagonal) else penalty
    return Theory(
        penalty,
        False,
        f"This optimiser works in the {order:g}-norm of the weights, and beyond one layer no "
        "theorem names its predictor.",
    )


def theory_of_weights(run: Run) -> Theory:
    """For a model that has no predictor: whether it tends to a stationary point in the 2-norm."""
    order, remark = (2, "") if run._optimizer is None else _order(run, run._optimizer)
    if order not in (None, 2):
        remark = (
            f"This optimiser works in the {order:g}-norm of the weights, so that is a yardstick."
        )
    return Theory(None, order == 2, remark)


def _order(run: Run, recipe: Recipe) -> tuple[float | None, str]:
    """The norm in which the run tends to a widest margin, with the conditions; or why none."""
    if run._loss in ("hinge", "own"):
        return None, "The theory needs a loss that falls exponentially."
    if run._label_noise:
        return None, "Label noise keeps a run from settling on any limit."
    if recipe.settings.get("weight_decay"):
        return None, "Weight decay ends a run at a finite norm, before any limit."
    if run.classes is None:
        return None, "Steps may need longer, and can end at another best fit."
    order, remark = _geometry(recipe)
    if order is None:
        return None, "No theorem names this optimiser's limit."
    if run._weighted:
        remark = f"{remark} Any example of weight 0 counts here, unless you leave it out.".strip()
    return order, remark


def _geometry(recipe: Recipe) -> tuple[float | None, str]:
    """The order of the norm in which the optimiser descends, if known, and the conditions."""
    settings = recipe.settings
    if recipe.kind == "GD" and "weight_decay" in settings:
        return 2, ""
    if recipe.kind == "Steepest":
        return settings.get("norm"), f"Steepest descent tends to it given {_FULL_BATCHES}."
    if recipe.kind == "Adam" and settings.get("eps") == 0:
        return math.inf, f"Adam with eps=0 tends to it given {_FULL_BATCHES}."
    if recipe.kind == "Adam" and "eps" in settings:
        return 2, (
            "Adam turns towards it only once the gradient is below eps, and slowly. Until then it "
            "is closer to sign descent."
        )
    return None, ""
