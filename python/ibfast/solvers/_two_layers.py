"""The least cost of two ReLU layers, and a stationary one, judged on the caller's own data."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.labels import real_targets, two_classes
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers._geometry import plain_basis
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import checked_intercept
from ibfast.solvers._relu import feasible, pricing
from ibfast.solvers._relu.program import Neurons, Program
from ibfast.solvers._relu.search import Search
from ibfast.solvers._results import Certificate, Solution
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import Judged, sealed, warn_missed

Layers = list[Floats]
# A run's neurons below such a share of the largest are left out, if the rest separate the classes.
# Descent has left them behind, but the convex program would raise them at once.
_NEGLIGIBLE = (1e-3, 1e-6, 0.0)
_IDLE = 1e-7  # a share of the multipliers' gain that is only the barrier's


class TwoLayers:
    """For margins of at least 1 or, if `equal`, for exact fits."""

    def __init__(self, examples: NDArray[Any], bias: bool, targets: Floats, equal: bool) -> None:
        self._examples, self._targets = examples, targets
        self._rows = plain_basis(examples.shape[1:], 1, bias).join(examples, 1.0)
        self._live = self._rows.any(axis=1)
        rows, wanted = unit(self._rows[self._live]), targets[self._live]
        self._sizes = np.vecdot(rows, self._rows[self._live])
        levels = (wanted if equal else 1) / self._sizes
        self._scale = float(np.abs(levels).max(initial=0)) or 1.0
        labels = np.ones_like(wanted) if equal else wanted
        self._program = Program(rows, labels, levels / self._scale, equal, self._rows[self._live])

    @classmethod
    def separating(cls, examples: NDArray[Any], y: ArrayLike, penalty: VariationNorm) -> Self:
        problem = cls(examples, penalty.bias, two_classes(y, len(examples))[0], False)
        feasible.require_separable(problem._rows, problem._targets, penalty.bias)
        return problem

    @classmethod
    def fitting(
        cls, examples: NDArray[Any], y: ArrayLike, penalty: VariationNorm, tol: float
    ) -> Self:
        problem = cls(examples, penalty.bias, real_targets(y, len(examples)), True)
        feasible.require_fit(problem._rows, problem._targets, penalty.bias, tol)
        return problem

    def solve(self, tol: float) -> Solution:
        solution, error = self.least(tol)
        if solution.lower_bound is None:
            warn_unconverged(
                "the cost is the least that was found, but no lower bound is in reach: too many "
                "examples carry weight for so many features; help(ib.VariationNorm) gives the sizes"
            )
        elif not solution.converged:
            warn_missed("duality gap", error, tol, self._examples)
        return solution

    def least(self, tol: float) -> Judged:
        empty, search = Neurons(np.ones(1), 0 * self._rows[:1]), Search(self._program, tol)
        if not self._targets.any():
            return self._judged(empty, search.dual, 1.0, tol)
        search.generate()
        dual, ceiling = search.dual, search.ceiling
        found = [self._judged(empty, dual, ceiling, tol)]
        for neurons, own in search.settle():
            found.append(
                self._judged(neurons, dual if ceiling else self._sparse(own), ceiling, tol)
            )
            if search.clean and found[-1].solution.converged:
                return found[-1]

        def rank(one: Judged) -> tuple[float, ...]:
            """Without a bound, the cheapest that meets the constraints."""
            return one.error, max(self._miss(one.solution.weights or []), tol), one.solution.value

        return min(found, key=rank)

    def settle(
        self, weights: Layers, certify: Callable[[Layers], Certificate], tol: float
    ) -> tuple[Solution, Certificate, bool] | None:
        """The stationary point near weights that separate the classes, with any global bound.

        It also says whether that bound is known to be the optimum. `certify` alone judges
        stationarity. None means that nothing was found.
        """
        search, found = Search(self._program, tol), []
        search.start_from(self._leading(weights))
        for neurons, dual in search.settle():
            if search.clean and self._miss(layers := self._layers(neurons)) == 0:
                found.append((certify(layers), layers, dual))
                if found[-1][0].residual <= tol / 2:
                    break
        if not found:
            return None
        certificate, layers, dual = min(found, key=lambda one: one[0].residual)
        dual, bound, tight = self._sparse(dual), None, False
        if pricing.provable(self._program, dual):
            bound = self._gain(dual) / pricing.prove(self._program, dual)[0]
            if not (tight := bound >= _cost(layers) * (1 - tol)):
                least = self.least(tol).solution
                bound, tight = max(bound, least.lower_bound or 0), least.converged
        solution = Solution(
            None, _cost(layers), bound, self._for_caller(dual), False, weights=layers
        )
        return sealed(solution, certificate.residual, tol).solution, certificate, tight

    def _leading(self, weights: Layers) -> Neurons:
        first, second = (layer / np.abs(layer).max() for layer in weights)
        neurons = Neurons(np.sign(second), (first * np.abs(second)).T)
        sizes = np.linalg.norm(neurons.vectors, axis=1)
        parts = [neurons.only(sizes > share * sizes.max()) for share in _NEGLIGIBLE]
        least = self._program.margins(parts[-1]).min()
        return next(part for part in parts if self._program.margins(part).min() >= least / 2)

    def _judged(self, neurons: Neurons, dual: Floats, ceiling: float | None, tol: float) -> Judged:
        layers, dual = self._layers(neurons), dual / (ceiling or 1)
        value, bound = _cost(layers), self._gain(dual) if ceiling else None
        gap = math.inf if bound is None else abs(value - bound) / (value or 1)
        solution = Solution(None, value, bound, self._for_caller(dual), False, weights=layers)
        return sealed(solution, float(np.maximum(gap, self._miss(layers))), tol)

    def _layers(self, neurons: Neurons) -> Layers:
        """Balanced and, for margins, at a least margin of 1 in any order of summation."""
        vectors = neurons.vectors * self._scale
        roots = np.sqrt(np.vecdot(vectors, unit(vectors)))
        order = np.argsort(-roots, kind="stable")
        layers = [
            np.ascontiguousarray((unit(vectors).T * roots)[:, order]),
            (neurons.signs * roots)[order],
        ]
        outputs, terms = self._outputs(layers)
        least = (self._targets * outputs - (sum(layers[0].shape) + 8) * EPS * terms).min()
        return (
            [layer / np.sqrt(least) for layer in layers]
            if least > 0 and not self._program.equal
            else layers
        )

    def _outputs(self, layers: Layers) -> tuple[Floats, Floats]:
        """With the sum of their terms' sizes."""
        first, second = layers
        return np.maximum(self._rows @ first, 0) @ second, np.abs(self._rows) @ np.abs(
            first
        ) @ np.abs(second)

    def _miss(self, layers: Layers) -> float:
        """A target near zero is judged by the size of its terms, up to the largest target."""
        (outputs, terms), sizes = self._outputs(layers), np.abs(self._targets)
        if not self._program.equal:
            return 0.0 if (self._targets * outputs).min() >= 1 else math.inf
        sizes = np.maximum(np.maximum(sizes, np.minimum(terms, sizes.max())), np.finfo(float).tiny)
        return float((np.abs(outputs - self._targets) / sizes).max())

    def _gain(self, dual: Floats) -> float:
        return float(self._program.levels @ dual) * self._scale

    def _sparse(self, dual: Floats) -> Floats:
        shares = dual * self._program.levels
        return dual if self._program.equal else np.where(shares > _IDLE * shares.sum(), dual, 0)

    def _for_caller(self, dual: Floats) -> Floats:
        spread = np.zeros(len(self._rows))
        spread[self._live] = dual / self._sizes
        return spread


def refuse_intercept(intercept: object) -> None:
    if checked_intercept(intercept):
        raise ValueError("intercept is True; for two ReLU layers, use VariationNorm(bias=True)")


def _cost(layers: Layers) -> float:
    return float(sum(np.square(layer).sum() for layer in layers)) / 2
