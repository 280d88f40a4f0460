"""One fitted layer."""

import dataclasses
from typing import Any

import numpy as np

from ibfast._native import core
from ibfast._util import storage
from ibfast._util.checks import Floats
from ibfast._util.formats import fields_of
from ibfast.ccnn._design import padded
from ibfast.ccnn._features import FeatureMap, Images
from ibfast.ccnn._plan import Plan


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
    singular_values : ndarray
        Those of `coef`, largest first. Their sum is at most `radius`.
    filters : ndarray, shape (features, n_filters)
        The leading left singular vectors of `coef`. Beyond its rank come the directions that a
        larger radius would take up next.
    radius, gamma : float
        As given, or as chosen. The linear kernel's `gamma` is None.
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


def kernel_features(layer: Layer, images: Images, threads: int) -> Floats:
    values = _values(layer, images, threads).reshape(len(images), len(layer._mean), -1)
    return layer._scale * (values[..., layer._map.columns] - layer._mean)


def responses(layer: Layer, images: Images, threads: int) -> Floats:
    """The filters' outputs, as images."""
    weights = padded(layer._map, layer.filters.T, np.float32)
    rows = _values(layer, images, threads).reshape(-1, weights.shape[1])
    found = core.score_rows(rows, weights, threads).reshape(len(images), len(layer._mean), -1)
    centred = layer._scale * (found - layer._mean @ layer.filters)
    return centred.reshape(len(images), *layer._map.plan.pooled, -1)


def scores(layer: Layer, images: Images, threads: int) -> Floats:
    coefficients = layer.coef.T.reshape(-1, layer._mean.size)
    weights = padded(layer._map, layer.coef.T, np.float32).reshape(len(coefficients), -1)
    found = core.score_rows(_values(layer, images, threads), weights, threads)
    return layer._scale * (found - coefficients @ layer._mean.ravel())


def _values(layer: Layer, images: Images, threads: int) -> Images:
    return layer._map.compute(images, np.float32, threads)[0]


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
