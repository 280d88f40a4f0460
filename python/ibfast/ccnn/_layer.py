"""One fitted layer."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.ccnn._design import padded
from ibfast.ccnn._features import FeatureMap, Images
from ibfast.ccnn._plan import Plan

_PART = 2**22  # feature values that are made at a time, to be filtered while still in the cache


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """The solution of one layer's convex problem.

    Attributes
    ----------
    objective : float
        The mean softmax loss on the training set.
    duality_gap : float
        No coefficients within the radius have a loss below ``objective - duality_gap``.
        Both are for the features as stored: beyond 2**24 values, rounded to 16 bits.
    coef : ndarray, shape (features, classes * positions)
        With `skip`, the last layer's features are those of every layer in turn.
    singular_values : ndarray
        Those of `coef`, largest first. Their sum is at most `radius`.
    filters : ndarray, shape (features, n_filters)
        The leading left singular vectors of `coef`. Beyond its rank come the directions that a
        larger radius would take up next.
    radius, gamma : float
        As given, or as chosen. Only the "rbf" kernel has a `gamma`.
    n_iter : int
        Passes over the features.
    converged : bool
        Whether the gap is within `tol` times the objective.
    """

    objective: float
    duality_gap: float
    coef: Floats
    singular_values: Floats
    filters: Floats
    radius: float
    n_iter: int
    converged: bool
    _map: FeatureMap
    _mean: Floats  # (positions, features)
    _scale: float
    _patterns: Floats  # what excites each filter: (n_filters, rows, columns, channels)

    @property
    def gamma(self) -> float | None:
        return self._map.gamma

    def __repr__(self) -> str:
        return (
            f"Layer(objective={self.objective:.6g}, duality_gap={self.duality_gap:.3g}, "
            f"radius={self.radius:.4g}, converged={self.converged})"
        )


def responses(layer: Layer, images: Images, threads: int, dtype: type[Any] = np.float32) -> Floats:
    """The filters' outputs at every pooled position: the images that the next layer takes."""
    plain = dataclasses.replace(layer._map, plan=layer._map.plan.plain)
    step = max(_PART // (plain.plan.positions * plain.plan.pitch), threads)
    parts = (
        plain.compute(images[i : i + step], dtype, threads) for i in range(0, len(images), step)
    )
    found = [filtered(layer, layer.filters, values, units, threads) for values, units, _ in parts]
    return np.concatenate(found).reshape(len(images), *plain.plan.pooled, -1)


def filtered(layer: Layer, filters: Floats, values: Images, units: Floats, threads: int) -> Floats:
    """The layer's features times `filters`, in shape (examples, positions, filters)."""
    weights = padded(layer._map, filters.T, values.dtype.type)
    found = core.score_rows(values.reshape(-1, weights.shape[1]), weights, threads)
    found = found.reshape(len(values), -1, len(weights)) * units[:, None, None]
    mean = layer._mean if len(layer._mean) == found.shape[1] else layer._mean.mean(axis=0)
    return layer._scale * (found - mean @ filters)


def outputs(layers: list[Layer], images: Images, threads: int) -> Floats:
    parts = [
        filtered(layer, layers[-1].filters[rows], values, np.ones(len(values)), threads)
        for layer, values, rows in _seen(layers, images, threads)
    ]
    return np.asarray(np.sum(parts, axis=0))


def kernel_features(layers: list[Layer], images: Images, threads: int) -> Floats:
    parts = []
    for layer, values, _ in _seen(layers, images, threads):
        own = values.reshape(len(values), len(layer._mean), -1)[..., layer._map.columns]
        parts.append(layer._scale * (own - layer._mean))
    return np.concatenate(parts, axis=2)


def scores(layers: list[Layer], images: Images, threads: int) -> Floats:
    parts = []
    for layer, values, rows in _seen(layers, images, threads):
        own = layers[-1].coef[rows].T
        coefficients = own.reshape(-1, layer._mean.size)
        weights = padded(layer._map, own, np.float32).reshape(len(coefficients), -1)
        found = core.score_rows(values, weights, threads)
        parts.append(layer._scale * (found - coefficients @ layer._mean.ravel()))
    return np.asarray(np.sum(parts, axis=0))


def _seen(
    layers: list[Layer], images: Images, threads: int
) -> Iterator[tuple[Layer, Images, slice]]:
    """Each layer whose features the last one scores, with those and their rows of its `coef`."""
    first = 0
    for layer in layers:
        if layer is layers[-1] or layers[-1]._map.plan.skip:
            rows = slice(first, first := first + layer._mean.shape[1])
            yield layer, layer._map.compute(images, np.float32, threads)[0], rows
        if layer is not layers[-1]:
            images = responses(layer, images, threads)


def stored_layer(layer: Layer) -> storage.Fields:
    features = fields_of("FeatureMap", layer._map) | {"plan": fields_of("Plan", layer._map.plan)}
    return fields_of("Layer", layer) | {"_map": features}


def restore_layer(fields: storage.Fields) -> Layer:
    plan: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in fields["_map"]["plan"].items()
    }
    parts: storage.Fields = {"_map": FeatureMap(**fields["_map"] | {"plan": Plan(**plan)})}
    return Layer(**fields | parts)
