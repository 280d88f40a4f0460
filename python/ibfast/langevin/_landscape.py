"""A potential on a bounded domain, as the geometry sees it."""

import numpy as np

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._potentials import Potential, checked_potential
from ibfast.langevin._sets import Mask, Set, checked_set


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
