"""The restricted Cheeger constant in a plane, by minimum cuts.

By Crofton's formula a curve's length is an integral, over all directions, of how many lines cross
it. So linking each cell to neighbours in 16 directions measures a perimeter to within 1% whichever
way it runs. Dinkelbach's iteration then turns the least ratio into a few cuts.
"""

import math

import numpy as np
from scipy import ndimage

from ibfast._native import core
from ibfast._util.checks import Floats
from ibfast.langevin._landscape import Landscape, lattice
from ibfast.langevin._sets import Mask, Set, Where

_REACH = 3
_LINKS = np.array(
    [
        (a, b)
        for a in range(_REACH + 1)
        for b in range(-_REACH, _REACH + 1)
        if math.gcd(a, b) == 1 and (a, b) > (0, 0)
    ]
)


def best_patch(landscape: Landscape, region: Set, count: int) -> tuple[float, Set | None]:
    """The log of the least ratio, and its subset. A coarse search shows where to look closely."""
    low, high = region._bounds(2)
    if not (low < high).all():
        return math.inf, None
    coarse = _Graph(landscape, region, low, high, max(count // 2, 8))
    _, patch = coarse.search()
    if not patch.any():
        return math.inf, None
    centres, slack = coarse.centres[patch], 4.5 * coarse.width
    low, high = (
        np.maximum(centres.min(axis=0) - slack, low),
        np.minimum(centres.max(axis=0) + slack, high),
    )
    fine = _Graph(landscape, region, low, high, count)
    ratio, patch = fine.search()
    return ratio, region & Where(_Patch(patch, fine.held, fine.centres[0, 0], fine.width))


class _Patch:
    """Cells as a predicate. Those that the region's edge cuts follow their chosen neighbours."""

    def __init__(self, patch: Mask, held: Mask, origin: Floats, width: Floats) -> None:
        self._cells = patch | (ndimage.binary_dilation(patch, np.ones((3, 3), bool)) & ~held)
        self._origin, self._width = origin, width
        self.__name__ = f"{patch.sum()} cells"

    def __call__(self, x: Floats) -> Mask:
        places = np.clip(
            np.rint((x - self._origin) / self._width), 0, np.array(self._cells.shape) - 1
        )
        held: Mask = self._cells[tuple(places.astype(int).T)]
        return held


class _Graph:
    """Cells that tile a window, and a margin of cells that cannot be chosen."""

    def __init__(
        self, landscape: Landscape, region: Set, low: Floats, high: Floats, count: int
    ) -> None:
        extent = high - low
        counts = np.clip(
            np.rint(count * extent / math.sqrt(extent.prod())), 8, count**2 / 8
        ).astype(int)
        self.width = extent / counts
        axes = [np.arange(-_REACH, n + _REACH) + 0.5 for n in counts]
        self.centres = low + lattice(axes) * self.width
        inside = landscape.inside(landscape.domain, self.centres)
        self.held = landscape.inside(region, self.centres) & np.pad(np.ones(counts, bool), _REACH)
        logs = landscape.log_density(self.centres, self.held)
        self.held &= logs > -np.inf
        # Centred, so that densities e**1400 apart all stay in range.
        self._level = (
            max(logs.max() - 650, logs[self.held].min(initial=np.inf)) if self.held.any() else 0
        )
        self.held &= logs > self._level - 700
        self.masses = np.exp(logs - self._level) * self.held * self.width.prod()

        vectors = _LINKS * self.width
        angles = np.arctan2(vectors[:, 1], vectors[:, 0])
        order = np.argsort(angles)
        gaps = np.diff(angles[order], append=angles[order[0]] + math.pi)
        spans = np.empty(len(_LINKS))
        spans[order] = (gaps + np.roll(gaps, 1)) / 2
        lengths = self.width.prod() * spans / (2 * np.hypot(*vectors.T))

        # Links between two cells that may be chosen, and each cell's links out of the region.
        self.weights, self.exits = np.zeros((len(_LINKS), *logs.shape)), np.zeros(logs.shape)
        for weights, link, length in zip(self.weights, _LINKS, lengths, strict=True):
            both = self.held & _shifted(self.held, link)
            middles = landscape.log_density(self.centres[both] + link * self.width / 2)
            weights[both] = length * self._density(middles)
            for way in (link, -link):
                leaving = self.held & _shifted(inside & ~self.held, way)
                starts = self.centres[leaving]
                crossings = landscape.edge(region, starts, starts + way * self.width, 8)
                self.exits[leaving] += length * self._density(landscape.log_density(crossings))

    def _density(self, logs: Floats) -> Floats:
        return np.exp(np.minimum(logs - self._level, 690))

    def search(self) -> tuple[float, Mask]:
        offsets = (_LINKS @ [self.held.shape[1], 1]).tolist()
        ratio, best = self._best_part(self.held)
        allowed = self.held
        while 0 < ratio < math.inf:
            # Each cut lies within the one before, so the rest of the graph is left out.
            weights, exits = self._restricted(allowed)
            gains = (ratio * (1 - 1e-4) * self.masses - exits) * allowed
            allowed = core.min_cut(offsets, weights, gains).reshape(best.shape) & allowed
            lower, part = self._best_part(allowed)
            if not lower < ratio:
                break
            ratio, best = lower, part
        return math.log(ratio) if ratio else -math.inf, best

    def _restricted(self, chosen: Mask) -> tuple[Floats, Floats]:
        """The links within these cells, and each one's links out of them."""
        weights, exits = self.weights.copy(), self.exits.copy()
        for own, link in zip(weights, _LINKS, strict=True):
            there = _shifted(chosen, link)
            exits += own * ~there + _shifted(own * ~chosen, -link)
            own *= chosen & there
        return weights, exits * chosen

    def _best_part(self, chosen: Mask) -> tuple[float, Mask]:
        """Of the parts that no link joins, the one of least ratio."""
        labels, count = ndimage.label(
            ndimage.binary_dilation(chosen, np.ones((3, 3), bool)), np.ones((3, 3))
        )
        if count == 0:
            return math.inf, chosen
        exits = self._restricted(chosen)[1]
        edges, masses = (np.bincount(labels[chosen], v[chosen])[1:] for v in (exits, self.masses))
        ratios = edges / masses
        return float(ratios.min()), chosen & (labels == ratios.argmin() + 1)


def _shifted(values: Floats | Mask, link: Floats) -> Mask:
    """Each cell's neighbour's value. What wraps round is in the margin, which is never chosen."""
    return np.roll(values, (-link[0], -link[1]), (0, 1))
