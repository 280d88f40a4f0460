"""Linear convolution beside SciPy, `torch.fft` and ducc0, in single precision.

Every contestant starts from the filter's taps, and is checked against SciPy in double precision.
The peers pad to a fast length, and multiply spectra in place.
"""

import ducc0
import numpy as np
import pytest
import scipy.fft
import scipy.signal
import torch

import ibfast as ib
from ibfast._bench import conv

torch.set_num_threads(1)


def draw(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    parts = np.dtype(dtype).itemsize // 4
    return [rng.standard_normal((*s[:-1], parts * s[-1]), np.float32).view(dtype) for s in shapes]


def exact(x, w, axes=-1):
    wide = np.result_type(x, float)
    return scipy.signal.fftconvolve(x.astype(wide), w.astype(wide), axes=axes)


def check(works, *wanted):
    for name, work in works.items():
        found = work()
        for one, right in zip(found if len(wanted) > 1 else [found], wanted, strict=True):
            assert one.shape == right.shape, name
            assert np.asarray(one).real.dtype == np.float32, name
            assert abs(np.asarray(one) - right).max() < 1e-5 * abs(right).max(), name


def causal(fft, x, w, grad=None):
    """The result and, given `grad`, both gradients from the same spectra."""
    length = x.shape[-1]
    signal, taps = fft.rfft(x, 2 * length), fft.rfft(w, 2 * length)
    if grad is None:
        signal *= taps
        return fft.irfft(signal)[..., :length]
    y, upstream = fft.irfft(signal * taps), fft.rfft(grad, 2 * length)
    grad_w = fft.irfft((upstream * signal.conj()).sum(0))
    upstream *= taps.conj()
    return y[..., :length], fft.irfft(upstream)[..., :length], grad_w[..., :length]


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize(
    "shape", [(8, 128, 1024), (8, 32, 4096), (4, 16, 16384), (4, 8, 65536)], ids=str
)
def test_causal(race, shape, backward):
    arrays = x, w, grad = draw(shape, shape[1:], shape)
    length, tensors = shape[-1], [torch.from_numpy(one) for one in arrays]
    wanted = [exact(x, w[None])[..., :length]]
    if backward:
        wanted.append(exact(grad[..., ::-1], w[None])[..., length - 1 :: -1])
        wanted.append(exact(grad, x[..., ::-1]).sum(0)[:, length - 1 :])

    def ours():
        y = ib.convolve(x, w, "causal")
        return (y, *ib.convolve_backward(x, w, grad, "causal")) if backward else y

    peers = {
        "scipy.fft": lambda: causal(scipy.fft, *arrays[: 2 + backward]),
        "torch.fft": lambda: causal(torch.fft, *tensors[: 2 + backward]),
    }
    check(peers | {"ibfast": ours}, *wanted)
    row = f"{' x '.join(map(str, shape))} {'with backward' if backward else 'forward'}"
    race("Causal and depthwise, filter as long as the signal", row, ours, peers, target=4)


@pytest.mark.parametrize("taps", [64, 512, 8192])
def test_long_signal(race_workload, taps):
    race_workload(conv.causal((4_000_000,), taps=taps), 4)


def in_full(x, w, ndim):
    """The peers for mode "full" on the last `ndim` axes."""
    axes, real = tuple(range(-ndim, 0)), x.dtype.kind == "f"
    full = [a + b - 1 for a, b in zip(x.shape[-ndim:], w.shape[-ndim:], strict=True)]
    grid, crop = [scipy.fft.next_fast_len(n, real=True) for n in full], (..., *map(slice, full))

    def through(fft, x, w):
        there, back = (fft.rfftn, fft.irfftn) if real else (fft.fftn, fft.ifftn)
        spectrum = there(x, grid, axes)
        spectrum *= there(w, grid, axes)
        return back(spectrum, grid, axes)[crop]

    padded = [np.zeros((*one.shape[:-ndim], *grid), one.dtype) for one in (x, w)]
    out = np.empty_like(padded[0])

    def with_ducc():
        for one, room in zip((x, w), padded, strict=True):
            room[..., *map(slice, one.shape[-ndim:])] = one
        if not real:
            return ducc0.fft.convolve_axis(padded[0], out, 1, padded[1])[crop]
        spectrum = ducc0.fft.r2c(padded[0], axes)
        spectrum *= ducc0.fft.r2c(padded[1], axes)
        return ducc0.fft.c2r(spectrum, axes, grid[-1], False, 2, out, 1, True)[crop]

    tensors = torch.from_numpy(x), torch.from_numpy(w)
    return {
        "scipy.fft": lambda: through(scipy.fft, x, w),
        "torch.fft": lambda: through(torch.fft, *tensors),
        "ducc0": with_ducc,
    }


@pytest.mark.parametrize(
    ("row", "x", "w", "dtype"),
    [
        ("64^3 with 64^3", (64, 64, 64), (64, 64, 64), np.float32),
        ("64^3 with 9^3", (64, 64, 64), (9, 9, 9), np.float32),
        ("256 x 1024 complex, 1024 taps", (256, 1024), (1024,), np.complex64),
        ("256 x 1024 complex, 65 taps", (256, 1024), (65,), np.complex64),
    ],
)
def test_volumes_and_complex_rows(race, row, x, w, dtype):
    x, w = draw(x, w, dtype=dtype)
    peers = in_full(x, w, w.ndim)

    def ours():
        return ib.convolve(x, w, ndim=w.ndim)

    check(peers | {"ibfast": ours}, exact(x, np.array(w, ndmin=x.ndim), range(-w.ndim, 0)))
    race("Volumes and complex rows", row, ours, peers, target=2)
