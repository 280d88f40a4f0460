"""The least ratio of perimeter to mass on one grid in a plane, by minimum cuts.

By Crofton's formula a curve's length is an integral, over all directions, of how many lines cross
it. So linking each cell to neighbours in 16 directions measures a perimeter to within 1% whichever
way it runs. Dinkelbach's iteration then turns the least ratio into a few cuts.

A link ends where it first leaves the region, so a slit or a wall counts however thin it is. A small
hole gets a grid of its own, which measures what it costs to go round it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ibfast._native import core
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast.langevin._landscape import Landscape, lattice
from ibfast.langevin._sets import Mask, Set

_REACH = 3
_LINKS = np.array(
    [
        (a, b)
        for a in range(_REACH + 1)
        for b in range(-_REACH, _REACH + 1)
        if math.gcd(a, b) == 1 and (a, b) > (0, 0)
    ]
)
AROUND = np.ones((3, 3), bool)
SMALL = 12  # cells; across fewer, a perimeter may be wrong by more than 1%
LOCAL = 64  # cells along each axis of a small feature's own grid
_ROUNDING = 1e-11  # a feature that is smaller, beside its coordinates, is a point


class Graph:
    """Cells that tile a window, and a margin of cells that cannot be chosen.

    Attributes
    ----------
    held, masses
        Which cells may be chosen, and what they weigh.
    weights
        Of the links between those cells, in each direction.
    exits
        Each cell's other links. The `cropped` part of them leaves the window, but not the region.
    unresolved
        About what holes that are too small for the links may add to the exits.
    """

    def __init__(
        self,
        landscape: Landscape,
        region: Set,
        boxes: Floats,
        low: Floats,
        high: Floats,
        count: int,
    ) -> None:
        self.landscape, self.region, self._boxes = landscape, region, boxes
        extent = high - low
        counts = np.clip(
            np.rint(count * extent / math.sqrt(extent.prod())), 8, count**2 / 8
        ).astype(int)
        self.width = extent / counts
        axes = [np.arange(-_REACH, n + _REACH) + 0.5 for n in counts]
        self.centres = low + lattice(axes) * self.width
        self._window = np.pad(np.ones(counts, bool), _REACH)
        self._in_domain = landscape.inside(landscape.domain, self.centres)
        self.held = landscape.inside(region, self.centres) & self._window
        logs = landscape.log_density(self.centres, self.held)
        self.held &= logs > -np.inf
        # Centred, so that densities e**1400 apart all stay in range.
        self._level = (
            max(logs.max() - 650, logs[self.held].min(initial=np.inf)) if self.held.any() else 0
        )
        self.held &= logs > self._level - 700
        self.masses = np.exp(logs - self._level) * self.held * self.width.prod()
        self.weights = np.zeros((len(_LINKS), *logs.shape))
        self.exits, self.cropped, self.unresolved = np.zeros((3, *logs.shape))
        small = self._small_boxes()
        self._link(self._blocks(small))
        self._doubt(small)
        for cells in self._holes(self._blocks(small)):
            self._contract(cells)
        self.exits += self.cropped

    def on(self, low: Floats, high: Floats, count: int) -> Graph:
        """The same problem in another window."""
        low, high = np.clip([low, high], *self.region._bounds(2))
        return Graph(self.landscape, self.region, self._boxes, low, high, count)

    def _small_boxes(self) -> Floats:
        boxes, ends = self._boxes, self.centres[[0, -1], [0, -1]]
        sides = boxes[:, 1] - boxes[:, 0]
        small = (sides < SMALL * self.width) & (boxes[:, 1] > ends[0]) & (boxes[:, 0] < ends[1])
        points = sides.max(axis=1) <= _ROUNDING * abs(boxes).max(axis=(1, 2))
        return np.asarray(boxes[small.all(axis=1) & ~points])

    def _cells_at(self, x: Floats) -> NDArray[np.int64]:
        places = np.rint((x - self.centres[0, 0]) / self.width)
        return np.asarray(np.clip(places, 0, np.subtract(self.held.shape, 1)), np.int64)

    def _blocks(self, boxes: Floats) -> Mask:
        """Cells round the boxes, so far out that no link from the outermost reaches them."""
        blocks = np.zeros_like(self.held)
        for first, last in self._cells_at(boxes):
            blocks[first[0] : last[0] + 1, first[1] : last[1] + 1] = True
        return np.asarray(ndimage.maximum_filter(blocks, 2 * _REACH + 3) & self._window)

    def _link(self, blocks: Mask) -> None:
        landscape, held = self.landscape, self.held
        inside, near = landscape.inside(self.region, self.centres), np.zeros_like(held)
        near[:-1] |= landscape.switches(self.region, self.centres, 0) > 0
        near[:, :-1] |= landscape.switches(self.region, self.centres, 1) > 0
        near = (ndimage.maximum_filter(near, 2 * _REACH + 3) | blocks) & held
        lengths, makeup = _lengths(self.width), self._along_walls(near)
        for weights, link, length in zip(self.weights, _LINKS, lengths, strict=True):
            more = makeup[link.argmax()] * (abs(link).sum() == 1)
            for way in (-link, link):
                leaving, crossings, wall = self._leaving(self.region, inside, near, way)
                # An exit lacks only the links that would start beyond the wall, which is half.
                self.exits[leaving] += (
                    (length + more[leaving] / 2) * ~wall * self._density(crossings)
                )
                outward, step = held & ~leaving & ~_shifted(held, way), way * self.width
                beyond = self._density(self.centres[outward] + step)
                self.cropped[outward] += (length + more[outward]) * beyond
            both = held & ~leaving & _shifted(held, link)
            shared = length + np.maximum(more, _shifted(more, link))[both]
            weights[both] = shared * self._density(self.centres[both] + step / 2)

    def _leaving(self, of: Set, inside: Mask, near: Mask, way: Floats) -> tuple[Mask, Floats, Mask]:
        """The cells whose link leaves a set, where it does, and if it leaves the domain there."""
        landscape, step = self.landscape, way * self.width
        _, middles, within = landscape.pieces(of, self.centres[near], step, 9)
        broken, ends = near.copy(), self.centres + step
        broken[near] = ~within.all(axis=1)
        ends[broken] = middles[np.arange(len(middles)), within.argmin(axis=1)][broken[near]]
        leaving = broken | (self.held & ~_shifted(inside, way))
        crossings = landscape.edge(of, self.centres[leaving], ends[leaving], 8)
        return leaving, crossings, ~landscape.inside(landscape.domain, ends[leaving])

    def _along_walls(self, near: Mask) -> Floats:
        """What each cell's links along the two axes must add, in shape (2, row, column).

        A link that meets the domain's edge is lost, so a cut would come cheap where it ends there.
        The stubs of such links point into the wall, and what they span along it is made up for.
        """
        stubs, lengths = [], np.tile(_lengths(self.width), 2)
        for way, length in zip([*_LINKS, *-_LINKS], lengths, strict=True):
            leaving, crossings, _ = self._leaving(self.landscape.domain, self._in_domain, near, way)
            stub = np.zeros_like(self.centres)
            stub[leaving] = length * (crossings - self.centres[leaving])
            stubs.append(stub[near])
        tangents = unit(np.sum(stubs, axis=0))[:, ::-1] * [1, -1]
        spans, makeup = abs(np.vecdot(stubs, tangents)).sum(axis=0), np.zeros((2, *near.shape))
        makeup[:, near] = spans * (abs(tangents) / self.width).T
        return makeup

    def _density(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self.landscape.log_density(x) - self._level, 690))

    def _doubt(self, boxes: Floats) -> None:
        sides = boxes[:, 1] - boxes[:, 0]
        tiny = (sides < 2 * self.width).all(axis=1)
        at = tuple(self._cells_at(boxes[tiny].mean(axis=1)).T)
        np.add.at(
            self.unresolved, at, 2 * sides[tiny].sum(axis=1) * self._density(self.centres[at])
        )

    def _holes(self, blocks: Mask) -> Iterator[tuple[slice, ...]]:
        """The blocks whose rims lie well inside the region, in one piece."""
        rims = blocks & self._in_domain & ndimage.binary_dilation(self._in_domain & ~blocks, AROUND)
        for cells in ndimage.find_objects(ndimage.label(blocks)[0]):
            rim = rims[cells]
            clear = self.held[cells][rim].all() and not self.exits[cells][rim].any()
            closer = 2 * max(rim.shape) <= LOCAL  # its own grid is at least twice as fine
            if clear and closer and ndimage.label(rim)[1] == 1:
                yield cells

    def _contract(self, cells: tuple[slice, ...]) -> None:
        """Have a block chosen whole or not at all, at the perimeter and mass of its own grid."""
        corners = self.centres[cells][[0, -1], [0, -1]] + np.array([[-0.5], [0.5]]) * self.width
        local = self.on(corners[0], corners[1], LOCAL)
        rim = local.cropped > 0
        local.exits = np.maximum(local.exits - local.cropped, 0)
        chosen = local._cut(local.weights, np.where(rim, local.weights.sum(), -local.exits)) | rim
        block = np.zeros_like(self.held)
        block[cells] = self.held[cells]
        share = math.exp(min(local._level - self._level, 690)) / block.sum()
        self.exits[block] = share * local.perimeter(chosen)
        self.masses[block] = share * local.masses[chosen].sum()
        self.unresolved[block] = share * local.unresolved[chosen].sum()
        tie = self.exits[block].sum() + self.weights[:, block].sum()
        for weights, link in zip(self.weights, _LINKS, strict=True):
            weights[block & _shifted(block, link)] = tie

    def search(self) -> tuple[float, Graph, Mask]:
        """The log of the least ratio, this graph, and the patch that attains it."""
        ratio, best = self._best_part(self.held)
        allowed = self.held
        while 0 < ratio < math.inf:
            # Each cut lies within the one before, so the rest of the graph is left out.
            weights, exits = self._restricted(allowed)
            gains = (ratio * (1 - 1e-4) * self.masses - exits) * allowed
            allowed = self._cut(weights, gains) & allowed
            lower, part = self._best_part(allowed)
            if not lower < ratio:
                break
            ratio, best = lower, part
        if not best.any():
            return math.inf, self, best
        with np.errstate(divide="ignore"):  # the ratio itself may underflow
            return np.log(self.perimeter(best)) - np.log(self.masses[best].sum()), self, best

    def _cut(self, weights: Floats, gains: Floats) -> Mask:
        offsets = (_LINKS @ [self.held.shape[1], 1]).tolist()
        return core.min_cut(offsets, weights, gains).reshape(gains.shape)

    def perimeter(self, chosen: Mask) -> float:
        return float(self._restricted(chosen)[1].sum())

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
        labels, count = ndimage.label(ndimage.binary_dilation(chosen, AROUND), AROUND)
        if count == 0:
            return math.inf, chosen
        exits = self._restricted(chosen)[1]
        edges, masses = (np.bincount(labels[chosen], v[chosen])[1:] for v in (exits, self.masses))
        ratios = edges / masses
        return float(ratios.min()), chosen & (labels == ratios.argmin() + 1)


def _lengths(width: Floats) -> Floats:
    """What each link adds to a perimeter that cuts it.

    These sums are exact for edges along a link, however oblong the cells. In between they are up to
    1.3% too long, which the last factor evens out.
    """
    vectors = _LINKS * width
    angles = np.arctan2(vectors[:, 1], vectors[:, 0])
    order = np.argsort(angles)
    halves = np.tan(np.diff(angles[order], append=angles[order[0]] + math.pi) / 2)
    spans = np.empty(len(_LINKS))
    spans[order] = halves + np.roll(halves, 1)
    return np.asarray(width.prod() * spans / (2 * np.hypot(*vectors.T)) * 0.996)


def _shifted(values: Floats | Mask, link: Floats) -> Mask:
    """Each cell's neighbour's value. What wraps round is in the margin, which is never chosen."""
    return np.roll(values, (-link[0], -link[1]), (0, 1))
