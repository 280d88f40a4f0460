"""Each layer solves the convex problem that it claims to, and knows how far it is."""

import dataclasses

import cvxpy as cp
import numpy as np
import pytest
from scipy import special

import ibfast as ib
from ibfast.ccnn import CCNNClassifier, _fit, _solver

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


@pytest.mark.parametrize("kernel", ["rbf", "relu", "linear"])
@pytest.mark.parametrize(("radius", "classes", "layers"), [(0.5, 3, 1), (6, 2, 1), (3, 3, 2)])
def test_matches_cvxpy(kernel, radius, classes, layers):
    settings = SMALL | {"patch_size": [3, 1][:layers]}
    model = CCNNClassifier(layers, kernel=kernel, radius=radius, tol=1e-6, **settings)
    layer = model.fit(X, y % classes).layers_[-1]
    optimum = convex_optimum(model.kernel_features(X), y % classes, radius)
    assert layer.objective == pytest.approx(optimum, abs=1e-6)
    assert layer.singular_values.sum() <= radius * (1 + 1e-12)


def test_the_intercept_is_part_of_the_problem_and_of_the_file(tmp_path):
    labels = np.where(np.arange(45) < 30, 0, y)
    model = CCNNClassifier(radius=3, tol=1e-6, **SMALL).fit(X, labels)
    layer, features = model.layers_[0], model.kernel_features(X)
    assert np.allclose(features.mean(0), np.eye(8)[-1], atol=1e-6)
    assert layer.objective == pytest.approx(convex_optimum(features, labels, 3), abs=1e-6)
    assert (layer.objective, layer.duality_gap) == pytest.approx(
        loss_and_gap(model, X, labels), abs=1e-8
    )
    model.save(tmp_path / "model.npz")
    chances = ib.load(tmp_path / "model.npz").predict_proba(X)
    assert -np.log(chances[range(45), labels]).mean() == pytest.approx(layer.objective)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("layers", [2, 3])
def test_a_last_layer_that_sees_all_features(layers, mirror):
    images = RANDOM.standard_normal((45, 8, 8, 3))
    settings = SMALL | {"n_features": [8, 5, 6][:layers], "pool_size": [2, 1, 1][:layers]}
    model = CCNNClassifier(layers, regions=2, mirror=mirror, radius=3, tol=1e-6, **settings)
    layer, features = model.fit(images, y).layers_[-1], model.kernel_features(images)
    assert features.shape == (45, 4, sum(settings["n_features"]))
    np.testing.assert_array_equal(features[..., :8], model.kernel_features(images, 0))
    assert layer.objective == pytest.approx(convex_optimum(features, y, 3), abs=1e-6)
    assert (layer.objective, layer.duality_gap) == pytest.approx(
        loss_and_gap(model, images, y), abs=1e-8
    )
    chances = model.predict_proba(images)
    assert -np.log(chances[range(45), y]).mean() == pytest.approx(layer.objective)
    assert np.allclose(model.predict_proba(images[:, :, ::-1]), chances, atol=1e-5) == mirror
    np.testing.assert_allclose(
        model.transform(images), (features @ layer.filters).reshape(45, -1), atol=1e-12
    )


def test_quick_stops_early_and_its_gap_is_true():
    settings = SMALL | {"radius": 20, "tol": 1e-6}
    model, full = (CCNNClassifier(quick=quick, **settings).fit(X, y) for quick in (True, False))
    layer = model.layers_[0]
    assert not layer.converged
    assert model.n_iter_ < full.n_iter_ / 2
    assert (layer.objective, layer.duality_gap) == pytest.approx(loss_and_gap(model, X, y))
    assert 0 < layer.objective - full.layers_[0].objective < min(layer.duality_gap, 0.01)


def many_images(classes, count=_fit._MANY + 77):
    """Sorted by class, as in a folder of images. Each class adds a faint pattern to noise."""
    random = np.random.default_rng(1)
    labels = np.sort(random.integers(classes, size=count))
    patterns = random.standard_normal((classes, 8, 8))
    return random.standard_normal((count, 8, 8)) + 0.4 * patterns[labels], labels


@pytest.mark.parametrize("settings", [{}, {"n_layers": 2, "skip": True, "mirror": True}])
def test_a_stochastic_start_ends_with_a_true_gap(monkeypatch, settings):
    """Chunks end within batches, and come from a file."""
    monkeypatch.setattr(_fit, "_CHUNK", 2**17)
    images, labels = many_images(3)
    settings = SMALL | {"radius": 5, "quick": True} | settings
    kept, spilled = (
        CCNNClassifier(max_memory=memory, **settings).fit(images, labels) for memory in ("1GB", 0)
    )
    layer = spilled.layers_[-1]
    assert (layer.objective, layer.duality_gap) == pytest.approx(
        loss_and_gap(spilled, images, labels), abs=1e-7
    )
    np.testing.assert_array_equal(layer.coef, kept.layers_[-1].coef)


def test_a_stochastic_start_nears_the_optimum_sooner():
    images, labels = many_images(10)
    settings = SMALL | {"n_features": 64, "radius": 40}
    least = CCNNClassifier(tol=1e-4, **settings).fit(images, labels).layers_[0].objective

    warm = CCNNClassifier(quick=True, tol=1e-9, **settings).fit(images, labels).layers_[0]
    with pytest.warns(ib.ConvergenceWarning, match="raise max_iter"):
        cold = CCNNClassifier(tol=1e-9, max_iter=warm.n_iter, **settings).fit(images, labels)
    assert 0 < warm.objective - least < (cold.layers_[0].objective - least) / 3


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


@pytest.mark.parametrize("kernel", ["rbf", "relu"])
def test_compact_features_change_the_problem_little(kernel):
    images, labels = ib.datasets.demo()
    labels = (labels == labels.max()).astype(int)
    model = CCNNClassifier(kernel=kernel, n_features=1024, regions=14, radius=7, random_state=0)
    model.fit(images, labels)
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


def test_small_gains_add_up_before_the_solver_gives_up(monkeypatch):
    """As on large data, no one fresh start gains a tenth of the gap."""
    descend = _solver._Search.descend

    def slowly(search, point):
        if search.best.gap < 0.3 * first.duality_gap:
            return descend(search, point)
        search.best = dataclasses.replace(search.best, gap=0.95 * search.best.gap)
        return search.best

    first = CCNNClassifier(radius=3, tol=1e9, **SMALL).fit(X, y).layers_[0]
    monkeypatch.setattr(_solver._Search, "descend", slowly)
    model = CCNNClassifier(radius=3, tol=0.01, **SMALL).fit(X, y)
    assert model.layers_[0].converged
    assert model.layers_[0].duality_gap == pytest.approx(loss_and_gap(model, X, y)[1], abs=1e-8)
