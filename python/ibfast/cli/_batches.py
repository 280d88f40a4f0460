"""A sweep file's training runs, in batches that share vector lanes."""

import collections
import math
from typing import Any

from ibfast._util.grids import Point
from ibfast.cli import _data, _networks, _train
from ibfast.cli._spec import parsed
from ibfast.networks import NonLinear
from ibfast.sweeps import Batching, Deferred

_BY_LANE = ("seed", "init", "steps", "log_loss", "step_size")  # in which neighbours may differ
# A batch is saved whole, so it should take about a second. The least fills the lanes once.
_MULTIPLICATIONS, _LEAST, _MOST = 1e10, 24, 384


def batching(points: list[Point], fixed: Point, data: _data.Data) -> Batching | None:
    """None if no point gains from company."""
    examples = {_kind(point): point for point in points}
    work: dict[str, int] = {}
    for kind, point in examples.items():
        options = parsed("train", fixed | point)
        if _train.shares_lanes(options, chosen := _data.select(data, options)):
            net, shape = _networks.network(options, chosen), chosen.X.shape[1:]
            shapes = net._layer_shapes(shape) if isinstance(net, NonLinear) else [shape]
            work[kind] = len(chosen.X) * sum(map(math.prod, shapes)) * max(options.steps, 1)
    if not work:
        return None
    size = min(max(int(_MULTIPLICATIONS / max(work.values())), _LEAST), _MOST)
    return Batching(size - size % _LEAST, lambda point: _kind(point) not in work)


def run_points(
    points: list[Point], task: str, X: Any, y: Any, test: Any, **fixed: Any
) -> list[Deferred]:
    kinds = collections.defaultdict(list)
    results: dict[int, Deferred] = {}
    for i, point in enumerate(points):
        kinds[_kind(point)].append(i)
    for chosen in kinds.values():
        many = [parsed(task, fixed | points[i]) for i in chosen]
        found = _train.fit_many(many, _data.select(_data.Data(X, y, test), many[0]))
        results |= dict(zip(chosen, found, strict=True))
    return [results[i] for i in range(len(points))]


def _kind(point: Point) -> str:
    return repr(sorted((key, None if key in _BY_LANE else value) for key, value in point.items()))
