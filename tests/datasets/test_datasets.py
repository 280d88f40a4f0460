"""Reading .npz files, and the data that the package makes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib

X, y = np.arange(24).reshape(6, 4), np.array([0, 1, 2, 0, 1, 2])


@pytest.fixture
def write(tmp_path):
    def write(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return write


@pytest.mark.parametrize(
    "names", [("x", "y"), ("X", "Y"), ("X_train", "y_train"), ("train_images", "train_labels")]
)
def test_usual_names(write, names):
    path = write(**dict(zip(names, (X, y[:, None]), strict=True)))
    np.testing.assert_equal(ib.datasets.load(path), (X, y))


def test_options(write):
    path = write(x_train=X, y_train=y, x_test=-X, y_test=y, fold_train=y.astype(str))
    images, labels = ib.datasets.load(path, split="test", classes=["2", 0], image_shape=(2, 2))
    assert_array_equal(images, -X[y != 1].reshape(4, 2, 2))
    assert_array_equal(labels, [0, 2, 0, 2])
    assert_array_equal(ib.datasets.load(path, label="fold", classes=[1])[1], ["1", "1"])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"a": X, "b": y}, {}, "it holds a, b; expected x"),
        ({"x": X, "x_train": X, "y": y}, {}, "x and x_train; expected only one"),
        ({"x": X, "y": y[1:]}, {}, "expected 6 labels"),
        ({"x": X, "y": y.astype(object)}, {}, "pickled objects"),
        ({"x": X, "y": y}, {"split": "test"}, "expected x_test"),
        ({"x": X, "y": y}, {"classes": [1, 5]}, "no example has class 5; there are 0, 1, 2"),
        ({"x": X, "y": y}, {"image_shape": (3, 3)}, r"image_shape is \(3, 3\)"),
    ],
)
def test_bad_files(write, arrays, options, message):
    with pytest.raises(ValueError, match=message):
        ib.datasets.load(write(**arrays), **options)


def test_demo_is_centred_on_the_training_images():
    train, test = ib.datasets.demo()[0], ib.datasets.demo("test")[0]
    assert_allclose(train.mean(0), 0, atol=1e-15)
    assert 0 < np.abs(test.mean(0)).max() < 0.2


def test_planted_frequencies_show_in_the_class_means():
    images, labels = ib.datasets.make_fourier_sparse(4000, (6, 8), frequencies=2, margin=1)
    moduli = np.abs(np.fft.fft2(np.tensordot(labels, images, 1)))
    assert (moduli > 0.2 * moduli.max()).sum() == 4


def test_generated_examples_are_separable_and_seeded():
    signals, labels = ib.datasets.make_separable(200, 3, seed=5)
    assert ib.train(ib.Diagonal(1), signals, labels).margin > 0
    assert_array_equal(signals, ib.datasets.make_separable(200, 3, seed=5)[0])
