"""The restricted Cheeger constant, and how it is found on a line."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from scipy import special

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._features import features, sharpened, unresolved
from ibfast.langevin._landscape import Landscape
from ibfast.langevin._plane import best_patch
from ibfast.langevin._potentials import Potential
from ibfast.langevin._sets import Box, Set, checked_set

_COARSE = 1024  # starting points that are tried against every end
_SHARP_CELLS, _SHARPENINGS = 32, 20  # cells for each factor of e in the density; most rounds


@dataclasses.dataclass(frozen=True, eq=False)
class Cheeger:
    """A restricted Cheeger constant.

    Attributes
    ----------
    value : float
    subset : a set
        The one that attains it: a `Box` on a line, and a patch of grid cells in a plane.
    temperature : float
    escape_time : float
        ``4 / (temperature * value**2)``. By Cheeger's inequality, the chance that the diffusion has
        not yet left the region falls by a factor of e within this time, in the long run. Time is
        the number of steps of `SGLD` times their size.
    """

    value: float
    subset: Set
    temperature: float = 1.0

    @property
    def escape_time(self) -> float:
        rate = self.temperature * self.value * self.value / 4
        return 1 / rate if rate else math.inf

    def __float__(self) -> float:
        return self.value


def cheeger_constant(
    potential: Potential,
    region: Set,
    domain: Set,
    *,
    temperature: float = 1.0,
    resolution: int | None = None,
) -> Cheeger:
    """Find the least ratio of boundary to mass among subsets of `region`, in one or two dimensions.

    Both are measured by the Gibbs distribution, and the domain's own edge is not boundary. A small
    constant means that some part of the region is slow to leave.

    Parameters
    ----------
    potential : a potential
    region : a set
        For the time to reach a target, it is ``~target``.
    domain : a bounded set
    temperature : float
    resolution : int, optional
        Cells along each axis: by default 65,536 on a line and 192 in a plane. Finer grids are laid
        over small parts and holes of the sets. The error is below 0.1% and 2%.

    Returns
    -------
    Cheeger

    Raises
    ------
    ValueError
        If no grid resolves the sets or the density, as for a very thin ring in a plane.

    Examples
    --------
    >>> found = lv.cheeger_constant(lv.Quadratic(1), lv.Box(-np.inf, 0), lv.Box(-8, 8))
    >>> round(found.value, 5)  # the root of 2 / pi
    0.79788
    """
    landscape = Landscape(potential, domain, temperature, checked_set("region", region)._dim)
    landscape.require_grid()
    count = (65536, 192)[landscape.dim - 1] if resolution is None else resolution
    count = checks.integer("resolution", count, least=8)
    checks.require_memory("the grid", 100 * count**landscape.dim)
    search = best_patch if landscape.dim == 2 else _best_interval
    held = region & domain
    low, high = held._bounds(landscape.dim)
    log_ratio, subset = search(landscape, held, count) if (low < high).all() else (math.inf, None)
    if subset is None:
        raise ValueError(
            f"region is {region!r}; expected one with some mass in the domain. If it has some, it "
            "is too thin for the grid: widen it, or raise resolution"
        )
    if log_ratio == -math.inf and not region._exact:
        raise unresolved(f"any edge of {region!r}, which has the constant 0 if it has none", count)
    return Cheeger(math.exp(log_ratio), subset, float(temperature))


def _best_interval(landscape: Landscape, region: Set, count: int) -> tuple[float, Set | None]:
    (low,), (high,) = window = region._bounds(1)
    # Every stretch of the region holds one of these points, and has neighbours outside it.
    boxes = features(landscape, region, *window)[..., 0]
    grid = np.union1d(np.linspace(low, high, count + 1), np.linspace(boxes[:, 0], boxes[:, 1], 9))
    grid = np.pad(np.union1d(grid, (grid[1:] + grid[:-1]) / 2), 1)
    grid[[0, -1]] = low - (high - low) / count, high + (high - low) / count
    switches = np.flatnonzero(np.diff(landscape.inside(region, grid[:, None])))
    best: tuple[float, Set | None] = math.inf, None
    for before, last in switches.reshape(-1, 2):
        inner, outer = grid[[before + 1, last], None], grid[[before, last + 1], None]
        ends = landscape.edge(region, inner, outer, 40)
        # The domain's own edge is no boundary. Just beyond any other end, the domain goes on.
        beyond = landscape.edge(~region, outer, inner, 40)
        size = max((last - before) // 2, min(count, _COARSE))
        nodes = np.unique(np.linspace(ends[0, 0], ends[1, 0], size))
        logs = landscape.log_density(nodes[:, None])
        for _ in range(_SHARPENINGS):
            if len(finer := sharpened(nodes, logs, _SHARP_CELLS, valleys=True)) == len(nodes):
                break
            nodes, logs = finer, landscape.log_density(finer[:, None])
        cells = _log_masses(nodes, logs)
        logs[[0, -1]] = np.where(landscape.inside(landscape.domain, beyond), logs[[0, -1]], -np.inf)
        if len(cells) and (found := _search(logs, cells))[0] < best[0]:
            best = found[0], Box(nodes[found[1]], nodes[found[2]])
    return best


def _log_masses(nodes: Floats, logs: Floats) -> Floats:
    """Of each cell, if the log density is linear in it. A trapezoid is far too large on a slope."""
    with np.errstate(divide="ignore", invalid="ignore"):
        means = special.exprel(-np.nan_to_num(abs(np.diff(logs)), posinf=np.inf))
        return np.asarray(np.maximum(logs[:-1], logs[1:]) + np.log(means * np.diff(nodes)))


def _best_end(edges: Floats, cells: Floats, start: int) -> tuple[float, int]:
    """The least log ratio of intervals from `start`. Summing logarithms keeps faint wells exact."""
    masses = np.logaddexp.accumulate(cells[start:])
    with np.errstate(invalid="ignore"):
        ratios = np.nan_to_num(
            np.logaddexp(edges[start], edges[start + 1 :]) - masses,
            nan=np.inf,
            posinf=np.inf,
            neginf=-np.inf,
        )
    return float(ratios.min()), start + 1 + int(ratios.argmin())


def _search(edges: Floats, cells: Floats) -> tuple[float, int, int]:
    """Try all pairs of a coarse grid, then move each end in turn over the fine one."""
    size = len(cells)
    coarse = np.unique(np.linspace(0, size, _COARSE + 1).round().astype(int))
    lumps = np.logaddexp.reduceat(cells, coarse[:-1])
    start = int(
        coarse[np.argmin([_best_end(edges[coarse], lumps, i)[0] for i in range(len(lumps))])]
    )
    for _ in range(4):
        _, end = _best_end(edges, cells, start)
        ratio, back = _best_end(edges[::-1], cells[::-1], size - end)
        start = size - back
    return ratio, start, end
