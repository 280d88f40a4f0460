"""A sampled lower bound on the restricted Cheeger constant, in any dimension."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.differences import quotient
from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._landscape import Landscape
from ibfast.langevin._points import callback
from ibfast.langevin._potentials import Potential
from ibfast.langevin._sets import Set, checked_set

_Field = Callable[[Floats], Floats]
_SEARCHERS, _ROUNDS = 16, 200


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
    scattered = _scattered(region, random, samples, landscape.dim)
    x = scattered[landscape.inside(region, scattered)]
    if not len(x):
        raise ValueError(f"none of {samples} points fell in {region!r}; raise samples")
    fields = _gradient_fields(potential, x) if field is None else [_clipped(field)]
    rim = _rim(landscape, region, x, scattered, random)
    found = (_estimate(landscape, region, each, x, rim, random) for each in fields)
    return max(found, key=lambda bound: bound.value)


def _bounded_parts(region: Set, dim: int) -> list[Set]:
    return [part for part in region._nested() if np.isfinite(part._bounds(dim)).all()]


def _scattered(region: Set, random: np.random.Generator, count: int, dim: int) -> Floats:
    """Points in and round each set that the region is made of, however small or far apart."""
    parts, found = _bounded_parts(region, dim), []
    for part in parts:
        points = part._scatter(random, 2 * count // len(parts) + 1, dim)
        middle, half = np.mean(part._bounds(dim), axis=0), points[::2]
        found += [points, middle + (half - middle) * random.uniform(1, 2, (len(half), 1))]
    return np.concatenate(found)


def _rim(
    landscape: Landscape, region: Set, x: Floats, others: Floats, random: np.random.Generator
) -> Floats:
    """Points of the region on the domain's edge, that of its holes included."""
    reach = 2 * np.linalg.norm(landscape.high - landscape.low)
    outside = others[~landscape.inside(landscape.domain, others)]
    outer = np.concatenate([x + reach * unit(random.normal(size=x.shape)), outside])
    inner = np.concatenate([x, x[random.integers(len(x), size=len(outside))]])
    rim = landscape.edge(landscape.domain, inner, outer, 50)
    return rim[landscape.inside(region, rim)]


def _clipped(field: Callable[[Floats], ArrayLike]) -> _Field:
    def clipped(x: Floats) -> Floats:
        vectors = checks.finite_array("field(x)", callback("field", field, per_point=False)(x))
        vectors = vectors.reshape(x.shape)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1))

    return clipped


def _gradient_fields(potential: Potential, x: Floats) -> list[_Field]:
    def softened(softness: float) -> _Field:
        def field(x: Floats) -> Floats:
            g = potential._gradients_at(x)
            return np.asarray(g / np.hypot(np.linalg.norm(g, axis=1, keepdims=True), softness))

        return field

    typical = float(np.median(np.linalg.norm(potential._gradients_at(x), axis=1))) or 1.0
    return [softened(typical * share) for share in (1e-3, 0.1, 1)]


def _estimate(
    landscape: Landscape,
    region: Set,
    field: _Field,
    x: Floats,
    rim: Floats,
    random: np.random.Generator,
) -> CheegerBound:
    extent, dim = landscape.high - landscape.low, landscape.dim
    sides = np.array([np.ptp(part._bounds(dim), axis=0) for part in _bounded_parts(region, dim)])
    finest = sides.min(axis=0, where=sides > 0, initial=np.inf)

    def steps(x: Floats) -> Floats:
        return np.asarray(np.maximum(1e-6 * finest, 1e-10 * abs(x)))

    def bounds(x: Floats) -> Floats:
        values = np.vecdot(field(x), landscape.potential._gradients_at(x)) / landscape.temperature
        for i, step in enumerate(steps(x).T):
            values -= quotient(field, x, np.arange(dim) == i, step[:, None])[:, i]
        return np.asarray(np.nan_to_num(values, nan=-np.inf))

    # On the domain's edge, the field's reverse must not lead out.
    if len(rim):
        step = max(1e-9 * finest.max(), 1e-13 * extent.max())
        leaking = ~landscape.inside(landscape.domain, rim - step * field(rim))
        if leaking.any():
            return CheegerBound(0.0, rim[leaking][0])

    # Half of the searchers move at random. The others follow the field's reverse, which finds the
    # places where it ends in any dimension, and go on even where the bound rises.
    values = bounds(x)
    worst = np.argsort(values)[:_SEARCHERS].repeat(2)
    x, values, reach = x[worst], values[worst], np.full(len(worst), 0.05)
    follows = np.arange(len(x)) % 2 == 1
    least = CheegerBound(float(values[0]), x[0].copy())
    for _ in range(_ROUNDS):
        if least.value <= 0:
            break
        here = unit(field(x))
        moves = np.where(follows[:, None], -here, unit(random.normal(size=x.shape)))
        tried = x + reach[:, None] * np.where(follows[:, None], extent.max(), extent) * moves
        # Keep the differences inside the region, beyond which the field need not be smooth.
        ahead = tried + 10 * steps(tried) * moves
        inside = landscape.inside(region, tried) & landscape.inside(region, ahead)
        tried = np.where(inside[:, None], tried, x)
        new = bounds(tried)
        if new.min() < least.value:
            least = CheegerBound(float(new.min()), tried[new.argmin()])
        better = inside & np.where(follows, np.vecdot(field(tried), here) > 0, new < values)
        x[better], values[better] = tried[better], new[better]
        reach *= np.where(better, 1.5, np.where(follows, 0.5, 0.92))
    return CheegerBound(max(least.value, 0.0), least.point)
