"""The map from images to pooled kernel features, and how it is fitted."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._native import core
from ibfast._util.checks import Floats
from ibfast.ccnn._plan import Plan

Images = NDArray[Any]  # (N, rows, columns, channels)

_SPREAD = 0.3  # of pixels once they are scaled, as in photographs from 0 to 1
_RIDGE = 0.1  # added to the eigenvalues that whitening divides by
_SHARPNESS = 1.0  # the default gamma, times the mean squared norm of a whitened patch
# For "relu", on one channel and on several: that ridge as a share of the mean eigenvalue, and the
# input at which a ReLU turns on, in standard deviations.
_TEMPLATE_RIDGES, _THRESHOLDS = (0.3, 0.05), (0.6, 1.2)
_NO_SPREAD = 1e-6  # of a template's responses, which is about 1 unless all patches are alike
_CANDIDATES = 16  # patches drawn for each that becomes a template
_SAMPLE = 40_000  # patches from which the whitening is estimated


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureMap:
    plan: Plan
    gain: float  # for the pixels
    weights: NDArray[np.float32]  # whitening and projection in one, with the offsets last
    gamma: float | None

    @property
    def columns(self) -> NDArray[np.intp]:
        """Where the features lie among the native code's, which are padded."""
        count, half = self.plan.n_features, self.plan.pitch // 2
        if self.plan.kernel == "linear":
            return np.arange(count)
        return np.append(np.arange((count + 1) // 2), half + np.arange(count // 2))

    def compute(
        self, images: Images, dtype: type[Any], threads: int
    ) -> tuple[NDArray[Any], Floats, Floats]:
        """Features (N, positions * pitch), each row's unit, and each row's sum of squares."""
        plan = self.plan
        native = core.Features(
            _patches(plan),
            (plan.pool_size, plan.pool_stride),
            plan.region_windows,
            plan.views,
            self.weights,
            plan.kernel,
        )
        out = np.empty((len(images) // plan.views, plan.positions * plan.pitch), dtype)
        return out, *native.compute(_scaled(images, self.gain), out, threads)


def _patches(plan: Plan) -> "core.Patches":
    return core.Patches(
        plan.image, plan.channels, plan.patch_size, plan.stride, plan.padding, plan.normalize
    )


def _scaled(images: Images, gain: float) -> NDArray[np.float32]:
    # The bound keeps squares finite, should new images be on a wildly different scale.
    return np.clip(images * np.float64(gain), -1e15, 1e15).astype(np.float32, order="C")


def fit_features(
    plan: Plan, chunks: Iterable[Images], count: int, random: np.random.Generator
) -> FeatureMap:
    gain = _gain(chunks)
    mean, covariance = _moments(_some_patches(plan, chunks, count, gain, _SAMPLE, random))
    size, used, gamma = plan.patch_values, (plan.n_features + 1) // 2, None
    if plan.kernel == "linear":
        weights = np.vstack([np.eye(size, plan.pitch), -mean @ np.eye(size, plan.pitch)])
        return FeatureMap(plan, gain, weights.astype(np.float32), None)

    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 0)
    if plan.kernel == "rbf":
        stretch = 1 / np.sqrt((variances + _RIDGE) * plan.channels)
        gamma = plan.gamma or _SHARPNESS / (float(variances @ stretch**2) or 1)
        projection = (axes * stretch) @ axes.T @ _orthogonal_normals(size, used, random)
        projection *= math.sqrt(2 * gamma) / (2 * math.pi)
        offsets = random.random(used) - mean @ projection
    else:
        some = np.vstack(list(_some_patches(plan, chunks, count, gain, _CANDIDATES * used, random)))
        projection = _templates(plan, _draw(some, used, random) - mean, variances, axes)
        offsets = -mean @ projection
    weights = np.zeros((size + 1, plan.pitch // 2))
    weights[:, :used] = np.vstack([projection, offsets])
    return FeatureMap(plan, gain, weights.astype(np.float32), gamma)


def _draw(patches: Floats, count: int, random: np.random.Generator) -> Floats:
    """Blank patches are all alike, so each is drawn in proportion to its energy."""
    energies = np.vecdot(patches, patches) + 1e-30
    chosen = random.choice(len(patches), count, len(patches) < count, energies / energies.sum())
    return np.asarray(patches[chosen])


def _templates(plan: Plan, centred: Floats, variances: Floats, axes: Floats) -> Floats:
    """Columns that compare a centred patch with these, all whitened, in units of the threshold."""
    ridge = _TEMPLATE_RIDGES[plan.channels > 1] * variances.mean() or 1
    whitening = axes / np.sqrt(variances + ridge)
    columns = whitening @ (centred @ whitening).T
    spreads = np.sqrt(variances @ (axes.T @ columns) ** 2)
    columns /= np.where(spreads > _NO_SPREAD, spreads, np.inf)
    return np.asarray(columns / _THRESHOLDS[plan.channels > 1])


def _gain(chunks: Iterable[Images]) -> float:
    largest = max(max(float(chunk.max()), -float(chunk.min())) for chunk in chunks) or 1.0
    scaled = (chunk / np.float64(largest) for chunk in chunks)
    sizes, means, variances = np.array([(part.size, part.mean(), part.var()) for part in scaled]).T
    centre = np.average(means, weights=sizes)
    spread = math.sqrt(np.average(variances + (means - centre) ** 2, weights=sizes))
    return _SPREAD / (spread if spread > 1e-12 else 1) / largest


def _some_patches(
    plan: Plan,
    chunks: Iterable[Images],
    count: int,
    gain: float,
    most: int,
    random: np.random.Generator,
) -> Iterator[Floats]:
    """Patches drawn from `count` images, in batches."""
    per_image, first = math.prod(plan.grid), 0
    total, patches = count * per_image, _patches(plan)
    chosen = np.sort(random.choice(total, min(total, most), replace=False)).astype(np.uint64)
    for chunk in chunks:
        end = first + len(chunk) * per_image
        own = chosen[(chosen >= first) & (chosen < end)] - np.uint64(first)
        pixels, first = _scaled(chunk, gain), end
        for part in np.array_split(own, len(own) // 1024 + 1):
            yield patches.extract(pixels, part).astype(np.float64)


def _moments(batches: Iterable[Floats]) -> tuple[Floats, Floats]:
    count, sums, products = 0, np.zeros(()), np.zeros(())
    for rows in batches:
        count, sums, products = count + len(rows), sums + rows.sum(axis=0), products + rows.T @ rows
    mean = sums / count
    return mean, products / count - np.outer(mean, mean)


def _orthogonal_normals(size: int, count: int, random: np.random.Generator) -> Floats:
    """Standard normal columns that are orthogonal in sets, which lowers the kernel's variance."""
    sets = random.standard_normal((-(-count // size), size, min(size, count)))
    directions = np.hstack(list(np.linalg.qr(sets).Q))[:, :count]
    return np.asarray(directions * np.sqrt(random.chisquare(size, count)))


def exciting_patches(features: FeatureMap, filters: Floats, images: Images) -> Floats:
    """The mean of the patches to which each filter responds most. A linear filter is its own."""
    plan, patterns = features.plan, filters.T
    if plan.kernel != "linear":
        total = len(images) * math.prod(plan.grid)
        chosen = np.linspace(0, total - 1, min(total, 2048)).astype(np.uint64)
        patches = _patches(plan).extract(_scaled(images, features.gain), chosen)
        t = patches @ features.weights[:-1] + features.weights[-1]
        if plan.kernel == "rbf":
            values = np.hstack([np.cos(2 * math.pi * t), np.sin(2 * math.pi * t)])
        else:
            values = np.sqrt(np.maximum(np.hstack([t, -t]) - 1, 0))
        responses = values[:, features.columns] @ filters
        # A filter's sign is arbitrary, so either extreme counts.
        responses -= np.median(responses, axis=0)
        responses *= np.where((responses**3).sum(axis=0) < 0, 1, -1)
        patterns = patches[responses.argsort(axis=0)[-(len(patches) // 50 + 1) :]].mean(
            axis=0, dtype=float
        )
    return patterns.reshape(-1, *plan.patch_size, plan.channels)
