"""The first two derivatives of a built-in loss in a model's outputs."""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import special

from ibfast._problem.criterion import Criterion
from ibfast._problem.leads import Leads
from ibfast._util.checks import Floats


def loss_derivatives(
    criterion: Criterion, outputs: Floats, level: float
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The slopes, and a function from a change of the outputs to theirs, in units of exp(level)."""
    targets, weights = criterion.targets, criterion.weights
    log_gains = criterion.log_scale - level + (0.0 if weights is None else np.log(weights)[:, None])
    if criterion.loss == "squared":
        gains = np.exp(log_gains)
        return gains * (outputs - targets.as_values()), lambda change: gains * change
    if criterion.signs is not None:  # the examples carry them
        targets = dataclasses.replace(targets, signs=np.ones(len(outputs)))
    leads = Leads(targets)
    lags = -leads.of(outputs)
    if criterion.loss == "hinge":
        return -leads.slopes(np.exp(log_gains) * (lags > -1)), np.zeros_like
    chances = np.zeros(1)  # of each rival, under the softmax
    if criterion.loss == "logistic":
        lags = special.log_softmax(np.pad(lags, [(0, 0), (1, 0)]), axis=1)[:, 1:]
        chances = np.exp(lags)
    shares = np.exp(lags + log_gains)

    def change_of(change: Floats) -> Floats:
        moved = leads.of(change)
        return leads.slopes(shares * (moved - (chances * moved).sum(axis=1, keepdims=True)))

    return -leads.slopes(shares), change_of
