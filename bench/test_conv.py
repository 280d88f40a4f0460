"""Convolution with one shared full-width filter, beside five FFT libraries.

Every contestant starts from the filter's taps and is checked against ibfast's result. Peers keep
their plans, compiled code and, for pyFFTW, all their buffers between calls. Going forward, ibfast
and ducc0 also write into an array that they keep.
"""

import math
import subprocess
import sys

import ducc0
import jax
import jax.numpy as jnp
import numpy as np
import pyfftw
import pytest
import scipy.fft
import torch

import ibfast as ib

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(1)

SHAPES = [
    (1, 1024),
    *[(256, length) for length in (64, 256, 784, 1009, 1024)],
    (64, 4096),
    (8, 65536),
    (256, 28, 28),
]
MEAN_TARGET = 3.5 if ib.info()["simd"] == "avx512" else 2.5
NEIGHBOURS = [(256, 1000), (256, 1080), (256, 1536), (3, 1024), (17, 1024)]


def spectral(forward, inverse, size):
    """Both directions from a library's real FFT, multiplying in place where it can."""
    scale = 1 / math.sqrt(size)

    def conv(x, w):
        spectrum = forward(x)
        spectrum *= forward(w).conj() * scale
        return (inverse(spectrum),)

    def conv_backward(x, w, grad):
        signal, upstream = forward(x), forward(grad)
        signal *= upstream.conj()
        upstream *= forward(w) * scale
        return inverse(upstream), inverse(signal.sum(0) * scale)

    return conv, conv_backward


def from_module(fft, shape):
    if len(shape) == 1:
        return spectral(fft.rfft, lambda a: fft.irfft(a, shape[0]), shape[0])
    return spectral(fft.rfft2, lambda a: fft.irfft2(a, shape), math.prod(shape))


def with_scipy(arrays, backward):
    function = from_module(scipy.fft, arrays[1].shape)[backward]
    return lambda: function(*arrays)


def with_torch(arrays, backward):
    function = from_module(torch.fft, arrays[1].shape)[backward]
    tensors = [torch.from_numpy(array) for array in arrays]
    return lambda: function(*tensors)


def with_jax(arrays, backward):
    function = jax.jit(from_module(jnp.fft, arrays[1].shape)[backward])
    operands = [jnp.asarray(array) for array in arrays]
    return lambda: jax.block_until_ready(function(*operands))


def with_ducc(arrays, backward):
    x, w = arrays[:2]
    if w.ndim == 1 and not backward:
        out, flip = pyfftw.empty_aligned(x.shape, x.dtype), -np.arange(w.size)
        return lambda: (ducc0.fft.convolve_axis(x, out, 1, w[flip] / math.sqrt(w.size)),)
    # convolve_axis has neither a second axis nor a gradient for its filter.
    axes = tuple(range(-w.ndim, 0))
    function = spectral(
        lambda a: ducc0.fft.r2c(a, axes),
        lambda a: ducc0.fft.c2r(a, axes, w.shape[-1], False, 2, allow_overwriting_input=True),
        w.size,
    )[backward]
    return lambda: function(*arrays)


def with_fftw(arrays, backward):
    w = arrays[1]
    axes, scale = tuple(range(-w.ndim, 0)), w.size**-1.5

    def plans(array):
        half = (*array.shape[:-1], array.shape[-1] // 2 + 1)
        real, result = (pyfftw.empty_aligned(array.shape, array.dtype) for _ in range(2))
        spectrum = pyfftw.empty_aligned(half, np.result_type(array, 1j))
        there = pyfftw.FFTW(real, spectrum, axes, flags=["FFTW_MEASURE"])
        back = pyfftw.FFTW(spectrum, result, axes, "FFTW_BACKWARD", flags=["FFTW_MEASURE"])
        real[...] = array
        return there.execute, spectrum, back.execute, result

    transform_x, signal, invert_x, y = plans(arrays[0])
    transform_w, taps, invert_w, grad_w = plans(w)

    def conv():
        transform_x()
        transform_w()
        np.multiply(signal, taps.conj() * scale, out=signal)
        invert_x()
        return (y,)

    if not backward:
        return conv
    transform_grad, upstream, invert_grad, grad_x = plans(arrays[2])

    def conv_backward():
        transform_x()
        transform_w()
        transform_grad()
        np.multiply(np.conjugate(signal, out=signal), upstream, out=signal)
        np.multiply(upstream, taps * scale, out=upstream)
        invert_grad()
        np.multiply(signal.sum(0).conj(), scale, out=taps)
        invert_w()
        return grad_x, grad_w

    return conv_backward


PEERS = {
    "PyTorch": with_torch,
    "ducc0": with_ducc,
    "pyFFTW": with_fftw,
    "scipy.fft": with_scipy,
    "JAX": with_jax,
}


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "backward"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape",
    SHAPES + [pytest.param(one, marks=pytest.mark.long) for one in NEIGHBOURS],
    ids=lambda shape: "x".join(map(str, shape)),
)
def test_conv(race, shape, dtype, backward):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(size, dtype) for size in (shape, shape[1:], shape)][
        : 2 + backward
    ]
    function, ndim = ib.circular_conv_backward if backward else ib.circular_conv, len(shape) - 1

    reused = {} if backward else {"out": pyfftw.empty_aligned(shape, dtype)}

    def ours():
        return function(*arrays, ndim=ndim, **reused)

    peers = {name: prepare(arrays, backward) for name, prepare in PEERS.items()}
    for name, peer in peers.items():
        for theirs, own in zip(peer(), ours() if backward else [ours()], strict=True):
            assert np.asarray(theirs).dtype == dtype, name
            np.testing.assert_allclose(theirs, own, atol=2000 * np.finfo(dtype).eps, err_msg=name)
    table = "Convolution" if shape in SHAPES else "Convolution, neighbouring sizes"
    row = f"{' x '.join(map(str, shape))} {dtype} {'backward' if backward else 'forward'}"
    # A real FFT takes about 2.5 n log2 n operations.
    flops = len(arrays) * 2.5 * arrays[0].size * math.log2(arrays[1].size)
    limits = {"moved": len(arrays) * arrays[0].nbytes, "flops": flops, "dtype": dtype}
    race(table, row, ours, peers, target=1.5, mean_target=MEAN_TARGET, **limits)


def test_small_call(race):
    x, w = np.random.default_rng(0).standard_normal((2, 64))
    peers = {"one rfft": lambda: np.fft.rfft(x)}
    race("Overheads", "circular_conv, 64 samples", lambda: ib.circular_conv(x, w), peers, target=1)


def test_import(race):
    def importing(name):
        return lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True)

    race("Overheads", "import", importing("ibfast"), {"numpy": importing("numpy")}, target=1 / 1.5)
