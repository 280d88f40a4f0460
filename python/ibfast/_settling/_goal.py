"""What weights are to be stationary for."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.criterion import checked_loss
from ibfast._problem.leads import Leads
from ibfast._problem.own_loss import Loss
from ibfast._problem.vectors import length
from ibfast._settling._neuron_norm import NeuronNorm, neurons_of
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.threads import resolve_threads
from ibfast.networks import Derivatives, Kinks, Model, StackForm, checked_model
from ibfast.training import pose

_COPIES = 48  # of the weights, most of them in the memory of L-BFGS


@dataclasses.dataclass(frozen=True)
class Arguments:
    """The arguments that `settle` and `weight_stationarity` share."""

    net: Model
    X: ArrayLike
    y: ArrayLike
    loss: str | Loss
    weight_decay: float
    penalty: NeuronNorm | None
    reduction: str
    sample_weight: ArrayLike | None
    threads: int | None

    def __post_init__(self) -> None:
        net, loss = checked_model(self.net), checked_loss(self.loss)
        checks.one_of("reduction", self.reduction, ("sum", "mean"))
        if self.penalty is not None:
            checks.instance("penalty", self.penalty, NeuronNorm, "None or an ib.NeuronNorm")
        if checks.nonnegative("weight_decay", self.weight_decay):
            if loss == "hinge":
                raise ValueError("loss is 'hinge', which has a kink; expected a smooth loss")
        elif loss not in ("exponential", "logistic"):
            raise ValueError(
                f"loss is {loss!r}, which needs a weight_decay; without one, only 'exponential' "
                "and 'logistic' lead to the least norm with margins of 1"
            )
        elif net.degree is None:
            raise ValueError(
                f"{type(net).__name__}.degree is None, so it needs a weight_decay; only a "
                "homogeneous model has a least norm with margins of 1 to be stationary for"
            )


class Goal:
    """Half the penalty, with margins of at least 1 or else plus the loss over the decay.

    Weights are flat, as `form` has them. `model` is the true network, but any `kinks` give its
    gradient their slopes.
    """

    def __init__(self, arguments: Arguments, init: Any, name: str) -> None:
        problem = pose(
            *(arguments.net, arguments.X, arguments.y, arguments.loss, init, 0, _COPIES),
            adaptive=True,
            sample_weight=arguments.sample_weight,
            mean=arguments.reduction == "mean",
            init_name=name,
        )
        self.problem, self.form, self.decay = problem, problem.form, float(arguments.weight_decay)
        self.threads, signs = resolve_threads(arguments.threads), problem.criterion.signs
        # A linear network's examples come times their signs, which the leads would apply again.
        self.inputs = problem.inputs if signs is None else problem.inputs * signs[:, None]
        self.criterion = dataclasses.replace(problem.criterion, linear=False)
        self.leads, self._all = Leads(problem.targets), np.arange(len(self.inputs))
        self.p, self.neurons = 2.0, np.zeros(0, np.intp)
        if arguments.penalty is not None:
            self.p, self.neurons = arguments.penalty.p, neurons_of(arguments.net, self.form.shapes)
        self.kinks: Kinks | None = None
        if isinstance(self.form, StackForm) and self.form.kinked:
            self.kinks = self.form.kinks(self.inputs)
        self.model = self.kinks.exact if self.kinks else self.form.native(self.inputs)

    @functools.cached_property
    def derivatives(self) -> Derivatives:
        return self.form.derivatives(self.inputs, self.threads)

    def apply(self, model: core.Model, weights: Floats, slopes: Floats | None = None) -> Floats:
        return model.apply(weights, self._all, slopes, self.threads)

    def margins(self, weights: Floats) -> Floats:
        return self.leads.of(self.apply(self.model, weights)).ravel()

    def rescaled(self, weights: Floats) -> Floats:
        """So that the margins are of order 1, unless all are zero."""
        # Entries of order 1 come first, since their products stay in range.
        weights = weights / (np.abs(weights).max() or 1)
        margins = self.margins(weights)
        return self._divided(weights, length(margins) / math.sqrt(len(margins)) or 1)

    def normalised(self, weights: Floats) -> Floats | None:
        """At a smallest margin of 1, if every margin is positive."""
        weights = weights / (np.abs(weights).max() or 1)
        least = self.margins(weights).min()
        return self._divided(weights, least) if 0 < least < math.inf else None

    def _divided(self, weights: Floats, margin: float) -> Floats:
        assert self.form.degree is not None
        return np.asarray(weights / margin ** (1 / self.form.degree))

    def penalty_gradient(self, weights: Floats) -> Floats:
        if not len(self.neurons):
            return weights
        squares = np.bincount(self.neurons, weights**2)
        factors = self.p / 2 * np.where(squares > 0, squares, 1) ** (self.p / 2 - 1)
        return np.asarray(factors[self.neurons] * weights)

    def descent_slopes(self, weights: Floats) -> Floats:
        """Minus the loss's gradient in the outputs, over the decay."""
        return self.criterion.at(self.apply(self.model, weights))[1] / -self.decay
