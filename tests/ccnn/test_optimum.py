"""Each layer solves the convex problem that it claims to, and knows how far it is."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import special

import ibfast as ib
from ibfast.ccnn import CCNNClassifier

RANDOM = np.random.default_rng(0)
X, y = RANDOM.standard_normal((45, 6, 6)), RANDOM.integers(3, size=45)
SMALL = {"patch_size": 3, "n_features": 8, "n_filters": 2, "random_state": 0}


def convex_optimum(features, labels, radius):
    count, positions, size = features.shape
    classes = labels.max() + 1
    theta = cp.Variable((classes * positions, size))
    scores = features.reshape(count, -1) @ cp.reshape(theta, (classes, -1), order="C").T
    own = cp.sum(cp.multiply(scores, np.eye(classes)[labels]))
    loss = (cp.sum(cp.log_sum_exp(scores, axis=1)) - own) / count
    return cp.Problem(cp.Minimize(loss), [cp.normNuc(theta) <= radius]).solve(cp.CLARABEL)


def loss_and_gap(model, images, labels):
    layer, features = model.layers_[-1], model.kernel_features(images)
    theta = layer.coef.reshape(features.shape[2], -1, features.shape[1])
    logs = special.log_softmax(np.einsum("npf,fkp->nk", features, theta), axis=1)
    hot = np.eye(logs.shape[1])[labels]
    gradient = np.einsum("npf,nk->fkp", features, np.exp(logs) - hot) / len(labels)
    steepest = np.linalg.norm(gradient.reshape(layer.coef.shape), 2)
    return -(logs * hot).sum(1).mean(), (gradient * theta).sum() + layer.radius * steepest


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("radius", "classes", "layers"), [(0.5, 3, 1), (6, 2, 1), (3, 3, 2)])
def test_matches_cvxpy(kernel, radius, classes, layers):
    settings = SMALL | {"patch_size": [3, 1][:layers]}
    model = CCNNClassifier(layers, kernel=kernel, radius=radius, tol=1e-6, **settings)
    layer = model.fit(X, y % classes).layers_[-1]
    optimum = convex_optimum(model.kernel_features(X), y % classes, radius)
    assert layer.objective == pytest.approx(optimum, abs=1e-6)
    assert layer.singular_values.sum() <= radius * (1 + 1e-12)


def test_a_radius_that_does_not_bind():
    signals = X[:, 0, :3]
    model = CCNNClassifier(kernel="linear", radius=50, tol=1e-6).fit(signals, y)
    assert model.layers_[0].singular_values.sum() < 10
    optimum = convex_optimum(model.kernel_features(signals), y, 50)
    assert model.layers_[0].objective == pytest.approx(optimum, abs=1e-6)


def test_an_early_stop_warns_and_its_gap_is_true():
    with pytest.warns(ib.ConvergenceWarning, match="raise max_iter"):
        model = CCNNClassifier(radius=20, tol=1e-6, max_iter=4, **SMALL).fit(X, y)
    layer = model.layers_[0]
    assert not layer.converged
    assert (layer.objective, layer.duality_gap) == pytest.approx(loss_and_gap(model, X, y))
    assert 0 < layer.objective - convex_optimum(model.kernel_features(X), y, 20) < layer.duality_gap


def test_compact_features_change_the_problem_little():
    images, labels = ib.datasets.demo()
    labels = (labels == labels.max()).astype(int)
    model = CCNNClassifier(n_features=1024, random_state=0).fit(images, labels)
    layer, (loss, gap) = model.layers_[0], loss_and_gap(model, images, labels)
    assert len(images) * layer.coef.size / 2 > 2**24
    assert (layer.objective, layer.duality_gap) == pytest.approx((loss, gap), abs=1e-4 * loss)
    assert layer.singular_values.sum() == pytest.approx(layer.radius, rel=0.02)


def test_filters_are_singular_vectors_and_feed_transform():
    model = CCNNClassifier(**SMALL).fit(X, y)
    layer = model.layers_[0]
    left, values, _ = np.linalg.svd(layer.coef)
    np.testing.assert_allclose(layer.singular_values, values[:8], atol=1e-12)
    np.testing.assert_allclose(abs(left[:, :2].T @ layer.filters), np.eye(2), atol=1e-4)
    responses = model.kernel_features(X) @ layer.filters
    np.testing.assert_allclose(model.transform(X), responses.reshape(45, -1), atol=1e-12)
