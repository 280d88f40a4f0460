"""The restricted Cheeger constant in a plane: where to lay grids, and when to believe them."""

import math

import numpy as np
from scipy import ndimage

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._cuts import AROUND, LOCAL, SMALL, Graph
from ibfast.langevin._features import features, unresolved
from ibfast.langevin._landscape import Landscape
from ibfast.langevin._sets import Mask, Set, Where

_RIVAL = math.log(1.2)  # a rough ratio this near the best may turn out better
_AGREED = 0.025  # between two grids, of which the finer is then good to 2%
_GROWTH = 1, 1.5, 2.25  # of the resolution, while they disagree
_MOST_DOUBT = 0.01  # of a patch's perimeter, from its window's edge or from unresolved holes
_UNDERFLOW = -746  # the log of a ratio that rounds to 0


def best_patch(landscape: Landscape, region: Set, count: int) -> tuple[float, Set | None]:
    """The log of the least ratio, and its subset. Coarse searches show where to look closely."""
    low, high = region._bounds(2)
    boxes = features(landscape, region, low, high)
    whole = Graph(landscape, region, boxes, low, high, max(count // 2, 8))
    sides = boxes[:, 1] - boxes[:, 0]
    narrow = (sides < SMALL * whole.width).any(axis=1) & (sides > 0).all(axis=1)
    rough = [whole.search()]
    rough += [whole.on(box[0], box[1], LOCAL // 2).search() for box in boxes[narrow]]
    best: tuple[float, Set | None] = math.inf, None
    for found in sorted(rough, key=lambda each: each[0]):
        if found[0] < best[0] + _RIVAL:
            best = min(best, _settled(*found, count), key=lambda each: each[0])
    if best[0] == -math.inf and (sides < 2 * whole.width).any():
        raise unresolved("a point or a narrow passage, without which the constant is 0", count)
    return best


def _settled(ratio: float, graph: Graph, patch: Mask, count: int) -> tuple[float, Set | None]:
    """Search round a patch on ever finer grids, until two in a row agree."""
    cropped = False
    for growth in _GROWTH:
        centres = graph.centres[patch]
        slack = np.ptp(centres, axis=0) * cropped + 4.5 * graph.width
        window = centres.min(axis=0) - slack, centres.max(axis=0) + slack
        cells = round(growth * max(count, LOCAL))
        checks.require_memory("the grid", 100 * cells**2)
        before, (ratio, graph, patch) = ratio, graph.on(*window, cells).search()
        if not patch.any():
            break
        most = _MOST_DOUBT * graph.perimeter(patch)
        cropped = graph.cropped[patch].sum() > most
        trusted = not cropped and graph.unresolved[patch].sum() <= most
        if max(ratio, before) < _UNDERFLOW or (trusted and abs(ratio - before) <= _AGREED):
            shape = _Patch(patch, graph.held, graph.centres[0, 0], graph.width)
            return ratio, graph.region & Where(shape)
    raise unresolved("the sets or the density, since finer grids give other values", count)


class _Patch:
    """Cells as a predicate. Those that the region's edge cuts follow their chosen neighbours."""

    def __init__(self, patch: Mask, held: Mask, origin: Floats, width: Floats) -> None:
        self._cells = patch | (ndimage.binary_dilation(patch, AROUND) & ~held)
        self._origin, self._width = origin, width
        self.__name__ = f"{patch.sum()} cells"

    def __call__(self, x: Floats) -> Mask:
        places = np.clip(
            np.rint((x - self._origin) / self._width), 0, np.array(self._cells.shape) - 1
        )
        held: Mask = self._cells[tuple(places.astype(int).T)]
        return held
