"""Data on another scale or in another container, and subclasses."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import ibfast as ib
from ibfast.ccnn import CCNNClassifier

X, y = ib.datasets.demo()
BYTES = np.rint(255 * X.clip(0, 1)).astype(np.uint8)
FLAT = BYTES.reshape(len(X), -1)
QUICK = {"n_features": 32, "random_state": 0}


def fit(images, labels=y, **settings):
    return CCNNClassifier(**QUICK, **settings).fit(images, labels)


@pytest.mark.parametrize(
    ("trained", "used"),
    [
        (BYTES, BYTES / 255),
        (BYTES, BYTES > 127),
        (BYTES * 1.0, BYTES[:1] / 255),
        (255 * X, X),
        (255 * X, X[:1]),
        (BYTES, BYTES / 127.5 - 1),
        (BYTES, (BYTES - BYTES.mean()) / BYTES.std()),
        (255 * X, (X[:1] - X.mean()) / X.std()),
        (BYTES * np.uint16(257), BYTES),
        (BYTES / 255, BYTES / 255**2),
        (BYTES / 255, BYTES[:1] // 50),
        (BYTES / 255, BYTES),
        (BYTES / 255, BYTES[:1]),
    ],
)
def test_another_scale_is_refused(trained, used, tmp_path):
    model = fit(trained)
    model.save(tmp_path / "model.npz")
    for method in (model.predict_proba, model.transform, ib.load(tmp_path / "model.npz").predict):
        with pytest.raises(ValueError, match="another scale"):
            method(used)


@pytest.mark.parametrize("unit", [1, 1 / 255])
@pytest.mark.parametrize("dark", [BYTES // 30, BYTES // 200, BYTES * 0.03])
def test_a_whole_batch_of_dark_images_is_not_refused(dark, unit):
    with pytest.warns(UserWarning, match="may be on another scale"):
        assert len(fit(BYTES * unit).predict(dark * unit)) == len(dark)


@pytest.mark.parametrize("shape", [(3, 8, 8), (1, 8, 6), (5, 8, 8)])
def test_channels_that_seem_to_come_first_need_channel_axis(shape):
    images, labels = np.random.default_rng(0).random((20, *shape)), np.arange(20) % 2
    for given, settings in (images, {}), (images.reshape(20, -1), {"image_shape": shape}):
        with pytest.raises(ValueError, match="channel_axis=1"):
            fit(given, labels, **settings)
    for axis, channels in (1, shape[0]), (-1, shape[2]):
        assert fit(images, labels, channel_axis=axis).layers_[0]._map.plan.channels == channels


def test_columns_and_rows_in_another_order(tmp_path):
    numbered, labels = pd.DataFrame(X[:, 14]), pd.Series(y)
    fit(numbered, labels).save(tmp_path / "model.npz")
    model, named = ib.load(tmp_path / "model.npz"), numbered.add_prefix("x")
    assert_array_equal(model.transform(numbered.iloc[:, ::-1]), model.transform(numbered))
    with pytest.raises(ValueError, match="same order"):
        fit(named).predict(named.iloc[:, ::-1])
    for call in (fit, model.score):
        with pytest.raises(ValueError, match="index of X in another order"):
            call(numbered, labels[::-1])


def test_a_pickle_of_the_first_release():
    model = fit(BYTES)
    expected = model.predict(BYTES)
    for name in ("regions", "skip", "quick", "mirror", "_training_scale", "_column_names"):
        delattr(model, name)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict(BYTES), expected)
    assert clone(model).mirror is False
    with pytest.raises(ValueError, match="another scale"):
        model.predict(BYTES / 255)


@pytest.mark.parametrize("unit", [1, 1 / 255])
def test_dark_and_blank_images_do_not_warn(unit):
    model, dark = fit(BYTES * unit), BYTES // 200
    for images in (dark[:1], 0 * BYTES, BYTES // 4, np.concatenate([dark, BYTES[:1]]), BYTES[:1]):
        assert len(model.predict(images * unit)) == len(images)


def test_quiet_and_loud_training_examples_do_not_warn():
    signals = X[:, 14] * np.where(y == y[0], 1e-3, 1)[:, None]
    signals[0] *= 1e6
    model = fit(signals)
    for part in (signals[:1], signals[y == y[0]][1:], signals[y != y[0]]):
        assert len(model.predict(part)) == len(part)


def test_a_model_saved_without_its_scale_refuses_too():
    model = ib.load(Path(__file__).parents[1] / "stored" / "format1" / "classifier.npz")
    signals = np.random.default_rng(0).normal(size=(8, 4))
    model.predict(signals)
    for factor in (255, 1 / 255):
        with pytest.raises(ValueError, match="another scale"):
            model.predict(factor * signals)


def test_sparse_and_nullable_tables():
    expected = fit(FLAT, image_shape=(28, 28)).decision_function(FLAT)
    table = pd.DataFrame(FLAT).add_prefix("pixel")
    for same in (sparse.csr_array(FLAT), table.astype("Sparse[int]"), table.astype("UInt8")):
        model = fit(same, pd.Series(y).convert_dtypes(), image_shape=(28, 28))
        assert_array_equal(model.decision_function(same), expected)
    assert list(model.feature_names_in_) == list(table)


def test_bad_values_name_their_row():
    signals, model = X[:, 14], fit(X[:, 14])
    for good, calls in (signals, [fit, model.predict]), (y, [lambda bad: fit(signals, bad)]):
        masked, huge, missing = np.ma.masked_array(good), good.astype(object), good.astype(object)
        masked[3], huge[3], missing[3] = np.ma.masked, 10**400, pd.NA
        for bad in (masked, huge, missing):
            for call in calls:
                with pytest.raises(ValueError, match="in row 3"):
                    call(bad)
    with pytest.raises(ValueError, match="GB"):
        model.predict(np.broadcast_to(1.0, (10**12, 28)))


def test_features_go_to_disk_under_a_memory_limit(monkeypatch):
    expected, files = fit(X).layers_[0].coef, []
    original = ib.ccnn._store.tempfile.TemporaryFile
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: files.append(original()) or files[-1])
    monkeypatch.setattr("ibfast.ccnn._fit.available_memory", lambda: 10**8)
    assert_array_equal(fit(X).layers_[0].coef, expected)
    assert len(files) == 1


class Narrow(CCNNClassifier):
    def __init__(self, width=32, note=print):
        super().__init__(n_features=width, random_state=0)
        self.width, self.note = width, note


class Forwarding(CCNNClassifier):
    def __init__(self, note=None, **settings):
        super().__init__(**settings)
        self.note = note


def test_subclasses_with_their_own_init(tmp_path):
    expected = fit(X).decision_function(X)
    for model in (clone(Narrow()), Forwarding(**QUICK)):
        model.fit(X, y).save(tmp_path / "model.npz")
        for same in (model, pickle.loads(pickle.dumps(model)), ib.load(tmp_path / "model.npz")):
            assert_array_equal(same.decision_function(X), expected)
    assert clone(Narrow(64).fit(X, y)).fit(X, y).layers_[0].coef.shape[0] == 64
