"""The fused features and the products with them, against plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from ibfast._native import core
from ibfast.ccnn import CCNNClassifier


def windows(images, size, stride):
    view = sliding_window_view(images, size, axis=(1, 2))[:, :: stride[0], :: stride[1]]
    return np.moveaxis(view, 3, -1)


def plain_features(images, size, stride, padding, pool, regions, weights, kernel):
    padded = np.pad(images.astype(float), [(0, 0), *[(p, p) for p in padding], (0, 0)])
    patches = windows(padded, size, stride)
    patches = patches.reshape(*patches.shape[:3], -1)
    if kernel != "linear":
        patches = patches - patches.mean(-1, keepdims=True)
        patches /= np.linalg.norm(patches, axis=-1, keepdims=True) + 0.1
    values = patches @ weights[:-1] + weights[-1]
    if kernel == "rbf":
        values = np.concatenate([np.cos(2 * np.pi * values), np.sin(2 * np.pi * values)], -1)
    if kernel == "relu":
        values = np.maximum(np.concatenate([values, -values], -1) - 1, 0)
    values = windows(windows(values, *pool).mean((3, 4)), *regions).mean((3, 4))
    return (np.sqrt(values) if kernel == "relu" else values).reshape(len(images), -1)


EACH = (1, 1), (1, 1)


@pytest.mark.parametrize("views", [1, 2])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "relu"])
@pytest.mark.parametrize(
    ("shape", "size", "stride", "padding", "pool", "regions", "count"),
    [
        ((12, 9, 1), (5, 5), (1, 1), (0, 0), ((2, 2), (2, 2)), EACH, 32),
        ((11, 14, 3), (3, 3), (2, 2), (2, 2), ((3, 3), (2, 2)), EACH, 96),
        ((1, 50, 1), (1, 9), (1, 3), (0, 4), ((1, 2), (1, 1)), EACH, 64),
        ((70, 90, 8), (5, 5), (1, 1), (1, 1), ((2, 2), (3, 3)), EACH, 32),  # several tiles
        ((15, 12, 3), (3, 3), (1, 1), (1, 1), ((3, 3), (1, 1)), ((5, 4), (4, 3)), 96),
        ((70, 90, 8), (5, 5), (1, 1), (1, 1), ((2, 2), (2, 2)), ((16, 20), (9, 12)), 32),
        ((1, 9000, 2), (1, 9), (1, 1), (0, 0), ((1, 2), (1, 2)), ((1, 1496), (1, 1000)), 32),
    ],
)
def test_features(shape, size, stride, padding, pool, regions, count, kernel, views):
    random = np.random.default_rng(0)
    images = random.standard_normal((3 * views, *shape), np.float32)
    weights = random.standard_normal((np.prod(size) * shape[2] + 1, count), np.float32)
    weights /= 1 if kernel == "relu" else 3
    expected = plain_features(images, size, stride, padding, pool, regions, weights, kernel)
    expected = expected.reshape(3, views, -1).mean(1)
    patches = core.Patches(shape[:2], shape[2], size, stride, padding, kernel != "linear")
    features = core.Features(patches, pool, regions, views, weights, kernel)
    for dtype, tol in [(np.float32, 1e-5), (np.int16, 3e-5)]:
        out, again = np.empty((2, *expected.shape), dtype)
        units, squares = features.compute(images, out, 1)
        # Near zero, a root magnifies rounding errors: there the squares must agree.
        near = (expected < 0.05) & (kernel == "relu")
        errors = (out * units[:, None] - expected) * np.where(
            near, out * units[:, None] + expected, 1
        )
        assert np.abs(errors).max() <= tol * np.abs(expected).max()
        assert_allclose(squares, np.square(expected).sum(1), rtol=1e-5)
        features.compute(images, again, 3)
        assert_array_equal(out, again)


@pytest.mark.parametrize("classes", [1, 5, 9, 13, 27])
@pytest.mark.parametrize(("stored", "dtype", "tol"), [("f4", "f8", 1e-14), ("i2", "f4", 1e-5)])
@pytest.mark.parametrize("shape", [(1, 32), (67, 4128)])
def test_products(classes, stored, dtype, tol, shape):
    random = np.random.default_rng(0)
    rows = random.integers(-30000, 30000, shape).astype(stored)
    weights = random.standard_normal((classes, shape[1])).astype(dtype)
    expected = rows.astype(float) @ weights.T
    assert_allclose(core.score_rows(rows, weights, 2), expected, atol=tol * abs(expected).max())
    factors, sums = random.standard_normal((shape[0], classes)).astype(dtype), weights.copy()
    core.add_rows(rows, factors, sums, 2)
    expected = weights + factors.T.astype(float) @ rows
    assert_allclose(sums, expected, atol=tol * abs(expected).max())


def test_random_features_approach_the_gaussian_kernel():
    X = np.random.default_rng(0).standard_normal((200, 6)) @ np.diag([1, 2, 3, 1, 1, 5])
    model = CCNNClassifier(n_features=20_000, gamma=0.2, radius=0.1, random_state=0)
    features = model.fit(X, X[:, 0] > 0).kernel_features(X)[:, 0]
    scaled = X * 0.3 / X.std()
    variances, axes = np.linalg.eigh(np.cov(scaled.T, bias=True))
    white = scaled @ axes / np.sqrt(variances + 0.1)
    kernel = np.exp(-0.2 * np.square(white[:, None] - white).sum(-1))
    centring = np.eye(200) - 1 / 200
    kernel = centring @ kernel @ centring
    assert_allclose(features @ features.T, kernel / kernel.diagonal().mean(), atol=0.06)


@pytest.mark.parametrize(("channels", "ridge", "threshold"), [(1, 0.3, 0.6), (3, 0.05, 1.2)])
def test_templates_are_whitened_patches_of_the_data(channels, ridge, threshold):
    images = np.random.default_rng(0).standard_normal((200, 3, 3, channels)).cumsum(axis=2)
    settings = {"patch_size": 3, "padding": 0, "normalize": False, "n_features": 32}
    model = CCNNClassifier(kernel="relu", random_state=0, **settings).fit(
        images, np.arange(200) % 2
    )
    patches = 0.3 * images.reshape(200, -1) / images.std()
    centred, covariance = patches - patches.mean(0), np.cov(patches.T, bias=True)
    metric = covariance + ridge * covariance.diagonal().mean() * np.eye(len(covariance))
    likeness = centred @ np.linalg.solve(metric, centred.T)  # of each patch to each
    weights = model.layers_[0]._map.weights
    found = threshold * (patches @ weights[:-1] + weights[-1])
    misses = np.abs(found[:, :, None] - (likeness / likeness.std(0))[:, None]).max(0)
    assert misses.min(1).max() < 1e-4
