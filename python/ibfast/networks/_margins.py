"""A model's margins as functions of its weights, with their derivatives."""

import abc
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._problem.leads import Leads
from ibfast._problem.rows import encoded
from ibfast._util.checks import Floats, require_memory
from ibfast._util.threads import resolve_threads
from ibfast.networks._form import Form, LinearForm
from ibfast.networks._stack import StackForm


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
    if isinstance(form, StackForm) and form.kinked:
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
        self._inputs, self._leads = form.inputs(examples), Leads(targets)
        self._model = form.derivatives(self._inputs)

    def at(self, weights: Floats) -> Floats:
        return self._leads.of(self._model.outputs(weights)).ravel()

    def along(self, weights: Floats, move: Floats) -> Floats:
        return self._leads.of(self._model.jvp(weights, move)).ravel()

    def pull(self, weights: Floats, factors: Floats) -> Floats:
        return self._model.vjp(weights, self._leads.slopes(factors))

    def images(self, weights: Floats, chosen: Indices) -> Floats:
        require_memory("the examples' gradients", 4 * len(chosen) * len(weights))
        return np.array([self.pull(weights, self._only(row)) for row in chosen])

    def by_example(self, values: Floats) -> Floats:
        return self._leads.by_example(values)

    def _only(self, row: int) -> Floats:
        return np.eye(1, math.prod(self._leads.shape), row)


class Kinked(_General):
    def __init__(self, form: StackForm, examples: NDArray[Any], targets: Targets) -> None:
        super().__init__(form, examples, targets)
        self._form = form

    def subgradients(
        self, weights: Floats, chosen: Indices, move: Floats, price: float
    ) -> tuple[Floats, Floats]:
        """One for each chosen margin, as `StackForm` gives them."""
        require_memory("the examples' gradients", 4 * len(chosen) * len(weights))
        examples = chosen // self._leads.shape[1]
        pairs = zip(chosen, examples, strict=True)
        slopes = np.array([self._leads.slopes(self._only(row))[n] for row, n in pairs])
        return self._form.subgradients(weights, self._inputs[examples], slopes, move, price)
