"""A local search for the neuron that gains most from given multipliers; see `_checker.networks`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast.solvers._checker import patterns
from ibfast.solvers._relu.program import Neurons, Program

_CLIMBS = 6  # after which few starts still change their pattern
_SEARCH_WORK, _FEWEST_STARTS, _MOST_STARTS = 3e6, 4, 400  # a start costs about rows**2 * size
FEWEST_OFFERS = 8  # or a third as many as there are rows, if that is more
_TIE = 1e-12  # a cosine that is zero but for rounding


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


def search(program: Program, dual: Floats, near: Neurons, random: np.random.Generator) -> Offers:
    """Good neurons, from climbing near given ones and from random starts. It proves nothing."""
    (rows, axes), starts = program.reduced(), {}
    count = int(np.clip(_SEARCH_WORK / (len(rows) * rows.size), _FEWEST_STARTS, _MOST_STARTS))
    for sign in (1, -1):
        fresh = _evenly(random.standard_normal((count, len(rows))) @ rows, rows, random)
        starts[sign] = np.vstack([near.vectors[near.signs == sign] @ axes.T, fresh])
    return _climb(rows, axes, program.labels * dual, starts)


def search_from(program: Program, dual: Floats, starts: dict[int, Floats]) -> Offers:
    """The same from given directions for each sign."""
    rows, axes = program.reduced()
    return _climb(rows, axes, program.labels * dual, {s: v @ axes.T for s, v in starts.items()})


def _climb(rows: Floats, axes: Floats, coefficients: Floats, starts: dict[int, Floats]) -> Offers:
    found = [_Side(rows, sign * coefficients).climbed(starts[sign]) for sign in (1, -1)]
    signs = np.repeat([1.0, -1.0], [len(gains) for _, gains in found])
    vectors, gains = (np.concatenate(parts) for parts in zip(*found, strict=True))
    order = np.argsort(-gains, kind="stable")[: max(len(rows) // 3, FEWEST_OFFERS)]
    return Offers(Neurons(signs[order], vectors[order] @ axes), gains[order])


def _evenly(vectors: Floats, rows: Floats, random: np.random.Generator) -> Floats:
    """Half of them give way to vectors whose planes cut the rows, however those are clustered."""
    spread = np.linalg.lstsq(rows, random.standard_normal((len(rows), len(vectors) // 2)))[0].T
    return np.vstack([spread, vectors[len(spread) :]])
