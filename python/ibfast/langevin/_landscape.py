"""A potential on a bounded domain, as the geometry sees it."""

import numpy as np
from numpy.typing import NDArray

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._potentials import Potential, checked_potential
from ibfast.langevin._sets import Mask, Set, checked_set

_CHUNK = 2**15  # coordinates of segments that are cut at once


class Landscape:
    """Methods take points of shape (..., dim). `dim` is 1 unless something says otherwise."""

    def __init__(
        self, potential: Potential, domain: Set, temperature: float, dim: int | None = None
    ) -> None:
        self.potential, self.domain = checked_potential(potential), checked_set("domain", domain)
        self.temperature = checks.positive("temperature", temperature)
        self.dim = potential.dim or domain._dim or dim or 1
        self.low, self.high = domain._bounds(self.dim)
        if not (np.isfinite([self.low, self.high]).all() and (self.low < self.high).all()):
            raise ValueError(
                f"domain is {domain!r}; expected a bounded set with an inside, such as a Box"
            )

    def require_grid(self) -> None:
        if self.dim > 2:
            raise ValueError(f"the dimension is {self.dim}; expected 1 or 2 (see cheeger_bound)")

    def inside(self, region: Set, x: Floats) -> Mask:
        rows = np.ascontiguousarray(x.reshape(-1, self.dim))
        return region._mask(rows, self.potential).reshape(x.shape[:-1])

    def log_density(self, x: Floats, where: Mask | None = None) -> Floats:
        """Minus the potential over the temperature, and -inf outside the domain or `where`."""
        where = self.inside(self.domain, x) if where is None else where
        values = np.full(where.shape, -np.inf)
        values[where] = self.potential._evaluate(x[where], gradient=False) / -self.temperature
        if not (values < np.inf).all():
            point = x[~(values < np.inf)][0]
            raise ValueError(f"the potential is NaN or -inf at {point}, inside the domain")
        return values

    def pieces(
        self, region: Set, starts: Floats, step: Floats, probes: int
    ) -> tuple[Floats, Floats, Mask]:
        """Cut segments where they cross the edge of `region`: exactly, or else in `probes` parts.

        Returns each piece's share of its segment, its middle, and whether that is in the region,
        all in shape (segment, piece, ...). Pieces are in order, and some have no length.
        """
        steps = np.broadcast_to(step, starts.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            cuts = region._crossings(starts, steps)
        cuts = np.sort(np.where((cuts > 0) & (cuts < 1), cuts, 1))
        even = np.linspace(0, 1, 2 if region._exact else probes + 1)
        cuts = np.sort(np.hstack([np.tile(even, (len(cuts), 1)), cuts[:, (cuts < 1).any(axis=0)]]))
        middles = starts[:, None] + (cuts[:, 1:, None] + cuts[:, :-1, None]) / 2 * steps[:, None]
        return np.diff(cuts), middles, self.inside(region, middles)

    def switches(self, region: Set, nodes: Floats, axis: int) -> NDArray[np.int64]:
        """How often each link of a lattice along `axis` is seen to cross the edge of `region`."""
        lines = np.moveaxis(nodes, axis, 0)
        counts = np.zeros(np.subtract(lines.shape[:-1], np.eye(self.dim, dtype=int)[0]), np.int64)
        rows = max(_CHUNK // lines[0].size, 1)
        for first in range(0, len(counts), rows):
            part = lines[first : first + rows + 1]
            starts, steps = (v.reshape(-1, self.dim) for v in (part[:-1], np.diff(part, axis=0)))
            ends = self.inside(region, part)
            inside = self.pieces(region, starts, steps, 3)[2].reshape(*ends[1:].shape, -1)
            states = np.concatenate([ends[:-1, ..., None], inside, ends[1:, ..., None]], axis=-1)
            counts[first : first + rows] = np.diff(states).sum(axis=-1)
        return np.moveaxis(counts, 0, axis)

    def edge(self, region: Set, inner: Floats, outer: Floats, halvings: int) -> Floats:
        """Points of `region` next to where it ends, between points inside and outside it."""
        for _ in range(halvings):
            middle = (inner + outer) / 2
            held = self.inside(region, middle)[..., None]
            inner, outer = np.where(held, middle, inner), np.where(held, outer, middle)
        return inner


def lattice(axes: list[Floats]) -> Floats:
    """All combinations, in shape (*lengths, dim)."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
