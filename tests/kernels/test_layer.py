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


def direct_sums(x, w, grad, zeros, groups, stride, dilation, circular):
    """The result and both gradients, tap by tap, from where each padded position reads."""
    places = np.arange(x[0, 0].size).reshape(x.shape[2:])
    places = np.pad(places, zeros, "wrap") if circular else np.pad(places + 1, zeros) - 1
    wide = np.longdouble if x.dtype == float else np.result_type(x, float)
    flat = x.reshape(len(x), groups, -1, x[0, 0].size).astype(wide)
    flat = np.pad(flat, [(0, 0)] * 3 + [(0, 1)])  # place -1 is a zero
    banks = w.reshape(groups, -1, *w.shape[1:]).astype(flat.dtype)
    upstream = grad.reshape(*flat.shape[:2], banks.shape[1], -1)
    y, grad_x, grad_w = 0, np.zeros_like(flat), np.zeros_like(banks)
    for tap in np.ndindex(w.shape[2:]):
        window = zip(tap, dilation, stride, grad.shape[2:], strict=True)
        read = places[*(slice(k * d, k * d + n * s, s) for k, d, s, n in window)].ravel()
        y = y + banks[..., *tap] @ flat[..., read]
        grad_x[..., read] += banks[..., *tap].conj().swapaxes(1, 2) @ upstream
        grad_w[..., *tap] = (upstream @ flat[..., read].conj().swapaxes(2, 3)).sum(0)
    return y.reshape(grad.shape), grad_x[..., :-1].reshape(x.shape), grad_w.reshape(w.shape)


def check(x_shape, w_shape, dtype, padding, stride, dilation, origin="first"):
    rng, groups = np.random.default_rng([*x_shape, *w_shape]), x_shape[1] // w_shape[1]

    def draw(shape):
        parts = rng.standard_normal((2, *shape))
        return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)

    reach = (np.array(w_shape[2:]) - 1) * dilation
    zeros = padding
    if isinstance(padding, str):
        before = (
            reach // 2 if padding == "same" or origin == "center" else reach * (padding == "causal")
        )
        zeros = np.transpose([before, reach - before]) * (padding != "valid")
    lengths = (x_shape[2:] + np.sum(zeros, 1) - reach - 1) // stride + 1
    x, w = draw(x_shape), draw(w_shape)
    options = {"padding": padding, "groups": groups, "stride": stride, "dilation": dilation}
    options |= {"norm": None, "origin": origin}
    if lengths.min() < 1:
        with pytest.raises(ValueError, match="fit the padded input"):
            ib.conv_layer(x, w, **options)
        return
    grad = draw((len(x), len(w), *lengths))
    found = ib.conv_layer(x, w, **options), *ib.conv_layer_backward(x, w, grad, **options)
    wanted = direct_sums(x, w, grad, zeros, groups, stride, dilation, padding == "circular")
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours.dtype, ours.shape) == (dtype, theirs.shape)
        assert abs(ours - theirs).max() < 30 * np.finfo(dtype).eps * max(abs(theirs).max(), 1)


PADDINGS = ["circular", "same", "valid", "causal", "numbers"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_random_layers(ndim, padding, dtype):
    rng = np.random.default_rng([ndim, PADDINGS.index(padding), len(dtype), np.dtype(dtype).num])
    counts = [(1, 1, 13, 9), (3, 2, 5, 4), (2, 17, 1, 1), (19, 1, 2, 3), (2, 3, 1, 2)]
    for batch, groups, inputs, outputs in counts * 2:
        signal = ([700, 40, 12][ndim - 1] ** np.sqrt(rng.random(ndim))).astype(int)
        taps = rng.integers(1, [40, 9, 5][ndim - 1], ndim)
        stride, dilation = rng.choice([1, 1, 1, 2, 3], (2, ndim))
        zeros = rng.integers(9, size=(ndim, 2)).tolist() if padding == "numbers" else padding
        origin = "center" if padding == "circular" and rng.random() < 0.5 else "first"
        shapes = (batch, groups * inputs, *signal), (groups * outputs, inputs, *taps)
        check(*shapes, dtype, zeros, stride, dilation, origin)


@pytest.mark.parametrize("padding", ["circular", "same"])
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "stride"),
    [
        ((1, 24, 50, 47), (70, 24, 7, 7), 1),  # fewer blocks than filters
        ((40, 6, 30, 31), (5, 6, 9, 9), 1),  # more
        ((1, 9, 70, 66), (12, 9, 2, 2), 1),  # direct sums in blocks
        ((1, 9, 140, 66), (12, 9, 3, 3), 2),
        ((2, 3, 9000), (4, 3, 200), 1),
        ((4, 20, 14, 14), (20, 1, 31, 31), 1),  # with taps that read only zeros
    ],
)
def test_large_layers(x_shape, w_shape, stride, padding):
    ones = np.ones(len(x_shape) - 2, int)
    check(x_shape, w_shape, "float32", padding, stride * ones, ones)


@pytest.mark.parametrize("padding", ["circular", "same", "valid", "causal"])
@pytest.mark.parametrize("rows", range(2, 8))
def test_small_filters_on_images(rows, padding):
    ones = np.ones(2, int)
    for image, columns in [((8, 16), 1), ((21, 47), 3), ((56, 56), 2), ((17, 600), 3)]:
        for dtype in ("float32", "float64"):
            check((2, 2, *image), (2, 1, rows, columns), dtype, padding, ones, ones)


@pytest.mark.parametrize("taps", [2, 30])
def test_nan_stays_in_its_group(taps):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((3, 6, 200)), rng.standard_normal((6, 2, taps))

    def results():
        y = ib.conv_layer(x, w, padding="causal", groups=3)
        grad_w = ib.conv_layer_backward(x, w, np.ones_like(y), padding="causal", groups=3)[1]
        return y[1:], y[0, 2:], grad_w[2:]

    clean = results()
    x[0, 1, -1] = np.nan
    np.testing.assert_equal(results(), clean)


def test_ortho_counts_the_inputs_positions():
    x, w = np.ones((1, 1, 9)), np.ones((1, 1, 3))
    np.testing.assert_allclose(ib.conv_layer(x, w, padding=1, stride=4), [[[2 / 3, 1, 2 / 3]]])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"padding": "zeros"}, ValueError, "padding is 'zeros'"),
        ({"padding": -1}, ValueError, "padding is -1"),
        ({"padding": None}, TypeError, "padding is None"),
        ({"padding": (1, 2, 3)}, ValueError, "one number, or 2"),
        ({"padding": 2**30}, ValueError, "memory"),
        ({"padding": "causal", "origin": "center"}, ValueError, "already places"),
        ({"stride": 0}, ValueError, "stride is 0"),
        ({"stride": 2**40}, ValueError, "stride is"),
        ({"dilation": 1.5}, ValueError, "dilation is 1.5"),
        ({"groups": 3}, ValueError, "groups, which is 3"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        ib.conv_layer(np.ones((2, 3, 8, 8)), np.ones((4, 3, 3, 3)), **options)
