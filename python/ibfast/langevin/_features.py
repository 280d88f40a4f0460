"""Where an even grid needs help: at small parts and holes of a set, and where the density is sharp.

Boxes and shells say where they are. Any other set has to be probed, so that a part of it can go
unseen if it is narrower than the probes' spacing, unless it lies round an extreme of a `Sublevel`.
"""

import numpy as np
from scipy import ndimage

from ibfast._util.checks import Floats
from ibfast.langevin._landscape import Landscape, lattice
from ibfast.langevin._sets import Set, Sublevel

_PROBES = 2**20
_MOST_FEATURES = 256  # from probing; more are speckle, which no zoom resolves
_ZOOMS = 40  # halvings of a cell, which end near rounding
_MOST_EXTREMES = 32


def unresolved(what: str, count: int) -> ValueError:
    return ValueError(
        f"a grid of {count} cells along each axis does not resolve {what}; raise resolution, "
        "widen what is thin, or shrink the domain to the part that matters"
    )


def features(landscape: Landscape, region: Set, low: Floats, high: Floats) -> Floats:
    """Boxes round the parts and holes of `region` within a window, in shape (box, 2, dim)."""
    dim = landscape.dim
    boxes = [box for part in region._nested() for box in part._frames(dim)]
    if not region._exact:
        seen = _components(landscape, region, low, high, round(_PROBES ** (1 / dim)))
        if len(seen) > _MOST_FEATURES:
            seen = []
        for part in region._nested():
            seen += _extremes(landscape, part, low, high) if isinstance(part, Sublevel) else []
        boxes += [_tightened(landscape, region, *box) for box in seen]
    found = np.array(boxes)
    meets = ((found[:, 0] <= high) & (found[:, 1] >= low)).all(axis=1)
    return np.unique(np.clip(found[meets], low, high), axis=0)


def _components(
    landscape: Landscape, region: Set, low: Floats, high: Floats, count: int
) -> list[tuple[Floats, Floats]]:
    """A box round each component of the region, and of its complement, among even probes."""
    inside = landscape.inside(region, lattice(list(np.linspace(low, high, count + 1).T)))
    diagonals, boxes = np.ones((3,) * landscape.dim), []
    for mask in (inside, ~inside):
        for slices in ndimage.find_objects(ndimage.label(mask, diagonals)[0])[: _MOST_FEATURES + 1]:
            ends = np.transpose([(each.start - 1, each.stop) for each in slices])
            boxes.append(tuple(np.clip(low + ends * (high - low) / count, low, high)))
    return boxes


def _tightened(
    landscape: Landscape, region: Set, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """The box, shrunk for as long as all that differs from its corner takes up a small part."""
    for _ in range(_ZOOMS):
        probes = lattice(list(np.linspace(low, high, 33).T)).reshape(-1, landscape.dim)
        inside, slack = landscape.inside(region, probes), (high - low) / 32
        if not len(other := probes[inside != inside[0]]):
            break
        ends = np.clip([other.min(axis=0) - slack, other.max(axis=0) + slack], low, high)
        if (ends[1] - ends[0] > (high - low) / 2).all():
            break
        low, high = ends
    return low, high


def _extremes(
    landscape: Landscape, part: Sublevel, low: Floats, high: Floats
) -> list[tuple[Floats, Floats]]:
    """Boxes round the wells that dip below the level between probes, and the peaks that pass it."""
    own = Landscape(part.potential or landscape.potential, landscape.domain, 1, landscape.dim)
    count, dim = (4096, 128)[own.dim - 1], own.dim
    nodes = lattice(list(np.linspace(low, high, count + 1).T))
    stencil, boxes = lattice([np.linspace(-1, 1, 5)] * dim).reshape(-1, dim), []

    def heights(x: Floats, sign: int) -> Floats:
        """Above the level, or with a negative sign below it. Infinite outside the domain."""
        values = -own.log_density(x) - part.level
        return np.where(values < np.inf, sign * values, np.inf)

    for sign in (1, -1):
        values = heights(nodes, sign)
        extreme = (values == ndimage.minimum_filter(values, 3)) & (values > 0) & (values < np.inf)
        x = nodes[extreme][np.argsort(values[extreme])[:_MOST_FEATURES]]
        for reach in (high - low) / count / 2.0 ** np.arange(_ZOOMS)[:, None]:
            trials = x[:, None] + reach * stencil
            values = heights(trials, sign)
            x, crossed = trials[np.arange(len(x)), values.argmin(axis=1)], values.min(axis=1) <= 0
            boxes += [(point - 4 * reach, point + 4 * reach) for point in x[crossed]]
            x = x[~crossed]
    return boxes


def with_features(nodes: Floats, ends: Floats, count: int) -> Floats:
    """An axis, with `count` cells across each pair of `ends` that it gives fewer."""
    ends = ends[np.diff(np.searchsorted(nodes, ends))[:, 0] < count]
    # Half a cell beyond each end, so that no node lies on the set's edge.
    shares = np.arange(-0.5, count + 1) / count
    more = (ends[:, :1] + np.diff(ends) * shares).ravel()
    return np.unique(np.clip(np.concatenate([nodes, more]), nodes[0], nodes[-1]))


def sharpened(nodes: Floats, logs: Floats, cells: int, *, valleys: bool) -> Floats:
    """Quarter the cells round each peak whose log density changes by 1 within so many cells."""
    finite = np.where(logs > -np.inf, logs, np.nan)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(finite, 1, "edge"), 3)
    extreme = finite == np.fmax.reduce(around, axis=1)
    if valleys:
        extreme |= finite == np.fmin.reduce(around, axis=1)
    at = np.flatnonzero(extreme)
    sides = finite[np.clip(at + np.array([[-cells], [cells]]), 0, len(logs) - 1)]
    changes = np.nan_to_num(np.fmax.reduce(abs(sides - finite[at])))
    sharpest = np.argsort(-changes)[:_MOST_EXTREMES]
    marks = np.zeros(len(nodes), bool)
    marks[at[sharpest[changes[sharpest] > 1]]] = True
    split = ndimage.maximum_filter1d(marks, 8 * cells + 1)[:-1]
    return np.union1d(nodes, np.linspace(nodes[:-1][split], nodes[1:][split], 4, endpoint=False))
