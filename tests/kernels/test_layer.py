"""conv_layer and its gradients against direct sums."""

import itertools

import numpy as np
import pytest
import reference

import ibfast as ib

SIZES = [((1,), (1,)), ((7,), (3,)), ((64,), (64,)), ((101,), (8,)), ((5,), (12,)), ((1024,), (4,))]
SIZES += [((1, 6), (1, 2)), ((8, 8), (3, 3)), ((13, 7), (4, 9)), ((32, 32), (5, 2))]


@pytest.mark.parametrize("origin", ["first", "center"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("counts", [(1, 1, 1), (3, 2, 5), (37, 5, 4)], ids=str)
@pytest.mark.parametrize(("signal", "taps"), SIZES, ids=str)
def test_values(signal, taps, counts, dtype, origin):
    (batch, inputs, outputs), draw = counts, np.random.default_rng(0).standard_normal
    x, w = draw((batch, inputs, *signal), dtype), draw((outputs, inputs, *taps), dtype)
    grad = draw((batch, outputs, *signal), dtype)
    found = ib.conv_layer(x, w, origin=origin), *ib.conv_layer_backward(x, w, grad, origin=origin)
    wanted = (
        reference.layer(x, w, origin=origin),
        *reference.layer_backward(x, w, grad, origin=origin),
    )
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours.dtype, ours.shape) == (dtype, theirs.shape)
        assert abs(ours - theirs).max() < 30 * np.finfo(dtype).eps * max(abs(theirs).max(), 1)


def test_long_filters_wrap_even_if_they_fill_the_padded_grid():
    pairs = [((size,), (taps,)) for size in (3, 5, 11, 17) for taps in range(size, 66)]
    pairs += [((5, 3), (rows, columns)) for rows in range(9, 13) for columns in (3, 5, 8, 16)]
    for (signal, taps), dtype in itertools.product(pairs, [np.float32, np.float64]):
        test_values(signal, taps, (1, 1, 1), dtype, "first")
        test_values(signal, taps, (16, 2, 2), dtype, "first")


def test_threads_change_nothing():
    x, w, grad = np.random.default_rng(0).standard_normal((3, 8, 8, 48, 48))
    np.testing.assert_array_equal(*(ib.conv_layer(x, w, threads=n) for n in (1, 3)))
    np.testing.assert_equal(*(ib.conv_layer_backward(x, w, grad, threads=n) for n in (1, 3)))


def test_nan_stays_in_its_example():
    x, w = np.random.default_rng(0).standard_normal((2, 20, 3, 16))
    clean = ib.conv_layer(x, w)
    x[4, 1, 2] = np.nan
    np.testing.assert_array_equal(np.delete(ib.conv_layer(x, w), 4, 0), np.delete(clean, 4, 0))


def test_views_and_empty_axes():
    x, w = np.arange(60).reshape(5, 4, 3).T, np.ones((2, 4, 2), bool)
    np.testing.assert_allclose(ib.conv_layer(x, w, norm=None), reference.layer(x, w, None))
    assert ib.conv_layer(x[:0], w).shape == (0, 2, 5)
    np.testing.assert_array_equal(ib.conv_layer(x[:, :0], w[:, :0]), np.zeros((3, 2, 5)))
    np.testing.assert_array_equal(ib.conv_layer_backward(x[:0], w, np.ones((0, 2, 5)))[1], 0 * w)


def test_bad_shapes():
    x = np.ones((2, 3, 8))
    for w in (np.ones((4, 2, 3)), np.ones((4, 3)), np.ones((4, 3, 3, 3)), np.ones((4, 3, 0))):
        with pytest.raises(ValueError, match="w has shape"):
            ib.conv_layer(x, w)
    with pytest.raises(ValueError, match=r"grad has shape \(2, 3, 8\).*\(2, 4, 8\)"):
        ib.conv_layer_backward(x, np.ones((4, 3, 3)), x)
    with pytest.raises(ValueError, match="memory"):
        ib.conv_layer(np.ones((1, 1, 10**6)), np.ones((10**6, 1, 1)))
