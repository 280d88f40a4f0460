"""The first two derivatives of a built-in loss in a model's outputs."""

import dataclasses
from collections.abc import Callable

import numpy as np

from ibfast._problem.criterion import Criterion
from ibfast._problem.leads import Leads
from ibfast._problem.risk import Risk
from ibfast._util.checks import Floats

DIFFERENTIATED = ("exponential", "logistic", "hinge", "squared")  # any other takes differences


def loss_derivatives(
    criterion: Criterion, outputs: Floats, level: float
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The slopes, and a function from a change of the outputs to theirs, in units of exp(level)."""
    targets, weights, log_gain = criterion.targets, criterion.weights, criterion.log_scale - level
    if criterion.signs is not None:  # the examples carry them
        targets = dataclasses.replace(targets, signs=np.ones(len(outputs)))
    leads = Leads(targets)
    if criterion.loss in ("squared", "hinge"):
        gains = np.exp(log_gain + (0.0 if weights is None else np.log(weights)[:, None]))
        if criterion.loss == "hinge":
            return -leads.slopes(gains * (leads.of(outputs) < 1)), np.zeros_like
        return gains * (outputs - criterion.targets.as_values()), lambda change: gains * change
    risk = Risk(str(criterion.loss), targets, weights)
    slopes = np.exp(risk.log_slopes(leads.of(outputs).ravel()) + log_gain)

    def change_of(change: Floats) -> Floats:
        with np.errstate(over="ignore"):  # at an infinite gain, the loss is rightly exponential
            return leads.slopes(risk.curvature(slopes, leads.of(change).ravel(), np.exp(log_gain)))

    return -leads.slopes(slopes), change_of
