"""Which neurons and examples the convex program should hold.

`generate` adds the neurons that gain most, until none gains: that is the global optimum. `settle`
only lets given neurons change their patterns, until those stay: that is a stationary point.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats
from ibfast.solvers._checker.networks import NetworkChecker, Proof
from ibfast.solvers._checker.patterns import first_of_each
from ibfast.solvers._methods.working_set import BATCH, WorkingSet, lowest
from ibfast.solvers._relu import pricing
from ibfast.solvers._relu.barrier import NeuronCentre, centres
from ibfast.solvers._relu.program import Neurons, Program

# From these levels on, a centre shows: which neurons are missing; which examples are violated;
# which patterns change; and which neurons and examples are idle.
_ROUGH, _ROWS, _PATTERNS, _SETTLED = 0.06, 3e-3, 2e-4, 4e-7
_MOST_ROUNDS = 300
_NEAR = 1.3  # times the least margin, up to which an example is likely to become active
# The radius over the multipliers' length: below the first it binds, and it grows to the second.
_BINDING_RATIO, _TARGET_RATIO = 3, 30
_MOST_GAIN = 3  # above which neurons are missing, so that a larger radius would not help
_LARGEST_DUAL = 1e9  # the multipliers' length from which Newton's steps are mostly rounding errors
_JITTER = 1e-9  # moves a neuron off its kinks, so that its pattern's cone has an inside
_PARALLEL = 1e-10  # 1 less the cosine, between the inputs of neurons that are the same
# Where no proof is in reach, the sum of `_effort` at which the best network so far is taken.
_BUDGET = 1e8


class Search:
    """`for_caller` gives the multipliers of the checker's rows from those of the program's."""

    def __init__(
        self,
        program: Program,
        check: NetworkChecker,
        for_caller: Callable[[Floats], Floats],
        tol: float,
    ) -> None:
        self._program, self._check, self._for_caller, self._tol = program, check, for_caller, tol
        self._random = np.random.default_rng(0)
        count, size = program.rows.shape
        self._neurons = Neurons(np.zeros(0), np.zeros((0, size)))
        self._rows = WorkingSet(count, np.arange(count))
        self._radius = 10 * np.sqrt(count)
        self.proof: Proof | None = None  # the last that `generate` got
        self.clean = False  # whether the last network keeps its patterns, and has no idle neuron

    def generate(self) -> None:
        program, count = self._program, len(self._program.rows)
        if not program.equal and count > 3 * BATCH:
            self._rows.chosen = np.sort(self._random.permutation(count)[: 2 * BATCH])
        dual = (program.levels if program.equal else np.ones(count))[self._rows.chosen]
        offers = pricing.search(program.only(self._rows.chosen), dual, self._neurons, self._random)
        self._neurons = self._best(
            offers, -np.inf, max(program.rows.shape[1] // 3, pricing.FEWEST_OFFERS)
        )
        idle, effort = np.zeros(len(self._neurons.signs)), 0.0
        for done in range(_MOST_ROUNDS):
            effort += self._effort()
            if (found := self._revise(effort > _BUDGET)) is None:
                return
            level, centre, new = found
            # Idle neurons are kept for longer as the rounds go on, so that none cycles for ever.
            idle = np.where(centre.rooms > np.sqrt(level), idle + 1, 0)
            kept = (idle <= 2 + done / 10) | (idle == idle.min())
            self._neurons = self._neurons.only(kept).joined(new)
            idle = np.append(idle[kept], np.zeros(len(new.signs)))

    def start_from(self, neurons: Neurons) -> None:
        """Neurons that meet the margins."""
        margins = self._program.margins(neurons)
        self._rows.chosen = np.sort(
            lowest(margins, max(int((margins < _NEAR * margins.min()).sum()), BATCH))
        )
        cost = np.linalg.norm(neurons.vectors, axis=1).sum() / margins.min()
        self._radius = _TARGET_RATIO * cost / self._program.levels.min()
        self._neurons = self._merged(neurons)

    def settle(self) -> Iterator[tuple[Neurons, Floats]]:
        """Yield ever better networks with their multipliers, unless `generate` gave up."""
        for _ in range(_MOST_ROUNDS if len(self._neurons.signs) else 0):
            for level, centre in self._path():
                neurons, needed = centre.neurons(), self._needed(level, centre)
                if level <= _ROWS and self._add_rows(level, neurons):
                    break
                if level > _PATTERNS:
                    continue
                moved = not self._program.equal and self._understates(level, centre)
                self.clean = level <= _SETTLED and bool(needed.all()) and not moved
                yield neurons, self._rows.spread(centre.dual)
                if moved or not needed.all():
                    kept = (
                        self._merged(neurons.only(needed)) if moved else self._neurons.only(needed)
                    )
                    self._neurons = kept
                    break
            else:
                return

    def _revise(self, over_budget: bool) -> tuple[float, NeuronCentre, Neurons] | None:
        """Follow the path until something is found missing. It returns any new neurons."""
        program, last = self._program.only(self._rows.chosen), None
        for level, centre in self._path():
            last, dual = (level, centre), self._for_caller(self._rows.spread(centre.dual))
            neurons, size = centre.neurons(), length(centre.dual)
            if size > _LARGEST_DUAL:
                self._neurons = neurons.only(np.arange(0))
                return None
            binds = self._radius < _BINDING_RATIO * size
            new = neurons.only(np.arange(0))
            if binds or not over_budget or self._check.provable(dual):
                offers = pricing.search(program, centre.dual, neurons, self._random)
                new = self._best(offers, 1 + level)
                if not binds or offers.gains[0] < _MOST_GAIN:
                    self._radius = max(self._radius, _TARGET_RATIO * size)
            if binds or len(new.signs) or (level <= _ROWS and self._add_rows(level, neurons)):
                return level, centre, new
            if level <= _SETTLED and self._drop_rows(centre):
                return level, centre, new
            if level <= min(self._tol / 2, _SETTLED):
                break
        if last is None:
            return None
        level, centre = last
        if proof := self._check.prove(dual, None, self._tol):
            self.proof, offers = proof, pricing.search_from(program, centre.dual, proof.best)
            if len((new := self._best(offers, 1 + level)).signs):
                return level, centre, new
        self._neurons = self._neurons.only(self._needed(level, centre))
        self._radius *= _TARGET_RATIO
        return None

    def _path(self) -> Iterator[tuple[float, NeuronCentre]]:
        path = centres(self._program.only(self._rows.chosen), self._neurons, self._radius)
        return (found for found in path if found[0] <= _ROUGH)

    def _best(self, offers: pricing.Offers, least: float, most: int | None = None) -> Neurons:
        signs, vectors = offers.neurons.only(np.flatnonzero(offers.gains > least)[:most])
        return Neurons(signs, vectors + _JITTER * self._random.standard_normal(vectors.shape))

    def _needed(self, level: float, centre: NeuronCentre) -> NDArray[np.bool_]:
        """Those that are neither idle nor the same as an earlier one, as far as the level shows."""
        if level > _SETTLED:
            return np.ones(len(centre.rooms), bool)
        signs, vectors = centre.neurons()
        busy = centre.rooms <= max(np.sqrt(level), centre.rooms.min())
        # Far from the origin, neurons with nearly parallel weights can differ on every example.
        inputs = self._program.rows[self._rows.chosen] @ vectors.T
        directions = unit(unit(inputs).T)
        same = (directions @ directions.T > 1 - _PARALLEL) & (signs == signs[:, None]) & busy
        return np.asarray(busy & ~np.tril(same, -1).any(axis=1))

    def _understates(self, level: float, centre: NeuronCentre) -> bool:
        """Whether some neuron has left its pattern, so that the true margins are larger."""
        program = self._program.only(self._rows.chosen)
        excess = (program.margins(centre.neurons()) - 1) @ (centre.dual * program.levels)
        return bool(excess > 2 * level * centre.gain)

    def _merged(self, neurons: Neurons) -> Neurons:
        """Neurons with one sign and one pattern on the examples of their own class add up."""
        program, (signs, vectors) = self._program, neurons
        on = (vectors @ program.rows.T > 0) & (signs[:, None] == program.labels)
        first, groups = first_of_each(np.column_stack([signs > 0, on]))
        sums = np.zeros((len(first), vectors.shape[1]))
        np.add.at(sums, groups, vectors)
        return Neurons(signs[first], sums)

    def _add_rows(self, level: float, neurons: Neurons) -> bool:
        if self._program.equal:
            return False
        margins, chosen = self._program.margins(neurons), self._rows.chosen
        if not margins.min() < min(margins[chosen].min(), 1) - level:
            return False
        self._rows.renew(margins[chosen] < _NEAR, margins, _NEAR)
        return True

    def _drop_rows(self, centre: NeuronCentre) -> bool:
        """Without the idle examples, a proof has fewer patterns to cover."""
        if self._program.equal:
            return False
        program, before = self._program.only(self._rows.chosen), len(self._rows.chosen)
        shares = before * centre.dual * program.levels / centre.gain
        self._rows.keep(shares > 0.1 * (program.margins(centre.neurons()) - 1))
        return len(self._rows.chosen) < before

    def _effort(self) -> float:
        """About the multiplications of one Newton step."""
        count = len(self._rows.chosen)
        size = min(count, self._program.rows.shape[1])
        return float(len(self._neurons.signs) * count * size * (count + size))
