"""The classifier as a user meets it."""

import dataclasses
import pickle
import tempfile
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import assert_interruptible, python
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ibfast as ib
from ibfast.ccnn import CCNNClassifier

X, y = ib.datasets.demo()
TEST = ib.datasets.demo("test")
QUICK = {"n_features": 32, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return CCNNClassifier(2, **QUICK).fit(X, y)


def test_check_estimator():
    # SciPy reads this variable on import, and without it one check is skipped.
    code = (
        "from sklearn.utils.estimator_checks import check_estimator; import ibfast as ib;"
        "print({one['status'] for one in check_estimator(ib.ccnn.CCNNClassifier())})"
    )
    result = python("-c", code, SCIPY_ARRAY_API="1")
    assert result.stdout == "{'passed'}\n", result.stderr


def test_pipeline_and_grid_search():
    steps = make_pipeline(StandardScaler(), CCNNClassifier(image_shape=(28, 28), **QUICK))
    search = GridSearchCV(
        steps, {"ccnnclassifier__radius": [1e-9, 5]}, scoring="neg_log_loss", cv=2
    )
    search.fit(X.reshape(len(X), -1), y)
    assert search.best_params_ == {"ccnnclassifier__radius": 5}
    assert np.mean(search.predict(TEST[0].reshape(len(TEST[0]), -1)) == TEST[1]) > 0.85


@pytest.mark.filterwarnings("ignore:.*`disp` and `iprint`")  # as scikit-learn 1.6 calls SciPy
@pytest.mark.parametrize("count", [100, 898])
def test_the_default_radius_does_not_underfit_small_images(count):
    digits, peer = load_digits(), LogisticRegression(max_iter=1000)
    scores = [
        one.fit(data[:count], digits.target[:count]).score(data[898:], digits.target[898:])
        for one, data in ((CCNNClassifier(random_state=0), digits.images), (peer, digits.data))
    ]
    assert scores[0] > scores[1]


def test_the_defaults_find_a_shape_anywhere_in_a_few_long_signals():
    random, times = np.random.default_rng(0), np.arange(400)
    labels = np.arange(240) % 2
    offsets = (times - random.integers(60, 340, (240, 1))) / 12
    bumps = np.exp(-(offsets**2)) * np.where(labels[:, None], 1, 2 * offsets)
    signals = bumps + 0.3 * random.standard_normal(bumps.shape)
    model = CCNNClassifier(random_state=0).fit(signals[:40], labels[:40])
    assert model.score(signals[40:], labels[40:]) > 0.9


@pytest.mark.parametrize("length", [10, 13, 31])
def test_the_defaults_see_the_end_of_a_short_signal(length):
    signals = np.random.default_rng(0).standard_normal((600, length))
    labels = signals[:, -1] > 0
    model = CCNNClassifier(random_state=0).fit(signals[:300], labels[:300])
    assert model.score(signals[300:], labels[300:]) > 0.8


@pytest.mark.parametrize("shape", [(200,), (12, 12), (8, 8, 3)])
@pytest.mark.parametrize("layers", [1, 2])
def test_noise_goes_to_the_common_class(shape, layers):
    noise, labels = np.random.default_rng(0).standard_normal((400, *shape)), np.arange(100) % 5 == 0
    model = CCNNClassifier(layers, **QUICK).fit(noise[:100], labels)
    assert model.predict(noise[100:]).mean() < 0.25


def test_the_chosen_radius_can_be_given():
    chosen = CCNNClassifier(**QUICK).fit(X[:, 14], y).layers_[0]
    given = CCNNClassifier(radius=chosen.radius, **QUICK).fit(X[:, 14], y).layers_[0]
    assert chosen.radius > 0.6 * len(X) ** 0.5
    assert_array_equal(given.coef, chosen.coef)


def test_an_image_scores_the_same_in_any_batch(model):
    scores = model.decision_function(TEST[0])
    assert model.score(*TEST) > 0.85
    assert_array_equal(model.decision_function(TEST[0][5:6]), scores[5:6])
    assert_array_equal(model.decision_function(TEST[0][::-1].reshape(-1, 784)), scores[::-1])


def test_pixel_scale_and_channel_axis_do_not_matter():
    colour = np.stack([X, X**2, -X], axis=-1)[:, ::2, ::2]
    first = CCNNClassifier(tol=1e-4, **QUICK).fit(colour, y).decision_function(colour)
    moved = 255 * np.moveaxis(colour, -1, 1)
    second = CCNNClassifier(tol=1e-4, channel_axis=1, **QUICK).fit(moved, y)
    assert_allclose(second.decision_function(moved), first, atol=0.02)


def test_blank_images_text_labels_and_a_lone_example():
    labels = np.where(y == y.max(), "dress", "trouser")
    labels[0] = "odd"
    for images in (np.concatenate([0 * X[:3], X[3:]]), 0 * X):
        fitted = CCNNClassifier(2, **QUICK).fit(images, labels)
        assert fitted.classes_.tolist() == ["dress", "odd", "trouser"]
        assert_allclose(fitted.predict_proba(0 * X[:2]).sum(1), 1)


@pytest.mark.parametrize(
    "shape", [(1, 1, 3), (2, 40, 3), (7, 7, 2), (9, 33, 4), (3, 3), (1, 30, 3)]
)
@pytest.mark.parametrize("layers", [1, 2, 4])
def test_defaults_fit_any_images(shape, layers):
    labels = np.arange(40) % 2
    images = np.random.default_rng(0).standard_normal((40, *shape))
    for some in (images, 0 * images):
        fitted = CCNNClassifier(layers, mirror=True, **QUICK).fit(some, labels)
        assert_allclose(fitted.predict_proba(images[:2] * some.any()).sum(1), 1)
        assert fitted.transform(some).shape == (40, len(fitted.get_feature_names_out()))


def test_defaults_follow_the_data():
    def kernels(images, *layers, **settings):
        fitted = CCNNClassifier(*layers, quick=True, **QUICK, **settings).fit(images, y)
        return ["relu" if layer.gamma is None else "rbf" for layer in fitted.layers_]

    colour = np.stack([X, X**2, -X], axis=-1)
    assert kernels(X, kernel="relu") == kernels(colour) == ["relu"]
    assert kernels(X) == ["relu"]
    assert kernels(X, gamma=0.5) == kernels(colour, gamma=0.5) == kernels(X[:, 14]) == ["rbf"]
    assert (kernels(X, 2), kernels(colour, 2)) == (["rbf", "rbf"], ["relu", "rbf"])


def test_naming_the_rbf_kernel_changes_nothing_else():
    usual, named = (CCNNClassifier(2, kernel=k)._plans((99, 16, 16, 3)) for k in (None, "rbf"))
    assert named == [dataclasses.replace(plan, kernel="rbf") for plan in usual]


def test_wide_padding_suits_the_default_patches():
    images = np.random.default_rng(0).standard_normal((20, 8, 8, 3))
    assert len(CCNNClassifier(2, padding=4, **QUICK).fit(images, np.arange(20) % 2).layers_) == 2


def test_kept_features_may_go_to_disk(tmp_path):
    colour = np.stack([X, X**2, -X], axis=-1)
    free, bounded = (
        CCNNClassifier(2, mirror=True, max_memory=size, **QUICK).fit(colour, y)
        for size in ("1GB", 0)
    )
    bounded.save(tmp_path / "model.npz")
    assert_array_equal(
        ib.load(tmp_path / "model.npz").predict_proba(colour), free.predict_proba(colour)
    )


def test_memory_limit_and_threads_change_no_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("ibfast.ccnn._fit._CHUNK", 2**18)
    monkeypatch.setattr("ibfast.ccnn._design._SAMPLE", 2**16)
    images, labels = np.tile(X, (20, 1, 1)), np.tile(y, 20)

    def fit(**settings):
        tracemalloc.start()
        fitted = CCNNClassifier(2, n_features=64, tol=0.9, radius=2, random_state=0, **settings)
        fitted.fit(images, labels).predict(images)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return fitted.layers_[1].coef, peak

    (free, large), (bounded, small) = fit(threads=1), fit(max_memory="2MB", threads=3)
    assert_array_equal(free, bounded)
    assert small < 20e6 < 45e6 < large
    assert not list(tmp_path.iterdir())


def test_pickle_and_save(model, tmp_path):
    model.save(tmp_path / "model.npz")
    for again in (pickle.loads(pickle.dumps(model)), ib.load(tmp_path / "model.npz")):
        assert again.get_params() == model.get_params()
        assert again.layers_[1].duality_gap == model.layers_[1].duality_gap
        assert_array_equal(again.predict_proba(TEST[0]), model.predict_proba(TEST[0]))


def test_ctrl_c_keeps_the_earlier_fit():
    fitted = CCNNClassifier(**QUICK).fit(X, y)
    before = fitted.decision_function(X)
    fitted.set_params(n_features=1024, radius=1e3, tol=1e-14, max_iter=10**6)
    assert_interruptible(lambda: fitted.fit(X, y))
    assert_array_equal(fitted.decision_function(X), before)


def test_progress(capsys):
    CCNNClassifier(progress=True, **QUICK).fit(X, y)
    assert "layer 1" in capsys.readouterr().err


def test_plot(model):
    plt.switch_backend("Agg")
    values = model.layers_[0].singular_values
    shown = [float(text.get_text()) for text in ib.plot.filters(model).texts]
    assert 1 < len(shown) < 16
    assert shown == pytest.approx(values[: len(shown)], rel=0.01)
    assert values[len(shown)] < 0.01 * values[0]
    plt.close("all")
    lone = CCNNClassifier(patch_size=28, **QUICK).fit(X[:, 14], y)  # two classes at one position
    assert len(ib.plot.filters(lone).lines) == 1
    plt.close("all")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patch_size": 29, "padding": 0}, "patch_size is 29, but layer 1 has room for only"),
        ({"n_layers": 2, "pool_size": [2, 9]}, "layer 2 has room for only"),
        ({"n_layers": 2, "radius": [1, 2, 3]}, "one for each of 2 layers"),
        ({"n_filters": 40, "n_features": 32}, "only 32 features"),
        ({"kernel": "poly"}, "'relu' or 'linear'"),
        ({"regions": 0}, "regions is 0"),
        ({"mirror": "yes"}, "mirror is 'yes'"),
        ({"image_shape": (4, 4)}, "X has examples of shape"),
        ({"max_memory": "lots"}, "such as '4GB'"),
        ({"n_features": 10**10}, "GB"),
    ],
)
def test_impossible_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        CCNNClassifier(**settings).fit(X, y)


def test_bad_images(model):
    with pytest.raises(ValueError, match=r"expected examples of shape \(28, 28\)"):
        model.predict(X[:, 1:])
    with pytest.raises(ValueError, match=r"add an axis, as in X\[None\]"):
        model.predict(X[0])
    with pytest.raises(ValueError, match="row 1"):
        model.predict([X[0], X[1] + np.nan])
