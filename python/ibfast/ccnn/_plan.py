"""Each layer's settings, checked and fitted to its input before any work starts."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ibfast._util import checks
from ibfast._util.checks import Shape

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
)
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
    radius: float | None
    n_filters: int
    normalize: bool
    tol: float
    max_iter: int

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
        return math.prod(self.pooled)

    @property
    def pitch(self) -> int:
        return -(-self.n_features // _LOT) * _LOT


def _positions(grid: Shape, size: Shape, stride: Shape, padding: Shape) -> Shape:
    return tuple(
        (n + 2 * p - k) // s + 1 for n, k, s, p in zip(grid, size, stride, padding, strict=True)
    )


def plan_layers(settings: Mapping[str, Any], image: Shape, channels: int) -> list[Plan]:
    count = checks.integer("n_layers", settings["n_layers"], least=1)
    checks.require_memory(f"a plan of {count} layers", 100 * count)
    columns = {name: _per_layer(name, settings[name], count) for name in SETTINGS}
    plans = []
    for depth in range(count):
        own = {name: values[depth] for name, values in columns.items()}
        plans.append(_plan(own, image, channels, depth, count))
        image, channels = plans[-1].pooled, plans[-1].n_filters
    return plans


def _per_layer(name: str, value: object, count: int) -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        return [value] * count
    if len(value) != count:
        raise ValueError(
            f"{name} is {value!r}; expected one value, or one for each of {count} layers"
        )
    return list(value)


def _plan(given: dict[str, Any], image: Shape, channels: int, depth: int, count: int) -> Plan:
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

    linear = checks.one_of("kernel", given["kernel"], ("rbf", "linear")) == "linear"
    padding = pair("padding", 0, least=0)
    padded = image[0] + 2 * padding[0], image[1] + 2 * padding[1]
    patch = pair("patch_size", 9 if image[0] == 1 else 5, padded)
    if padding[0] >= patch[0] or padding[1] >= patch[1]:
        raise ValueError(f"padding is {padding[1]}; expected less than the patch's size, {patch}")
    stride = pair("stride", 1)
    pool = pair("pool_size", 2, _positions(image, patch, stride, padding))
    pool_stride = pool if given["pool_stride"] is None else pair("pool_stride", 1)

    values = math.prod(patch) * channels
    # A first layer that only supplies filters gains nothing from more features.
    features = whole("n_features", 1024 if depth else 128 if count > 1 else 256)
    features = values if linear else features
    filters = whole("n_filters", min(16, features))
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
    return Plan(
        image,
        channels,
        patch,
        stride,
        padding,
        pool,
        pool_stride,
        given["kernel"],
        gamma,
        features,
        radius,
        filters,
        automatic if normalize is None else bool(normalize),
        checks.positive("tol", given["tol"]),
        checks.integer("max_iter", given["max_iter"], least=1),
    )
