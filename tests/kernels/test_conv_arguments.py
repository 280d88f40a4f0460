"""Convolution on the arrays that users really pass."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


@pytest.mark.parametrize(
    ("x", "w", "y"), [([-9, 1, 3], [1], [-9, 1, 3]), ([1, 2], [1, 10, 100], [121, 212])]
)
def test_known_values(x, w, y):
    assert_allclose(ib.circular_conv(x, w, norm=None), y, rtol=1e-15)


def test_each_filter_axis_acts_along_its_own():
    image, taps = random(4, 7), np.array([0, 1, 0])
    for axis, w in enumerate([taps[:, None], taps[None]]):
        assert_allclose(ib.circular_conv(image, w, ndim=2, norm=None), np.roll(image, -1, axis))


def unaligned(array):
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1, ::-1],
        lambda a: a.T,
        lambda a: np.broadcast_to(a[0], a.shape),
        lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
        lambda a: a.astype(a.dtype.newbyteorder()),
        unaligned,
    ],
)
def test_views_match_a_contiguous_copy(view, dtype):
    views = [view(array) for array in random(3, 40, 40).astype(dtype)]
    copies = [np.array(array, dtype, order="C") for array in views]
    assert_array_equal(ib.circular_conv(*views[:2]), ib.circular_conv(*copies[:2]), strict=True)
    gradients = ib.circular_conv_backward(*views), ib.circular_conv_backward(*copies)
    assert_array_equal(*gradients, strict=True)
    assert_array_equal(views, copies)


@pytest.mark.parametrize("dtype", [np.int8, bool, np.float16])
def test_mixed_dtypes_compute_in_float64(dtype):
    x, w = random(5, 30).astype(np.float32), np.array([127, 0, -128]).astype(dtype)
    assert_allclose(ib.circular_conv(x, w), reference.conv(x, w), atol=1e-13, strict=True)


def test_out_may_be_an_input_or_a_view():
    x, w = random(20, 64), random(64)
    expected = ib.circular_conv(x, w)
    strided = np.zeros((64, 20)).T
    assert ib.circular_conv(x, w, out=strided) is strided
    assert ib.circular_conv(x, w, out=x) is x
    assert_array_equal([x, strided], [expected, expected])


def test_empty_batch():
    x, w = np.zeros((0, 8)), np.ones(3)
    assert ib.circular_conv(x, w).shape == (0, 8)
    grad_x, grad_w = ib.circular_conv_backward(x, w, x)
    assert grad_x.shape == (0, 8)
    assert_array_equal(grad_w, [0, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"w": "taps"}, TypeError, "w has dtype"),
        ({"x": [[1], [1, 2]]}, ValueError, "x is not a rectangular"),
        ({"x": 1.0}, ValueError, r"x has shape \(\)"),
        ({"w": []}, ValueError, r"w has shape \(0,\)"),
        ({"w": np.ones((3, 2))}, ValueError, "broadcast together"),
        ({"ndim": 4}, ValueError, "ndim is 4"),
        ({"ndim": 2}, ValueError, "two last axes"),
        ({"norm": "forward"}, ValueError, "norm is 'forward'"),
        ({"origin": "middle"}, ValueError, "origin is 'middle'"),
        ({"threads": 0}, ValueError, "threads is 0"),
        ({"out": np.ones((2, 4), np.float32)}, TypeError, "out is float32"),
        ({"out": np.ones(8)}, ValueError, r"out has shape \(8,\)"),
        ({"out": np.broadcast_to(1.0, (2, 4))}, ValueError, "read-only"),
        ({"x": np.ones((10**6, 1, 4)), "w": np.ones((10**6, 1))}, ValueError, "memory"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        ib.circular_conv(**{"x": np.ones((2, 4)), "w": np.ones(2)} | arguments)


@pytest.mark.parametrize(
    ("mode", "y"),
    [
        ("full", [1, 12, 23, 30]),
        ("same", [1, 12, 23]),
        ("valid", [12, 23]),
        ("causal", [1, 12, 23]),
    ],
)
def test_modes(mode, y):
    out = np.empty(len(y))
    assert ib.convolve([1, 2, 3], [1, 10], mode, out=out) is out
    assert_allclose(out, y, rtol=1e-15)


@pytest.mark.parametrize(
    ("x", "w", "y"), [("f4", "c8", "c8"), ("c8", "f8", "c16"), ("i1", ">c8", "c16")]
)
def test_complex_dtypes(x, w, y):
    found = ib.convolve(np.array([1, 2], x), np.array([3, 1], w))
    assert_allclose(found, np.array([3, 7, 2], y), atol=1e-6, strict=True)


def test_bad_modes():
    with pytest.raises(ValueError, match="mode is 'circular'"):
        ib.convolve([1], [1], "circular")
    with pytest.raises(ValueError, match=r"x has shape \(2, 5\).*at least as long"):
        ib.convolve(np.ones((2, 5)), np.ones((3, 4)), "valid", ndim=2)
    with pytest.raises(ValueError, match="memory"):
        ib.convolve(np.ones((10**6, 1)), np.ones((1, 10**6)), ndim=2)


def test_grad_must_have_the_results_shape():
    with pytest.raises(ValueError, match=r"grad has shape \(4,\)"):
        ib.circular_conv_backward(np.ones((2, 4)), np.ones(2), np.ones(4))
