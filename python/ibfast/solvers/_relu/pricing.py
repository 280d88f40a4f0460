"""The neuron that gains most from given multipliers.

A unit vector u gains ``sum(c[n] * relu(u @ rows[n]))``. Let P be the examples with c > 0, and Z the
zonotope of the others: all sums of ``-c[n] * rows[n]``, each times a share from 0 to 1. By the
minimax theorem, the largest gain is the largest distance to Z of ``sum(c[n] * rows[n])`` over a
pattern of P. Any shares bound such a distance from above, and multipliers over the largest gain
prove a lower bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast.solvers._relu import patterns
from ibfast.solvers._relu.program import Neurons, Program
from ibfast.solvers._sums import EPS

_CLIMBS = 6  # after which few starts still change their pattern
_SEARCH_WORK, _FEWEST_STARTS, _MOST_STARTS = 3e6, 4, 400  # a start costs about rows**2 * size
_TIE = 1e-12  # a cosine that is zero but for rounding
_CHUNK = 2048  # patterns at a time, so that Ctrl-C is heard
_KEPT = 64  # of the best neurons that a proof finds


class Offers(NamedTuple):
    """Distinct neurons of length 1, the best first."""

    neurons: Neurons
    gains: Floats


class _Side:
    """For neurons of one sign."""

    def __init__(self, rows: Floats, coefficients: Floats) -> None:
        self._rows, self._coefficients, self.positive = rows, coefficients, coefficients > 0
        terms = rows * np.abs(coefficients)[:, None]
        self._gaining, self._losing = terms[self.positive], terms[coefficients < 0]

    def gaps(self, chosen: NDArray[np.bool_]) -> Floats:
        """From the zonotope to each pattern's sum."""
        sums = chosen @ self._gaining
        return np.asarray(sums - core.zonotope_shares(sums, self._losing) @ self._losing)

    def patterns_of(self, vectors: Floats) -> NDArray[np.bool_]:
        """An example that is on the kink counts as on, since it can only add to the gain."""
        return patterns.distinct(unit(vectors) @ self._rows[self.positive].T > -_TIE)

    def climbed(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Local maxima, and their gains. No step from a pattern to its best vector loses gain."""
        chosen = self.patterns_of(vectors)
        for _ in range(_CLIMBS):
            vectors = unit(self.gaps(chosen))
            before, chosen = chosen, self.patterns_of(vectors)
            if np.array_equal(before, chosen):
                break
        vectors = vectors[patterns.first_of_each(vectors @ self._gaining.T > 0)[0]]
        return vectors, np.maximum(vectors @ self._rows.T, 0) @ self._coefficients


def _offers(found: dict[int, tuple[Floats, Floats]], axes: Floats) -> Offers:
    signs = np.concatenate([np.full(len(gains), float(sign)) for sign, (_, gains) in found.items()])
    vectors, gains = (np.concatenate(parts) for parts in zip(*found.values(), strict=True))
    order = np.argsort(-gains, kind="stable")
    return Offers(Neurons(signs[order], vectors[order] @ axes), gains[order])


def search(program: Program, dual: Floats, near: Neurons, random: np.random.Generator) -> Offers:
    """Good neurons, from climbing near given ones and from random starts. It proves nothing."""
    (rows, axes), found = program.reduced(), {}
    count = int(np.clip(_SEARCH_WORK / (len(rows) * rows.size), _FEWEST_STARTS, _MOST_STARTS))
    for sign in (1, -1):
        fresh = random.standard_normal((count, len(rows))) @ rows
        starts = np.vstack(
            [near.vectors[near.signs == sign] @ axes.T, _evenly(fresh, rows, random)]
        )
        found[sign] = _Side(rows, sign * program.labels * dual).climbed(starts)
    return _offers(found, axes)


def _evenly(vectors: Floats, rows: Floats, random: np.random.Generator) -> Floats:
    """Half of them give way to vectors whose planes cut the rows, however those are clustered."""
    spread = np.linalg.lstsq(rows, random.standard_normal((len(rows), len(vectors) // 2)))[0].T
    return np.vstack([spread, vectors[len(spread) :]])


def provable(program: Program, dual: Floats) -> bool:
    signed = program.labels * dual
    size = int(program.unscaled.any(axis=0).sum())
    return all(patterns.in_reach(int(side.sum()), size) for side in (signed > 0, signed < 0))


def prove(program: Program, dual: Floats) -> tuple[float, Offers]:
    """A gain that no neuron exceeds, and the best neurons. The multipliers must be `provable`."""
    (rows, axes), found, ceiling = program.reduced(), {}, 0.0
    unscaled = program.unscaled[:, program.unscaled.any(axis=0)]
    for sign in (1, -1):
        side = _Side(rows, sign * program.labels * dual)
        every = patterns.patterns(unscaled[side.positive])
        gaps = np.vstack([side.gaps(every[i : i + _CHUNK]) for i in range(0, len(every), _CHUNK)])
        distances = np.linalg.norm(gaps, axis=1)
        ceiling = float(np.maximum(ceiling, distances.max()))
        found[sign] = side.climbed(gaps[np.argsort(-distances)[:_KEPT]])
    rounding = (len(rows) + rows.shape[1] + 8) * EPS * float(np.abs(dual).sum())
    return ceiling + rounding, _offers(found, axes)
