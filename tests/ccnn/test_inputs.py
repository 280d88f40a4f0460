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
        (BYTES / 255, BYTES),
        (BYTES / 255, BYTES[:1]),
    ],
)
def test_another_scale_warns(trained, used, tmp_path):
    model = fit(trained)
    model.save(tmp_path / "model.npz")
    for method in (model.predict_proba, model.transform, ib.load(tmp_path / "model.npz").predict):
        with pytest.warns(UserWarning, match="another scale") as caught:
            method(used)
        assert len(caught) == 1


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


def test_a_model_saved_without_its_scale_warns_too():
    model = ib.load(Path(__file__).parents[1] / "stored" / "format1" / "classifier.npz")
    signals = np.tile([2.0, 1, 0, -1], (8, 1))
    model.predict(signals)
    for factor in (255, 1 / 255):
        with pytest.warns(UserWarning, match="another scale"):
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
