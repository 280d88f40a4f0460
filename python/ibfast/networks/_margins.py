"""A model's margins as functions of its weights, with their derivatives."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._problem.rows import encoded
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats, require_memory
from ibfast._util.threads import resolve_threads
from ibfast.networks._form import Form, LinearForm
from ibfast.networks._nonlinear import NonLinearForm

_STEP = 1e-7  # of a difference, beside the weights: short, so that it crosses few kinks


class Margins(abc.ABC):
    """One for each example or, with several outputs, for each class that it must beat."""

    scale = 1.0  # by which they are all divided

    @abc.abstractmethod
    def at(self, weights: Floats) -> Floats: ...

    @abc.abstractmethod
    def along(self, weights: Floats, move: Floats) -> Floats:
        """Their derivatives in one direction."""

    @abc.abstractmethod
    def pull(self, weights: Floats, factors: Floats) -> Floats:
        """The gradient of their weighted sum."""

    @abc.abstractmethod
    def images(self, weights: Floats, chosen: Indices) -> Floats:
        """The gradients of some, in orthonormal coordinates."""

    def image_of_weights(self, weights: Floats) -> Floats:
        """The weights in those coordinates."""
        return weights

    @abc.abstractmethod
    def by_example(self, values: Floats) -> Floats:
        """One value for each margin, as the user sees them: (N,), or (N, outputs)."""


def margins_of(form: Form, examples: NDArray[Any], targets: Targets) -> Margins:
    if isinstance(form, LinearForm):
        return _Linear(form, examples, targets)
    if isinstance(form, NonLinearForm) and form.kinked:
        return Kinked(form, examples, targets)
    return _General(form, examples, targets)


class _Linear(Margins):
    def __init__(self, form: LinearForm, examples: NDArray[Any], targets: Targets) -> None:
        self._form, self._rows = form, encoded(examples, form.basis, targets, resolve_threads(None))
        self.scale = self._rows.scale

    def at(self, weights: Floats) -> Floats:
        return self._rows.margins(self._form.map.predict(weights))

    def along(self, weights: Floats, move: Floats) -> Floats:
        return self._rows.margins(self._form.map.push_forward(weights, move))

    def pull(self, weights: Floats, factors: Floats) -> Floats:
        return self._form.map.pull_back(weights, self._rows.combine(factors))

    def images(self, weights: Floats, chosen: Indices) -> Floats:
        return self._form.images(weights, self._rows[chosen])

    def image_of_weights(self, weights: Floats) -> Floats:
        return self._form.image_of_weights(weights)

    def by_example(self, values: Floats) -> Floats:
        return self._rows.by_example(values)


class _General(Margins):
    def __init__(self, form: Form, examples: NDArray[Any], targets: Targets) -> None:
        self._model, self._targets = form.native(form.inputs(examples)), targets
        self._all = np.arange(len(examples))
        self._own = np.zeros((len(examples), form.outputs), bool)
        if targets.labels is not None:
            self._own[self._all, targets.labels] = True
        self._signs = targets.signs[:, None] * (1 if targets.labels is None else -1)

    def at(self, weights: Floats) -> Floats:
        outputs = self._model.apply(weights, self._all)
        own = outputs.sum(axis=1, where=self._own, keepdims=True)
        margins: Floats = (own + self._signs * outputs)[~self._own]
        return margins

    def along(self, weights: Floats, move: Floats) -> Floats:
        step = _STEP * length(weights) / (length(move) or 1)
        return (self.at(weights + step * move) - self.at(weights - step * move)) / (2 * step)

    def pull(self, weights: Floats, factors: Floats) -> Floats:
        table = self._table(factors)
        if not len(heavy := np.flatnonzero(table.any(axis=1))):
            return np.zeros_like(weights)
        return self._model.apply(weights, heavy, self._slopes(heavy, table[heavy]))

    def images(self, weights: Floats, chosen: Indices) -> Floats:
        require_memory("the examples' gradients", 4 * len(chosen) * len(weights))
        count = int((~self._own).sum())
        return np.array([self.pull(weights, np.eye(1, count, row)[0]) for row in chosen])

    def by_example(self, values: Floats) -> Floats:
        return values if self._targets.labels is None else self._table(values)

    def _slopes(self, examples: Indices, table: Floats) -> Floats:
        """In those examples' outputs, from a row of factors for each."""
        own = self._own[examples] * table.sum(axis=1, keepdims=True)
        return np.asarray(self._signs[examples] * table + own)

    def _table(self, values: Floats) -> Floats:
        table = np.zeros(self._own.shape)
        table[~self._own] = values
        return table


class Kinked(_General):
    def __init__(self, form: NonLinearForm, examples: NDArray[Any], targets: Targets) -> None:
        super().__init__(form, examples, targets)
        self._form, self._examples = form, examples

    def subgradients(
        self, weights: Floats, chosen: Indices, move: Floats, price: float
    ) -> tuple[Floats, Floats]:
        """One for each chosen margin, as `NonLinearForm` gives them."""
        require_memory("the examples' gradients", 12 * len(chosen) * len(weights))
        examples, outputs = (places[chosen] for places in np.nonzero(~self._own))
        slopes = self._slopes(examples, np.eye(self._own.shape[1])[outputs])
        return self._form.subgradients(weights, self._examples[examples], slopes, move, price)
