"""Each layer's settings, checked and fitted to its input before any work starts."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast.ccnn._defaults import Defaults, defaults_for, least_reach

SETTINGS = (
    "patch_size",
    "stride",
    "padding",
    "pool_size",
    "pool_stride",
    "kernel",
    "gamma",
    "n_features",
    "radius",
    "n_filters",
    "normalize",
    "tol",
    "max_iter",
    "regions",
)
_OVERLAP = 0.6  # of regions, in strides
_LOT = 32  # the native code's rows of features are padded to a multiple of this


@dataclasses.dataclass(frozen=True)
class Plan:
    """Sizes are (rows, columns). A signal is an image of one row."""

    image: Shape
    channels: int
    patch_size: Shape
    stride: Shape
    padding: Shape
    pool_size: Shape
    pool_stride: Shape
    kernel: str
    gamma: float | None
    n_features: int
    radius: float
    n_filters: int
    normalize: bool
    tol: float
    max_iter: int
    regions: Shape | None = None  # how many, if the scores see only means over regions
    views: int = 1  # images of each example: 2 with its mirror image
    skip: bool = False  # whether the scores also see the earlier layers' features
    quick: bool = False
    reach: float = 0.0  # in `fit`, the least product of the radius and the loss's slope at 0

    @property
    def patch_values(self) -> int:
        return math.prod(self.patch_size) * self.channels

    @property
    def grid(self) -> Shape:
        return _positions(self.image, self.patch_size, self.stride, self.padding)

    @property
    def pooled(self) -> Shape:
        return _positions(self.grid, self.pool_size, self.pool_stride, (0, 0))

    @property
    def positions(self) -> int:
        return math.prod(self.regions or self.pooled)

    @property
    def region_windows(self) -> tuple[Shape, Shape]:
        """Their size and stride on the pooled grid. Neighbours overlap if there is room."""
        pairs = list(zip(self.pooled, self.regions or self.pooled, strict=True))
        stride = tuple(min(round(n / (count + _OVERLAP)) or 1, n // count) for n, count in pairs)
        size = tuple(n - (count - 1) * s for (n, count), s in zip(pairs, stride, strict=True))
        return size, stride

    @property
    def plain(self) -> "Plan":
        """For each image and pooled position by itself, which is what the filters act on."""
        return dataclasses.replace(self, regions=None, views=1)

    @property
    def pitch(self) -> int:
        return -(-self.n_features // _LOT) * _LOT


def _positions(grid: Shape, size: Shape, stride: Shape, padding: Shape) -> Shape:
    return tuple(
        (n + 2 * p - k) // s + 1 for n, k, s, p in zip(grid, size, stride, padding, strict=True)
    )


def plan_layers(
    settings: Mapping[str, Any], examples: int, image: Shape, channels: int
) -> list[Plan]:
    count = checks.integer("n_layers", settings["n_layers"], least=1)
    checks.require_memory(f"a plan of {count} layers", 100 * count)
    columns = {name: _per_layer(name, settings[name], count) for name in SETTINGS}
    given = [{name: values[depth] for name, values in columns.items()} for depth in range(count)]
    for own in given:
        if own["kernel"] is None and own["gamma"] is not None:
            own["kernel"] = "rbf"
    mirror, quick = (
        checks.one_of(name, settings[name], (True, False)) for name in ("mirror", "quick")
    )
    skip = checks.one_of("skip", settings["skip"], (None, True, False))
    defaults, plans = defaults_for(examples, image, channels, count, given[0]), []
    for depth, (own, usual) in enumerate(zip(given, defaults, strict=True)):
        plan = _plan(own, usual, examples, image, channels, depth)
        plans.append(dataclasses.replace(plan, views=2 if mirror else 1, quick=bool(quick)))
        image, channels = plan.pooled, plan.n_filters
    if given[-1]["radius"] is None:
        plans[-1] = dataclasses.replace(plans[-1], reach=least_reach(examples))
    if count > 1 and (defaults[-1].skip if skip is None else skip):
        # Features that are scored side by side need the same positions.
        fewest = tuple(map(min, *(plan.regions or plan.pooled for plan in plans)))
        plans = [_with_regions(plan, fewest) for plan in plans]
        plans[-1] = dataclasses.replace(plans[-1], skip=True)
    return plans


def _with_regions(plan: Plan, most: Shape) -> Plan:
    regions = tuple(map(min, most, plan.pooled))
    return dataclasses.replace(plan, regions=None if regions == plan.pooled else regions)


def _per_layer(name: str, value: object, count: int) -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        return [value] * count
    if len(value) != count:
        raise ValueError(
            f"{name} is {value!r}; expected one value, or one for each of {count} layers"
        )
    return list(value)


def _plan(
    given: dict[str, Any], usual: Defaults, examples: int, image: Shape, channels: int, depth: int
) -> Plan:
    def whole(name: str, default: int, least: int = 1) -> int:
        return default if given[name] is None else checks.integer(name, given[name], least=least)

    def pair(name: str, default: int, limit: Shape | None = None, least: int = 1) -> Shape:
        size = checks.counter(name, whole(name, default, least), bits=63)
        sizes = (least if image[0] == 1 else size, size)
        if limit is None:
            return sizes
        if given[name] is not None and (sizes[0] > limit[0] or sizes[1] > limit[1]):
            raise ValueError(f"{name} is {size}, but layer {depth + 1} has room for only {limit}")
        return min(sizes[0], limit[0]), min(sizes[1], limit[1])

    kernel = usual.kernel if given["kernel"] is None else given["kernel"]
    linear = checks.one_of("kernel", kernel, ("rbf", "relu", "linear")) == "linear"
    size = usual.patch_length if image[0] == 1 else usual.patch_size
    if usual.padded:  # a caller's wide padding needs a patch that reaches the image
        size = max(size, whole("padding", 0, least=0) + 1)
    padding = pair("padding", (whole("patch_size", size) - 1) // 2 * usual.padded, least=0)
    padded = image[0] + 2 * padding[0], image[1] + 2 * padding[1]
    patch = pair("patch_size", size, padded)
    if padding[0] >= patch[0] or padding[1] >= patch[1]:
        raise ValueError(f"padding is {padding[1]}; expected less than the patch's size, {patch}")
    stride = pair("stride", 1)
    pool = pair("pool_size", 2, _positions(image, patch, stride, padding))
    pool_stride = pool if given["pool_stride"] is None else pair("pool_stride", 1)

    values = math.prod(patch) * channels
    features = whole("n_features", usual.n_features)
    features = values if linear else features
    filters = whole("n_filters", min(usual.n_filters, features))
    if filters > features:
        raise ValueError(
            f"n_filters is {filters}, but layer {depth + 1} has only {features} features"
        )
    # In a signal or a tiny patch, the mean and the norm are too much of the information to discard.
    normalize = checks.one_of("normalize", given["normalize"], (None, True, False))
    automatic = not linear and image[0] > 1 and values >= 9
    gamma, radius = (
        None if given[name] is None else checks.positive(name, given[name])
        for name in ("gamma", "radius")
    )
    plan = Plan(
        image,
        channels,
        patch,
        stride,
        padding,
        pool,
        pool_stride,
        kernel,
        gamma,
        features,
        radius or usual.radius * math.sqrt(examples),
        filters,
        automatic if normalize is None else bool(normalize),
        checks.positive("tol", given["tol"]),
        checks.integer("max_iter", given["max_iter"], least=1),
    )
    regions = whole("regions", usual.regions or max(plan.pooled))
    return _with_regions(plan, (regions, regions))
