"""Which penalty a network and an optimiser are known to minimise together."""

from typing import NamedTuple

from ibfast._optimizers import Bias, bias_of
from ibfast._util.checks import Shape
from ibfast.networks import Diagonal, MatrixFactorization
from ibfast.solvers import KernelNorm, Lp, Penalty, Schatten
from ibfast.training import Run

_BOUNDED = "With bounded kernels, training can end above the least."


class Theory(NamedTuple):
    """What to measure a run against. For a run that is not `covered`, it is only a yardstick."""

    penalty: Penalty | None
    predicted: bool = True  # whether the run is forecast to tend to the claim
    remark: str = ""  # a sentence on the conditions, or on why nothing is forecast
    covered: bool = True  # whether the claim is the one to ask of such a run


def _uncovered(penalty: Penalty | None, reason: str) -> Theory:
    return Theory(penalty, False, reason, covered=False)


def fits_values(run: Run) -> bool:
    """Under the squared loss, classes stand for one-hot values."""
    return run.classes is None or run._loss == "squared"


def theory_of(run: Run, shape: Shape) -> Theory:
    """For a linear network."""
    if fits_values(run):
        return _of_fit(run)
    penalty, bias = run.net.penalty(shape), _bias(run)
    if bias.order is None:
        return _uncovered(penalty, bias.remark)
    if bias.order == 2 and isinstance(penalty, KernelNorm):
        return Theory(penalty, False, _BOUNDED)
    if bias.order == 2:
        return Theory(penalty, bias.applies, bias.remark)
    if run.net.degree == 1 and (own := _of_one_layer(run, bias.order, bias.spectral)):
        return Theory(own, bias.applies, bias.remark)
    # Entry by entry, the least p-norm of L factors is a (p / L)-norm of their product.
    if isinstance(run.net, Diagonal) and not bias.spectral:
        penalty = Lp(bias.order / run.net.degree)
    return _uncovered(
        penalty, f"This optimiser works in {bias.norm}, and here no theorem names its predictor."
    )


def theory_of_ray(run: Run, theory: Theory) -> Theory:
    """On classes that overlap, from the theory for those that do not."""
    if run._loss not in ("exponential", "logistic"):
        return _uncovered(None, f"{_obstacle(run)} The solution is that of the logistic loss.")
    if theory.predicted and not (_bias(run).any_model and theory.penalty):
        remark = "On classes that overlap, no theorem covers this network and optimiser."
        return theory._replace(predicted=False, remark=remark)
    return theory


def theory_of_decay(run: Run, shape: Shape) -> Theory:
    """For a run whose `decay_of` is positive."""
    penalty = None
    if run.predictor is not None:
        penalty = Lp(2) if run.net.degree == 1 else run.net.penalty(shape)
    if isinstance(penalty, KernelNorm):
        return Theory(penalty, False, _BOUNDED)
    if run._optimizer is None:
        return Theory(penalty)
    bias = bias_of(run._optimizer)
    if bias.any_model and not run._optimizer.settings.get("batch_size"):
        return Theory(penalty, True, bias.remark)
    return Theory(
        penalty, False, "With decay, only gradient descent on full batches is sure to come to rest."
    )


def theory_of_weights(run: Run) -> Theory:
    """For a model that has no predictor: whether it tends to a stationary point in the 2-norm."""
    bias = _bias(run)
    if bias.order is None:
        return _uncovered(None, bias.remark)
    if bias.order != 2:
        return _uncovered(None, f"This optimiser works in {bias.norm}, and the claim in another.")
    if not bias.any_model:
        return _uncovered(None, "For a model that is not linear, only GD and flow are covered.")
    return Theory(None, True, bias.remark)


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
    penalty = run.net._fit_penalty(run._scale)
    if run._optimizer is None:
        conjectured = isinstance(run.net, MatrixFactorization)
        return Theory(
            penalty, not conjectured, "The flow need not find the least nuclear norm." * conjectured
        )
    if obstacle := _obstacle(run):
        return _uncovered(penalty, obstacle)
    if (potential := _bias(run).potential) and run.net.degree == 1 and run.net._outputs == 1:
        return Theory(
            potential,
            False,
            "With small steps, mirror descent ends at the fit nearest its start: from zero, the "
            "one of least penalty.",
        )
    return Theory(penalty, False, "Steps need not reach a best fit, nor the same one as the flow.")


def decay_of(run: Run, total_weight: float) -> float:
    """The d for which a covered run descends the summed loss plus ``d / 2 * |weights|**2``, or 0.

    `total_weight` is that of its examples.
    """
    if run._optimizer is None:
        return run._weight_decay
    if _obstacle(run, with_decay=True):
        return 0.0
    mean = run._optimizer.settings.get("reduction") == "mean"
    return bias_of(run._optimizer).decay * (total_weight if mean else 1)


def _obstacle(run: Run, with_decay: bool = False) -> str:
    """What puts a run outside the theory, whatever its optimiser."""
    settings = run._optimizer.settings if run._optimizer else {}
    if run._loss in ("hinge", "own"):
        loss = "the hinge loss" if run._loss == "hinge" else "a loss of your own"
        return f"The theory does not cover {loss}."
    if run._label_noise:
        return "The theory does not cover label noise."
    if len(set(settings.get("rates") or ())) > 1:
        return "The theory does not cover layers that learn at different rates."
    if (settings.get("weight_decay") or run._weight_decay) and not with_decay:
        return "Weight decay ends the growth of the weights, and the theory is for runs without it."
    return ""


def _bias(run: Run) -> Bias:
    if obstacle := _obstacle(run):
        return Bias(None, obstacle)
    return Bias(2, "", any_model=True) if run._optimizer is None else bias_of(run._optimizer)
