"""Convolution against direct sums and SciPy. test_targets.py repeats it on every SIMD target."""

import numpy as np
import pytest
import reference
import scipy.signal

import ibfast as ib

DTYPES = [np.float32, np.float64]


def normal(rng, shape):
    """Values that both dtypes hold exactly, so one reference serves both."""
    return rng.standard_normal(shape, np.float32)


def assert_near(actual, expected, dtype, size=0.0):
    """Within a few roundings of the largest entry, or of `size` where a sum may cancel."""
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    # In float64 the reference's own rounding is the larger part.
    roundings = 6 if dtype == np.float32 else 24
    tolerance = roundings * np.finfo(dtype).eps * max(np.abs(expected).max(), size)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def check(x_shape, w_shape, **options):
    rng = np.random.default_rng([*x_shape, *w_shape])
    x, w = normal(rng, x_shape), normal(rng, w_shape)
    y = reference.conv(x, w, **options)
    grad = normal(rng, y.shape)
    grad_x, grad_w = reference.conv_backward(x, w, grad, **options)
    for dtype in DTYPES:
        operands = x.astype(dtype), w.astype(dtype)
        assert_near(ib.circular_conv(*operands, **options), y, dtype, size=1)
        actual = ib.circular_conv_backward(*operands, grad.astype(dtype), **options)
        assert_near(actual[0], grad_x, dtype, size=1)
        assert_near(actual[1], grad_w, dtype, size=np.sqrt(y.size / x.shape[-1]))


@pytest.mark.parametrize("length", range(1, 257))
def test_every_length(length):
    check((length,), (length,))
    check((19, length), (length,))
    check((2, length), (3,), origin="center")


@pytest.mark.parametrize("length", [509, 784, 1000, 1009, 1024, 1080, 1536, 2002, 2187])
@pytest.mark.parametrize("batch", [1, 17])
def test_long_signals(length, batch):
    check((batch, length), (length,))
    check((batch, length), (101,), origin="center")


@pytest.mark.parametrize("length", [4096, 10007, 65536, 65537, 100_000, 2**20])
@pytest.mark.parametrize("dtype", DTYPES)
def test_very_long_signals_at_sampled_positions(length, dtype):
    rng = np.random.default_rng(length)
    x, w, grad = normal(rng, (3, length)).astype(dtype)
    results = ib.circular_conv(x, w), *ib.circular_conv_backward(x, w, grad)
    x, w, grad = np.array([x, w, grad], float)
    positions = [0, length - 1, *rng.integers(length, size=8)]
    for result, a, b, sign in zip(results, (x, w, x), (w, grad, grad), (1, -1, 1), strict=True):
        indices = ((d + sign * np.arange(length)) % length for d in positions)
        sums = np.array([(a[index] * b).sum() for index in indices]) / np.sqrt(length)
        assert_near(result[positions], sums, dtype, size=4)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 7, 12, 17, 28])
@pytest.mark.parametrize("columns", [1, 2, 5, 8, 19, 28, 32])
def test_images(rows, columns):
    check((rows, columns), (rows, columns), ndim=2)
    check((19, rows, columns), (rows, columns), ndim=2, origin="center")
    check((2, rows, columns), (3, 2), ndim=2, origin="center")


@pytest.mark.parametrize("shape", [(64, 96), (101, 67), (300, 6), (6, 300)])
def test_large_images(shape):
    check((2, *shape), (13, 12), ndim=2, origin="center")


@pytest.mark.parametrize("length", [7, 64, 67, 600])
@pytest.mark.parametrize("taps", [1, 2, 8, 12, 21, 40, 150])
@pytest.mark.parametrize("origin", ["first", "center"])
def test_filter_lengths(length, taps, origin):
    check((length,), (taps,), origin=origin)
    check((33, length), (taps,), origin=origin)


@pytest.mark.parametrize(
    ("x_lead", "w_lead"),
    [
        ((), (21,)),
        ((21,), (21,)),
        ((5, 1), (19,)),
        ((19, 3), (3,)),
        ((3, 19), (3, 1)),
        ((2, 1, 4), (2, 5, 1)),
        ((1,), (1, 1)),
        ((3000,), ()),
        ((900, 2), (2,)),
    ],
)
@pytest.mark.parametrize(("length", "taps"), [(32, 32), (37, 37), (40, 3)])
def test_broadcasting(x_lead, w_lead, length, taps):
    check((*x_lead, length), (*w_lead, taps))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize(
    ("length", "taps"), [(64, 64), (67, 67), (2048, 2048), (61, 3), (256, 256)]
)
def test_one_bad_row_leaves_the_others_alone(dtype, poison, length, taps):
    rng = np.random.default_rng(0)
    x, w = normal(rng, (35, length)).astype(dtype), normal(rng, taps).astype(dtype)
    clean = ib.circular_conv(x, w), ib.circular_conv_backward(x, w, x)[0]
    x[4, 5] = poison
    dirty = ib.circular_conv(x, w), ib.circular_conv_backward(x, w, x)[0]
    for before, after in zip(clean, dirty, strict=True):
        np.testing.assert_array_equal(np.delete(after, 4, 0), np.delete(before, 4, 0))
        assert not np.abs(after[4]).max() < 1e20


@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [((700, 256), (256,)), ((9, 20011), (20011,)), ((300, 999), (5,)), ((50, 7, 500), (7, 500))],
)
def test_same_bits_at_any_thread_count(x_shape, w_shape):
    rng = np.random.default_rng(0)
    x, w, grad = normal(rng, x_shape), normal(rng, w_shape), normal(rng, x_shape)

    def results(threads):
        y = ib.circular_conv(x, w, threads=threads)
        return y, *ib.circular_conv_backward(x, w, grad, threads=threads)

    for threads in (2, 3, 8):
        for one, many in zip(results(1), results(threads), strict=True):
            np.testing.assert_array_equal(many, one)


@pytest.mark.parametrize("length", [37, 47, 61])
def test_a_long_filter_wraps_even_if_it_fills_the_padded_grid(length):
    for taps in range(2 * length, 2 * length + 40, 2):
        check((16, length), (taps,))


ALL_DTYPES = [*DTYPES, np.complex64, np.complex128]
MODES = ["full", "same", "valid", "causal"]


def draw(rng, shape, dtype):
    values = normal(rng, shape)
    return (values + 1j * normal(rng, shape) if np.dtype(dtype).kind == "c" else values).astype(
        dtype
    )


def with_scipy(x, w, mode, ndim):
    lead, wide = np.broadcast_shapes(x.shape[:-ndim], w.shape[:-ndim]), np.result_type(x, float)
    x, w = (np.broadcast_to(one, (*lead, *one.shape[-ndim:])).astype(wide) for one in (x, w))
    y = scipy.signal.fftconvolve(x, w, "full" if mode == "causal" else mode, range(-ndim, 0))
    return y[..., *map(slice, x.shape[-ndim:])] if mode == "causal" else y


def check_linear(x_shape, w_shape, mode, ndim, dtype):
    rng = np.random.default_rng([*x_shape, *w_shape])
    x, w, u, v = (draw(rng, shape, dtype) for shape in (x_shape, w_shape) * 2)
    y = with_scipy(x, w, mode, ndim)
    assert_near(ib.convolve(x, w, mode, ndim=ndim), y, dtype, size=4)
    # The adjoint identity: <grad, conv(u, w)> = <grad_x, u>, and likewise in w.
    grad = draw(rng, y.shape, dtype)
    gradients = ib.convolve_backward(x, w, grad, mode, ndim=ndim)
    changes = with_scipy(u, w, mode, ndim), with_scipy(x, v, mode, ndim)
    for gradient, move, change in zip(gradients, (u, v), changes, strict=True):
        assert (gradient.shape, gradient.dtype) == (move.shape, dtype)
        sides = (grad.conj() * change).sum(), (gradient.astype(y.dtype).conj() * move).sum()
        size = max(np.linalg.norm(change), np.linalg.norm(gradient))
        assert abs(sides[0] - sides[1]) < 30 * np.finfo(dtype).eps * size


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_linear_on_random_shapes(ndim, mode, dtype):
    rng = np.random.default_rng([ndim, MODES.index(mode), ALL_DTYPES.index(dtype)])
    leads = [((), ()), ((19,), ()), ((2,), (2,)), ((18,), (18,)), ((2, 1), (3,))]
    for x_lead, w_lead in leads * 2:
        sizes = ([3000, 60, 16][ndim - 1] ** rng.random((2, ndim))).astype(int)
        if mode == "valid":  # one has to contain the other
            sizes = rng.permutation(np.sort(sizes, 0))
        check_linear((*x_lead, *sizes[0]), (*w_lead, *sizes[1]), mode, ndim, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [
        ((50_001,), (5,)),
        ((50_001,), (64,)),
        ((50_001,), (1000,)),
        ((70,), (30_000,)),
        ((300, 211), (3, 3)),
        ((300, 211), (9, 12)),
        ((41, 50, 37), (2, 3, 2)),
        ((41, 50, 37), (5, 6, 7)),
        ((20, 21, 33), (19, 20, 33)),
    ],
)
def test_long_signals_go_by_blocks(x_shape, w_shape, dtype):
    for mode in MODES[1::2] if len(x_shape) > 1 else MODES:
        check_linear(x_shape, w_shape, mode, len(x_shape), dtype)


@pytest.mark.parametrize("length", range(1, 70))
def test_every_end_of_a_padded_signal(length):
    for dtype in ALL_DTYPES:
        check_linear((500 + length,), (500,), "causal", 1, dtype)
        check_linear((17, length), (length,), "full", 1, dtype)


@pytest.mark.parametrize("sizes", [(3, 4, 5), (6, 1, 17), (7, 6, 16), (2, 17, 20)])
def test_circular_volumes(sizes):
    check((2, *sizes), sizes, ndim=3)
    check((17, *sizes), (2, 3, 4), ndim=3, origin="center")


def check_circular_by_fft(shape, dtype):
    rng, ndim = np.random.default_rng(0), max(len(shape) - 1, 1)
    x, w, grad = (draw(rng, one, dtype) for one in (shape, shape[-ndim:], shape))
    axes = range(-ndim, 0)
    of_x, of_w, of_grad = (np.fft.fftn(a.astype(complex), axes=axes) for a in (x, w.conj(), grad))
    spectra = (
        of_x * of_w.conj(),
        of_grad * of_w,
        (of_x * of_grad.conj()).reshape(-1, *w.shape).sum(0),
    )
    y, grad_x, grad_w = (np.fft.ifftn(one, axes=axes) / np.sqrt(w.size) for one in spectra)
    found = ib.circular_conv(x, w, ndim=ndim), *ib.circular_conv_backward(x, w, grad, ndim=ndim)
    for ours, theirs in zip(found, (y, grad_x, grad_w.conj()), strict=True):
        assert_near(ours, theirs if w.dtype.kind == "c" else theirs.real, dtype, size=4)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(1,), (1, 67), (19, 64), (2, 1024), (3, 9, 20), (1, 5, 6, 17)])
def test_complex_circular(shape, dtype):
    check_circular_by_fft(shape, dtype)


@pytest.mark.parametrize("shape", [(1, 2, 22, 26), (1, 13, 26, 22), (1, 24, 121), (17, 338)])
def test_large_radices(shape):
    for dtype in ALL_DTYPES:
        check_circular_by_fft(shape, dtype)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("odd", [1, 3, 5, 7])
def test_lengths_that_are_factored_as_polynomials(odd, dtype):
    for twos in range(3, 15):
        check_circular_by_fft((1, odd << twos), dtype)
        check_circular_by_fft((3, odd << twos), dtype)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("length", "taps"), [(61, 3), (64, 40), (5000, 70)])
def test_nan_reaches_its_outputs_and_no_other_signal(length, taps, mode):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((35, length)), rng.standard_normal(taps)
    clean = ib.convolve(x, w, mode)
    x[4, 50] = np.nan
    dirty = ib.convolve(x, w, mode)
    np.testing.assert_array_equal(np.delete(dirty, 4, 0), np.delete(clean, 4, 0))
    assert np.isnan(dirty[4, with_scipy(np.isnan(x[4]), np.ones(taps), mode, 1) > 0.5]).all()


@pytest.mark.parametrize("taps", [5, 100, 3000])
def test_blocks_give_the_same_bits_at_any_thread_count(taps):
    rng = np.random.default_rng(0)
    (x, grad), w = normal(rng, (2, 300_001)), normal(rng, taps)
    results = [
        (ib.convolve(x, w, "same", threads=n), *ib.convolve_backward(x, w, grad, "same", threads=n))
        for n in (1, 3)
    ]
    np.testing.assert_equal(*results)
