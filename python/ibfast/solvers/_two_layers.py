"""The least cost of two ReLU layers, and a stationary one, judged on the caller's own data."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.labels import real_targets, two_classes
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._checker.judged import Judged
from ibfast.solvers._checker.networks import Layers, NetworkChecker, Proof
from ibfast.solvers._geometry import plain_basis
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import checked_intercept
from ibfast.solvers._relu.exchange import exchange
from ibfast.solvers._relu.feasible import require_feasible
from ibfast.solvers._relu.program import Neurons, Program
from ibfast.solvers._relu.search import Search
from ibfast.solvers._results import Certificate, Solution
from ibfast.solvers._sums import EPS, products

# A run's neurons below such a share of the largest are left out, if the rest separate the classes.
# Descent has left them behind, but the convex program would raise them at once.
_NEGLIGIBLE = (1e-3, 1e-6, 0.0)
_IDLE = 1e-7  # a share of the multipliers' gain that is only the barrier's
# Margins exceed 1 by this many times their rounding error: one each for finding the least, for
# scaling the weights, and for the checker's sums, and one that the checker then takes off.
_ROUNDINGS = 5
_CONDITION = 1e4  # of the rows, up to which the search keeps enough digits
_OUT_OF_REACH = (
    "no lower bound is in reach, since too many examples carry weight for so many features; "
    "help(ib.VariationNorm) gives the sizes"
)


class TwoLayers:
    """For margins of at least 1 or, if `equal`, for exact fits."""

    def __init__(self, examples: NDArray[Any], bias: bool, targets: Floats, equal: bool) -> None:
        # A fit keeps every example in its Newton systems, which are dense.
        require_memory(
            "two ReLU layers", 8 * (examples.size + equal * len(examples) ** 2), TAKE_FEWER
        )
        self._examples, self._bias = examples, bias
        given = plain_basis(examples.shape[1:], 1, bias).join(examples, 1.0)
        self._check = NetworkChecker(given, targets, equal)
        self._live = given.any(axis=1)
        rows, wanted = unit(given[self._live]), targets[self._live]
        self._sizes = np.vecdot(rows, given[self._live])
        levels = (wanted if equal else 1) / self._sizes
        self._scale = float(np.abs(levels).max(initial=0)) or 1.0
        labels = np.ones_like(wanted) if equal else wanted
        self._program = Program(rows, labels, levels / self._scale, equal)

    @classmethod
    def separating(cls, examples: NDArray[Any], y: ArrayLike, penalty: VariationNorm) -> Self:
        problem = cls(examples, penalty.bias, two_classes(y, len(examples))[0], False)
        require_feasible(problem._check, penalty.bias, 0.0)
        return problem

    @classmethod
    def fitting(
        cls, examples: NDArray[Any], y: ArrayLike, penalty: VariationNorm, tol: float
    ) -> Self:
        problem = cls(examples, penalty.bias, real_targets(y, len(examples)), True)
        require_feasible(problem._check, penalty.bias, tol)
        return problem

    def solve(self, tol: float) -> Solution:
        best = self.least(tol)[0]
        unproved = not best.violation and best.solution.lower_bound is None
        return best.reported(_OUT_OF_REACH if unproved else self._examples)

    def least(self, tol: float) -> tuple[Judged, Proof | None]:
        """The cheapest network that meets the constraints, judged with the best proof."""
        best, proof = self._searched(tol)
        if best.solution.converged or (not best.violation and proof is None):
            return best, proof
        start = np.vstack([_layers_of(best)[0].T, self._preconditioned(tol)])
        for networks, dual, other in exchange(self._check, self._bias, start, tol):
            proof = _stronger(proof, other)
            candidates = [*map(self._layers, networks), _layers_of(best)]
            best = _best([self._check.judge(one, dual, proof, tol) for one in candidates], tol)
            if best.solution.converged:
                break
        return best, proof

    def settle(
        self, weights: Layers, certify: Callable[[Layers], Certificate], tol: float
    ) -> tuple[Layers, Certificate, Floats] | None:
        """The stationary point near weights that separate the classes, with its multipliers.

        `certify` alone judges stationarity. None means that nothing was found.
        """
        check, found = self._check, []
        search = Search(self._program, check, self._for_caller, tol)
        search.start_from(self._leading(weights))
        for neurons, dual in search.settle():
            if (
                search.clean
                and not check.violation(layers := self._layers(neurons, self._scale)).size
            ):
                found.append((certify(layers), layers, dual))
                if found[-1][0].residual <= tol / 2:
                    break
        if not found:
            return None
        certificate, layers, dual = min(found, key=lambda one: one[0].residual)
        return layers, certificate, self._for_caller(self._sparse(dual))

    def bound(self, layers: Layers, dual: Floats, tol: float) -> tuple[float | None, bool]:
        """Any global bound, given a stationary point, and whether it is known to be the optimum."""
        check = self._check
        proof = check.prove(dual, None, tol)
        tight = check.judge(layers, dual, proof, tol).solution.converged
        if proof and not tight:
            least, other = self.least(tol)
            proof, tight = _stronger(proof, other), least.solution.converged
        return proof.bound if proof else None, tight

    def _searched(self, tol: float) -> tuple[Judged, Proof | None]:
        check, nothing = self._check, np.zeros(len(self._examples))
        empty = self._layers(Neurons(np.ones(1), 0 * check.rows[:1]))
        if not self._program.levels.any():
            proof = check.prove(nothing, None, tol)
            return check.judge(empty, nothing, proof, tol), proof
        search = Search(self._program, check, self._for_caller, tol)
        search.generate()
        found = [check.judge(empty, nothing, search.proof, tol)]
        for neurons, dual in search.settle():
            layers, dual = self._layers(neurons, self._scale), self._for_caller(self._sparse(dual))
            found.append(check.judge(layers, dual, search.proof, tol))
            if search.clean and found[-1].solution.converged:
                return found[-1], search.proof
        return _best(found, tol), search.proof

    def _preconditioned(self, tol: float) -> Floats:
        """The neurons that the search finds once the rows' longest axes are shortened.

        Weights along those axes then cost more, but still little beside the others.
        """
        check = self._check
        _, values, axes = np.linalg.svd(self._program.rows, full_matrices=False)
        kept = values > EPS * values.max(initial=0)
        factors = np.minimum(1, _CONDITION * values[kept].min(initial=1) / values[kept])
        if (factors == 1).all():
            return check.rows[:0]
        axes = axes[kept] * factors[:, None]
        easier = TwoLayers(products(check.rows, axes), False, check.targets, check.equal)
        return np.asarray(_layers_of(easier._searched(tol)[0])[0].T @ axes)

    def _leading(self, weights: Layers) -> Neurons:
        first, second = (layer / np.abs(layer).max() for layer in weights)
        neurons = Neurons(np.sign(second), (first * np.abs(second)).T)
        sizes = np.linalg.norm(neurons.vectors, axis=1)
        parts = [neurons.only(sizes > share * sizes.max()) for share in _NEGLIGIBLE]
        least = self._program.margins(parts[-1]).min()
        return next(part for part in parts if self._program.margins(part).min() >= least / 2)

    def _layers(self, neurons: Neurons, scale: float = 1.0) -> Layers:
        """Balanced and, for margins, at a least margin of 1 in any order of summation."""
        vectors = neurons.vectors * scale
        roots = np.sqrt(np.vecdot(vectors, unit(vectors)))
        order = np.argsort(-roots, kind="stable")
        first = np.ascontiguousarray((vectors.T / np.where(roots > 0, roots, 1))[:, order])
        layers = [first, (neurons.signs * roots)[order]]
        least = 0 if self._program.equal else self._check.least_margin(layers, _ROUNDINGS)
        return [layer / np.sqrt(least) for layer in layers] if least > 0 else layers

    def _sparse(self, dual: Floats) -> Floats:
        shares = dual * self._program.levels
        return dual if self._program.equal else np.where(shares > _IDLE * shares.sum(), dual, 0)

    def _for_caller(self, dual: Floats) -> Floats:
        spread = np.zeros(len(self._examples))
        spread[self._live] = dual / self._sizes
        return spread


def refuse_intercept(intercept: object) -> None:
    if checked_intercept(intercept):
        raise ValueError("intercept is True; for two ReLU layers, use VariationNorm(bias=True)")


def _best(found: list[Judged], tol: float) -> Judged:
    """The first that converged, or else the cheapest feasible one, or else the least infeasible."""

    def rank(one: Judged) -> tuple[float, float]:
        # A further neuron must save more than the tolerance.
        cost = one.solution.value * (1 + tol * len(_layers_of(one)[1]))
        return one.violation, cost

    return next((one for one in found if one.solution.converged), None) or min(found, key=rank)


def _layers_of(judged: Judged) -> Layers:
    return judged.solution.weights or []


def _stronger(proof: Proof | None, other: Proof | None) -> Proof | None:
    return max(filter(None, (proof, other)), key=lambda one: one.bound, default=None)
