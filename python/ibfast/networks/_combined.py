"""Forms that are made of other forms: for an intercept, and for several outputs."""

import math
from collections.abc import Callable

import numpy as np

from ibfast._native import core
from ibfast._problem.basis import InterceptBasis, StackedBasis, for_outputs
from ibfast._util.checks import Floats
from ibfast.networks._curvature import Curvature
from ibfast.networks._form import LinearForm
from ibfast.networks._interface import Weights


class WithIntercept(LinearForm):
    """`own` makes the intercepts, from weights of its own that follow the others as one array."""

    def __init__(self, main: LinearForm, own: LinearForm) -> None:
        basis = for_outputs(InterceptBasis(main.basis.each), main.outputs)
        shape = (len(own.shapes), *basis.stacked)
        native = core.side_by_side(main.map, own.map, main.outputs)
        super().__init__(native, basis, [*main.shapes, shape], main.degree)
        self._main, self._own = main, own
        self.exact_curvature, self.reaches_penalty = main.exact_curvature, main.reaches_penalty

    def unpack(self, flat: Floats) -> Weights:
        return [*self._main.unpack(flat[..., : self._main.size]), super().unpack(flat)[-1]]

    def predictor_hvp(self, weights: Floats, move: Floats, upstream: Floats) -> Floats:
        size, (main, own) = self._main.size, _split(upstream, self.outputs)
        first = self._main.predictor_hvp(weights[:size], move[:size], main)
        return np.concatenate([first, self._own.predictor_hvp(weights[size:], move[size:], own)])

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        if not self.exact_curvature:
            return super().curvature(weights, upstream)
        size, (main, own) = self._main.size, _split(upstream, self.outputs)
        parts = self._main.curvature(weights[:size], main), self._own.curvature(weights[size:], own)
        return _Apart(*parts, size, self.outputs)

    def encode(self, entries: Floats) -> Floats:
        main, own = np.split(entries, [self._main.size], axis=-1)
        return np.concatenate([self._main.encode(main), own], axis=-1)


def _split(coordinates: Floats, outputs: int) -> tuple[Floats, Floats]:
    """Along the last axis: the predictors' coordinates, and the intercepts."""
    lead = coordinates.shape[:-1]
    table = coordinates.reshape(*lead, outputs, coordinates.shape[-1] // outputs)
    return table[..., :-1].reshape(*lead, -1), np.ascontiguousarray(table[..., -1])


class _Apart(Curvature):
    """No weight of the intercept meets another in the predictor, so B has two blocks."""

    def __init__(self, main: Curvature, own: Curvature, size: int, outputs: int) -> None:
        self._main, self._own, self._size, self._outputs = main, own, size, outputs
        self.negatives = main.negatives + own.negatives

    def solve(self, values: Floats) -> Floats:
        main, own = values[: self._size], values[self._size :]
        return np.concatenate([self._main.solve(main), self._own.solve(own)])

    def gram(self, rows: Floats) -> Floats:
        main, own = _split(rows, self._outputs)
        return self._main.gram(main) + self._own.gram(own)


class Branched(LinearForm):
    """A network of one output whose last layer is repeated, along a new last axis."""

    exact_curvature = False
    reaches_penalty = False

    def __init__(self, make: Callable[[], LinearForm], outputs: int) -> None:
        forms = [make() for _ in range(outputs)]
        self._one, (*shared, last) = forms[0], forms[0].shapes
        self._shared = self._one.size - math.prod(last)
        native = core.branches(tuple(form.map for form in forms), math.prod(last))
        basis = StackedBasis(outputs, self._one.basis.shape, self._one.basis)
        super().__init__(native, basis, [*shared, (*last, outputs)], self._one.degree)

    def unpack(self, flat: Floats) -> Weights:
        branches = [self._one.unpack(branch) for branch in self._branches(flat)]
        return [*branches[0][:-1], np.stack([layers[-1] for layers in branches], axis=-1)]

    def encode(self, entries: Floats) -> Floats:
        flats = np.stack([self._one.encode(branch) for branch in self._branches(entries)], axis=-1)
        lasts = flats[..., self._shared :, :].reshape(*entries.shape[:-1], -1)
        return np.concatenate([flats[..., : self._shared, 0], lasts], axis=-1)

    def _branches(self, values: Floats) -> list[Floats]:
        """Those that belong to each output."""
        shared, last = np.split(values, [self._shared], axis=-1)
        return [
            np.concatenate([shared, last[..., k :: self.outputs]], axis=-1)
            for k in range(self.outputs)
        ]
