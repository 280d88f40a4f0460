"""Any smooth model, as the flow sees it: outputs, and products with their derivatives.

The margins, or under the squared loss the fitted values, are fixed `rows` times those outputs. A
linear network's outputs are its predictor's coordinates, and its rows are the examples.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from ibfast._problem.entries import EntryRows
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._problem.leads import Leads
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats, require_memory
from ibfast.networks import Curvature, DenseCurvature, Derivatives, GaussNewton, LinearForm


@dataclasses.dataclass(frozen=True)
class Smooth:
    """The functions take flat weights first, and then a move, an upstream gradient, or both."""

    outputs: Callable[[Floats], Floats]
    jvp: Callable[[Floats, Floats], Floats]
    vjp: Callable[[Floats, Floats], Floats]
    hvp: Callable[[Floats, Floats, Floats], Floats]
    curvature: Callable[[Floats, Floats], Curvature]
    exact_curvature: bool  # else a direct step converges only linearly, and only if it is short
    matrix_free: bool  # whether steps use the Krylov solver, while the margins are moderate
    degree: float  # 1 for a model that is not homogeneous, whose weights are never rescaled
    rows: Rows
    count: int  # of the examples

    def margins(self, weights: Floats) -> Floats:
        return self.rows.margins(self.outputs(weights))

    @functools.cached_property
    def columns(self) -> Floats:
        """The largest magnitude in the rows, for each output."""
        if isinstance(rows := self.rows, _OnOutputs | EntryRows):
            return np.ones(rows.size)
        sizes = np.maximum(rows.examples.max(axis=0), -rows.examples.min(axis=0))
        return np.tile(sizes, rows.size // len(sizes))


def through_predictor(form: LinearForm, rows: Rows, targets: Targets) -> Smooth:
    map, fits = form.map, targets.values is not None
    products = map.predict, map.push_forward, map.pull_back, form.predictor_hvp
    free = isinstance(rows, EntryRows) or (form.matrix_free and fits)
    count = len(targets.signs)
    return Smooth(*products, form.curvature, form.exact_curvature, free, form.degree, rows, count)


def through_outputs(model: Derivatives, size: int, degree: float, targets: Targets) -> Smooth:
    """For a model with `size` weights. Its outputs on all examples are laid end to end."""
    rows, count, few = _OnOutputs(targets), len(targets.signs), size <= DenseCurvature.FEW

    def vjp(weights: Floats, upstream: Floats) -> Floats:
        return model.vjp(weights, upstream.reshape(count, -1))

    def hvp(weights: Floats, move: Floats, upstream: Floats) -> Floats:
        return model.hvp(weights, move, upstream.reshape(count, -1))

    def curvature(weights: Floats, upstream: Floats) -> Curvature:
        if few:
            return DenseCurvature(vjp, hvp, weights, upstream)
        return GaussNewton(functools.partial(jacobian_rows, weights))

    def jacobian_rows(weights: Floats, chosen: Floats) -> Floats:
        require_memory("the examples' gradients", 4 * len(chosen) * size, "use ib.train")
        return np.array([vjp(weights, row) for row in chosen])

    def jvp(weights: Floats, move: Floats) -> Floats:
        return model.jvp(weights, move).ravel()

    products = lambda weights: model.outputs(weights).ravel(), jvp, vjp, hvp
    return Smooth(*products, curvature, few, True, degree, rows, count)


class _OnOutputs(Rows):
    """Each row takes an output times its sign, or the lead of an example's class over another."""

    def __init__(self, targets: Targets) -> None:
        self._matrix = matrix = Leads(targets).matrix()
        self._transposed, self.size, self.scale = matrix.T, matrix.shape[1], 1.0
        self.norms = np.sqrt(np.diff(matrix.indptr))

    def __getitem__(self, chosen: Indices) -> Floats:
        require_memory("the examples that carry weight", 4 * len(chosen) * self.size)
        return np.asarray(self._matrix[chosen].toarray())

    def margins(self, predictor: Floats) -> Floats:
        return np.asarray(self._matrix @ predictor)

    def combine(self, weights: Floats) -> Floats:
        return np.asarray(self._transposed @ weights)
