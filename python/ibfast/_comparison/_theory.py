"""Which penalty a network and an optimiser are known to minimise together."""

import math
import numbers
from typing import NamedTuple

from ibfast._optimizers import Recipe
from ibfast._util.checks import Shape
from ibfast.networks import Diagonal, MatrixFactorization
from ibfast.solvers import Hyperbolic, KernelNorm, Lp, Penalty, Schatten
from ibfast.training import Run

_FALLING = "full batches and steps that fall like t^(-1/2)"
_UNKNOWN = "No theorem is known here for this optimiser and its settings."


class Theory(NamedTuple):
    """What to measure a run against. For a run that is not `covered`, it is only a yardstick."""

    penalty: Penalty | None
    predicted: bool = True  # whether the run is forecast to tend to the claim
    remark: str = ""  # a sentence on the conditions, or on why nothing is forecast
    covered: bool = True  # whether the claim is the one to ask of such a run


def _uncovered(penalty: Penalty | None, reason: str) -> Theory:
    return Theory(penalty, False, reason, covered=False)


class _Norm(NamedTuple):
    """That of the weights, in which an optimiser tends to a widest margin."""

    order: float | None  # None if it tends to none
    remark: str = ""  # the conditions, or why not
    spectral: bool = False
    applies: bool = True  # False if the run is known to break the conditions

    @property
    def name(self) -> str:
        what = "layers' singular values" if self.spectral else "weights"
        return f"the {self.order:g}-norm of the {what}"


def theory_of(run: Run, shape: Shape) -> Theory:
    """For a linear network."""
    if run.classes is None:
        return _of_fit(run)
    penalty, norm = run.net.penalty(shape), _norm(run)
    if norm.order is None:
        return _uncovered(penalty, norm.remark)
    if norm.order == 2 and isinstance(penalty, KernelNorm):
        return Theory(penalty, False, "With bounded kernels, training can end above the least.")
    if norm.order == 2:
        return Theory(penalty, norm.applies, norm.remark)
    if run.net.degree == 1 and (own := _of_one_layer(run, norm.order, norm.spectral)):
        return Theory(own, norm.applies, norm.remark)
    # Entry by entry, the least p-norm of L factors is a (p / L)-norm of their product.
    if isinstance(run.net, Diagonal) and not norm.spectral:
        penalty = Lp(norm.order / run.net.degree)
    return _uncovered(
        penalty, f"This optimiser works in {norm.name}, and here no theorem names its predictor."
    )


def theory_of_weights(run: Run) -> Theory:
    """For a model that has no predictor: whether it tends to a stationary point in the 2-norm."""
    norm = _norm(run)
    if norm.order is None:
        return _uncovered(None, norm.remark)
    if norm.order != 2:
        return _uncovered(None, f"This optimiser works in {norm.name}, and the claim in another.")
    if run._optimizer and run._optimizer.kind != "GD":
        return _uncovered(None, "For a model that is not linear, only GD and flow are covered.")
    return Theory(None, True, norm.remark)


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
        return _uncovered(penalty, obstacle)
    if recipe.kind == "Mirror" and run.net.degree == 1 and run.net._outputs == 1:
        potential = recipe.settings["penalty"]
        return Theory(
            Lp(potential["p"]) if "p" in potential else Hyperbolic(potential["alpha"]),
            False,
            "With small steps, mirror descent ends at the fit nearest its start: from zero, the "
            "one of least penalty.",
        )
    return Theory(penalty, False, "Steps need not reach a best fit, nor the same one as the flow.")


def _obstacle(run: Run, recipe: Recipe) -> str:
    """What puts a run outside the theory, whatever its optimiser."""
    if run._loss in ("hinge", "own"):
        loss = "the hinge loss" if run._loss == "hinge" else "a loss of your own"
        return f"The theory does not cover {loss}."
    if run._label_noise:
        return "The theory does not cover label noise."
    if recipe.settings.get("weight_decay"):
        return "Weight decay ends the growth of the weights, and the theory is for runs without it."
    return ""


def _norm(run: Run) -> _Norm:
    if (recipe := run._optimizer) is None:
        return _Norm(2)
    if obstacle := _obstacle(run, recipe):
        return _Norm(None, obstacle)
    kind, settings = recipe.kind, recipe.settings
    full, step_size = not settings.get("batch_size"), settings.get("step_size")
    falling = full and not isinstance(step_size, numbers.Real)
    if kind == "GD" and "weight_decay" in settings:
        chosen = "step_size" in settings and step_size is None
        return _Norm(2, "" if chosen else "That needs small enough steps, with an infinite sum.")
    if kind == "Muon":
        return _Norm(math.inf, f"Muon needs {_FALLING}.", True, falling)
    if kind == "Steepest" and (norm := settings.get("norm")):
        spectral = isinstance(norm, dict)
        remark = f"Steepest descent needs {_FALLING}."
        return _Norm(norm["p"] if spectral else norm, remark, spectral, falling)
    if kind == "Mirror":
        remark = "Mirror descent needs full batches and small enough steps, and is slow."
        return _Norm(settings["penalty"].get("p", 1), remark, applies=full)
    if kind in ("Adam", "AdamW") and settings.get("eps") == 0:
        return _Norm(math.inf, f"Adam with eps=0 needs {_FALLING}.", applies=falling)
    if kind in ("Adam", "AdamW") and "eps" in settings:
        remark = (
            "Adam needs full batches and small enough steps, and acts more like sign descent "
            "until the gradient is below eps."
        )
        return _Norm(2, remark, applies=full)
    return _Norm(None, _UNKNOWN)
