"""The Gibbs distribution on a grid."""

from __future__ import annotations

import dataclasses
import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._landscape import Landscape, lattice
from ibfast.langevin._potentials import Potential
from ibfast.langevin._results import Chains
from ibfast.langevin._sets import Mask, Set, checked_set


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
        return float(self._cells.masses(checked_set("A", A)).sum())

    def boundary(self, A: Set) -> float:
        """Return the density's integral over the edge of `A`, less any on the domain's own edge."""
        cells, A = self._cells, checked_set("A", A)
        held = cells.landscape.inside(A, cells.nodes)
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


class _Cells:
    def __init__(self, landscape: Landscape, count: int) -> None:
        self.landscape = landscape
        self.axes = list(np.linspace(landscape.low, landscape.high, count + 1).T)
        self.nodes = lattice(self.axes)
        self.inside = landscape.inside(landscape.domain, self.nodes)
        logs = landscape.log_density(self.nodes, self.inside)
        if logs.max() == -math.inf:
            raise ValueError(f"no point of the grid is in {landscape.domain!r} with a finite value")
        self.density = np.exp(logs - logs.max())
        self._width = (landscape.high - landscape.low) / count
        known = np.maximum(np.sum(_corners(self.inside), axis=0), 1)
        self._full = np.sum(_corners(self.density), axis=0) / known * self._width.prod()
        total = self.masses(landscape.domain).sum()
        self._full, self.density = self._full / total, self.density / total
        self._log_total = logs.max() + math.log(total)
        self.whole = self.masses(landscape.domain)

    def density_at(self, x: Floats) -> Floats:
        return np.asarray(np.exp(self.landscape.log_density(x) - self._log_total))

    def masses(self, region: Set) -> Floats:
        """Each cell's. One that the region's edge cuts is sampled more finely."""
        region, dim = region & self.landscape.domain, self.landscape.dim
        shares = np.mean(_corners(self.landscape.inside(region, self.nodes)), axis=0)
        cut, fine = (shares > 0) & (shares < 1), (256, 16)[dim - 1]
        offsets = lattice([(np.arange(fine) + 0.5) / fine] * dim).reshape(-1, dim) * self._width
        corners = self.nodes[(slice(-1),) * dim][cut]
        shares[cut] = self.landscape.inside(region, corners[:, None] + offsets).mean(axis=1)
        return np.asarray(shares * self._full)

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
        Cells along each axis: by default 16,384 on a line and 512 in a plane. Features of the
        density or of a set that are narrower than a few cells are missed.

    Returns
    -------
    Gibbs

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
    cells = _Cells(landscape, count)
    return Gibbs(cells.nodes if landscape.dim == 2 else cells.axes[0], cells.density, cells)
