"""Which penalty a network and an optimiser are known to minimise together."""

import math
from typing import NamedTuple

from ibfast._optimizers import Recipe
from ibfast._util.checks import Shape
from ibfast.networks import Diagonal, MatrixFactorization
from ibfast.solvers import Hyperbolic, Lp, Penalty, Schatten
from ibfast.training import Run

_FULL_BATCHES = "full batches and steps that fall like t^(-1/2)"


class Theory(NamedTuple):
    """What to measure a run against. Unless that is `predicted`, it is only a yardstick."""

    penalty: Penalty | None
    predicted: bool = True
    remark: str = ""  # a sentence on the conditions, or on why nothing is predicted


class _Norm(NamedTuple):
    """That of the weights, in which an optimiser tends to a widest margin."""

    order: float | None  # None if it tends to none
    remark: str = ""  # the conditions, or why not
    spectral: bool = False

    @property
    def euclidean(self) -> bool:
        return self.order == 2

    @property
    def name(self) -> str:
        what = "layers' singular values" if self.spectral else "weights"
        return f"the {self.order:g}-norm of the {what}"


def theory_of(run: Run, shape: Shape) -> Theory:
    if run.classes is None:
        return _of_fit(run)
    penalty, norm = run.net.penalty(shape), _norm(run)
    if norm.order is None or norm.euclidean:
        return Theory(penalty, norm.euclidean, norm.remark)
    if run.net.degree == 1 and (own := _of_one_layer(run, norm.order, norm.spectral)):
        return Theory(own, True, norm.remark)
    # Entry by entry, the least p-norm of L factors is a (p / L)-norm of their product.
    if isinstance(run.net, Diagonal) and not norm.spectral:
        penalty = Lp(norm.order / run.net.degree)
    return Theory(
        penalty,
        False,
        f"This optimiser works in {norm.name}, and here no theorem names its predictor.",
    )


def theory_of_weights(run: Run) -> Theory:
    """For a model that has no predictor: whether it tends to a stationary point in the 2-norm."""
    norm = _norm(run)
    if norm.order is None or norm.euclidean:
        return Theory(None, norm.euclidean, norm.remark)
    return Theory(None, False, f"This optimiser works in {norm.name}, so that is only a yardstick.")


def _of_one_layer(run: Run, order: float, spectral: bool) -> Penalty | None:
    if not spectral:
        return Lp(order)
    layer, *others = run.weights
    if others or layer.ndim > 2:
        return None
    if layer.ndim == 1:
        return Lp(2)
    return Schatten(order, of="outputs" if run.net._outputs > 1 else "example")


def _of_fit(run: Run) -> Theory:
    recipe, penalty = run._optimizer, run.net._fit_penalty(run._scale)
    if recipe is None:
        conjectured = isinstance(run.net, MatrixFactorization)
        return Theory(
            penalty, not conjectured, "The flow need not find the least nuclear norm." * conjectured
        )
    if obstacle := _obstacle(run, recipe):
        return Theory(penalty, False, obstacle)
    if recipe.kind == "Mirror" and run.net.degree == 1 and run.net._outputs == 1:
        potential = recipe.settings["penalty"]
        return Theory(
            Lp(potential["p"]) if "p" in potential else Hyperbolic(potential["alpha"]),
            False,
            "Mirror descent ends at the fit nearest its start, from zero the one of least penalty.",
        )
    return Theory(penalty, False, "Steps may need longer, and can end at another best fit.")


def _obstacle(run: Run, recipe: Recipe) -> str:
    if run._loss in ("hinge", "own"):
        return "The theory needs a loss that falls exponentially."
    if run._label_noise:
        return "Label noise keeps a run from settling on any limit."
    if recipe.settings.get("weight_decay"):
        return "Weight decay ends a run at a finite norm, before any limit."
    return ""


def _norm(run: Run) -> _Norm:
    if (recipe := run._optimizer) is None:
        return _Norm(2)
    if obstacle := _obstacle(run, recipe):
        return _Norm(None, obstacle)
    norm = _of_rule(recipe)
    if norm.order is None:
        return _Norm(None, "No theorem names this optimiser's limit.")
    weighted = " Any example of weight 0 counts here, unless you leave it out." * run._weighted
    return norm._replace(remark=(norm.remark + weighted).strip())


def _of_rule(recipe: Recipe) -> _Norm:
    kind, settings = recipe.kind, recipe.settings
    if kind == "GD" and "weight_decay" in settings:
        return _Norm(2)
    if kind == "Muon":
        return _Norm(math.inf, f"Muon tends to it given {_FULL_BATCHES}.", spectral=True)
    if kind == "Steepest":
        norm, remark = settings.get("norm"), f"Steepest descent tends to it given {_FULL_BATCHES}."
        return (
            _Norm(norm["p"], remark, spectral=True)
            if isinstance(norm, dict)
            else _Norm(norm, remark)
        )
    if kind == "Mirror":
        remark = "Mirror descent tends to it given full batches and small enough steps, but slowly."
        return _Norm(settings["penalty"].get("p", 1), remark)
    if kind in ("Adam", "AdamW") and settings.get("eps") == 0:
        return _Norm(math.inf, f"Adam with eps=0 tends to it given {_FULL_BATCHES}.")
    if kind in ("Adam", "AdamW") and "eps" in settings:
        return _Norm(
            2,
            "Adam turns towards it only once the gradient is below eps, and slowly. Until then it "
            "is closer to sign descent.",
        )
    return _Norm(None)
