"""The Gibbs distribution on a grid."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._features import features, sharpened, unresolved, with_features
from ibfast.langevin._landscape import Landscape, lattice
from ibfast.langevin._potentials import Potential
from ibfast.langevin._results import Chains
from ibfast.langevin._sets import Mask, Set, checked_set

_FEATURE_CELLS = 64  # across a small part or hole of a set
_MOST_ADDED = 1024  # cells along each axis, for all of them together
_SHARP_CELLS, _SHARPENINGS = (32, 8), 20  # cells for each factor of e in the density; most rounds
_STEEP = 2  # a change of the log density within one cell that the trapezoid rule cannot follow
_MOST_STEEP = 0.2  # of the mass, in such cells
_MOST_HIDDEN = 0.01  # of the links that cross an edge, that may cross it twice
_CHUNK = 1024  # cells that are sampled finely at once


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Gibbs:
    """The distribution with density proportional to ``exp(-potential / temperature)`` on a domain.

    Attributes
    ----------
    grid : ndarray, shape (n,) or (n, n, 2)
        Points that cover the domain's bounding box evenly.
    density : ndarray, shape (n,) or (n, n)
        At those points. It is 0 outside the domain.
    """

    grid: Floats
    density: Floats
    _cells: _Cells

    def mass(self, A: Set) -> float:
        """Return the probability of the set `A`."""
        return float(self._cells.resolving(checked_set("A", A)).masses(A).sum())

    def boundary(self, A: Set) -> float:
        """Return the density's integral over the edge of `A`, less any on the domain's own edge."""
        cells = self._cells.resolving(checked_set("A", A))
        held = cells.landscape.inside(A, cells.nodes)
        cells.require_thick(A)
        if self.density.ndim == 1:
            points = cells.crossings(A, held, 0)
            return float(cells.density_at(points[np.isfinite(points[:, 0])]).sum())
        # Marching squares: within a cell, the edge joins the points at which it crosses the sides.
        down, across = cells.crossings(A, held, 0), cells.crossings(A, held, 1)
        sides = np.stack([down[:, :-1], across[:-1], down[:, 1:], across[1:]], axis=2)
        crossed = np.isfinite(sides[..., 0]) & np.all(_corners(cells.inside), axis=0)[..., None]
        ends = sides[crossed].reshape(-1, 2, 2)
        return float(cells.density_at(ends.mean(axis=1)) @ np.hypot(*(ends[:, 0] - ends[:, 1]).T))

    def distance(self, draws: ArrayLike | Chains, *, bins: int | None = None) -> float:
        """Return the total variation distance to the draws' histogram.

        Parameters
        ----------
        draws : array_like of shape (..., dim), or Chains
            Draws outside the domain's box, and NaN, count in full.
        bins : int, optional
            Along each axis, of equal probability. By default the cube root of the number n of
            draws, or in two dimensions the fifth root. Exact draws give about
            ``0.4 * sqrt(bins**dim / n)``.
        """
        cells, dim = self._cells, self.density.ndim
        values = checks.real_array("draws", draws.draws if isinstance(draws, Chains) else draws)
        if values.size == 0 or ((values.ndim > 1 or dim == 2) and values.shape[-1:] != (dim,)):
            raise ValueError(f"draws has shape {values.shape}; expected (..., {dim}), not empty")
        values = values.reshape(-1, dim)
        count = round(len(values) ** (1 / (2 * dim + 1))) if bins is None else bins
        count = checks.integer("bins", count, least=1)
        checks.require_memory(f"a histogram of {count} bins", 4 * count)
        shares = np.arange(1, count) / count
        expected, edges = cells.whole, []
        for axis, nodes in enumerate(cells.axes):
            marginal = cells.whole.sum(axis=1 - axis) if dim == 2 else cells.whole
            starts = np.unique(np.append(0, np.searchsorted(np.cumsum(marginal), shares)))
            expected = np.add.reduceat(expected, starts, axis)
            edges.append(np.append(nodes[starts], nodes[-1]))
        found = np.histogramdd(values[np.isfinite(values).all(axis=1)], edges)[0] / len(values)
        return float(np.maximum(expected - found, 0).sum())

    def __repr__(self) -> str:
        landscape = self._cells.landscape
        return f"Gibbs({landscape.potential!r}, {landscape.domain!r}, {landscape.temperature:g})"


def _corners(values: Floats | Mask) -> list[Floats | Mask]:
    """Each cell's values at its corners."""
    ends = itertools.product((slice(-1), slice(1, None)), repeat=values.ndim)
    return [values[corner] for corner in ends]


def _same(refined: list[Floats], axes: list[Floats]) -> bool:
    return sum(map(len, refined)) == sum(map(len, axes))


class _Cells:
    """A product of axes, which are even but for more nodes where something is small or sharp."""

    def __init__(self, landscape: Landscape, axes: list[Floats], count: int) -> None:
        checks.require_memory("the grid", 30 * math.prod(map(len, axes)))
        self.landscape, self.axes, self._count = landscape, axes, count
        self.nodes = lattice(axes)
        self.inside = landscape.inside(landscape.domain, self.nodes)
        self.logs = landscape.log_density(self.nodes, self.inside)

    def sharpened(self) -> _Cells:
        cells, dim = self, self.landscape.dim
        for _ in range(_SHARPENINGS):
            profiles = (
                [cells.logs] if dim == 1 else [cells.logs.max(axis=1), cells.logs.max(axis=0)]
            )
            axes = [
                sharpened(nodes, logs, _SHARP_CELLS[dim - 1], valleys=False)
                for nodes, logs in zip(cells.axes, profiles, strict=True)
            ]
            added = [len(new) - len(old) for new, old in zip(axes, self.axes, strict=True)]
            if _same(axes, cells.axes) or (dim == 2 and max(added) > _MOST_ADDED):
                break
            cells = _Cells(self.landscape, axes, self._count)
        return cells

    def resolving(self, region: Set) -> _Cells:
        """These cells, or finer ones if the region has small parts or holes."""
        landscape, dim = self.landscape, self.landscape.dim
        boxes = features(landscape, region, landscape.low, landscape.high)
        most = _MOST_ADDED // max(len(boxes), 1) if dim == 2 else _FEATURE_CELLS
        across = min(max(most, _FEATURE_CELLS // 4), _FEATURE_CELLS)
        axes = [with_features(nodes, boxes[..., i], across) for i, nodes in enumerate(self.axes)]
        return self if _same(axes, self.axes) else _Cells(landscape, axes, self._count)

    def require_thick(self, region: Set) -> None:
        """Refuse a set with much of its edge between nodes on the same side of it."""
        counts = [self.landscape.switches(region, self.nodes, i) for i in range(len(self.axes))]
        hidden, seen = (sum(np.count_nonzero(each > n) for each in counts) for n in (1, 0))
        if hidden > max(_MOST_HIDDEN * seen, _FEATURE_CELLS // 4):
            raise unresolved(f"the edge of {region!r}", self._count)

    @functools.cached_property
    def _whole(self) -> tuple[Floats, float]:
        """Each cell's probability, and the log of the density's normalising constant."""
        logs = self._log_masses(self.landscape.domain)
        if logs.max() == -math.inf:
            domain = self.landscape.domain
            raise ValueError(f"no point of the grid is in {domain!r} with a finite value")
        total = float(special.logsumexp(logs))
        return np.exp(logs - total), total

    @property
    def whole(self) -> Floats:
        return self._whole[0]

    @property
    def log_total(self) -> float:
        return self._whole[1]

    def require_smooth(self) -> None:
        """Refuse a density with much of its mass in cells across which it is far from linear."""
        corners = np.array(_corners(np.where(self.logs > -np.inf, self.logs, np.nan)))
        steep = np.fmax.reduce(corners) - np.fmin.reduce(corners) > _STEEP
        if self.whole[steep].sum() > _MOST_STEEP:
            raise unresolved("the density", self._count)

    def density_at(self, x: Floats) -> Floats:
        return np.asarray(np.exp(self.landscape.log_density(x) - self.log_total))

    def masses(self, region: Set) -> Floats:
        return np.exp(self._log_masses(region & self.landscape.domain) - self.log_total)

    def _log_masses(self, region: Set) -> Floats:
        """Each cell's. One that the region's edge cuts is measured along several lines."""
        landscape, dim = self.landscape, self.landscape.dim
        starts, widths = self.nodes[(slice(-1),) * dim], lattice([np.diff(a) for a in self.axes])
        shares = np.mean(_corners(landscape.inside(region, self.nodes)), axis=0)
        cut = np.zeros(shares.shape, bool)
        for axis in range(dim):
            crossed = np.moveaxis(landscape.switches(region, self.nodes, axis) > 0, axis, 0)
            cut |= np.moveaxis(crossed[:, 1:] | crossed[:, :-1], 0, axis) if dim == 2 else crossed
        known = np.maximum(np.sum(_corners(self.inside), axis=0), 1)
        logs = np.logaddexp.reduce(_corners(self.logs)) - np.log(known)
        lines, along = (1, 16)[dim - 1], np.eye(dim)[-1]
        offsets = (np.arange(lines)[:, None] + 0.5) / lines * (1 - along)
        for chunk in np.array_split(np.argwhere(cut), np.count_nonzero(cut) // _CHUNK + 1):
            at = tuple(chunk.T)
            origins = (starts[at][:, None] + offsets * widths[at][:, None]).reshape(-1, dim)
            steps = np.repeat(widths[at] * along, lines, axis=0)
            lengths, middles, inside = landscape.pieces(region, origins, steps, 256 // lines)
            lengths = (lengths * inside).reshape(len(chunk), lines * inside.shape[1])
            shares[at] = lengths.sum(axis=1) / lines
            # A cell that only a thin part of the domain passes through has no corner in it.
            points = middles.reshape(*lengths.shape, dim)[range(len(chunk)), lengths.argmax(axis=1)]
            logs[at] = np.where(logs[at] > -np.inf, logs[at], landscape.log_density(points))
        with np.errstate(divide="ignore"):
            return np.asarray(logs + np.log(shares) + np.log(widths).sum(axis=-1))

    def crossings(self, region: Set, held: Mask, axis: int) -> Floats:
        """Where its edge crosses each link along `axis` within the domain, or NaN."""
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        crossed = (held[before] != held[after]) & self.inside[before] & self.inside[after]
        first, second = self.nodes[before][crossed], self.nodes[after][crossed]
        leaving = held[before][crossed, None]
        inner, outer = np.where(leaving, first, second), np.where(leaving, second, first)
        points = np.full(self.nodes[before].shape, np.nan)
        points[crossed] = self.landscape.edge(region, inner, outer, 24)
        return points


def gibbs(
    potential: Potential, domain: Set, *, temperature: float = 1.0, resolution: int | None = None
) -> Gibbs:
    """Compute the Gibbs distribution on a bounded domain, in one or two dimensions.

    Parameters
    ----------
    potential : a potential
    domain : a bounded set
        If neither it nor the potential has a dimension, it is 1.
    temperature : float
    resolution : int, optional
        Cells along each axis: by default 16,384 on a line and 512 in a plane. Integrals use more
        where a set is small or the density is sharp.

    Returns
    -------
    Gibbs

    Raises
    ------
    ValueError
        If the grid does not resolve the density, as for a thin slanted ridge. `Gibbs.boundary`
        likewise refuses a thin ring.

    Examples
    --------
    >>> normal = lv.gibbs(lv.Quadratic(1), lv.Box(-8, 8))
    >>> round(normal.mass(lv.Box(-1, 1)), 4), round(normal.boundary(lv.Box(-8, 0)), 4)
    (0.6827, 0.3989)
    """
    return on_grid(Landscape(potential, domain, temperature), resolution)


def on_grid(landscape: Landscape, resolution: int | None) -> Gibbs:
    landscape.require_grid()
    count = (16384, 512)[landscape.dim - 1] if resolution is None else resolution
    count = checks.integer("resolution", count, least=2)
    checks.require_memory("the grid", 30 * count**landscape.dim)
    axes = list(np.linspace(landscape.low, landscape.high, count + 1).T)
    even = _Cells(landscape, axes, count)
    cells = even.resolving(landscape.domain).sharpened()
    cells.require_smooth()
    density = np.exp(even.logs - cells.log_total)
    return Gibbs(even.nodes if landscape.dim == 2 else axes[0], density, cells)
