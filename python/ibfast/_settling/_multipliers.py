"""The method of multipliers, on margins and on kinks alike. docs/methods.md describes it.

A round minimises the augmented Lagrangian by L-BFGS. Then each margin's multiplier and each kink's
slope becomes the one that the minimiser's gradient used.
"""

import math
from collections.abc import Callable

import numpy as np

from ibfast._native import core
from ibfast._problem.vectors import length
from ibfast._settling._goal import Goal
from ibfast._settling._misfit import Misfit
from ibfast._util.checks import Floats

# The constants below were tuned on the problems of tests/campaign_settling.py with seeds under 45.
_RHO = 3  # times the multipliers' length, so that a round leaves every margin above about 2/3
_FIRST_RHO = 1e3  # times the penalty per margin, for a start that does not separate the classes
_SHARPNESS = 30  # of the softmax of the margins, which gives the first multipliers
# A kink's softness is a share of the size of its unit's inputs. A large one lets slopes change
# sides, but the rounds can cycle, so it shrinks from the first share to the second.
_SOFTEST, _HARDEST, _SHRINKAGE = 0.1, 2e-3, 0.9
_SMALLEST_UNIT = 1e-2  # of the largest in its layer, as whose size a dying unit counts
_ACCURACY, _ROUGHEST = 0.3, 0.1  # of a round: that share of the residual, which counts as at most
# Stiffer terms take fewer rounds of more gradients. A cheap round that gains little stiffens them,
# and one that uses up its gradients relaxes them.
_CHEAP, _MOST_GRADIENTS = 300, 1500
_STIFFER, _SOFTER, _STIFFEST = 1.5, 1.2, 1e4
# L-BFGS remembers as many steps as stay in an L2 cache, within these limits.
_CACHED, _MEMORIES = 10**5, (20, 64)
_VANISHED = 1e-10  # the share of their starting length at which decay has taken the weights to zero
_NEGLIGIBLE = 1e-20  # of the largest weight. Dead units would sink into slow subnormal numbers
_SECONDS = 0.1  # between chances for Ctrl-C and a progress bar


class Multipliers:
    """`weights` and `residual` are those of the latest round, as its own multipliers measure it."""

    def __init__(self, goal: Goal) -> None:
        self._goal, kinks, self._point = goal, goal.kinks, goal.problem.start
        self._free = goal.form.reaching(goal.inputs)
        self._model = model = kinks.smoothed if kinks else goal.model
        if len(self._free) < goal.form.size:
            model = core.held_model(model, np.zeros(goal.form.size), self._free)
        self._table, self._rho = np.zeros((len(goal.inputs), goal.form.outputs)), np.ones(1)
        loss, self._multipliers = goal.criterion.native(), np.zeros(0)
        if goal.decay:
            factor = math.exp(goal.criterion.log_scale) / goal.decay
        else:
            loss, factor = core.augmented_loss(loss, self._table, self._rho), 1.0
            self._start_multipliers()
        neurons = goal.neurons[self._free].tolist() if len(goal.neurons) else []
        function = core.penalised(model, loss, factor, neurons, goal.p, goal.threads)
        self._minimiser = core.Minimiser(function, np.clip(_CACHED // len(self._free), *_MEMORIES))
        goal.apply(goal.model, self._point)
        self._slopes = 1.0 * (kinks.inputs > 0) if kinks else np.zeros(0)
        self._softness, self._stiffness, self._first_length = _SOFTEST, 1.0, length(self._point)
        self.weights, self.residual, self._best = self._point, math.inf, math.inf

    @property
    def gradients(self) -> int:
        return self._minimiser.evaluations

    def round(self, goes_on: Callable[[], bool], most_gradients: int) -> None:
        """It ends early once `gradients` reaches that, or unless it `goes_on`."""
        minimiser, first = self._minimiser, self.gradients
        self._set_terms()
        minimiser.start(self._point[self._free], np.zeros(0))
        size = length(self._goal.penalty_gradient(self._point))
        tolerance = _ACCURACY * min(self._best, _ROUGHEST) * size
        last = min(first + _MOST_GRADIENTS, most_gradients)
        while self.gradients < last and goes_on():
            if not minimiser.run(tolerance, last - self.gradients, _SECONDS):
                break
        self._update(minimiser.point)
        self._softness = max(_SHRINKAGE * self._softness, _HARDEST)
        if self.gradients >= last:
            self._stiffness = max(self._stiffness / _SOFTER, 1)
        elif self.gradients - first < _CHEAP and self.residual > self._best / 2:
            self._stiffness = min(self._stiffness * _STIFFER, _STIFFEST)
        self._best = min(self._best, self.residual)

    def _start_multipliers(self) -> None:
        goal, degree = self._goal, self._goal.form.degree
        assert degree is not None
        separating = goal.normalised(self._point)
        self._point = separating if separating is not None else goal.rescaled(self._point)
        margins = goal.margins(self._point)
        # At a stationary point, this is the multipliers' sum, by Euler's theorem.
        total = self._point @ goal.penalty_gradient(self._point) / degree
        if separating is None:
            self._multipliers = np.zeros(len(margins))
            self._rho[0] = _FIRST_RHO * degree * total / len(margins) or 1
        else:
            shares = np.exp(_SHARPNESS * (1 - margins))
            self._multipliers = total / (shares @ margins) * shares

    def _set_terms(self) -> None:
        if kinks := self._goal.kinks:
            kinks.slopes[:] = self._slopes
            for inputs, softness in zip(
                *map(kinks.blocks, (kinks.inputs, kinks.softness)), strict=True
            ):
                sizes = np.sqrt(np.square(inputs).mean(axis=0))
                sizes = np.maximum(sizes, _SMALLEST_UNIT * sizes.max() or 1)
                softness[:] = self._softness / self._stiffness * sizes
        if self._multipliers.any():
            self._rho[0] = _RHO * self._stiffness * length(self._multipliers)
        if not self._goal.decay:
            self._table[:] = self._goal.leads.by_example(self._multipliers).reshape(
                len(self._table), -1
            )

    def _update(self, found: Floats) -> None:
        goal, self._point = self._goal, np.zeros(len(self._point))
        if length(found) > _VANISHED * self._first_length or not goal.decay:
            self._point[self._free] = found * (np.abs(found) > _NEGLIGIBLE * np.abs(found).max())
        outputs = goal.apply(self._model, self._point)
        self._slopes = goal.kinks.taken.copy() if goal.kinks else self._slopes
        self.weights, self.residual, multipliers = self._point, math.inf, self._multipliers
        if not goal.decay:
            shortfalls = 1 - goal.leads.of(outputs).ravel()
            self._multipliers = np.maximum(multipliers + self._rho * shortfalls, 0)
            if (weights := goal.normalised(self._point)) is None:
                return
            growth = length(weights) / length(self._point)
            self.weights = weights
            multipliers = self._multipliers * growth ** (goal.p - (goal.form.degree or 0))
        residual = Misfit(goal, self.weights).at(multipliers, self._slopes)
        self.residual = math.inf if math.isnan(residual) else residual
