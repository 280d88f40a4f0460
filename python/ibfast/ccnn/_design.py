"""The training features as a linear operator: centred, scaled, and read chunk by chunk."""

import itertools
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

Chunk = tuple[NDArray[Any], Floats]  # stored values, and the unit of each row
Piece = tuple[slice, list[Chunk]]  # some examples, and each block's features of them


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


class Block:
    """One layer's features. Once centred and scaled, each position has a mean square of 1.

    Scores of centred features average 0, so they cannot favour a common class. For an `intercept`,
    1 is added to the last feature, which swamps it.
    """

    def __init__(
        self,
        features: FeatureMap,
        chunks: Iterable[Images],
        count: int,
        store: Store,
        threads: int,
        bar: Progress,
        intercept: bool = False,
    ) -> None:
        self.features, self.count, self._store, self.threads = features, count, store, threads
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
        self.intercept = intercept
        self.mean[:, -1] -= intercept / self.scale

    def sample(self, count: int) -> NDArray[np.float32]:
        """Up to `count` evenly spread examples, in shape (examples, positions, features)."""
        step, parts, first = math.ceil(self.count / count), [], 0
        for values, units in self.chunks():
            chosen, first = slice(-first % step, None, step), first + len(values)
            part = values[chosen].reshape(-1, len(self.mean), self.features.plan.pitch)
            part = part[..., self.features.columns] * units[chosen, None, None] - self.mean
            parts.append((self.scale * part).astype(np.float32))
        return np.concatenate(parts)

    def chunks(self) -> Iterator[Chunk]:
        return zip(self._store, self._units, strict=True)


class _Pass:
    """A block's part in one pass: its share of the scores, and its columns of the gradient."""

    def __init__(self, block: Block, coefficients: Floats) -> None:
        self._block, classes = block, len(coefficients) // len(block.mean)
        self._weights = padded(block.features, coefficients, block.stored).reshape(classes, -1)
        self._offsets = coefficients.reshape(classes, -1) @ block.mean.ravel()
        self._sums, self._totals = np.zeros_like(self._weights), np.zeros(classes)

    def scores(self, values: NDArray[Any], units: Floats) -> Floats:
        found = core.score_rows(values, self._weights, self._block.threads)
        return self._block.scale * (found * units[:, None] - self._offsets)

    def add(self, values: NDArray[Any], units: Floats, slopes: Floats) -> None:
        factors = _without_subnormals(slopes * units[:, None]).astype(self._sums.dtype, order="C")
        core.add_rows(values, factors, self._sums, self._block.threads)
        self._totals += slopes.sum(axis=0)

    def gradient(self) -> Floats:
        block = self._block
        uncentred = self._sums.reshape(len(self._sums), len(block.mean), -1)
        centred = uncentred[..., block.features.columns] - self._totals[:, None, None] * block.mean
        return block.scale * centred.reshape(-1, block.mean.shape[1])


class Design:
    """Blocks side by side. Coefficients are (classes * positions, features of all blocks)."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks, self.count, self.positions = blocks, blocks[0].count, len(blocks[0].mean)
        *self._edges, self.width = itertools.accumulate(block.mean.shape[1] for block in blocks)

    def batches(self, size: int) -> Iterator[Iterator[Piece]]:
        """One pass, in batches of `size` examples. Each must be read before the next is taken."""
        groups = itertools.groupby(self._pieces(size), lambda piece: piece[0].start // size)
        return (pieces for _, pieces in groups)

    def _pieces(self, size: int) -> Iterator[Piece]:
        """The stored chunks, cut where a batch ends."""
        first = 0
        for chunks in zip(*(block.chunks() for block in self.blocks), strict=True):
            count = len(chunks[0][1])
            cuts = range(size - first % size, count, size)
            for start, end in itertools.pairwise([0, *cuts, count]):
                parts = [(values[start:end], units[start:end]) for values, units in chunks]
                yield slice(first + start, first + end), parts
            first += count

    def gradient(
        self,
        coefficients: Floats,
        batch: Iterable[Piece],
        slopes: Callable[[slice, Floats], Floats],
    ) -> Floats:
        """Summed over a batch. `slopes` takes some rows and their scores to the loss's slopes."""
        passes = list(map(_Pass, self.blocks, np.hsplit(coefficients, self._edges)))
        for rows, chunks in batch:
            pairs = list(zip(passes, chunks, strict=True))
            found = slopes(rows, np.sum([one.scores(*chunk) for one, chunk in pairs], axis=0))
            for one, chunk in pairs:
                one.add(*chunk, found)
        return np.hstack([one.gradient() for one in passes])

    def without_intercept(self, matrix: Floats) -> Floats:
        return matrix[:, : self.width - self.blocks[-1].intercept]

    def sample(self) -> NDArray[np.float32]:
        count = max(_SAMPLE // (self.positions * self.width), 1)
        return np.concatenate([block.sample(count) for block in self.blocks], axis=2)
