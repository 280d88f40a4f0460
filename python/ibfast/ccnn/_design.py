"""The training features as a linear operator: centred, scaled, and read chunk by chunk."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast.ccnn._features import FeatureMap, Images
from ibfast.ccnn._store import Store

# Up to this many values, features keep 32 bits and products use 64. Beyond, they use 16 and 32.
_SMALL = 2**24
_SAMPLE = 2**23  # values from which covariances are estimated


def storage_type(values: int) -> type[Any]:
    return np.float32 if values <= _SMALL else np.int16


def padded(features: FeatureMap, matrix: Floats, stored: type[Any]) -> NDArray[Any]:
    """Rows of one weight per feature, as the native products take them."""
    dtype = np.float64 if stored is np.float32 else np.float32
    result = np.zeros((len(matrix), features.plan.pitch), dtype)
    result[:, features.columns] = _without_subnormals(matrix)
    return result


def _without_subnormals(values: Floats) -> Floats:
    """They would slow the products a hundredfold."""
    return np.where(np.abs(values) > 1e-30, values, 0)


class Design:
    """Coefficients are (classes * positions, features). Each position has a mean square of 1."""

    def __init__(
        self,
        features: FeatureMap,
        chunks: Iterable[Images],
        count: int,
        store: Store,
        threads: int,
        bar: Progress,
    ) -> None:
        self.features, self.count, self._store, self._threads = features, count, store, threads
        plan = features.plan
        self.stored = storage_type(count * plan.positions * plan.pitch)
        self._units: list[Floats] = []
        total, square = np.zeros((plan.positions, plan.n_features)), 0.0
        for images in chunks:
            values, units, squares = features.compute(images, self.stored, threads)
            sums = padded(features, np.zeros_like(total), self.stored)
            core.add_rows(values, units[:, None].astype(sums.dtype), sums.reshape(1, -1), threads)
            total += sums[:, features.columns]
            square += squares.sum() / count
            store.append(values)
            self._units.append(units)
            bar.update(sum(map(len, self._units)))
        self.mean = total / count
        variance = (square - np.square(self.mean).sum()) / plan.positions
        self.scale = 1 / math.sqrt(variance) if variance > 1e-6 * square / plan.positions else 1.0

    def gradient(self, coefficients: Floats, slopes: Callable[[slice, Floats], Floats]) -> Floats:
        """One pass. `slopes` takes some rows and their scores to the loss's derivatives."""
        classes, features = len(coefficients) // len(self.mean), self.features
        weights = padded(features, coefficients, self.stored).reshape(classes, -1)
        offsets = coefficients.reshape(classes, -1) @ self.mean.ravel()
        sums, totals = np.zeros_like(weights), np.zeros(classes)
        for rows, values, units in self._chunks():
            scores = core.score_rows(values, weights, self._threads) * units[:, None]
            found = slopes(rows, self.scale * (scores - offsets))
            factors = _without_subnormals(found * units[:, None]).astype(sums.dtype, order="C")
            core.add_rows(values, factors, sums, self._threads)
            totals += found.sum(axis=0)
        uncentred = sums.reshape(classes, len(self.mean), -1)[..., features.columns]
        return self.scale * (uncentred - totals[:, None, None] * self.mean).reshape(
            coefficients.shape
        )

    def sample(self) -> NDArray[np.float32]:
        """Evenly spread examples, in shape (examples, positions, features)."""
        step, parts = math.ceil(self.count / max(_SAMPLE // self.mean.size, 1)), []
        for rows, values, units in self._chunks():
            chosen = slice(-rows.start % step, None, step)
            part = values[chosen].reshape(-1, len(self.mean), self.features.plan.pitch)
            part = part[..., self.features.columns] * units[chosen, None, None] - self.mean
            parts.append((self.scale * part).astype(np.float32))
        return np.concatenate(parts)

    def responses(self, filters: Floats) -> Iterator[Floats]:
        """Each chunk's features times `filters`, in shape (examples, positions, filters)."""
        weights, centre = padded(self.features, filters.T, self.stored), self.mean @ filters
        for _, values, units in self._chunks():
            found = core.score_rows(values.reshape(-1, weights.shape[1]), weights, self._threads)
            yield self.scale * (
                found.reshape(len(values), *centre.shape) * units[:, None, None] - centre
            )

    def _chunks(self) -> Iterator[tuple[slice, NDArray[Any], Floats]]:
        first = 0
        for values, units in zip(self._store, self._units, strict=True):
            yield slice(first, first := first + len(values)), values, units
