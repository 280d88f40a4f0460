"""A sampled lower bound on the restricted Cheeger constant, in any dimension."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._landscape import Landscape
from ibfast.langevin._points import callback
from ibfast.langevin._potentials import Potential
from ibfast.langevin._sets import Set, checked_set

_Field = Callable[[Floats], Floats]
_SEARCHERS, _ROUNDS = 32, 200


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CheegerBound:
    """An estimate of a lower bound. It is no proof: a worse point may not have been sampled.

    Attributes
    ----------
    value : float
        0 where the field shows nothing, as the default one does around a local minimum.
    point : ndarray, shape (dim,)
        The worst point found.
    """

    value: float
    point: Floats

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        if self.value == 0:
            point = np.array2string(self.point, precision=4, threshold=6)
            return (
                f"CheegerBound(value=0: the field proves nothing at {point}; try a region without "
                "that point, another field=, or cheeger_constant in one or two dimensions)"
            )
        return f"CheegerBound(value={self.value:.6g}, a sampled estimate)"


def cheeger_bound(
    potential: Potential,
    region: Set,
    domain: Set,
    *,
    temperature: float = 1.0,
    field: Callable[[Floats], ArrayLike] | None = None,
    samples: int = 4096,
    seed: int = 0,
) -> CheegerBound:
    """Estimate a lower bound on `cheeger_constant`, in any dimension.

    A field of length at most 1, whose reverse points into the domain, bounds the constant by the
    least of ``field @ gradient / temperature - div field`` over the region (Zhang, Liang and
    Charikar, 2017). That least value is sought at random points, and then near the worst of them.

    Parameters
    ----------
    potential, region, domain, temperature
        As for `cheeger_constant`.
    field : callable, optional
        From x (n, dim) to (n, dim). Longer vectors are cut to length 1. By default it is
        ``g / sqrt(|g|**2 + s**2)`` for the gradient g, with the best of a few values of s.
    samples : int
    seed : int

    Returns
    -------
    CheegerBound

    Examples
    --------
    >>> bowl, domain = lv.Quadratic(np.ones(10)), lv.Ball(0, 9)
    >>> round(lv.cheeger_bound(bowl, ~lv.Ball(0, 5), domain).value, 1)  # 5 - 9 / 5
    3.2
    """
    landscape = Landscape(potential, domain, temperature, checked_set("region", region)._dim)
    samples, region = checks.integer("samples", samples, least=1), region & domain
    random = np.random.default_rng(checks.integer("seed", seed, least=0))
    checks.require_memory("the samples", 20 * samples * landscape.dim)
    x = region._scatter(random, samples, landscape.dim)
    x = x[landscape.inside(region, x)]
    if not len(x):
        raise ValueError(f"none of {samples} points fell in {region!r}; raise samples")
    fields = _gradient_fields(potential, x) if field is None else [_clipped(field)]
    found = (_estimate(landscape, region, each, x, random) for each in fields)
    return max(found, key=lambda bound: bound.value)


def _clipped(field: Callable[[Floats], ArrayLike]) -> _Field:
    def clipped(x: Floats) -> Floats:
        vectors = checks.finite_array("field(x)", callback("field", field, per_point=False)(x))
        vectors = vectors.reshape(x.shape)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1))

    return clipped


def _gradients(potential: Potential, x: Floats) -> Floats:
    return potential._evaluate(x, gradient=True).reshape(x.shape)


def _gradient_fields(potential: Potential, x: Floats) -> list[_Field]:
    def softened(softness: float) -> _Field:
        def field(x: Floats) -> Floats:
            g = _gradients(potential, x)
            return np.asarray(g / np.hypot(np.linalg.norm(g, axis=1, keepdims=True), softness))

        return field

    typical = float(np.median(np.linalg.norm(_gradients(potential, x), axis=1))) or 1.0
    return [softened(typical * share) for share in (1e-3, 0.1, 1)]


def _estimate(
    landscape: Landscape, region: Set, field: _Field, x: Floats, random: np.random.Generator
) -> CheegerBound:
    extent = landscape.high - landscape.low

    def bounds(x: Floats) -> Floats:
        values = np.vecdot(field(x), _gradients(landscape.potential, x)) / landscape.temperature
        for i, step in enumerate(1e-6 * extent):
            move = step * (np.arange(landscape.dim) == i)
            values -= (field(x + move)[:, i] - field(x - move)[:, i]) / (2 * step)
        return np.asarray(np.nan_to_num(values, nan=-np.inf))

    # On the domain's edge, the field's reverse must not lead out.
    far = x + 2 * np.linalg.norm(extent) * unit(random.normal(size=x.shape))
    rim = landscape.edge(landscape.domain, x, far, 50)
    rim = rim[landscape.inside(region, rim)]
    if len(rim):
        leaking = ~landscape.inside(landscape.domain, rim - 1e-9 * extent.max() * field(rim))
        if leaking.any():
            return CheegerBound(0.0, rim[leaking][0])

    values = bounds(x)
    worst = np.argsort(values)[:_SEARCHERS]
    x, values, reach = x[worst], values[worst], np.full(len(worst), 0.05)
    for _ in range(_ROUNDS):
        if values.min() <= 0:
            break
        tried = x + reach[:, None] * extent * unit(random.normal(size=x.shape))
        tried = np.where(landscape.inside(region, tried)[:, None], tried, x)
        new = bounds(tried)
        better = new < values
        x[better], values[better] = tried[better], new[better]
        reach *= np.where(better, 1.5, 0.92)
    return CheegerBound(max(float(values.min()), 0.0), x[values.argmin()])
